"""Horn's (1965) parallel analysis: how many factors stand out from shuffled answers."""

from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from anypca._types import Array

_SHUFFLES = 40
_MOST_ROWS = 5000


class ParallelAnalysis(NamedTuple):
    eigenvalues: Array  # of the columns' rank correlations
    by_chance: Array  # the 95th percentile of each, with every column shuffled on its own

    @property
    def n_factors(self) -> int:
        return int(np.cumprod(self.eigenvalues > self.by_chance).sum())


def parallel_analysis(values: Array, covariates: Array | None = None) -> ParallelAnalysis:
    """A gap takes its column's middle rank, in the shuffled tables too."""
    random = np.random.default_rng(0)
    rows = random.permutation(len(values))[:_MOST_ROWS]
    ranks = rankdata(values[rows], axis=0, nan_policy="omit")
    ranks = np.nan_to_num(ranks - (np.isfinite(ranks).sum(axis=0) + 1) / 2)
    ranks = ranks[:, ranks.any(axis=0)]
    if covariates is not None:
        centred = covariates[rows] - covariates[rows].mean(axis=0)
        ranks -= centred @ np.linalg.lstsq(centred, ranks, rcond=None)[0]
    ranks /= np.maximum(np.linalg.norm(ranks, axis=0), 1e-6)

    def eigenvalues(own: Array) -> Array:
        return np.linalg.eigvalsh(own.T @ own)[::-1]

    shuffled = [eigenvalues(random.permuted(ranks, axis=0)) for _ in range(_SHUFFLES)]
    return ParallelAnalysis(eigenvalues(ranks), np.quantile(shuffled, 0.95, axis=0))
