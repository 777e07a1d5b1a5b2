"""The least-squares, rank-based and debiased methods beside scikit-learn and SciPy."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from common import load_counts, timed
from scipy import sparse, stats
from sklearn import decomposition

import anypca


def planted(n_rows: int, n_columns: int, rank: int = 10, n_active: int = 50) -> Any:
    random, loadings = np.random.default_rng(0), np.zeros((rank, n_columns))
    for k, row in enumerate(loadings):
        row[random.choice(n_columns, n_active, replace=False)] = 1 - k / (2 * rank)
    return random.normal(size=(n_rows, rank)) @ loadings + random.normal(size=(n_rows, n_columns))


def ratio(ours: Callable[[], Any], theirs: Callable[[], Any], n_pairs: int = 5) -> str:
    """The median of alternating runs, since shared cores change speed."""
    pairs = np.array([[timed(work)[0] for work in (ours, theirs)] for _ in range(n_pairs)])
    seconds, times = np.median(pairs[:, 0]), np.median(pairs[:, 0] / pairs[:, 1])
    return f"{seconds:.2f} s, {times:.2f} times the peer's"


def pca() -> None:
    counts = sparse.csr_array(load_counts("pbmc_facs"), dtype=np.float64)
    tables = {"100,000 x 200": planted(100_000, 200), "3,000 x 3,000": planted(3000, 3000)}
    for name, X in (tables | {"500 x 400": planted(500, 400), "pbmc_facs, sparse": counts}).items():
        ours, theirs = anypca.PCA(10, random_state=0), decomposition.PCA(10, random_state=0)
        print(f"PCA, {name}: {ratio(partial(ours.fit, X), partial(theirs.fit, X))}")
    ours = anypca.DebiasedPCA(10, family="poisson", random_state=0)
    print(
        f"DebiasedPCA, pbmc_facs: {ratio(partial(ours.fit, counts), partial(theirs.fit, counts))}"
    )


def elastic_net() -> None:
    X = planted(2000, 2000)
    theirs, peer = timed(decomposition.SparsePCA(10, alpha=5, random_state=0).fit, X)
    counts = np.sort(np.count_nonzero(peer.components_, axis=1))[::-1].tolist()
    ours, model = timed(anypca.ElasticNetPCA(10, n_nonzero=counts).fit, X)
    shares = [
        (np.diag(np.linalg.qr((X - X.mean(axis=0)) @ one.components_.T, mode="r")) ** 2).sum()
        / (len(X) * X.var(axis=0).sum())
        for one in (model, peer)
    ]
    print(
        f"ElasticNetPCA, {np.mean(counts):.0f} features each: {ours:.1f} s, "
        f"{theirs / ours:.0f} times faster than SparsePCA; "
        f"adjusted variance {shares[0]:.4f} against {shares[1]:.4f}"
    )


def kendall(n_timed: int = 5000) -> None:
    """The peer is timed on some of the pairs, which all cost the same, unless --all is given."""
    X, pairs = planted(5000, 500), np.transpose(np.triu_indices(500, 1))
    anypca.TransellipticalPCA().fit(X[:50, :5])  # compiles
    ours = timed(anypca.TransellipticalPCA().fit, X)[0]
    some, columns = pairs if "--all" in sys.argv else pairs[:: len(pairs) // n_timed], X.T.copy()
    theirs = timed(lambda: [stats.kendalltau(columns[j], columns[k]) for j, k in some])[0]
    theirs *= len(pairs) / len(some)
    print(
        f"TransellipticalPCA, whole fit: {ours:.1f} s, {theirs / ours:.0f} times faster than SciPy"
    )


if __name__ == "__main__":
    pca()
    elastic_net()
    kendall()
