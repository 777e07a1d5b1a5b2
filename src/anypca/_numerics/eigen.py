"""Leading eigenvectors, and the variance that correlated directions explain."""

import numpy as np
from scipy import linalg

from anypca._types import Array

MOST_COLUMNS = 5000


def top_eigen(matrix: Array, rank: int) -> tuple[Array, Array]:
    """The algebraically largest values, falling, and their vectors."""
    size = len(matrix)
    values, vectors = linalg.eigh(
        matrix, subset_by_index=(size - rank, size - 1), check_finite=False
    )
    return values[::-1], vectors[:, ::-1]


def principal_directions(matrix: Array, rank: int, chosen: Array | None = None) -> Array:
    """Within the ``chosen`` columns. Directions without variance are zero."""
    chosen = np.flatnonzero(np.diag(matrix) > 0) if chosen is None else chosen
    directions, found = np.zeros((len(matrix), rank)), min(rank, len(chosen))
    if found:
        values, vectors = top_eigen(matrix[np.ix_(chosen, chosen)], found)
        directions[chosen, :found] = vectors * (values > 1e-13 * values[0])
    return directions


def unit_columns(matrix: Array) -> Array:
    """Zero columns stay zero."""
    lengths = np.linalg.norm(matrix, axis=0)
    return matrix / np.where(lengths > 0, lengths, 1)


def polar(matrix: Array) -> Array:
    """The nearest matrix with orthonormal columns."""
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right


def adjusted_variances(covariance: Array, reorder: bool) -> tuple[Array, Array]:
    """Each score's variance beyond what the earlier ones explain, and the order of the scores.

    ``reorder`` takes the largest that is left each time, so that the variances fall.
    """
    left, variances, order = covariance.copy(), [], []
    waiting = list(range(len(left)))
    while waiting:
        sizes = np.diag(left)[waiting]
        # The tolerance lets the first win a tie, whatever the rounding.
        k = waiting.pop(
            int((sizes >= sizes.max() - 1e-9 * abs(sizes.max())).argmax()) if reorder else 0
        )
        is_real = left[k, k] > 1e-12 * abs(covariance[k, k])
        variances.append(left[k, k] * is_real)
        order.append(k)
        if is_real:
            left -= np.outer(left[k], left[k] / left[k, k])
    return np.array(variances), np.array(order)


def symmetric_power(matrix: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, 1e-16 * values[-1]) ** exponent) @ vectors.T
