"""PCA in the feature space of a kernel."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_kernels

from anypca._data.numbers import refuse_beyond
from anypca._data.shifted_rows import dense
from anypca._methods.parameters import check_rank
from anypca._methods.registry import register
from anypca._methods.subspace_fit import SubspaceFit, Task
from anypca._solvers.kernel_axes import exact_axes, kernel_chunks, nystroem_axes
from anypca._types import Array, Data

_MOST_EXACT_ROWS = 10_000
_AUTO_EXACT_ROWS = 5000
_AUTO_LANDMARKS = 1000


@register
class KernelPCA(SubspaceFit):
    """PCA after a nonlinear map of the rows, which is known only through a kernel.

    The scores are no linear function of the columns, so there are no loadings. ``components_``
    holds the columns' regression on the scores, which shows what each goes with and gives
    `reconstruct` its linear way back. With the linear kernel all of it is PCA.

    Parameters
    ----------
    n_components : int
        At most the number of rows.
    kernel : "rbf", "laplacian", "poly", "cosine" or "linear"
        As in scikit-learn.
    gamma : float, optional
        By default 1 over the sum of the columns' variances; for "laplacian", of their standard
        deviations.
    degree : int
    coef0 : float
        These two are for "poly".
    n_landmarks : int, "auto" or None
        Nystroem's approximation, from this many random rows. None is exact, which needs a rows x
        rows matrix and is limited to 10,000 rows. "auto" is exact up to 5,000 rows, and 1,000
        beyond.
    random_state : int, RandomState or None
        Seeds the choice of landmarks.

    Attributes
    ----------
    components_ : ndarray of shape (components, features)
    intercept_ : ndarray of shape (features,)
    explained_variance_ratio_ : ndarray of shape (components,)
        Of the variance in the feature space, or in the landmarks' part of it.
    gamma_ : float

    Notes
    -----
    Schoelkopf, Smola and Mueller (1998), "Nonlinear component analysis as a kernel eigenvalue
    problem". The model holds its landmarks, so a saved one holds rows of your data.

    Examples
    --------
    >>> import numpy as np
    >>> from anypca import KernelPCA
    >>> random = np.random.default_rng(0)
    >>> angles, radii = random.uniform(0, 2 * np.pi, 200), np.repeat([1, 4], 100)
    >>> rings = np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])
    >>> inner, outer = np.split(KernelPCA(1, gamma=0.25).fit_transform(rings), 2)
    >>> bool(inner.min() > outer.max() or outer.min() > inner.max())
    True
    """

    _purpose = "Curved structure in measurements"
    _saved = ("gamma_", "_settings", "_origin", "_landmarks", "_dual", "_offset")

    def __init__(
        self,
        n_components: int = 2,
        *,
        kernel: str = "rbf",
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        n_landmarks: int | str | None = "auto",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.n_landmarks = n_landmarks
        self.random_state = random_state

    def _rank(self, shape: tuple[int, int]) -> int:
        check_rank(self.n_components, shape, by_rows_alone=True)
        return int(self.n_components)

    def _landmark_count(self, n_rows: int) -> int:
        if isinstance(self.n_landmarks, str):
            return n_rows if n_rows <= _AUTO_EXACT_ROWS else _AUTO_LANDMARKS
        return min(n_rows, self.n_landmarks or n_rows)

    def _check_size(self, shape: tuple[int, int]) -> None:
        size, what = self._landmark_count(shape[0]), "rows or landmarks"
        refuse_beyond("KernelPCA", size, _MOST_EXACT_ROWS, what, "KernelPCA(n_landmarks=1000)")

    def _kernel(self, rows: Any, landmarks: Any) -> Array:
        rows = rows.astype(np.float64, copy=False)
        if sparse.issparse(landmarks):
            rows = _with_short_indices(rows)
        else:
            rows = dense(rows) - self._origin
        return pairwise_kernels(rows, landmarks, filter_params=True, **self._settings)

    def _solve(self, task: Task) -> None:
        data, n_rows = task.centred(), len(task.weights)
        spread = (np.sqrt(data.variances) if self.kernel == "laplacian" else data.variances).sum()
        self.gamma_ = float(self.gamma or 1 / (spread or 1))
        self._settings = {
            "metric": self.kernel,
            "gamma": self.gamma_,
            "degree": self.degree,
            "coef0": self.coef0,
        }
        # These kernels' scores do not depend on the origin, and their rounding does.
        self._origin = data.mean * (self.kernel in ("rbf", "laplacian", "linear"))
        size, shares = self._landmark_count(n_rows), task.weights / task.weights.sum()
        rows = data.matrix[np.sort(task.random.choice(n_rows, size, replace=False, p=shares))]
        self._landmarks = (
            _with_short_indices(rows) if sparse.issparse(rows) else rows - self._origin
        )
        if size == n_rows:
            axes = exact_axes(self._kernel(rows, self._landmarks), shares, task.rank)
        else:
            own = self._kernel(rows, self._landmarks)
            axes = nystroem_axes(own, self._chunks(data.matrix), shares, task.rank)
        self._dual, self._offset, self.explained_variance_ratio_ = axes
        scores = self._project(data.matrix)
        variances = shares @ scores**2
        slopes = data.rows.transposed_times(shares[:, None] * scores) / np.where(
            variances > 0, variances, 1
        )
        turn = self._keep_in_order(slopes, data.mean)
        self._dual, self._offset = self._dual @ turn, self._offset @ turn

    def _chunks(self, rows: Any) -> Iterator[tuple[slice, Array]]:
        return kernel_chunks(self._kernel, rows, self._landmarks)

    def _project(self, rows: Any) -> Array:
        return np.vstack([part @ self._dual for _, part in self._chunks(rows)]) - self._offset

    def _scores(self, X: Data) -> Array:
        return self._project(self._rows(X))

    def score(self, X: Data, y: Any = None) -> float:
        """The mean squared length of the scores: the variance kept. It cannot choose a rank."""
        return float((self._scores(X) ** 2).sum(axis=1).mean())


def _with_short_indices(rows: Any) -> Any:
    """scikit-learn's sparse distances take no others."""
    rows = sparse.csr_array(rows)
    return sparse.csr_array((rows.data, *sparse.safely_cast_index_arrays(rows)), rows.shape)
