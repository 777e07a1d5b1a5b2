"""1,000,000 x 3,000 counts at 15% non-zero, fitted from a backed .h5ad and in memory.

Each fit has a process of its own, for its peak memory. The file takes 3.6 GB in the folder that is
given, or in a temporary one.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import anndata
import h5py
import numpy as np
from common import compile_kernels, planted_counts, timed

import anypca
from anypca._numerics.quasi_newton import QuasiNewton

SHAPE, PART_ROWS, N_ITERATIONS = (1_000_000, 3_000), 10_000, 20


def write(path: Path) -> None:
    with h5py.File(path, "w") as file:
        for seed in range(SHAPE[0] // PART_ROWS):
            part = planted_counts(PART_ROWS, SHAPE[1], 0.15, seed)
            if seed:
                anndata.io.sparse_dataset(file["X"]).append(part)
            else:
                anndata.io.write_elem(file, "X", part)
        print(f"{len(file['X/data']) / np.prod(SHAPE):.1%} non-zero", flush=True)


def fit(path: str, where: str) -> None:
    compile_kernels("poisson")
    X = anndata.io.sparse_dataset(h5py.File(path)["X"])
    X, marks, step = X.to_memory() if where == "memory" else X, [], QuasiNewton.step

    def marked(self: QuasiNewton) -> float:
        seconds, gain = timed(step, self)
        marks.extend([seconds] if self.problem.rank else [])
        return gain

    QuasiNewton.step = marked
    model = anypca.ExponentialPCA(10, family="poisson", max_iter=N_ITERATIONS, random_state=0)
    started = time.perf_counter()
    model.fit_transform(X)
    print(
        f"{where}: {np.mean(marks):.2f} s an iteration, {model.n_iter_} iterations, "
        f"{time.perf_counter() - started:.0f} s in all, objective "
        f"{model.objective_history_[-1]:,.0f}, "
        f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB",
        flush=True,
    )


def main() -> None:
    if len(sys.argv) == 3:
        return fit(*sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        if not (path := Path([*sys.argv, scratch][1]) / "counts.h5ad").exists():
            write(path)
        for where in ("disk", "memory"):
            subprocess.run([sys.executable, __file__, path, where], check=True)


if __name__ == "__main__":
    main()
