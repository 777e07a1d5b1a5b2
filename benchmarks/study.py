"""Compares every method on BBC News, and writes the tables and figures of docs/study.md.

It takes about 40 minutes on two cores, and goes on where it stopped if it is killed. With --draw it
only writes the tables and figures again, from the results in docs/study.csv.
"""

import shutil
import sys
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from common import data_path
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import NMF, LatentDirichletAllocation
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.pipeline import make_pipeline
from study_page import RESULTS, write_page

import anypca

CHECKPOINTS = Path(__file__).parents[1] / "build" / "study"
SPLITS = range(3)
SECONDS = 150  # for all of a method's fits in one split


class Corpus(NamedTuple):
    n_articles: int | None
    text: anypca.Text
    rank: int


CORPORA = {
    "sample": Corpus(400, anypca.Text(max_terms=300), 5),
    "whole": Corpus(None, anypca.Text(), 10),
}


class CCAOfHalves(TransformerMixin, BaseEstimator):
    """CCA needs two tables, so each gets every second word. Their scores are averaged."""

    def __init__(
        self, n_components: int = 2, max_time: float | None = None, random_state: Any = None
    ) -> None:
        self.n_components, self.max_time, self.random_state = n_components, max_time, random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        model = anypca.ExponentialCCA(family="poisson", second_family="poisson")
        model.set_params(**self.get_params()).fit(X[:, ::2], X[:, 1::2])
        self.views_ = model, model.second_view_
        self.components_ = np.empty((self.n_components, X.shape[1]))
        for half, view in enumerate(self.views_):
            self.components_[:, half::2] = view.components_
        return self

    def transform(self, X: Any) -> Any:
        return sum(view.transform(X[:, half::2]) for half, view in enumerate(self.views_)) / 2


class TooSlow(TransformerMixin, BaseEstimator):
    """Takes the place of a method that an earlier split has shown not to scale."""

    def fit(self, X: Any, y: Any = None) -> Self:
        raise ValueError("It ran out of its time budget in an earlier split.")

    def transform(self, X: Any) -> Any:
        return X


METHODS = {
    "all": "all",
    "exponential-cca": CCAOfHalves(),
    "exponential, negative binomial": anypca.ExponentialPCA(
        family="negative_binomial", rotation="varimax"
    ),
    "sparse-simple-exponential, 20 words": anypca.SparseSimpleExponentialPCA(
        n_nonzero=20, nonnegative=True
    ),
    "NMF": make_pipeline(TfidfTransformer(sublinear_tf=True), NMF()),
    "LDA": LatentDirichletAllocation(),
}


def compared(name: str, articles: pd.DataFrame) -> pd.DataFrame:
    corpus, methods, tables = CORPORA[name], dict(METHODS), []
    for split in SPLITS:
        own = articles.sample(corpus.n_articles or len(articles), random_state=split)
        result = anypca.compare(
            own["text"].tolist(),
            methods,
            n_components=corpus.rank,
            labels=own["label"],
            text=corpus.text,
            max_time=SECONDS,
            random_state=split,
            checkpoint=CHECKPOINTS / f"{name}-{split}.anypca",
            verbose=True,
        )
        table = result.table.drop(columns=["why", "agreement"])
        late = table["error"].fillna("").str.contains("time budget")
        methods |= dict.fromkeys(table["method"][late], TooSlow())
        tables.append(table.assign(corpus=name, split=split))
    return pd.concat(tables)


def main() -> None:
    if "--draw" not in sys.argv:
        articles = pd.read_json(data_path("bbc_news") / "docs.jsonl.gz", lines=True)
        articles = articles.drop_duplicates("text")  # a copy would be fitted and held out at once
        CHECKPOINTS.mkdir(parents=True, exist_ok=True)
        results = pd.concat(compared(name, articles) for name in CORPORA)
        results.to_csv(RESULTS, index=False, float_format="%.4g")
        shutil.rmtree(CHECKPOINTS)  # so that the next study measures that day's code
    write_page()


if __name__ == "__main__":
    main()
