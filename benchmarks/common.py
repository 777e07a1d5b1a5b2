"""What the benchmarks share: the public data, clocks and the machine's speed."""

import os
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import optimize, sparse
from sklearn.exceptions import ConvergenceWarning

import anypca

warnings.simplefilter("ignore", ConvergenceWarning)  # several runs stop early on purpose


def data_path(name: str) -> Path:
    if "ANYPCA_DATA" not in os.environ:
        sys.exit("Set ANYPCA_DATA to the folder that holds data/ (see docs/development.md).")
    return Path(os.environ["ANYPCA_DATA"]) / "data" / name


def load_counts(name: str) -> Any:
    return sparse.csr_array(sparse.load_npz(data_path(name) / "counts.npz"))


def timed(work: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work(*arguments, **options)
    return time.perf_counter() - started, result


def gflops() -> float:
    """The rate of float32 matrix products on all cores. Shared cores vary, so measure it often."""
    square = np.ones((2048, 2048), np.float32)
    return (
        2
        * 2048**3
        / 1e9
        / float(np.median([timed(np.matmul, square, square)[0] for _ in range(5)]))
    )


def compile_kernels(*families: Any) -> None:
    """So that a first run's compilation is not timed."""
    X = np.random.default_rng(0).random((1100, 1000)) < 0.1
    for family in families:
        anypca.ExponentialPCA(2, family=family, max_iter=1).fit_transform(X)


def planted_counts(n_rows: int, n_columns: int, density: float, seed: int) -> Any:
    """Sparse Poisson counts of rank 10. Every seed has the same columns, and rows of its own."""
    columns, random = np.random.default_rng(0), np.random.default_rng([seed, 1])
    loadings, intercepts = columns.normal(0, 0.2, (10, n_columns)), columns.normal(size=n_columns)
    typical = np.exp(columns.normal(size=(200, 10)) @ loadings + intercepts)
    scale = optimize.brentq(lambda own: -np.expm1(-own * typical).mean() - density, 0, 10)
    rates = scale * np.exp(random.normal(size=(n_rows, 10)) @ loadings + intercepts)
    return sparse.csr_array(random.poisson(rates).astype(np.float32))
