"""The loss of the best fixed subspace, by a second pass over the rows."""

from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from anypca._data.shifted_rows import ShiftedRows

_MOST_DIRECT_COLUMNS = 1000


def least_loss(X: Any, rank: int, center: bool) -> float:
    n_rows, n_columns = X.shape
    X = X.astype(np.float64, copy=False)
    origin = X.sum(axis=0) / n_rows if center else np.zeros(n_columns)
    if n_columns <= max(_MOST_DIRECT_COLUMNS, 2 * rank):
        chunks = (
            ShiftedRows.of(X[start : start + 2048], origin) for start in range(0, n_rows, 2048)
        )
        scatter = sum((chunk.scatter() for chunk in chunks), np.zeros((n_columns, n_columns)))
        return float(np.linalg.eigvalsh(scatter)[: n_columns - rank].sum())
    rows = ShiftedRows.of(X, origin)
    if not (trace := float(rows.squared_norms().sum())):
        return 0.0
    operator = LinearOperator(
        (n_columns, n_columns),
        lambda v: rows.transposed_times(rows.times(v.reshape(-1, 1))),
        dtype=float,
    )
    start = np.random.default_rng(0).standard_normal(n_columns)
    return trace - float(
        eigsh(operator, rank, which="LA", v0=start, return_eigenvectors=False).sum()
    )
