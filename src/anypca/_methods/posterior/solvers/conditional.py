"""A row's posterior given the columns, by importance sampling about its mode.

All rows share the same proposals' noise, so the result is repeatable, and a row's does not depend
on the others.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri, softmax
from scipy.stats import qmc

from anypca._data.design import Rows
from anypca._factors.row_newton import row_modes
from anypca._factors.score_priors import RowPrior
from anypca._methods.posterior.solvers.energy import COEFFICIENT_PRECISION
from anypca._sweep.sweep import Sweep
from anypca._types import Array

_WIDENING = 1.1  # of the proposals, as the posterior's tails can be heavier than Laplace's
_STACKED_CELLS = 1 << 20


def even_noise(n_points: int, size: int) -> Array:
    """Returns antithetic Sobol points. ``n_points`` is a power of 2."""
    half = ndtri(qmc.Sobol(size, scramble=False).random(n_points // 2) + 1 / n_points)
    return np.vstack([half, -half])


def weighted_draws(sweep: Sweep, rows: Rows, columns: Array, noise: Array) -> tuple[Array, Array]:
    """Returns rows x draws x parameters, and their weights. The scores' prior is standard."""
    link, (n_rows, n_columns), size = rows.link, rows.table.shape, noise.shape[1]
    rank, right = size - link.row_intercept.shape[1], link.right(columns)
    # A free intercept becomes an offset, plus one more score with a wide prior.
    right = np.hstack([right, right[:, rank:size]])
    offsets = np.hstack([link.offset_rows, rows.intercepts])
    link = replace(link, offset_rows=offsets, row_intercept=link.row_intercept[:, :0])
    precisions = np.r_[np.ones(rank), np.full(size - rank, COEFFICIENT_PRECISION)]
    problems = row_modes(sweep, rows.table, link, right, RowPrior(np.diag(precisions)))
    posteriors = problems.posteriors(np.zeros((n_rows, size)), np.ones(n_rows, bool))
    modes = posteriors.means
    roots = np.linalg.inv(np.linalg.cholesky(problems.hessians(posteriors)))
    draws = modes[:, None] + _WIDENING * noise @ roots
    logs = ((noise**2).sum(axis=1) - draws**2 @ precisions) / 2
    height = max(1, _STACKED_CELLS // n_columns // len(noise))
    for first in range(0, n_rows, height):
        run = slice(first, first + height)
        stacked = np.arange(n_rows)[run].repeat(len(noise))
        left = link.take_rows(stacked).left(draws[run].reshape(-1, size))
        losses = sweep(rows.table.take_rows(stacked), left, right).row_loss
        logs[run] -= np.nan_to_num(losses, nan=np.inf).reshape(-1, len(noise))
    return draws + rows.start(rank)[:, None], softmax(logs, axis=1)


def resampled(draws: Array, weights: Array, n_kept: int, phase: float) -> Array:
    """Returns draws of equal weight, by systematic resampling: kept x rows x parameters."""
    marks = (phase + np.arange(n_kept)) / n_kept
    places = (weights.cumsum(axis=1)[:, :-1] < marks[:, None, None]).sum(axis=2)
    return draws[np.arange(len(draws)), places]
