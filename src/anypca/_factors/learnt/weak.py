"""Further components, for a user who asks for more than stand out from the noise.

They are the data's next directions, apart from the fitted ones. Their loadings are so small that
a row's scores on them are in effect a projection of its residuals.
"""

from dataclasses import replace

import numpy as np

from anypca._data.design import Design
from anypca._data.draw import Draw
from anypca._data.workers import Call
from anypca._factors.null_model import Solution, likelihood_of
from anypca._factors.plan.sizes import rows_needed
from anypca._factors.prepared import Prepared
from anypca._factors.sampled.batches import Batch, Batches
from anypca._factors.score_priors import RowPrior
from anypca._factors.starts import spectral_start
from anypca._numerics.principal_axes import leading_signs
from anypca._sweep.sweep import ONE_THREAD, Sweep
from anypca._types import Array


def weak_share(n_columns: int, n_strong: int) -> float:
    """Returns the share of a weak direction that is kept. All together weigh less than one."""
    return 1 / (max(n_columns - n_strong, 1) + 1)


def with_weak_components(
    solution: Solution, prepared: Prepared, sweep: Sweep, random: np.random.RandomState
) -> Solution:
    """Puts them in the places of the zero components, as far as the data's own rank goes."""
    rank, n_strong = solution.loadings.shape[1], int(solution.loadings.any(axis=0).sum())
    if n_strong == rank:
        return solution
    design, scoring = prepared.design.with_families(solution.families), solution.scoring
    units = design.units[:, None]
    roots = np.sqrt(design.curvatures.clip(1e-300))[:, None] * units * design.free_columns[:, None]

    leading = roots * _leading_directions(prepared, rank, scoring.is_sampled, sweep, random)
    taken = roots / units * np.c_[solution.loadings[:, :n_strong], design.size_factor.columns]
    rest = leading - taken @ np.linalg.lstsq(taken, leading, rcond=None)[0]
    axes, sizes, _ = np.linalg.svd(rest, full_matrices=False)
    n_real = min(leading.any(axis=0).sum() - n_strong, (sizes > 1e-6 * np.abs(leading).max()).sum())
    if (n_weak := int(n_real)) <= 0:
        return solution
    shares = weak_share(design.n_free_inputs, n_strong) * (sizes[:n_weak] / sizes[0]) ** 2
    weak = axes[:, :n_weak] * np.sqrt(shares / (1 - shares)) / np.where(roots > 0, roots, np.inf)
    weak *= leading_signs(weak)

    # The scores have about these shares as variances, and are balanced like the others.
    stretch = np.sqrt(np.linalg.norm(weak, axis=0) / np.sqrt(prepared.weights.sum() * shares))
    places, precision = slice(n_strong, n_strong + n_weak), scoring.precision
    fitted = scoring.axes if scoring.is_uncertain else scoring.axes[:n_strong]
    loadings, turn = solution.loadings.copy(), np.pad(fitted, ((0, n_weak), (0, 0)))
    loadings[:, places] = weak * units / stretch + 0.0
    turn[len(fitted) :, places] = np.diag(stretch * np.sqrt(precision))
    assert solution.score_moments is not None
    moments = solution.score_moments.copy()
    moments[places, places] = np.diag(shares * stretch**2)
    scoring = replace(
        scoring,
        prior=RowPrior(precision * np.eye(len(turn))),
        axes=turn,
        loading_covariances=scoring.covariances_at_rank(len(turn)),
        n_weak=n_weak,
    )
    return replace(solution, loadings=loadings, scoring=scoring, score_moments=moments)


def _leading_directions(
    prepared: Prepared, rank: int, is_sampled: bool, sweep: Sweep, random: np.random.RandomState
) -> Array:
    """Returns the loadings from which a fit would start, from a sample if the fit took one."""
    design = prepared.design
    if not is_sampled:
        used = prepared.used
        batch = Batch(prepared.rows.take(used), prepared.weights[used], used)
        return _start(design, rank, random, sweep, batch)
    batches = Batches(design, prepared.table, prepared.link, prepared.weights)
    n_rows, workers = prepared.table.shape[0], batches.workers
    draw = Draw(0, n_rows, high=min(1, rows_needed(design.column_means, rank) / n_rows))
    sweep = ONE_THREAD if workers.is_remote else sweep
    return workers.result(Call(_start, design, rank, random, sweep, batches.call(draw)))


def _start(
    design: Design, rank: int, random: np.random.RandomState, sweep: Sweep, batch: Batch
) -> Array:
    likelihood = likelihood_of(sweep, design, batch.rows, batch.weights)
    sized = (design.size_factor.shares > 0).astype(np.float64)
    return spectral_start(likelihood, rank, sized, random)[1]
