"""Leading singular vectors: of a matrix that is known by its products, and of centred rows."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, svds
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.extmath import randomized_svd

from anypca._data.centred import Centred, PartitionedCentred
from anypca._notice import notify
from anypca._threads import one_blas_thread
from anypca._types import Array

_MOST_COVARIANCE_COLUMNS = 1000
_MOST_EXACT_SIDE = 500

Product = Callable[[Array], Array]

_OVERSAMPLING = 10
_SHIFT = 0.4  # at a half, directions without any variance would no longer fade
# Power iterations cost little on a small table, and there they make every seed start alike.
_SMALL_TABLE = 1e6


def leading_singular(
    times: Product,
    transposed_times: Product,
    shape: tuple[int, int],
    rank: int,
    random: np.random.RandomState,
    *,
    is_thorough: bool = False,
) -> tuple[Array, Array, Array]:
    """A randomised SVD: left vectors, values and right vectors, a few more than ``rank``."""
    is_thorough |= shape[0] * shape[1] <= _SMALL_TABLE
    right = random.standard_normal((shape[1], min(rank + _OVERSAMPLING, *shape)))
    return refine_singular(times, transposed_times, right, 8 if is_thorough else 3)


def refine_singular(
    times: Product, transposed_times: Product, right: Array, n_iterations: int
) -> tuple[Array, Array, Array]:
    """Subspace iteration from the given right vectors.

    A share of the least eigenvalue in the subspace is taken off all of them, which nearly doubles
    the rate where they are alike.
    """
    basis = linalg.qr(times(right), mode="economic", check_finite=False)[0]
    right = transposed_times(basis)
    for _ in range(n_iterations - 1):
        shift = np.linalg.eigvalsh(right.T @ right)[0] * _SHIFT
        basis = linalg.qr(times(right) - shift * basis, mode="economic", check_finite=False)[0]
        right = transposed_times(basis)
    right, singular, turn = linalg.svd(right, full_matrices=False, check_finite=False)
    # Beyond the data's own rank the directions are rounding error.
    return basis @ turn.T, np.where(singular > 1e-11 * singular[0], singular, 0), right


_MOST_PASSES, _MOST_BLOCKS = 200, 8


class Axes(NamedTuple):
    variances: Array  # falling; 0, with a zero direction, beyond the data's own rank
    directions: Array  # columns x rank
    total: float  # the sum of the columns' variances


def leading_axes(
    data: Centred, rank: int, random: np.random.RandomState, exact: bool = False
) -> Axes:
    """The choice of solver is scikit-learn's. ``exact`` rules out its randomised one."""
    if isinstance(data, PartitionedCentred):
        return _cleaned(data, *_block_lanczos(data, rank, random), data.variances.sum(), 1e-14)
    (n_rows, n_columns), is_sparse = data.shape, sparse.issparse(data.matrix)
    most = rank >= 0.8 * min(data.shape)
    if n_columns <= _MOST_COVARIANCE_COLUMNS and n_rows >= 10 * n_columns:
        covariance = data.covariance()
        variances, directions = np.linalg.eigh(covariance)
        variances, directions = variances[::-1][:rank], directions[:, ::-1]
        # Squaring halves the digits, so a column in huge units would erase the others.
        if variances[-1] > 1e-9 * variances[0] or is_sparse:
            return _cleaned(data, variances, directions, np.trace(covariance), 1e-14)
        most = True
    if most or max(data.shape) <= _MOST_EXACT_SIDE:
        rows = data.roots * data.rows.dense()
        _, singular, axes = np.linalg.svd(rows, full_matrices=False)
        return _cleaned(data, singular[:rank] ** 2, axes.T, (singular**2).sum(), 1e-24)
    if not (is_sparse or exact):
        rows = data.matrix - data.mean
        rows *= data.roots
        _, singular, axes = randomized_svd(rows, rank, random_state=random, flip_sign=False)
        return _cleaned(data, singular**2, axes.T, np.vdot(rows, rows), 1e-24)
    if not data.varying.any():
        return Axes(np.zeros(rank), np.zeros((n_columns, rank)), 0.0)
    operator = LinearOperator(
        data.shape,
        lambda vector: data.times(vector.reshape(-1, 1)),
        lambda vector: data.transposed_times(vector.reshape(-1, 1)),
        data.times,
        float,
        data.transposed_times,
    )
    # Sparse products use one thread, and idle BLAS threads would only spin against it.
    with one_blas_thread() if is_sparse else nullcontext():
        _, singular, axes = svds(operator, rank, v0=random.uniform(-1, 1, min(data.shape)))
    order = np.argsort(-singular)
    return _cleaned(data, singular[order] ** 2, axes[order].T, data.variances.sum(), 1e-14)


def _block_lanczos(data: Centred, rank: int, random: np.random.RandomState) -> tuple[Array, Array]:
    """With restarts. A product costs a pass over the data, so ARPACK's would be too many."""
    n_columns = data.shape[1]
    width = min(rank + 10, n_columns)
    basis = np.linalg.qr(random.standard_normal((n_columns, width)))[0]
    images = data.covariance_times(basis)
    for _ in range(_MOST_PASSES):
        values, turn = np.linalg.eigh(basis.T @ images)
        values, turn = values[::-1][: 2 * width], turn[:, ::-1][:, : 2 * width]
        residuals = (images @ turn - basis @ turn * values)[:, :width]
        errors = np.linalg.norm(residuals[:, :rank], axis=0)
        if (errors <= 1e-7 * values[:rank] + 1e-13 * values[0]).all():
            break
        if basis.shape[1] >= _MOST_BLOCKS * width:
            basis, images, turn = basis @ turn, images @ turn, np.eye(len(values))
        basis, known = np.linalg.qr(np.hstack([basis, residuals]))[0], basis
        basis[:, : known.shape[1]] = known
        images = np.hstack([images, data.covariance_times(basis[:, known.shape[1] :])])
    else:
        notify(f"The last axes are rough after {_MOST_PASSES} passes.", ConvergenceWarning)
    return values[:rank], basis[:, : len(turn)] @ turn[:, :rank]


def _cleaned(
    data: Centred, variances: Array, directions: Array, total: float, noise: float
) -> Axes:
    real = variances > max(noise * variances[0], 1e-28 * data.mean @ data.mean)
    return Axes(variances * real, directions[:, : len(real)] * real, float(total))


def axes_for_share(data: Centred, share: float, random: np.random.RandomState) -> Axes:
    """The fewest axes that hold this share of the variance."""
    most = min(data.shape)
    rank = min(16, most) if not isinstance(data.matrix, np.ndarray) else most
    while True:
        axes = leading_axes(data, rank, random)
        if axes.variances.sum() >= share * axes.total or rank == most:
            kept = min(rank, 1 + int((np.cumsum(axes.variances) < share * axes.total).sum()))
            return Axes(axes.variances[:kept], axes.directions[:, :kept], axes.total)
        rank = min(2 * rank, most)
