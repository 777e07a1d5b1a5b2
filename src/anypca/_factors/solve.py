"""Carrying out a plan."""

from dataclasses import replace

import numpy as np

from anypca._factors.checkpoint import Checkpoint, Start
from anypca._factors.fit import MapFit
from anypca._factors.learnt.fit import LearntFit
from anypca._factors.null_model import Solution
from anypca._factors.plan.plan import Plan, make_plan
from anypca._factors.plan.settings import Settings
from anypca._factors.prepared import Prepared
from anypca._factors.priors import Prior
from anypca._factors.sampled.batches import Batches
from anypca._factors.sampled.fit import SampledFit
from anypca._factors.sampled.null_model import sampled_null_model
from anypca._factors.sampled.stand_in import stand_in
from anypca._factors.sampled.tall import TallFit
from anypca._numerics.loop import Report
from anypca._sweep.sweep import Sweep


def planned(
    prepared: Prepared, settings: Settings, random: np.random.RandomState, started: float
) -> tuple[Prepared, Plan]:
    """Returns the rows to fit, which may be a calibrated sample, with their plan."""
    plan = make_plan(prepared, settings, started)
    if not plan.n_stand_in_rows:
        return prepared, plan
    sample = stand_in(prepared, plan.n_stand_in_rows, random)
    return sample, make_plan(sample, replace(settings, solver="exact"), started)


def solve(
    prepared: Prepared,
    plan: Plan,
    sweep: Sweep,
    random: np.random.RandomState,
    report: Report = None,
) -> Solution:
    settings, rank = plan.settings, plan.settings.n_components
    outline = prepared.outline(rank, plan.limits, random)
    if plan.solver != "exact":
        outline = replace(outline, make_null_model=sampled_null_model)
    if plan.solver == "sampled":
        batches = Batches(prepared.design, prepared.table, prepared.link, prepared.weights)
        return TallFit(outline, plan).solve(batches, sweep, report)

    used = prepared.used
    problem = prepared.problem(outline, used, sweep, report)
    noisy = prepared.noisy_blocks if settings.learns_prior else []
    checkpoint = None
    if settings.checkpoint is not None:
        checkpoint = Checkpoint(
            settings.checkpoint, problem.null_model, rank, settings.alpha, noisy
        )
    starts = checkpoint.saved() if checkpoint else []
    if not starts and plan.solver == "sampled_then_exact":
        starts = [SampledFit(problem, plan).descend()[0].as_start()]
    if isinstance(plan.prior, Prior):
        ridge = MapFit(problem, plan.prior, plan.rotates)
        solution = ridge.solve(
            starts or map(Start, ridge.starts(plan.n_starts)), plan.limits, checkpoint
        )
    else:
        learnt = LearntFit(problem, plan, noisy)
        solution = learnt.solve(starts or [learnt.start()], plan.limits, checkpoint)
    return replace(solution, used=used)
