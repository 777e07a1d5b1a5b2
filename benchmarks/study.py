"""Compares every method on BBC News, and writes the tables and figures of docs/study.md.

It takes about 40 minutes on two cores, and goes on where it stopped if it is killed. With --draw it
only writes the tables and figures again, from the results in docs/study.csv.
With --only and some of the tables' names, it measures those again and keeps the other results.
"""

import shutil
import sys
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from common import data_path
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import NMF, LatentDirichletAllocation
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.pipeline import make_pipeline
from study_page import RESULTS, write_page

import anypca
from anypca._numerics.theme_words import component_relevance
from anypca._selection.candidates import named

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
    """CCA needs two tables, so each gets every second word. Their scores are averaged.

    `compare` lists the words by the size of ``components_``, so those hold their signed relevance.
    """

    def __init__(
        self, n_components: int = 2, max_time: float | None = None, random_state: Any = None
    ) -> None:
        self.n_components, self.max_time, self.random_state = n_components, max_time, random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        model = anypca.ExponentialCCA(family="poisson", second_family="poisson")
        model.set_params(**self.get_params()).fit(X[:, ::2], X[:, 1::2])
        self.views_ = model, model.second_view_
        loadings = np.empty((self.n_components, X.shape[1]))
        for half, view in enumerate(self.views_):
            loadings[:, half::2] = view.components_
        scores = self.transform(X)
        relevance = component_relevance(sparse.csr_array(X), scores, loadings, one_sided=False)
        self.components_ = np.sign(loadings) * relevance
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


def as_in_all(name: str) -> Any:
    """A method that is named to `compare` gets neither the rotation nor tf-idf, as under "all"."""
    estimator = named(name).estimator
    if getattr(estimator, "_meant_for", None) == "tf-idf":
        sys.exit(f"Only the whole study gives {name} its input.")
    has_rotation = "rotation" in estimator.get_params()
    return estimator.set_params(rotation="varimax") if has_rotation else estimator


def compared(name: str, articles: pd.DataFrame, methods: dict[str, Any]) -> pd.DataFrame:
    corpus, methods, tables = CORPORA[name], dict(methods), []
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
        only = sys.argv[sys.argv.index("--only") + 1 :] if "--only" in sys.argv else []
        methods = {name: METHODS[name] if name in METHODS else as_in_all(name) for name in only}
        results = pd.concat(compared(name, articles, methods or METHODS) for name in CORPORA)
        if only:  # a paired error is to the best method of one run, so the new rows get none
            kept = pd.read_csv(RESULTS).query("method not in @only")
            results = pd.concat([kept, results.drop(columns="paired_error")])
        results.to_csv(RESULTS, index=False, float_format="%.4g")
        shutil.rmtree(CHECKPOINTS)  # so that the next study measures that day's code
    write_page()


if __name__ == "__main__":
    main()
