"""A sampled fit to any number of rows, in memory, on disk or on a cluster.

The passes see a sample of the rows, in one place. Further rows follow in rounds, whose batches are
independent. Samples and batches depend on the rows' places alone, and not on how they are stored.
"""

import math
import time
from dataclasses import dataclass, replace
from itertools import cycle, pairwise
from operator import add, attrgetter
from typing import Any, NamedTuple

import numpy as np

from anypca._data.draw import Draw
from anypca._data.workers import Call, Workers, tree
from anypca._factors.null_model import ProblemOutline, Solution
from anypca._factors.plan.plan import Plan
from anypca._factors.sampled.batches import Batch, Batches
from anypca._factors.sampled.descent import SampledDescent
from anypca._factors.sampled.fit import SampledFit
from anypca._factors.sampled.further_rows import ColumnSums, FittedColumns
from anypca._factors.sampled.rare_rows import rare_rows
from anypca._factors.side import Side
from anypca._numerics.loop import Report, Trace
from anypca._sweep.sampled_pass import GOLDEN_RATIO, MOST_SHARES
from anypca._sweep.spread import SpreadSweep
from anypca._sweep.sweep import ONE_THREAD, Sweep

# Of the gain over the intercepts: what leaving the last rows out may be expected to lose.
_TOLERANCE = 3e-4
_SLACK = 1.5  # a sample this near to all the rows, or to the number needed, is as good
_MOST_GROWTH = 1 / 3  # of the rows met, in a round; the fewer the steps, the more they fall short
# Small batches keep more workers busy, and large ones spend less on the columns.
_ENOUGH_BATCHES, _LEAST_BATCH = 200, 2000


class FirstSampleFit(NamedTuple):
    fit: SampledFit
    descent: SampledDescent
    trace: Trace
    share: float  # of the rows that were drawn
    # How many rows each stands for. Under the learnt prior it is 1, since more would make their
    # noise look like components.
    row_weight: float

    def __sizeof__(self) -> int:
        return self.descent.likelihood.table.blocks[0].cells.__sizeof__()

    def columns(self) -> FittedColumns:
        return FittedColumns.of(
            self.descent, self.fit.problem.null_model.whitening, self.row_weight
        )

    @property
    def share_wanted(self) -> float:
        """A parameter that is fitted on t of n rows loses (n / t - 1) / 2 nats on average."""
        if self.share == 1 or not self.descent.factors.rank:
            return self.share
        gain = max(self.fit.problem.null_model.value - self.descent.value, 1.0)
        gain /= self.share * self.row_weight
        return float(1 / (1 + 2 * _TOLERANCE * gain / self.descent.factors.columns.size))

    def solution(self, keeps_rows: bool, columns: FittedColumns | None, *scored: Side) -> Solution:
        """With any new ``columns`` come its rows' posteriors on them. It changes this fit, which is
        safe since a worker that dies before the result is fetched takes both with it.
        """
        descent, null_model = self.descent, self.fit.problem.null_model
        # A repeat that max_time cut short can have another rank.
        if columns is None or len(columns.ridge) != descent.factors.rank:
            solution = self.fit.finish(descent, self.trace)
        else:
            descent.factors.rows[:] = np.concatenate([rows.means for rows in scored])
            descent.rows.variances[:] = np.concatenate([rows.covariances for rows in scored])
            descent.factors.columns[:] = columns.parameters
            descent.columns.variances = columns.momentum.variances
            solution = self.fit.solution(descent, self.trace)
        solution = solution.with_moments(null_model.weights)
        return replace(
            solution, row_parameters=solution.row_parameters[: None if keeps_rows else 0]
        )


@dataclass(frozen=True)
class TallFit:
    outline: ProblemOutline
    plan: Plan

    def solve(self, batches: Batches, sweep: Sweep, report: Report) -> Solution:
        """It holds the parameters of the first sample's rows, unless they are on a cluster."""
        workers, deadline = batches.workers, self.outline.limits.deadline
        batch_sweep = ONE_THREAD if workers.is_remote else sweep  # each thread takes a batch
        draw, first, n_first = self._first_sample(batches)
        first_fit, copies = self._fit_sample(workers, sweep, report, draw, first, n_first)
        if draw.high < 1 and time.monotonic() < deadline:
            fitted = workers.keep(Call(FirstSampleFit.columns, first_fit))
            if joining := rare_rows(batches, fitted, batch_sweep, draw, n_first):
                draw, n_first = draw._replace(joined=tuple(joining)), n_first + len(joining)
                first = workers.keep(batches.call(draw))
                first_fit, copies = self._fit_sample(workers, sweep, report, draw, first, n_first)
        wanted, columns = workers.result(Call(attrgetter("share_wanted"), first_fit)), None
        for numbered in _rounds(draw._replace(joined=()), wanted, n_first):
            if time.monotonic() >= deadline:
                break
            if columns is None:
                columns = workers.keep(Call(FirstSampleFit.columns, first_fit))
            calls = [
                Call(_sums, columns, batch_sweep, k, batches.call(drawn)) for k, drawn in numbered
            ]
            columns = workers.keep(Call(FittedColumns.after, columns, tree(calls, add)))
        scored = []
        if columns is not None:
            runs = pairwise(np.linspace(0, n_first, MOST_SHARES + 1).astype(int).tolist())
            for copy, run in zip(cycle(copies), runs):
                scored.append(Call(_posteriors, columns, batch_sweep, copy, *run))
        last = Call(FirstSampleFit.solution, first_fit, not workers.is_remote, columns, *scored)
        solution = workers.result(last)
        solution = replace(solution, scoring=replace(solution.scoring, is_sampled=True))
        return solution if workers.is_remote else replace(solution, used=draw.rows()[first.places])

    def _fit_sample(
        self, workers: Workers, sweep: Sweep, report: Report, draw: Draw, sample: Any, size: int
    ) -> tuple[Any, list[Any]]:
        """Returns its `FirstSampleFit` and the sample's copies, which the workers keep."""
        copies = workers.copies(sample, MOST_SHARES)
        if workers.is_remote:
            sweep, report = SpreadSweep(workers, copies, size, workers.n_threads), None
        seconds = self.outline.limits.deadline - time.monotonic()
        return workers.keep(Call(self._begin, sweep, report, sample, draw.high, seconds)), copies

    def _first_sample(self, batches: Batches) -> tuple[Draw, Any, int]:
        """Draws all rows, unless there are far more than the columns need. Some may be empty."""
        n_needed = self.plan.n_sampled_rows
        everything = Draw(0, batches.table.shape[0])
        share = n_needed / everything.stop
        while True:
            draw = everything
            if _SLACK * share < 1:
                draw = draw._replace(seed=int(self.outline.random.randint(2**31)), high=share)
            first = batches.workers.keep(batches.call(draw))
            n_found = batches.workers.result(Call(Batch.size, first))
            if draw.high == 1 or _SLACK * n_found >= n_needed:
                return draw, first, n_found
            share *= n_needed / max(n_found, 1)

    def _begin(
        self, sweep: Sweep, report: Report, first: Batch, share: float, seconds: float
    ) -> FirstSampleFit:
        """``seconds`` count from now: a worker has its own clock, and a repeat needs as long."""
        limits = replace(self.outline.limits, deadline=time.monotonic() + seconds)
        outline = replace(self.outline, limits=limits)
        row_weight = 1.0 if self.plan.settings.learns_prior else 1 / share
        with sweep.spreading():
            problem = outline.problem(sweep, first.rows, first.weights * row_weight, report)
            fit = SampledFit(problem, self.plan)
            return FirstSampleFit(fit, *fit.descend(), share, row_weight)


def _rounds(first: Draw, share: float, n_first: int) -> list[list[tuple[int, Draw]]]:
    """Returns rounds of numbered batches, up to this share of the rows.

    A batch is from one run of the rows, so that all rounds together read each part about once.
    """
    if (n_samples := share / first.high - 1) <= 0:
        return []
    per_sample = 2 ** int(np.log2(max(1, min(_ENOUGH_BATCHES / n_samples, n_first / _LEAST_BATCH))))
    n_batches = math.ceil(n_samples * per_sample)
    edges = np.linspace(0, first.stop, n_batches + 1).astype(int).tolist()
    waiting = [
        (k, first._replace(start=edges[k], stop=edges[k + 1], low=first.high, high=share))
        # In this order, each round's batches are spread over all the rows.
        for k in np.argsort(np.arange(n_batches) * GOLDEN_RATIO % 1).tolist()
    ]
    rounds, n_met = [], 1
    while waiting:
        n_met += (n_new := max(1, int(_MOST_GROWTH * n_met)))
        rounds.append(sorted(waiting[: n_new * per_sample]))
        del waiting[: n_new * per_sample]
    return rounds


def _posteriors(columns: FittedColumns, sweep: Sweep, batch: Batch, start: int, stop: int) -> Side:
    return columns.posteriors(sweep, batch.rows.take(np.arange(start, stop)))


def _sums(columns: FittedColumns, sweep: Sweep, number: int, batch: Batch) -> ColumnSums:
    if not batch.size():
        return ColumnSums()
    return columns.sums(sweep, batch.rows, batch.weights, number)
