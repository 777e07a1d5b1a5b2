"""The plan of the main fit: its prior, its solver and its limits."""

import logging
import math
import time
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from anypca._factors.covariance import POINT_MASSES, Diagonal, Forms, Full
from anypca._factors.plan import sampling, sizes
from anypca._factors.plan.settings import Settings
from anypca._factors.prepared import Prepared
from anypca._factors.principal import likely_ranks
from anypca._factors.priors import LearntPrior, Prior, Ridge
from anypca._notice import notify
from anypca._numerics.loop import Limits

SolverName = Literal["exact", "sampled", "sampled_then_exact"]

_SETTLING_STEPS = 10


@dataclass(frozen=True, kw_only=True)
class Plan:
    """It holds none of the data, so it can be sent to where they are."""

    settings: Settings
    prior: LearntPrior | Prior
    solver: SolverName
    n_stand_in_rows: int  # of a calibrated sample that is to be planned for instead, or 0
    first_rank: int  # that a learnt prior starts with
    most_rank: int  # and may grow to
    forms: Forms
    n_starts: int
    limits: Limits
    ridge_limits: Limits  # of the ridge fit from which the learnt prior starts
    n_settling_steps: int  # before a Gaussian noise is learnt
    n_sampled_rows: int  # that the sampled passes see
    reasons: tuple[str, ...]

    @property
    def rotates(self) -> bool:
        """Whether the solver turns the scores. The other rotations are of the loadings."""
        return self.settings.rotation == "varimax"


def make_plan(prepared: Prepared, settings: Settings, started: float | None = None) -> Plan:
    """Settles all that the settings leave open. ``max_time`` counts from ``started``, or now."""
    settings = replace(settings, alpha=prepared.ridge or settings.alpha)
    shape, learns_prior = prepared.table.shape, settings.learns_prior
    n_sampled_rows = sizes.rows_needed(prepared.design.column_means, settings.n_components)
    prior, why_prior = _prior(settings)
    solver, why_solver = _solver(prepared, settings, n_sampled_rows)
    n_stand_in_rows = _stand_in_size(prepared, settings) if solver == "exact" else 0
    is_exact, rank = solver == "exact" and not n_stand_in_rows, settings.n_components
    if is_exact and settings.solver == "sampled":
        notify(why_solver)
    shown = likely_ranks(prepared) if is_exact and learns_prior else None
    first_rank, most_rank = (min(rank, own) for own in shown or (rank, rank))
    first_rank = most_rank if prepared.earlier else first_rank  # a warm start keeps what it has
    forms, why_forms = _forms(
        prepared, settings, most_rank, solver == "sampled" or n_stand_in_rows > 0
    )
    # The covariance of a long, narrow table leaves no doubt about the start.
    is_clear = shown is not None and settings.n_init == "auto"
    n_starts = (
        sizes.start_count(settings.n_init, shape) if solver == "exact" and not is_clear else 1
    )
    seconds = math.inf if settings.max_time is None else settings.max_time
    limits = Limits(
        settings.max_iter,
        sizes.tolerance(settings.tol, shape, learns_prior=learns_prior),
        (time.monotonic() if started is None else started) + seconds,
    )
    n_ridge_iterations = sizes.ridge_iterations(shape, learns_prior=True)
    # In a narrow table each surplus component would stand in for a column's noise, if that were
    # learnt before the component had time to fall.
    settles = bool(prepared.noisy_blocks) and shape[1] <= sizes.MAX_NARROW_COLUMNS
    why_limits = (
        f"{shape[0]:,} x {shape[1]:,} cells get {n_starts} start(s) and tol={limits.tol:g}."
    )
    reasons = why_prior, why_solver, why_forms, why_limits
    logging.getLogger("anypca").debug(" ".join(reasons))
    return Plan(
        settings=settings,
        prior=prior,
        solver=solver,
        n_stand_in_rows=n_stand_in_rows,
        first_rank=first_rank,
        most_rank=most_rank,
        forms=forms,
        n_starts=n_starts,
        limits=limits,
        ridge_limits=replace(limits, tol=limits.tol / 10).brief(n_ridge_iterations),
        n_settling_steps=_SETTLING_STEPS * settles,
        n_sampled_rows=n_sampled_rows,
        reasons=reasons,
    )


def _prior(settings: Settings) -> tuple[LearntPrior | Prior, str]:
    if settings.learns_prior:
        return built_in_prior(settings), "The prior is learnt, so that the rank needs no tuning."
    return settings.prior or built_in_prior(settings), "The prior is given."


def _solver(prepared: Prepared, settings: Settings, n_sampled_rows: int) -> tuple[SolverName, str]:
    table, means, learns_prior = prepared.table, prepared.design.column_means, settings.learns_prior
    if settings.solver == "exact":
        return "exact", "The exact solver is asked for."
    if settings.solver == "auto" and settings.alpha == 0:
        return "exact", "The solver is exact, since only a prior holds a sample's noise back."
    if settings.solver == "auto" and not sampling.sampling_is_faster(
        table, means, n_sampled_rows, learns_prior=learns_prior
    ):
        return "exact", "The solver is exact, since samples would save little time."
    obstacle = "a prior of its own" if settings.prior else sampling.obstacle_in_cells(table)
    if learns_prior and table.shape[1] <= sizes.MAX_NARROW_COLUMNS:
        obstacle = obstacle or f"{sizes.MAX_NARROW_COLUMNS} columns or fewer under the learnt prior"
    if settings.ends_exactly and table.blocks[0].cells.is_in_parts:
        obstacle = obstacle or "data on disk or on Dask with a checkpoint or a numeric tol"
    link, weights = prepared.link, prepared.weights
    if obstacle := obstacle or sampling.obstacle_in_rows(
        table, link, weights, means, n_sampled_rows
    ):
        return "exact", f"The sampled solver does not take {obstacle}, so the fit is exact."
    if settings.ends_exactly:
        return "sampled_then_exact", "Samples give only the start, for a tol or a checkpoint."
    return "sampled", "The solver samples the zeros, and any rows beyond those that it needs."


def _stand_in_size(prepared: Prepared, settings: Settings) -> int:
    """Returns the rows of a calibrated sample to fit in place of a table's, or else 0."""
    table, link = prepared.table, prepared.link
    width = table.shape[1] + link.covariates.shape[1] - 1 + link.offset_rows.shape[1]
    size, n_rows = sizes.rows_to_stand_in(width), np.count_nonzero(prepared.weights)
    if width > sizes.MAX_COVARIANCE_COLUMNS or n_rows < sizes.MIN_ROWS_FOR_EACH_STAND_IN * size:
        return 0
    if settings.solver == "exact" or settings.alpha == 0 or settings.ends_exactly or settings.prior:
        return 0
    return 0 if table.blocks[0].cells.is_on_gpu or table.cell_offset is not None else size


def _forms(prepared: Prepared, settings: Settings, rank: int, samples: bool) -> tuple[Forms, str]:
    if not settings.learns_prior:
        return POINT_MASSES, "Under a given prior, the factors are point masses."
    if not samples:
        weights = prepared.weights[prepared.used]
        n_rows, n_columns = max(weights.sum(), len(weights)), prepared.design.free_columns.sum()
        if (n_rows * n_columns + (n_rows + n_columns) * rank) * rank**2 <= sizes.MAX_CHEAP_WORK:
            return (Full, Full), "All covariances are full, since that costs little."
        fits_in_memory = len(weights) * rank**2 <= sizes.MAX_COVARIANCE_NUMBERS
        if n_columns <= sizes.MAX_NARROW_COLUMNS and fits_in_memory:
            return (Full, Diagonal), "The rows' covariances are full, since the table is narrow."
    return (Diagonal, Diagonal), "The covariances are diagonal, to save time and memory."


def built_in_prior(settings: Settings) -> LearntPrior | Ridge:
    """Returns the prior that ``alpha`` stands for. A stream's memory knows no others."""
    return LearntPrior() if settings.learns_prior else Ridge(float(settings.alpha or 0))


def stream_forms(n_columns: int) -> Forms:
    """A block's rows are few, so only the table's width decides."""
    return (Full if n_columns <= sizes.MAX_NARROW_COLUMNS else Diagonal), Diagonal


def first_block_settings(settings: Settings, n_rows: int) -> Settings:
    """Returns those of the brief fit that starts a stream, which the later blocks improve on."""
    rank = min(settings.n_components, n_rows)
    brief = replace(settings, n_components=rank, solver="exact", max_iter=40, n_init=1)
    return replace(brief, max_time=None, checkpoint=None)
