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
    for _ in range(_MOST_STEPS):  # for a free intercept; the first is exact for Poisson counts
        swept = sweep(table, link.left(parameters), right, gradient=sized, curvature=sized)
        ratios = np.asarray(swept.gradient.for_rows / swept.curvature.for_rows)
        steps = np.log(np.fmax(1 - ratios, 0.05)) * rows.informative[:, None]
        if not (np.abs(steps) > 1e-3).any():
            break
        parameters[:, rank:] += steps
    # Among rare counts, the deviance grows with the number that are not zero.
    n_cells = table.margins(
        partial(_is_counted, bool(fitted.design.size_factor.shares.any())), np.ones(len(scores))
    )[0]
    return table.deviances(np.asarray(swept.row_loss)).clip(0) * rows.informative / n_cells.clip(1)


def _is_counted(are_sized: bool, family: Family, values: Array) -> Array:
    is_zero_left_out = family._takes_labels or (are_sized and family._takes_size_factor)
    return values > 0 if is_zero_left_out else np.ones_like(values)
