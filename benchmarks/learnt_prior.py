"""The default fit beside the ridge: single cells, planted ranks, and `compare` on two tables."""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import compile_kernels, data_path, load_counts, timed
from sklearn.decomposition import PCA
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import anypca

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import planted


def single_cells() -> None:
    counts, folder = load_counts("pbmc_facs"), data_path("pbmc_facs")
    labels = (folder / "labels_fine.txt").read_text().splitlines()
    genes = {
        "variable genes": counts[:, np.loadtxt(folder / "highly_variable.txt", dtype=int)],
        "genes by deviance": anypca.DevianceSelector(2000).fit_transform(counts),
    }

    def accuracy(scores: np.ndarray) -> float:
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        return cross_val_score(KNeighborsClassifier(15), scores, labels, cv=folds).mean()

    for name, X in genes.items():
        for alpha in ("auto", 2.0):
            model = anypca.ExponentialPCA(50, alpha=alpha, random_state=0)
            seconds, scores = timed(model.fit_transform, X)
            print(
                f"{name}, alpha={alpha}: {accuracy(scores):.3f} "
                f"with {model.n_components_} kept, in {seconds:.1f} s"
            )
        means = np.outer(X.sum(axis=1), X.sum(axis=0)) / X.sum()
        residuals = (X.toarray() - means) / np.sqrt(means + means**2 / 100)
        residuals = residuals.clip(-np.sqrt(len(means)), np.sqrt(len(means)))
        seconds, scores = timed(PCA(50, random_state=0).fit_transform, residuals)
        print(
            f"{name}, PCA of Pearson residuals: {accuracy(scores):.3f}, in {seconds:.1f} s",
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
    warnings.filterwarnings("ignore", ".*components are zero")
    compile_kernels("poisson")
    single_cells()
    planted_ranks()
    comparisons()
