"""The default's whole call, beside the cheapest tool that gives nearly as good an answer.

Give the names of some cases to run only those.
"""

import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from common import (
    articles,
    cell_accuracy,
    data_path,
    in_a_process,
    load_counts,
    newsgroups,
    pearson_residuals,
    text_accuracy,
    timed,
)
from sklearn.decomposition import NMF, PCA
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

import anypca
from anypca._data.text.documents import Documents
from anypca._data.text.vocabulary import Vocabulary
from anypca._selection.correspondence import CorrespondenceAnalysis

Work = Callable[[], Any]


def race(name: str, ours: Work, peer: Work, quality: Any = None, n_rounds: int = 3) -> None:
    """Shared cores only ever add time, so the least counts. A further round compiles."""
    rounds = [(timed(ours), timed(peer)) for _ in range(1 + n_rounds)][1:]
    (seconds, result), (peer_seconds, peer_result) = (
        min(own, key=lambda pair: pair[0]) for own in zip(*rounds, strict=True)
    )
    line = (
        f"{name}: {seconds:.3g} s beside {peer_seconds:.3g} s, {seconds / peer_seconds:.3g} times"
    )
    if quality:
        line += f"; accuracy {quality(result):.3f} beside {quality(peer_result):.3f}"
    print(line, flush=True)


def default(X: Any, rank: int, **parameters: Any) -> Any:
    return anypca.ExponentialPCA(rank, random_state=0, **parameters).fit_transform(X)


def text() -> None:
    X, train, test, labels = newsgroups()

    def accuracy(scores: Any) -> float:
        return text_accuracy(scores[train], scores[test], labels[train], labels[test])

    peer = CorrespondenceAnalysis(50, random_state=0)
    race("20 Newsgroups, rank 50", partial(default, X, 50), lambda: peer.fit_transform(X), accuracy)
    exact = partial(default, X, 20, solver="exact")
    race("The same at rank 20, beside exact", partial(default, X, 20), exact, accuracy, 1)


def cells() -> None:
    X = anypca.DevianceSelector(2000).fit_transform(load_counts("pbmc_facs"))
    ours, exact = partial(default, X, 30), partial(default, X, 30, solver="exact")
    race(
        "3,774 cells x 2,000 genes, rank 30",
        ours,
        lambda: PCA(30, random_state=0).fit_transform(pearson_residuals(X, np.float32)),
        cell_accuracy,
    )
    race("The same, beside exact", ours, exact, cell_accuracy, 1)


def passages(n_passages: int) -> list[str]:
    words, random, found = [text.split() for text in articles()], np.random.default_rng(0), []
    for own in (words[row] for row in random.integers(len(words), size=n_passages)):
        start = random.integers(max(1, len(own) - 150))
        found.append(" ".join(own[start : start + 150]))
    return found


def nmf_themes(texts: list[str]) -> Any:
    weights = TfidfVectorizer(stop_words="english", min_df=5, sublinear_tf=True)
    return NMF(20, random_state=0).fit_transform(weights.fit_transform(texts))


def themes() -> None:
    texts, model = passages(10_000), anypca.ThemeModel(20, random_state=0)
    ours, peer = partial(model.fit_transform, texts), partial(nmf_themes, texts)
    race("20 themes from 10,000 passages", ours, peer)


def large_corpus() -> None:
    texts, peer = passages(100_000), CountVectorizer(stop_words="english", min_df=5)
    ours = partial(Vocabulary.learn, Documents(texts))
    race("Counting 100,000 passages' words", ours, partial(peer.fit_transform, texts), None, 1)
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame({"text": texts}).to_csv(path := f"{folder}/texts.csv", index=False)
        words = [sys.executable, "-m", "anypca", "themes", path, "-k", "20", "-o", folder]
        command = partial(subprocess.run, words, check=True, capture_output=True)
        race("anypca themes of them, with its report", command, partial(nmf_themes, texts), None, 1)


def survey(n_rows: int) -> pd.DataFrame:
    table = pd.read_csv(data_path("nhanes_2017/table.csv"))
    return table.sample(n_rows, replace=n_rows > len(table), random_state=0, ignore_index=True)


def standardised_pca(table: pd.DataFrame, rank: int) -> Any:
    numbers = pd.get_dummies(table).astype(float)
    return PCA(rank).fit_transform(((numbers - numbers.mean()) / numbers.std()).fillna(0))


def tables() -> None:
    answers = pd.read_csv(data_path("bfi/answers.csv")).iloc[:500]
    for name, table, rank in (
        ("A mixed table, 500 x 34, rank 5", survey(500), 5),
        ("Answers and labels, 500 x 28, rank 5", answers.astype({"gender": "category"}), 5),
        ("A mixed table, 1,000,000 x 34, rank 10", survey(1_000_000), 10),
    ):
        race(name, partial(default, table, rank), partial(standardised_pca, table, rank))


def tall_fit() -> list[float]:
    """The seconds and the peak memory in GB for a million resampled answers, a tenth redrawn."""
    answers = pd.read_csv(data_path("bfi/answers.csv")).iloc[:, :25]
    random, table = np.random.default_rng(0), answers.sample(10**6, replace=True, random_state=0)
    for name, column in table.items():
        table[name] = column.mask(random.random(len(table)) < 0.1, random.permutation(column))
    default(table[:50_000], 10)  # which compiles
    seconds = timed(default, table, 10)[0]
    return [seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9]


def tall() -> None:
    in_a_process(tall_fit)


def first_fit() -> None:
    def process(*words: str) -> None:
        with tempfile.TemporaryDirectory() as cache:
            variables = os.environ | {"NUMBA_CACHE_DIR": cache, "PYTHONDONTWRITEBYTECODE": ""}
            subprocess.run([sys.executable, *words], env=variables, check=True, capture_output=True)

    peer = partial(process, "-c", "import sklearn.decomposition, pandas, matplotlib.pyplot")
    answers = pd.read_csv(data_path("bfi/answers.csv")).iloc[:2000]
    race("anypca --help", partial(process, "-m", "anypca", "--help"), peer)
    for name, table in (("a mixed table", survey(2000)), ("a questionnaire", answers)):
        with tempfile.TemporaryDirectory() as folder:
            table.to_csv(path := f"{folder}/table.csv", index=False)
            fit = partial(process, "-m", "anypca", "fit", path, "-o", folder)
            race(f"A first anypca fit of {name} of 2,000 rows", fit, peer)


if __name__ == "__main__":
    for case in (tall, text, cells, themes, tables, first_fit, large_corpus):
        if case.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            case()
