"""What the benchmarks share: the public data, clocks and measures."""

import gzip
import inspect
import json
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy import optimize, sparse
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize

import anypca
from anypca._selection.correspondence import CorrespondenceAnalysis

warnings.simplefilter("ignore", ConvergenceWarning)  # several runs stop early on purpose
warnings.filterwarnings("ignore", ".*components are zero")

EXACT_RIDGE = {"alpha": 2.0, "solver": "exact"}


def data_path(name: str) -> Path:
    if "ANYPCA_DATA" not in os.environ:
        sys.exit("Set ANYPCA_DATA to the folder that holds data/ (see docs/development.md).")
    return Path(os.environ["ANYPCA_DATA"]) / "data" / name


def load_counts(name: str) -> Any:
    return sparse.csr_array(sparse.load_npz(data_path(name) / "counts.npz"))


def field_files(kind: str) -> list[Path]:
    """The labelled data sets of one kind: "measurements", "counts" or "texts"."""
    return sorted((data_path("").parent / "field" / kind).glob("*.gz"))


def articles() -> list[str]:
    with gzip.open(data_path("bbc_news/docs.jsonl.gz"), "rt", encoding="utf-8") as lines:
        return [json.loads(line)["text"] for line in lines]


def timed(work: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work(*arguments, **options)
    return time.perf_counter() - started, result


def compile_kernels(*families: Any) -> None:
    """So that a first run's compilation is not timed."""
    X = np.random.default_rng(0).random((1100, 1000)) < 0.1
    for family in families:
        model = anypca.ExponentialPCA(2, family=family, alpha=2.0, max_iter=1)
        model.fit_transform(X)
        if "solver" in model.get_params():
            model.set_params(solver="sampled").fit_transform(sparse.csr_array(X, dtype=np.float32))


@cache
def _planted_columns(n_columns: int, density: float) -> tuple[Any, Any]:
    random = np.random.default_rng(0)
    loadings, intercepts = random.normal(0, 0.2, (10, n_columns)), random.normal(size=n_columns)
    typical = np.exp(random.normal(size=(200, 10)) @ loadings + intercepts)
    scale = optimize.brentq(lambda own: -np.expm1(-own * typical).mean() - density, 0, 10)
    return loadings, intercepts + np.log(scale)


def planted_counts(n_rows: int, n_columns: int, density: float, seed: int) -> Any:
    """Sparse Poisson counts of rank 10. Every seed has the same columns, and rows of its own."""
    loadings, intercepts = _planted_columns(n_columns, density)
    random = np.random.default_rng([seed, 1])
    link = random.normal(size=(n_rows, 10)) @ loadings + intercepts
    # A Poisson process along the cells, which is quicker than a draw for each.
    ends = np.cumsum(np.exp(link))
    events = np.sort(random.uniform(0, ends[-1], random.poisson(ends[-1])))
    rows, columns = np.divmod(np.searchsorted(ends, events).astype(np.int32), n_columns)
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), link.shape)


def in_a_process(case: Callable[..., list[float]], *arguments: str, **settings: Any) -> list[float]:
    """A function's figures, from a process of its own."""
    script = Path(inspect.getfile(case)).resolve()
    call = f"{script.stem}.{case.__name__}(*{arguments}, **{settings})"
    code = f"import json, {script.stem}; print(json.dumps({call}))"
    paths = os.pathsep.join([str(script.parents[1] / "src"), str(script.parent)])
    output = subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": paths}
    )
    figures = json.loads(output)
    print(f"{case.__name__}, {settings or 'the default'}: {np.round(figures, 4)}", flush=True)
    return figures


def newsgroups() -> tuple[Any, Any, Any, Any]:
    """The counts, the training and the test posts that have words, and the labels."""
    counts = load_counts("20newsgroups")
    labels, split = (
        np.loadtxt(data_path("20newsgroups") / name, dtype=str)
        for name in ("labels.txt", "split.txt")
    )
    train, test = (
        np.flatnonzero((split == part) & (counts.sum(axis=1) > 0)) for part in ("train", "test")
    )
    return counts, train, test, labels


def text_accuracy(train: Any, test: Any, train_labels: Any, test_labels: Any) -> float:
    neighbours = KNeighborsClassifier(15).fit(normalize(train), train_labels)
    return float(neighbours.score(normalize(test), test_labels))


def correspondence_groups(counts: Any, n_groups: int, seed: int) -> Any:
    """Each document's group, by k-means on its unit scores in a correspondence analysis."""
    scores = CorrespondenceAnalysis(50, random_state=seed).fit_transform(counts)
    return KMeans(n_groups, n_init=10, random_state=seed).fit_predict(normalize(scores))


def cell_accuracy(scores: Any) -> float:
    labels = (data_path("pbmc_facs") / "labels_fine.txt").read_text().splitlines()
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return float(cross_val_score(KNeighborsClassifier(15), scores, labels, cv=folds).mean())


def pearson_residuals(X: Any, dtype: Any = np.float64) -> Any:
    """As scanpy has them."""
    means = np.outer(X.sum(axis=1).astype(dtype), (X.sum(axis=0) / X.sum()).astype(dtype))
    residuals = (X.astype(dtype).toarray() - means) / np.sqrt(means + means**2 / 100)
    return residuals.clip(-(len(means) ** 0.5), len(means) ** 0.5)


def coherence(lists: Any, counts: Any) -> float:
    """The mean NPMI of each list's pairs of columns; -1 for a pair that never meets."""
    present, means = sparse.csc_array(counts > 0, dtype=float), []
    for words in (np.asarray(own) for own in lists if len(own) > 1):
        both = (present[:, words].T @ present[:, words]).toarray() / present.shape[0]
        with np.errstate(all="ignore"):
            npmi = np.log(both / np.outer(both.diagonal(), both.diagonal())) / -np.log(both)
        means.append(np.where(both > 0, npmi, -1)[np.triu_indices(len(words), 1)].mean())
    return float(np.mean(means))
