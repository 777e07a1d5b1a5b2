"""How large Gaussian noise is, and how large a component it can pass for."""

import numpy as np

from anypca._data.cells import Cells
from anypca._numerics.gaussian import fits
from anypca._numerics.gaussian.em import View
from anypca._numerics.loop import Limits
from anypca._types import Array

_LIMITS = Limits(30, 1e-6)
_MOST_SPREAD_RATIO = 100  # beyond it, columns are taken to have unlike units
_NO_NOISE = 1e-4  # of the least variance, where the components can fit every cell


def noise_edge(n_rows: float, n_columns: float) -> float:
    """An eigenvalue that unit noise rarely reaches: 3 Tracy-Widom scales above its usual top."""
    root = 1 + np.sqrt(n_columns / n_rows)
    return float(root**2 + 3 * root * (n_rows**-0.5 + n_columns**-0.5) ** (1 / 3) / np.sqrt(n_rows))


def noise_variance(cells: Cells, weights: Array, rank: int, alone: bool) -> float | Array:
    """That of probabilistic PCA. ``alone`` says that the table has no columns of other families."""
    view, n_columns = View.of(cells.matrix, weights), cells.shape[1]
    variances = view.data.variances[view.data.varying]
    if not len(variances):
        return 1.0
    alike = alone and variances.max() <= _MOST_SPREAD_RATIO**2 * variances.min()
    units = 1.0 if alike else np.where(view.data.varying, view.data.variances, 1)
    view = View(view.data.scaled(np.ones(n_columns) / np.sqrt(units)), view.gaps)
    # In a mixed table the components have other columns to serve too.
    rank = min(rank if alone else min(rank, n_columns // 2), *cells.shape)
    if not rank:
        return units
    start = fits.closed_form(view, rank, np.random.RandomState(0))
    if rank >= len(variances):
        return units * max(_NO_NOISE * start.noise, fits.noise_floor(view))
    noise, n_rows = fits.probabilistic(view, start, _LIMITS)[0].noise, weights.sum()
    # Constant columns have none, and the fit takes up some of the rest.
    unbiasing = (n_columns - rank) / (len(variances) - rank) * n_rows / max(n_rows - rank - 1, 1)
    return units * noise * unbiasing
