"""PCA in the feature space of a kernel."""

import numpy as np

from anypca._base.of_kernel import OfKernel
from anypca._base.parameters import Seeded, with_keywords
from anypca._base.subspace import Task
from anypca._data.numbers import refuse_beyond
from anypca._numerics.kernel_axes import exact_axes, nystroem_axes

_MOST_EXACT_ROWS = 10_000
_AUTO_EXACT_ROWS = 5000
_AUTO_LANDMARKS = 1000


@with_keywords
class KernelPCA(OfKernel, Seeded):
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

    kernel: str = "rbf"
    gamma: float | None = None
    degree: int = 3
    coef0: float = 1.0
    n_landmarks: int | str | None = "auto"

    def _landmark_count(self, n_rows: int) -> int:
        if isinstance(self.n_landmarks, str):
            return n_rows if n_rows <= _AUTO_EXACT_ROWS else _AUTO_LANDMARKS
        return min(n_rows, self.n_landmarks or n_rows)

    def _check_size(self, shape: tuple[int, int]) -> None:
        size, what = self._landmark_count(shape[0]), "rows or landmarks"
        refuse_beyond("KernelPCA", size, _MOST_EXACT_ROWS, what, "KernelPCA(n_landmarks=1000)")

    def _solve(self, task: Task) -> None:
        data, n_rows = task.centred(), len(task.weights)
        size, shares = self._landmark_count(n_rows), task.weights / task.weights.sum()
        rows = data.matrix[np.sort(task.random.choice(n_rows, size, replace=False, p=shares))]
        own = self._learn_kernel(data, rows)
        if size == n_rows:
            axes = exact_axes(own, shares, task.rank)
        else:
            axes = nystroem_axes(own, self._chunks(data.matrix), shares, task.rank)
        self._dual, self._offset, self.explained_variance_ratio_ = axes
        self._keep_slopes(data)
