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
from anypca._data.workers import Call, tree
from anypca._factors.null_model import ProblemOutline, Solution
from anypca._factors.sampled.batches import Batch, Batches
from anypca._factors.sampled.descent import SampledDescent
from anypca._factors.sampled.fit import SampledFit
from anypca._factors.sampled.further_rows import ColumnSums, FittedColumns
from anypca._factors.sampled.problem import rows_needed
from anypca._numerics.loop import Report, Trace
from anypca._sweep.sampled_pass import GOLDEN_RATIO, MOST_SHARES
from anypca._sweep.spread import SpreadSweep
from anypca._sweep.sweep import ONE_THREAD, Sweep
from anypca._types import Array

# Of the gain over the intercepts: what leaving the last rows out may be expected to lose.
_TOLERANCE = 3e-4
_SLACK = 1.5  # a sample this near to all the rows, or to the number needed, is as good
_MOST_GROWTH = 1 / 3  # of the rows met, in a round; the fewer the steps, the more they fall short
# Small batches keep more workers busy, and large ones spend less on the columns.
_ENOUGH_BATCHES, _LEAST_BATCH = 200, 2000


class _Begun(NamedTuple):
    """The fit to the first sample."""

    fit: SampledFit
    descent: SampledDescent
    trace: Trace
    share: float  # of the rows that were drawn
    # How many rows each stood for. Under the learnt prior it is 1, since more would make their
    # noise look like components.
    stood_for: float

    def __sizeof__(self) -> int:
        return self.descent.likelihood.table.blocks[0].cells.__sizeof__()

    def columns(self) -> FittedColumns:
        return FittedColumns.of(self.descent, self.fit.problem.null_model.whitening, self.stood_for)

    @property
    def share_wanted(self) -> float:
        """A parameter that is fitted on t of n rows loses (n / t - 1) / 2 nats on average."""
        if self.share == 1 or not self.descent.factors.rank:
            return self.share
        gain = max(self.fit.problem.null_model.value - self.descent.value, 1.0)
        gain /= self.share * self.stood_for
        return float(1 / (1 + 2 * _TOLERANCE * gain / self.descent.factors.columns.size))

    def solution(
        self, keeps_rows: bool, columns: FittedColumns | None, *scored: tuple[Array, Array]
    ) -> Solution:
        """With any new ``columns`` come its rows' posteriors on them. It changes this fit, which is
        safe since a worker that dies before the result is fetched takes both with it.
        """
        descent, null_model = self.descent, self.fit.problem.null_model
        # A repeat that max_time cut short can have another rank.
        if columns is None or len(columns.ridge) != descent.factors.rank:
            solution = self.fit.finish(descent, self.trace)
        else:
            by_row = map(np.concatenate, zip(*scored, strict=True))
            descent.factors.rows[:], descent.rows.variances[:] = by_row
            descent.factors.columns[:] = columns.parameters
            descent.columns.variances = columns.side.variances
            solution = self.fit.solution(descent, self.trace)
        solution = solution.with_moments(null_model.weights)
        return replace(
            solution, row_parameters=solution.row_parameters[: None if keeps_rows else 0]
        )


@dataclass(frozen=True)
class TallFit:
    outline: ProblemOutline
    alpha: float | None  # None learns the prior
    rotate: bool

    def solve(self, batches: Batches, sweep: Sweep, report: Report) -> tuple[Solution, Array]:
        """With the rows whose parameters it holds, of which a cluster gives none."""
        workers, batch_sweep, deadline = batches.workers, sweep, self.outline.limits.deadline
        draw, first, n_first = self._first_sample(batches)
        copies = workers.copies(first, MOST_SHARES)
        if workers.is_remote:  # where each thread takes a batch of its own
            sweep = SpreadSweep(workers, copies, n_first, workers.n_threads)
            batch_sweep, report = ONE_THREAD, None
        seconds = deadline - time.monotonic()
        begun = workers.keep(Call(self._begin, sweep, report, first, draw.high, seconds))
        wanted, columns = workers.result(Call(attrgetter("share_wanted"), begun)), None
        for own in _rounds(draw, wanted, n_first):
            if time.monotonic() >= deadline:
                break
            if columns is None:
                columns = workers.keep(Call(_Begun.columns, begun))
            calls = [Call(_sums, columns, batch_sweep, k, batches.call(one)) for k, one in own]
            columns = workers.keep(Call(FittedColumns.after, columns, tree(calls, add)))
        scored = []
        if columns is not None:
            runs = pairwise(np.linspace(0, n_first, MOST_SHARES + 1).astype(int).tolist())
            for copy, run in zip(cycle(copies), runs):
                scored.append(Call(_posteriors, columns, batch_sweep, copy, *run))
        last = Call(_Begun.solution, begun, not workers.is_remote, columns, *scored)
        solution = workers.result(last)
        return solution, np.zeros(0, int) if workers.is_remote else draw.rows()[first.places]

    def _first_sample(self, batches: Batches) -> tuple[Draw, Any, int]:
        """All the rows, unless there are far more than the columns need. Some may be empty."""
        n_needed = rows_needed(batches.design.column_means, self.outline.rank)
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
    ) -> _Begun:
        """``seconds`` count from now: a worker has its own clock, and a repeat needs as long."""
        limits = replace(self.outline.limits, deadline=time.monotonic() + seconds)
        outline = replace(self.outline, limits=limits)
        stood_for = 1.0 if self.alpha is None else 1 / share
        with sweep.spreading():
            problem = outline.problem(sweep, first.rows, first.weights * stood_for, report)
            fit = SampledFit(problem, self.alpha, self.rotate)
            return _Begun(fit, *fit.descend(), share, stood_for)


def _rounds(first: Draw, share: float, n_first: int) -> list[list[tuple[int, Draw]]]:
    """Numbered batches, up to this share of the rows.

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


def _posteriors(
    columns: FittedColumns, sweep: Sweep, batch: Batch, start: int, stop: int
) -> tuple[Array, Array]:
    return columns.posteriors(sweep, batch.rows.take(np.arange(start, stop)))


def _sums(columns: FittedColumns, sweep: Sweep, number: int, batch: Batch) -> ColumnSums:
    if not batch.size():
        return ColumnSums()
    return columns.sums(sweep, batch.rows, batch.weights, number)
