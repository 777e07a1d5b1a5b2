"""A whole sampled fit: the schedule of its passes, and any exact iterations that follow."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from anypca._factors.checkpoint import Checkpoint
from anypca._factors.factors import Factors
from anypca._factors.fit import MapFit
from anypca._factors.learnt.fit import LearntFit, Posteriors
from anypca._factors.learnt.rank import PATIENCE
from anypca._factors.likelihood import Likelihood
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.objective import MapObjective
from anypca._factors.priors import INITIAL_RIDGE, Ridge
from anypca._factors.sampled.descent import SampledDescent
from anypca._factors.sampled.further_rows import FurtherRows
from anypca._factors.sampled.rates import P
from anypca._factors.variational.covariance import Covariances, Diagonal
from anypca._numerics.loop import StopReason, Trace
from anypca.families import Family

_WINDOW = 4
_LEVEL = 0.02  # of the gain: the most that a window may add once the objective has levelled off
_MOST_STEADY_PASSES = 100
_FADING_PASSES = 16
_COST_OF_A_PASS = 2.5  # over that of its tiles alone
_COST_OF_THE_LEARNT_PRIOR = 3.0  # of an exact iteration, over a ridge's
_LEAST_FINISH = 8  # fewer iterations would end before L-BFGS has learnt the curvature


@dataclass(frozen=True)
class SampledFit:
    problem: FitProblem
    alpha: float | None  # None learns the prior
    rotate: bool
    further: FurtherRows | None = None

    def solve(self) -> Solution:
        """With exact iterations to finish, if some can be had for what the passes cost."""
        descent, trace = self._descend()
        if self.further is not None:
            self.further.learn(descent, self.problem.null_model, self.problem.random)
            return self._solution(descent, trace)
        limits, is_learnt = self.problem.null_model.limits, self.alpha is None
        spent = len(trace.gains) * min(1, _COST_OF_A_PASS * descent.cost)
        affordable = int(spent / (_COST_OF_THE_LEARNT_PRIOR if is_learnt else 1))
        n_exact = min(affordable, limits.max_iter - len(trace.gains))
        is_noisy = 0.15 < descent.cost < 1 and trace.reason == "converged"
        if not (is_noisy and affordable >= _LEAST_FINISH + 8 * is_learnt and n_exact):
            return self._solution(descent, trace)
        solution = self._finished(iter([self._start_from(descent)]), n_exact, None)
        reason = solution.trace.reason
        if reason == "max_iter" and n_exact == affordable:
            reason = "converged"
        gains = trace.gains + solution.trace.gains
        return replace(solution, trace=Trace(gains, solution.trace.value, reason))

    def solve_exactly(self, checkpoint: Checkpoint | None) -> Solution:
        """The passes only give the start, which a saved fit never computes."""
        start = (self._start_from(self._descend()[0]) for _ in range(1))
        return self._finished(start, self.problem.null_model.limits.max_iter, checkpoint)

    def _descend(self) -> tuple[SampledDescent, Trace]:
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
        schedule.steady(P["steady"])
        if self.alpha is None:
            descent.learn_prior()
            schedule.settle_rank()
        schedule.fade()
        descent.prune(patience=0)
        return descent, schedule.trace

    def _start_from(self, descent: SampledDescent) -> tuple[Factors, dict[int, Family]]:
        return descent.factors.astype(np.float64), dict(enumerate(descent.likelihood.table.families))

    def _finished(
        self,
        start: Iterator[tuple[Factors, dict[int, Family]]],
        max_iter: int,
        checkpoint: Checkpoint | None,
    ) -> Solution:
        limits = replace(self.problem.null_model.limits, max_iter=max_iter)
        if self.alpha is None:
            return LearntFit(self.problem, []).solve_from(start, limits, checkpoint, rotate=self.rotate)
        fit = MapFit(self.problem, Ridge(self.alpha))
        return fit.solution(*fit.descend_from(start, limits, checkpoint), rotate=self.rotate)

    def _solution(self, descent: SampledDescent, trace: Trace) -> Solution:
        likelihood: Likelihood = replace(
            self.problem.null_model.likelihood(),
            table=descent.last_sample(),
            constant=descent.likelihood.constant,
        )
        factors = descent.factors.astype(np.float64)
        if self.alpha is not None:
            objective = MapObjective(likelihood, prior := Ridge(self.alpha))
            return MapFit(self.problem, prior).solution(objective, factors, trace, rotate=self.rotate)
        precision, form = descent.rows.precision.astype(np.float64), Diagonal(factors.rank)
        factors.stretch(np.sqrt(precision))
        posteriors = Posteriors(
            factors,
            Covariances(form, descent.rows.variances * precision),
            Covariances(form, descent.columns.variances / precision),
        )
        return LearntFit(self.problem, []).solution(likelihood, posteriors, trace, self.rotate)


class _Schedule:
    """Where ``max_iter`` is short, each stage leaves room for the steps to fade."""

    def __init__(self, problem: FitProblem, descent: SampledDescent) -> None:
        self._problem, self._descent, self._limits = problem, descent, problem.null_model.limits
        self._values: list[float] = []
        self._reason: StopReason = "converged"
        self._n_fading = min(P["fade"], (self._limits.max_iter + 1) // 2)

    @property
    def trace(self) -> Trace:
        gains = [before - after for before, after in pairwise([self._values[0], *self._values])]
        return Trace(gains, self._values[-1], self._reason)

    def _step(self, rate: float, patience: int, spare: int) -> bool:
        """Unless fewer than ``spare`` passes would be left, or no time."""
        if self._values and time.monotonic() >= self._limits.deadline:
            self._reason = "max_time"
        elif len(self._values) + spare >= self._limits.max_iter:
            self._reason = "max_iter"
        else:
            self._descent.step(rate, patience)
            self._values.append(self._descent.value)
            if not np.isfinite(self._descent.value):
                raise FloatingPointError("The sampled steps overflowed. Use solver='exact'.")
            if self._problem.report is not None:
                self._problem.report(len(self._values), self._descent.value)
            return True
        return False

    def steady(self, level: float) -> None:
        while len(self._values) < _MOST_STEADY_PASSES and self._step(1, 0, self._n_fading):
            if len(self._values) >= 3 * _WINDOW:
                before, now = np.median(np.reshape(self._values[-2 * _WINDOW :], (2, -1)), axis=1)
                if before - now <= level * (self._problem.null_model.value - now):
                    return

    def settle_rank(self) -> None:
        ranks: list[int] = []
        while self._step(1, PATIENCE, self._n_fading):
            ranks.append(self._descent.factors.rank)
            if len(ranks) > P["settle"] and ranks[-1 - P["settle"]] == ranks[-1]:
                return

    def fade(self) -> None:
        for left in range(self._n_fading, 0, -1):
            self._step(left / self._n_fading, PATIENCE * left // self._n_fading, 0)
