"""The leading singular vectors of a matrix that is known only by its products."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from anypca._types import Array

Product = Callable[[Array], Array]

_OVERSAMPLING = 10
# Power iterations cost little on a small table, and there they make every seed start alike.
_SMALL_TABLE = 1e6


def leading_singular(
    times: Product,
    transposed_times: Product,
    shape: tuple[int, int],
    rank: int,
    random: np.random.RandomState,
) -> tuple[Array, Array, Array]:
    """A randomised SVD: left vectors, values and right vectors, a few more than ``rank``."""
    right = random.standard_normal((shape[1], min(rank + _OVERSAMPLING, *shape)))
    return refine_singular(
        times, transposed_times, right, 12 if shape[0] * shape[1] <= _SMALL_TABLE else 3
    )


def refine_singular(
    times: Product, transposed_times: Product, right: Array, n_iterations: int
) -> tuple[Array, Array, Array]:
    """Subspace iteration from the given right vectors."""
    for _ in range(n_iterations):
        basis = linalg.qr(times(right), mode="economic", check_finite=False)[0]
        right = transposed_times(basis)
    right, singular, turn = linalg.svd(right, full_matrices=False, check_finite=False)
    # Beyond the data's own rank the directions are rounding error.
    return basis @ turn.T, np.where(singular > 1e-11 * singular[0], singular, 0), right
