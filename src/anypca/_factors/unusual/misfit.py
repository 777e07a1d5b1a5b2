"""How badly a link model explains each row, given its scores."""

from functools import partial

import numpy as np

from anypca._data.design import Rows
from anypca._factors.fitted_link import FittedLink
from anypca._sweep.request import Products
from anypca._sweep.sweep import Sweep
from anypca._types import Array
from anypca.families import Family

_MOST_STEPS = 8


@np.errstate(all="ignore")
def misfits(fitted: FittedLink, rows: Rows, scores: Array, sweep: Sweep) -> Array:
    """Returns each row's deviance under the strong components, for each of its cells."""
    table, link, rank = rows.table, rows.link, fitted.n_strong
    right = link.right(fitted.parameters(fitted.components[:rank]))
    parameters = np.hstack([scores[:, :rank], rows.intercepts])
    sized = Products(right[:, rank : parameters.shape[1]] if rows.intercepts.size else None)
    dtype = np.float32 if fitted.samples_cells(table) else np.float64
    is_poisson = table.families == ["poisson"]  # and then one step is exact
    for _ in range(_MOST_STEPS):  # for a free intercept, as if the counts were Poisson ones
        left = link.left(parameters)
        swept = sweep(table, left, right, gradient=sized, curvature=sized, dtype=dtype)
        slopes, means = np.asarray(swept.gradient.for_rows), np.asarray(swept.curvature.for_rows)
        ratios = np.fmax(1 - slopes / means, 1e-9 if is_poisson else 0.3)
        steps = np.log(ratios) * rows.informative[:, None]
        parameters[:, rank:] += steps
        if is_poisson or not (np.abs(steps) > 1e-3).any():
            break
    last_change = (means * np.expm1(steps) - (means - slopes) * steps).sum(axis=1)
    deviances = table.deviances(np.asarray(swept.row_loss) + last_change).clip(0)
    # Among rare counts, the deviance grows with the number that are not zero.
    is_counted = partial(_is_counted, bool(fitted.design.size_factor.shares.any()))
    n_cells = table.margins(is_counted, np.ones(len(scores)))[0]
    return deviances * rows.informative / n_cells.clip(1)


def _is_counted(are_sized: bool, family: Family, values: Array) -> Array:
    is_zero_left_out = family._takes_labels or (are_sized and family._takes_size_factor)
    return values > 0 if is_zero_left_out else np.ones_like(values)
