"""1,000,000 x 3,000 counts at 15% non-zero, fitted from a backed .h5ad.

Each fit has a process of its own, for its peak memory. The file takes 3.6 GB in the folder that is
given, or in a temporary one.
"""

import resource
import sys
import tempfile
from pathlib import Path
from typing import Any

import anndata
import h5py
import numpy as np
from common import EXACT_RIDGE, compile_kernels, in_a_process, planted_counts, timed

import anypca

SHAPE, PART_ROWS = (1_000_000, 3_000), 10_000


def write(path: Path) -> None:
    with h5py.File(path, "w") as file:
        for seed in range(SHAPE[0] // PART_ROWS):
            part = planted_counts(PART_ROWS, SHAPE[1], 0.15, seed)
            if seed:
                anndata.io.sparse_dataset(file["X"]).append(part)
            else:
                anndata.io.write_elem(file, "X", part)
        print(f"{len(file['X/data']) / np.prod(SHAPE):.1%} non-zero", flush=True)


def objective(X: Any, model: Any, scores: Any) -> float:
    """That of alpha=2 without its constant, with each row's best intercept."""
    total = (scores**2).sum() + (model.components_**2).sum()
    for start in range(0, SHAPE[0], PART_ROWS):
        counts, own = X[start : start + PART_ROWS], scores[start : start + PART_ROWS]
        link = (own @ model.components_ + model.intercept_).astype(np.float32)
        sizes, masses = np.ravel(counts.sum(axis=1)), np.exp(link).sum(axis=1, dtype=np.float64)
        total += sizes @ (1 - np.log(sizes / masses)) - (counts @ model.intercept_).sum()
        total -= (own * (counts @ model.components_.T)).sum()
    return float(total)


def fit(path: str, **settings: Any) -> list[float]:
    """The seconds, the peak memory in GB, and the objective."""
    compile_kernels("poisson")
    X = anndata.io.sparse_dataset(h5py.File(path)["X"])
    model = anypca.ExponentialPCA(10, family="poisson", random_state=0)
    seconds, scores = timed(model.set_params(**settings).fit_transform, X)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return [seconds, peak, objective(X, model, scores)]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        if not (path := Path([*sys.argv, scratch][1]) / "counts.h5ad").exists():
            write(path)
        for settings in (EXACT_RIDGE, {"alpha": 2.0}, {}):
            in_a_process(fit, str(path), **settings)


if __name__ == "__main__":
    main()
