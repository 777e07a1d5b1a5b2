"""A whole sampled fit: the schedule of its passes, and any exact iterations that follow."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from anypca._factors.checkpoint import Checkpoint
from anypca._factors.fit import MapFit, Start
from anypca._factors.learnt.fit import LearntFit, Posteriors
from anypca._factors.learnt.rank import PATIENCE
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.objective import MapObjective
from anypca._factors.priors import INITIAL_RIDGE, Ridge
from anypca._factors.sampled.descent import SampledDescent
from anypca._factors.variational.covariance import Covariances, Diagonal
from anypca._numerics.loop import StopReason, Trace

_WINDOW = 4
_LEVEL = 0.03  # the fading steps still gain several times as much
_MOST_STEADY_PASSES = 100
_FADING_PASSES = 14
_EXACT_ITERATIONS = 15
_LEAST_SHARE_TO_FINISH = 0.15  # of the cells in a pass; an exact iteration then costs under three


@dataclass(frozen=True)
class SampledFit:
    problem: FitProblem
    alpha: float | None  # None learns the prior
    rotate: bool

    def finish(self, descent: SampledDescent, trace: Trace) -> Solution:
        """Exact iterations take the last noise out of a ridge fit, where they can be afforded."""
        n_exact = min(_EXACT_ITERATIONS, self.problem.null_model.limits.max_iter - len(trace.gains))
        is_affordable = self.alpha is not None and descent.share_drawn > _LEAST_SHARE_TO_FINISH
        if not (is_affordable and n_exact and trace.reason == "converged"):
            return self.solution(descent, trace)
        solution = self._finished(iter([self._start_from(descent)]), n_exact, None)
        reason = "max_time" if solution.trace.reason == "max_time" else trace.reason
        gains = trace.gains + solution.trace.gains
        return replace(solution, trace=Trace(gains, solution.trace.value, reason))

    def solve_exactly(self, checkpoint: Checkpoint | None) -> Solution:
        """The passes only give the start, which a saved fit never computes."""
        start = (self._start_from(self.descend()[0]) for _ in range(1))
        return self._finished(start, self.problem.null_model.limits.max_iter, checkpoint)

    def descend(self) -> tuple[SampledDescent, Trace]:
        problem, null_model = self.problem, self.problem.null_model
        alpha = INITIAL_RIDGE if self.alpha is None else self.alpha
        start = next(MapFit(problem, Ridge(alpha)).starts(1, new_size=1))
        descent = SampledDescent(
            null_model.likelihood(),
            start,
            alpha,
            null_model.design.column_means,
            problem.random.uniform(),
            null_model.dispersions if null_model.estimated_blocks else None,
        )
        schedule = _Schedule(problem, descent)
        schedule.steady()
        if self.alpha is None:
            descent.learn_prior()
            schedule.settle_rank()
        schedule.fade()
        descent.prune(patience=0)
        return descent, schedule.trace

    def _start_from(self, descent: SampledDescent) -> Start:
        return descent.factors.astype(np.float64), dict(
            enumerate(descent.likelihood.table.families)
        )

    def _finished(
        self,
        start: Iterator[Start],
        max_iter: int,
        checkpoint: Checkpoint | None,
    ) -> Solution:
        limits = replace(self.problem.null_model.limits, max_iter=max_iter)
        if self.alpha is None:
            return LearntFit(self.problem, []).solve_from(
                start, limits, checkpoint, rotate=self.rotate
            )
        fit = MapFit(self.problem, Ridge(self.alpha))
        return fit.solution(*fit.descend_from(start, limits, checkpoint), rotate=self.rotate)

    def solution(self, descent: SampledDescent, trace: Trace) -> Solution:
        null_model = self.problem.null_model
        likelihood = replace(
            null_model.likelihood(),
            table=descent.new_sample(),
            constant=descent.likelihood.constant,
        )
        factors = descent.factors.astype(np.float64)
        if not factors.rank:
            factors, trace = null_model.factors.copy(), replace(trace, value=null_model.value)
        if self.alpha is not None:
            objective = MapObjective(likelihood, prior := Ridge(self.alpha))
            return MapFit(self.problem, prior).solution(
                objective, factors, trace, rotate=self.rotate
            )
        kept, form = slice(factors.rank), Diagonal(factors.rank)
        precision = descent.rows.precision[kept].astype(np.float64)
        factors.stretch(np.sqrt(precision))
        posteriors = Posteriors(
            factors,
            Covariances(form, descent.rows.variances[:, kept] * precision),
            Covariances(form, descent.columns.variances[:, kept] / precision),
        )
        return LearntFit(self.problem, []).solution(likelihood, posteriors, trace, self.rotate)


class _Schedule:
    """Where ``max_iter`` is short, each stage leaves room for the steps to fade."""

    def __init__(self, problem: FitProblem, descent: SampledDescent) -> None:
        self._problem, self._descent, self._limits = problem, descent, problem.null_model.limits
        self._values: list[float] = []
        self._reason: StopReason = "converged"
        self._n_fading = min(_FADING_PASSES, (self._limits.max_iter + 1) // 2)

    @property
    def trace(self) -> Trace:
        gains = [before - after for before, after in pairwise([self._values[0], *self._values])]
        return Trace(gains, self._values[-1], self._reason)

    def _step(self, rate: float, patience: int, spare: int) -> bool:
        """Unless fewer than ``spare`` passes would be left, or no time."""
        if not self._descent.factors.rank:
            return False
        if self._values and time.monotonic() >= self._limits.deadline:
            self._reason = "max_time"
        elif len(self._values) + spare >= self._limits.max_iter:
            self._reason = "max_iter"
        else:
            self._descent.step(rate, patience)
            self._values.append(self._descent.value)
            if not self._descent.value < 1e3 * abs(self._values[0]):
                raise FloatingPointError("The sampled steps ran away. Use solver='exact'.")
            if self._problem.report is not None:
                self._problem.report(len(self._values), self._descent.value)
            return True
        return False

    def _has_levelled(self, share: float) -> bool:
        """Whether the last window gained less than this share of the gain scale."""
        before, now = np.median(np.reshape(self._values[-2 * _WINDOW :], (2, -1)), axis=1)
        return bool(before - now <= share * self._problem.null_model.gain_scale(now))

    def steady(self) -> None:
        while len(self._values) < _MOST_STEADY_PASSES and self._step(1, 0, self._n_fading):
            if len(self._values) >= 3 * _WINDOW and self._has_levelled(_LEVEL):
                return

    def settle_rank(self) -> None:
        """Until components no longer fall fast. The last few fall while the steps fade."""
        ranks: list[int] = []
        while not self._descent.rank_is_settled and self._step(1, PATIENCE, self._n_fading):
            ranks.append(self._descent.factors.rank)
            is_slow = len(ranks) > 2 * _WINDOW and ranks[-1] >= 0.95 * ranks[-1 - _WINDOW]
            if is_slow and self._has_levelled(_LEVEL / 20):
                return

    def fade(self) -> None:
        for left in range(self._n_fading, 0, -1):
            self._step(left / self._n_fading, PATIENCE * left // self._n_fading, 0)
