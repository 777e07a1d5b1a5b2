"""Whole variational fits of one table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from anypca._factors.covariance import CovarianceForm, Diagonal, Full, PointMass
from anypca._factors.factors import Factors
from anypca._factors.fit import InitialFit, initial_fits, standardised
from anypca._factors.likelihood import Likelihood
from anypca._factors.null_model import FitProblem, NullModel, Solution
from anypca._factors.objective import Objective
from anypca._factors.priors import FixedPrior
from anypca._factors.score_priors import HeavyTailed, RowPrior, ScorePrior
from anypca._factors.scoring import Scoring
from anypca._factors.variational.stepper import FixedPriorStepper
from anypca._factors.variational.turns import Turn, newton_turn, unit_scale, unmixing_turn
from anypca._numerics.loop import Limits, Trace, best_of
from anypca._numerics.principal_axes import leading_signs, varimax
from anypca._types import Array

# A component is dropped if the data move its posterior means by less than this mean square.
_LEAST_INFORMATION = 1e-4


def unit_starts(problem: FitProblem, n_starts: int) -> Iterator[InitialFit]:
    for likelihood, factors in initial_fits(problem, n_starts):
        yield InitialFit(likelihood, standardised(likelihood, factors).padded(problem.rank))


def descend(
    problem: FitProblem,
    starts: Iterator[InitialFit],
    form: type[CovarianceForm],
    on_scores: ScorePrior,
    turns: Sequence[Turn],
    limits: Limits,
) -> tuple[Likelihood, Factors, Trace]:
    def stepper(start: InitialFit) -> FixedPriorStepper:
        prior = FixedPrior(on_scores, np.zeros(problem.rank))
        objective = Objective(start.likelihood, prior, (form, PointMass))
        return FixedPriorStepper(objective, start.factors, turns)

    best, trace = best_of(
        map(stepper, starts), limits, problem.null_model.gain_scale, problem.report
    )
    return best.objective.likelihood, best.point.parameters, trace


def tidy(null_model: NullModel, factors: Factors) -> Array:
    """Drops the components that say nothing, and signs the rest. Returns each one's factor."""
    null_model.centre_row_intercepts(factors)
    information = np.average(factors.scores**2, axis=0, weights=null_model.weights)
    signs = (information > _LEAST_INFORMATION) * leading_signs(factors.loadings)
    factors.turn(np.diag(signs))
    return signs


def lognormal(problem: FitProblem, n_starts: int, *, rotate: bool) -> Solution:
    starts, prior = unit_starts(problem, n_starts), RowPrior(np.eye(problem.rank))
    likelihood, factors, trace = descend(
        problem, starts, Diagonal, prior, (newton_turn, unit_scale), problem.null_model.limits
    )
    tidy(problem.null_model, factors)
    turn = varimax(factors.scores, likelihood.weights) if rotate else np.eye(problem.rank)
    factors.turn(turn)
    solution = problem.null_model.solution(likelihood, factors, trace)
    # Rows are scored in the axes in which their posteriors are diagonal.
    return replace(solution, scoring=Scoring(prior, turn[:, solution.order], (Diagonal, PointMass)))


def independent(problem: FitProblem, n_starts: int) -> Solution:
    def unmixed(start: InitialFit) -> InitialFit:
        # On whitened scores varimax maximises the kurtosis, as FastICA's cubic contrast does.
        start.factors.turn(varimax(start.factors.scores, start.likelihood.weights))
        start.factors.stretch(np.full(problem.rank, np.pi / 2))  # the prior's standard deviation
        return start

    starts, prior = map(unmixed, unit_starts(problem, n_starts)), HeavyTailed()
    likelihood, factors, trace = descend(
        problem, starts, Full, prior, [unmixing_turn], problem.null_model.limits
    )
    tidy(problem.null_model, factors)
    solution = problem.null_model.solution(likelihood, factors, trace)
    return replace(solution, scoring=Scoring(prior, np.eye(problem.rank), (Full, PointMass)))
