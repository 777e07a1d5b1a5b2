"""The default fit beside the ridge: single cells, planted ranks, and `compare` on two tables."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from common import cell_accuracy, compile_kernels, data_path, load_counts, pearson_residuals, timed
from sklearn.decomposition import PCA

import anypca

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import planted


def single_cells() -> None:
    counts, folder = load_counts("pbmc_facs"), data_path("pbmc_facs")
    genes = {
        "variable genes": counts[:, np.loadtxt(folder / "highly_variable.txt", dtype=int)],
        "genes by deviance": anypca.DevianceSelector(2000).fit_transform(counts),
    }

    for name, X in genes.items():
        for alpha in ("auto", 2.0):
            model = anypca.ExponentialPCA(50, alpha=alpha, random_state=0)
            seconds, scores = timed(model.fit_transform, X)
            print(
                f"{name}, alpha={alpha}: {cell_accuracy(scores):.3f} "
                f"with {model.n_components_} kept, in {seconds:.1f} s"
            )
        seconds, scores = timed(PCA(50, random_state=0).fit_transform, pearson_residuals(X))
        print(
            f"{name}, PCA of Pearson residuals: {cell_accuracy(scores):.3f}, in {seconds:.1f} s",
            flush=True,
        )


def planted_ranks() -> None:
    for family in ("gaussian", "poisson", "bernoulli"):
        for rank in (0, 3, 6):
            model = anypca.ExponentialPCA(3 * rank or 9, family=family, random_state=0)
            found = [
                model.fit(planted.low_rank(family, rank, seed)).n_components_ for seed in range(10)
            ]
            print(f"{family}, rank {rank}: found in {found.count(rank)} of 10 seeds", flush=True)


def comparisons() -> None:
    for path, index in (("senate_109/votes.csv", 0), ("nhanes_2017/table.csv", None)):
        X = pd.read_csv(data_path(path), index_col=index)
        table = anypca.compare(X, n_components=10, random_state=0).table
        print(
            path, table[["method", "held_out_gain", "paired_error"]].round(4), sep="\n", flush=True
        )


if __name__ == "__main__":
    compile_kernels("poisson")
    single_cells()
    planted_ranks()
    comparisons()
