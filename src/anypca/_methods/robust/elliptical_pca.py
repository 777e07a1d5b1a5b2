"""PCA of the directions between rows."""

import numpy as np

from anypca._base.parameters import with_keywords
from anypca._base.subspace import Task
from anypca._data.centred import ShiftedRows, dense
from anypca._data.numbers import refuse_beyond
from anypca._methods.robust.base import OfScatter
from anypca._methods.robust.solvers.spatial import (
    spatial_kendall,
    spatial_kendall_products,
    spatial_median,
)
from anypca._numerics.eigen import MOST_COLUMNS
from anypca._numerics.scatter import MOST_HELD_COLUMNS, WholeScatter

_MOST_ROWS = 30_000
_MOST_WIDE_ROWS = MOST_COLUMNS  # a number is held for each pair along the shorter side


@with_keywords
class EllipticalPCA(OfScatter):
    """PCA of the directions between pairs of rows, so that no row can count for more than its
    share.

    The scatter is the mean of ``dd' / |d|^2`` over the differences d. For elliptical data, however
    heavy the tails, it has the principal axes in their order, but not their variances. Unlike the
    methods of ranks, it keeps the columns' units and turns with the data. The scores are the rows,
    less their spatial median, times the components. It visits all pairs of rows, so the limit is
    30,000 rows, or 5,000 if there are over 5,000 columns.

    Attributes
    ----------
    components_ : ndarray of shape (components, features)
        Of unit length.
    intercept_ : ndarray of shape (features,)
        The spatial median.
    explained_variance_ratio_ : ndarray of shape (components,)
        Of this scatter, whose shares are more even than the variances'.

    Notes
    -----
    Han and Liu (2018), "ECA: high-dimensional elliptical component analysis in non-Gaussian
    distributions". The centre is ours.

    Examples
    --------
    >>> import numpy as np
    >>> from anypca import EllipticalPCA
    >>> random = np.random.default_rng(0)
    >>> signal = random.normal(size=(200, 1)) * np.repeat([0, 2, 0], [4, 3, 13])
    >>> X = (signal + random.normal(size=(200, 20))) / random.normal(size=(200, 1))  # Cauchy tails
    >>> sorted(EllipticalPCA(1).fit(X).top_features(3)["feature"])
    [4, 5, 6]
    """

    _purpose = "Heavy tails and outlying rows, in the columns' own units"
    _accepts = f"numbers without gaps, dense or sparse; up to {_MOST_ROWS:,} rows"

    def _check_size(self, shape: tuple[int, int]) -> None:
        if shape[1] > MOST_COLUMNS:
            self._check_relaxation(shape[1])
            what = f"rows for over {MOST_COLUMNS:,} columns"
            refuse_beyond("EllipticalPCA", shape[0], _MOST_WIDE_ROWS, what, "SphericalPCA")
        else:
            super()._check_size(shape)
            refuse_beyond("EllipticalPCA", shape[0], _MOST_ROWS, "rows", "TransellipticalPCA")

    def _solve(self, task: Task) -> None:
        rows, (n_rows, n_columns) = task.matrix.astype(np.float64, copy=False), task.matrix.shape
        if n_columns > MOST_COLUMNS or n_columns > max(n_rows, MOST_HELD_COLUMNS):
            centre = spatial_median(rows, task.weights)
            # No difference depends on the shift that sparse rows are spared.
            near_zero = ShiftedRows.of(rows, centre).matrix
            self._keep_leading(task, spatial_kendall_products(near_zero, task.weights), centre)
        else:
            centre = spatial_median(rows := dense(rows), task.weights)
            scatter = WholeScatter(spatial_kendall(rows - centre, task.weights))
            self._keep_leading(task, scatter, centre)
