"""The latent correlations 2 sin(pi rho / 6) of a Gaussian copula, with rho Spearman's."""

import numpy as np
from scipy import sparse

from anypca._data.centred import Centred, dense
from anypca._numerics.eigen import MOST_COLUMNS
from anypca._numerics.scatter import Scatter, WholeScatter
from anypca._types import Array

_SLOPE = np.pi / 3  # of the sine at 0
_LEAST_BENT = 0.05  # below this correlation, the sine is within 6e-6 of its tangent
_MOST_BENT_PAIRS = 5_000_000
_PAIRS_AT_ONCE = 1 << 21


def latent_scatter(ranks: Centred, scales: Array) -> Scatter:
    """Times ``scales`` on both sides. For many columns, products with the ranks give the sine's
    tangent, and a sparse matrix holds what the strongest correlations fall short of that.
    """
    spreads = np.sqrt(np.maximum(ranks.variances, 1e-20))
    if ranks.shape[1] <= MOST_COLUMNS:
        latent = 2 * np.sin(np.pi / 6 * ranks.covariance() / np.outer(spreads, spreads))
        np.fill_diagonal(latent, 1)
        return WholeScatter(latent * np.outer(scales, scales))
    standard, stretch = ranks.scaled((scales > 0) / spreads), sparse.diags_array(scales)
    bends = (stretch @ _bends(standard) @ stretch).tocsr()

    def times(thin: Array) -> Array:
        used = np.flatnonzero(thin.any(axis=1))
        bent = bends[used].T @ thin[used] if 4 * len(used) < len(thin) else bends @ thin
        return _SLOPE * scales[:, None] * standard.covariance_times(scales[:, None] * thin) + bent

    return Scatter(times, scales**2, is_semidefinite=False)


def _bends(standard: Centred) -> sparse.sparray:
    """The sine less its tangent. The columns have unit variance, or none."""
    size, shift = standard.shape[1], standard.rows.shift
    columns = (standard.rows.matrix * standard.roots).T
    columns = columns.tocsr() if sparse.issparse(columns) else columns
    height, blocks = max(1, _PAIRS_AT_ONCE // size), []
    for start in range(0, size, height):
        own = slice(start, start + height)
        rho = dense(columns[own] @ columns[start:].T)
        if shift is not None:
            rho -= np.outer(shift[own], shift[start:])
        rho = np.triu(rho, 1)
        rows, places = np.nonzero(np.abs(rho) > _LEAST_BENT)
        if len(rows) > (most := 1 + int(_MOST_BENT_PAIRS * rho.size / (size**2 / 2))):
            strongest = np.argpartition(-np.abs(rho[rows, places]), most)[:most]
            rows, places = rows[strongest], places[strongest]
        bends = 2 * np.sin(np.pi / 6 * rho[rows, places]) - _SLOPE * rho[rows, places]
        at = rows.astype(np.int32), (start + places).astype(np.int32)
        blocks.append(sparse.csr_array((bends, at), (len(rho), size)))
    upper = sparse.vstack(blocks, format="csr")
    return upper + upper.T + sparse.eye_array(size) * (1 - _SLOPE)
