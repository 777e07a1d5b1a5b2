"""PCA of directions."""

from typing import Any

import numpy as np
from scipy import sparse

from anypca._base.parameters import Iterative, Seeded, with_keywords
from anypca._base.subspace import SubspaceFit, Task
from anypca._data.centred import Centred, ShiftedRows, squared_norms
from anypca._factors.plan.sizes import start_count
from anypca._methods.least_squares.solvers.spherical import spherical_axes
from anypca._numerics.eigen import unit_columns
from anypca._numerics.loop import Trace
from anypca._numerics.svd import leading_axes
from anypca._types import Array, Data

_TINY_TABLE = 2000
_STARTS_ON_TINY_TABLES = 30


@with_keywords
class SphericalPCA(SubspaceFit, Iterative, Seeded):
    """PCA of the rows' directions, as for text: rows and scores both have unit length.

    It minimises ``|X - scores @ components_|^2`` over orthonormal components and unit scores, with
    X's rows scaled to unit length and not centred. That maximises the sum of the projections'
    lengths, where PCA sums their squares. A row of zeros scores 0.

    Parameters
    ----------
    n_init : int or "auto"
        Starts to try. "auto" is 30 up to 2,000 cells, 6 up to 20,000, and 1 beyond.

    Attributes
    ----------
    components_ : ndarray of shape (components, features)
        Orthonormal.
    intercept_ : ndarray of shape (features,)
        Zeros.
    explained_variance_ratio_ : ndarray of shape (components,)
        Of the scaled rows' sum of squares.
    objective_history_ : ndarray of shape (iterations,)
    n_iter_ : int
    converged_ : bool

    Notes
    -----
    Liu, Li, Wang and Tang (2019), "Spherical principal component analysis". They linearise each
    block's step; ours is exact. It is not the robust method of the same name by Locantore and
    others.

    Examples
    --------
    >>> import numpy as np
    >>> from anypca import SphericalPCA
    >>> random = np.random.default_rng(0)
    >>> signal = random.normal(size=(200, 1)) * np.repeat([0, 2, 0], [4, 3, 13])
    >>> X = signal + random.normal(size=(200, 20))
    >>> sorted(SphericalPCA(1, random_state=0).fit(X).top_features(3)["feature"])
    [4, 5, 6]
    """

    _purpose = "Rows as directions, so that their lengths do not matter"
    _accepts = "numbers without gaps, dense or sparse; text"

    n_init: int | str = "auto"

    def _unit_rows(self, matrix: Any) -> Any:
        matrix = matrix.astype(np.float64, copy=False)
        lengths = np.sqrt(squared_norms(matrix))
        return sparse.diags_array(1 / np.where(lengths > 0, lengths, 1)) @ matrix

    def _solve(self, task: Task) -> Trace:
        rows, origin = self._unit_rows(task.matrix), np.zeros(task.matrix.shape[1])
        weights = task.weights * (squared_norms(rows) > 0)
        data = Centred(rows, weights if weights.any() else task.weights, origin)
        directions = leading_axes(data, task.rank, task.random).directions
        trace, live = Trace([0.0], 0.0, "converged"), directions.any(axis=0)
        if live.any():
            tiny = self.n_init == "auto" and np.prod(rows.shape) <= _TINY_TABLE
            n_starts = _STARTS_ON_TINY_TABLES if tiny else start_count(self.n_init, rows.shape)
            found, trace = spherical_axes(
                rows, weights, directions[:, live], n_starts, task.limits, task.random
            )
            directions[:, live] = found * data.varying[:, None]
        self._keep(directions, origin, data.covariance_times, 1.0)
        return trace

    def _centred(self, X: Data) -> ShiftedRows:
        return ShiftedRows(self._unit_rows(self._rows(X)), None)

    def _scores(self, X: Data) -> Array:
        return unit_columns(super()._scores(X).T).T

    def score(self, X: Data, y: Any = None) -> float:
        """The mean cosine of a row with its reconstruction. It cannot choose a rank."""
        return float(np.linalg.norm(super()._scores(X), axis=1).mean())
