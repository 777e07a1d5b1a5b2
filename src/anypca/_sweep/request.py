"""What a sweep is asked for and what it returns."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from anypca._types import Array


class Products(NamedTuple):
    """The two sides of products with an n x p matrix M, which is never formed.

    In a request it holds thin matrices U (p x a) and V (n x b); in a reply, M U and M'V. A side
    that is not wanted is None in the request and has no columns in the reply.
    """

    for_rows: Any = None
    for_columns: Any = None


NO_PRODUCTS = Products()


class LinkVariance(NamedTuple):
    """Makes each link normal, with the variance ``left @ right.T``.

    A sweep then gives the expected loss, its slope in the link's mean, and as the curvature twice
    its slope in the variance.
    """

    left: Array
    right: Array
    n_nodes: int = 12  # of the Gauss-Hermite rule, for a family without a closed form


class Swept(NamedTuple):
    row_loss: Array
    gradient: Products
    curvature: Products
    relative_error: float = 1e-15  # of a sum of many rows' losses

    def error(self, weights: Array) -> float:
        """Differences in the weighted loss that are smaller than this mean nothing."""
        return self.relative_error * float(weights @ np.abs(self.row_loss))


def rounding_error(dtype: DTypeLike) -> float:
    """float32's is below its epsilon, since the tiles' errors partly cancel."""
    return 1e-8 if np.dtype(dtype) == np.float32 else 1e-15


class BlockRequest(NamedTuple):
    """A request on one block's columns. Thin matrices come in pairs: gradient, then curvature.

    An unwanted product has a thin matrix with no columns.
    """

    left: Array
    right: Array
    for_rows: tuple[Array, ...]
    for_columns: tuple[Array, ...]
    offset: Array | None  # of the whole table
    dtype: DTypeLike
    variance: LinkVariance | None = None


class RowResults(NamedTuple):
    """Arrays over all rows, of which each thread adds to its own run."""

    loss: Array
    sums: tuple[Array, ...]

    @classmethod
    def zeros(cls, left: Array, for_rows: tuple[Array, ...], dtype: DTypeLike) -> "RowResults":
        """On the device that ``left`` is on."""
        sums = tuple(np.zeros((len(left), thin.shape[1]), dtype, like=left) for thin in for_rows)
        return cls(np.zeros(len(left), like=left), sums)
