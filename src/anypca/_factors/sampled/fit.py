"""A whole sampled fit: the schedule of its passes, and any exact iterations that follow."""

import time
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from anypca._factors.covariance import Diagonal
from anypca._factors.fit import Descent, MapFit
from anypca._factors.learnt.fit import LearntFit
from anypca._factors.learnt.rank import PATIENCE
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.plan import sizes
from anypca._factors.plan.plan import Plan
from anypca._factors.priors import INITIAL_RIDGE, Prior, Ridge
from anypca._factors.sampled.descent import SampledDescent
from anypca._factors.side import Side
from anypca._numerics.loop import StopReason, Trace

_STEP_LENGTHS = 1, 0.4, 0.15, 0.05
_WINDOW = 4  # passes, whose median no single bad sample moves
_LEVEL = 0.03  # the fading steps still gain several times as much
# A ridge's fit is soon held back by the samples' noise alone, which only the fading takes out.
# The learnt prior needs it nearer, since it judges the components by it.
_STEADY, _STEADY_UNDER_A_RIDGE = (_LEVEL, 3), (0.15, 2)
_FADING_PASSES = 14
_EXACT_ITERATIONS = 15


@dataclass(frozen=True)
class SampledFit:
    problem: FitProblem
    plan: Plan

    def descend(self) -> tuple[SampledDescent, Trace]:
        """Steps that run away leave nothing to build on, so it begins again with shorter ones."""
        for step_length in _STEP_LENGTHS:
            with suppress(FloatingPointError, np.linalg.LinAlgError), np.errstate(all="ignore"):
                return self._descend(step_length)
        raise FloatingPointError(
            "The sampled steps ran away, however short they were. Ask for fewer components."
        )

    def _descend(self, step_length: float) -> tuple[SampledDescent, Trace]:
        problem, null_model, prior = self.problem, self.problem.null_model, self.plan.prior
        ridge = prior if isinstance(prior, Ridge) else Ridge(INITIAL_RIDGE)
        descent = SampledDescent(
            null_model.likelihood(),
            next(MapFit(problem, ridge).starts(1, new_size=1)),
            ridge.alpha,
            null_model.design.column_means,
            problem.random.uniform(),
            null_model.dispersions if null_model.estimated_blocks else None,
        )
        schedule = _Schedule(problem, descent, step_length)
        schedule.steady(*(_STEADY_UNDER_A_RIDGE if prior is ridge else _STEADY))
        if self.plan.settings.learns_prior:
            descent.learn_prior()
            schedule.settle_rank()
        schedule.fade()
        descent.prune(patience=0)
        return descent, schedule.trace

    def finish(self, descent: SampledDescent, trace: Trace) -> Solution:
        """Takes the last noise out of a ridge fit by exact iterations, if they are affordable."""
        prior, limits = self.plan.prior, self.problem.null_model.limits
        n_exact = min(_EXACT_ITERATIONS, limits.max_iter - len(trace.gains))
        is_affordable = descent.share_drawn > sizes.MIN_SHARE_TO_FINISH_EXACTLY
        if not (
            isinstance(prior, Ridge) and is_affordable and n_exact and trace.reason == "converged"
        ):
            return self.solution(descent, trace)
        fit = MapFit(self.problem, prior, self.plan.rotates)
        solution = fit.solve([descent.as_start()], replace(limits, max_iter=n_exact))
        reason = "max_time" if solution.trace.reason == "max_time" else trace.reason
        gains = trace.gains + solution.trace.gains
        return replace(solution, trace=Trace(gains, solution.trace.value, reason))

    def solution(self, descent: SampledDescent, trace: Trace) -> Solution:
        null_model, prior = self.problem.null_model, self.plan.prior
        likelihood = replace(
            null_model.likelihood(),
            table=descent.new_sample(),
            constant=descent.likelihood.constant,
        )
        factors = descent.factors.astype(np.float64)
        if not factors.rank:
            factors, trace = null_model.factors.copy(), replace(trace, value=null_model.value)
        if isinstance(prior, Prior):
            fit = MapFit(self.problem, prior, self.plan.rotates)
            return fit.solution(Descent(likelihood, prior, factors, trace))
        # From the balanced scale to standard normal scores.
        kept, form = slice(factors.rank), Diagonal.of_rank(factors.rank)
        precision = descent.rows.precision[kept].astype(np.float64)
        factors.stretch(np.sqrt(precision))
        rows = Side(factors.rows, form, descent.rows.variances[:, kept] * precision)
        columns = Side(factors.columns, form, descent.columns.variances[:, kept] / precision)
        return LearntFit(self.problem, self.plan, []).solution(likelihood, rows, columns, trace)


class _Schedule:
    """Where ``max_iter`` is short, each stage leaves room for the steps to fade."""

    def __init__(self, problem: FitProblem, descent: SampledDescent, step_length: float) -> None:
        self._step_length = step_length
        self._problem, self._descent, self._limits = problem, descent, problem.null_model.limits
        self._values: list[float] = []
        self._reason: StopReason = "converged"
        self._n_fading = min(_FADING_PASSES, (self._limits.max_iter + 1) // 2)

    @property
    def trace(self) -> Trace:
        gains = [before - after for before, after in pairwise([self._values[0], *self._values])]
        return Trace(gains, self._values[-1], self._reason)

    def _step(self, rate: float, patience: int, spare: int) -> bool:
        """Steps, unless fewer than ``spare`` passes would be left, or no time."""
        if not self._descent.factors.rank:
            return False
        if self._values and time.monotonic() >= self._limits.deadline:
            self._reason = "max_time"
        elif len(self._values) + spare >= self._limits.max_iter:
            self._reason = "max_iter"
        else:
            self._descent.step(rate * self._step_length, patience)
            self._values.append(self._descent.value)
            if not self._descent.value < 1e3 * abs(self._values[0]):
                raise FloatingPointError
            if self._problem.report is not None:
                self._problem.report(len(self._values), self._descent.value)
            return True
        return False

    def _has_levelled(self, share: float, window: int) -> bool:
        """Whether the last window gained less than this share of the gain scale."""
        before, now = np.median(np.reshape(self._values[-2 * window :], (2, -1)), axis=1)
        return bool(before - now <= share * self._problem.null_model.gain_scale(now))

    def steady(self, share: float, window: int) -> None:
        while self._step(1, 0, self._n_fading):
            if len(self._values) >= 3 * window and self._has_levelled(share, window):
                return

    def settle_rank(self) -> None:
        """Steps until components no longer fall fast. The last few fall while the steps fade."""
        ranks: list[int] = []
        while not self._descent.rank_is_settled and self._step(1, PATIENCE, self._n_fading):
            ranks.append(self._descent.factors.rank)
            is_slow = len(ranks) > 2 * _WINDOW and ranks[-1] >= 0.95 * ranks[-1 - _WINDOW]
            if is_slow and self._has_levelled(_LEVEL / 20, _WINDOW):
                return

    def fade(self) -> None:
        for left in range(self._n_fading, 0, -1):
            self._step(left / self._n_fading, PATIENCE * left // self._n_fading, 0)
