"""The methods whose scores are a weighted sum of a kernel to some landmark rows."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_kernels
from sklearn.utils import gen_batches

from anypca._base.parameters import check_rank
from anypca._base.subspace import SubspaceFit
from anypca._data.centred import Centred, dense
from anypca._types import Array, Data

_CHUNK_CELLS = 1 << 19


class OfKernel(SubspaceFit):
    _saved: ClassVar[tuple[str, ...]] = (
        "gamma_",
        "_settings",
        "_origin",
        "_landmarks",
        "_dual",
        "_offset",
    )

    kernel: str
    gamma: float | None
    degree: int
    coef0: float
    _dual: Array
    _offset: Array

    def _rank(self, shape: tuple[int, int]) -> int:
        check_rank(self.n_components, shape, by_rows_alone=True)
        return int(self.n_components)

    def _learn_kernel(self, data: Centred, rows: Any) -> Array:
        """Takes these rows as the landmarks, and returns their kernel matrix."""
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
        self._landmarks = (
            _with_short_indices(rows) if sparse.issparse(rows) else rows - self._origin
        )
        return self._kernel(rows, self._landmarks)

    def _kernel(self, rows: Any, landmarks: Any) -> Array:
        rows = rows.astype(np.float64, copy=False)
        if sparse.issparse(landmarks):
            rows = _with_short_indices(rows)
        else:
            rows = dense(rows) - self._origin
        return pairwise_kernels(rows, landmarks, filter_params=True, **self._settings)

    def _keep_slopes(self, data: Centred) -> tuple[Array, Array]:
        """Sets the components to the columns' regression on the scores, and signs those.

        Returns the training rows' scores, and the matrix that signed them.
        """
        scores, shares = self._project(data.matrix), data.roots**2
        moments = scores.T @ (shares * scores)
        slopes = data.rows.transposed_times(shares * scores) @ np.linalg.pinv(moments, 1e-14, True)
        turn = self._keep_in_order(slopes * scores.any(axis=0), data.mean)
        self._dual, self._offset = self._dual @ turn, self._offset @ turn
        return scores @ turn, turn

    def _chunks(self, rows: Any) -> Iterator[tuple[slice, Array]]:
        for run in gen_batches(rows.shape[0], max(1, _CHUNK_CELLS // self._landmarks.shape[0])):
            yield run, self._kernel(rows[run], self._landmarks)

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
