"""What `ExponentialPCA.partial_fit` carries from one call to the next."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from anypca._data.cells import as_cells
from anypca._data.design import Design, SizeFactor
from anypca._data.errors import CellError, NoInformation
from anypca._data.source import Source
from anypca._data.table import Table
from anypca._methods.exponential.solvers import stream_factors, stream_learnt
from anypca._methods.exponential.solvers.stream_factors import Memory, mean_links
from anypca._methods.exponential.solvers.stream_learnt import LearntMemory
from anypca._numerics.loop import Trace
from anypca._saved import Saved
from anypca._sweep.sweep import Sweep
from anypca._types import Array

BLOCK_ROWS = 256
_PSEUDO_ROWS = 0.3  # at the link 0, for a column that has not yet left the edge of its support

# An ordinary fit of some weighted rows: its design, and its columns' parameters.
FirstFit = Callable[[Source, Array], tuple[Design, Array]]


@dataclass(frozen=True)
class Learned(Saved):
    design: Design
    memory: Memory
    sums: Array  # of each column's values, and of its observed rows' weights
    trace: Trace
    earlier_weight: float = 0  # of a batch fit that is not yet in the memory
    _saved = "design", "memory", "sums", "trace", "earlier_weight"

    @classmethod
    def begun(
        cls, design: Design, columns: Array, sums: Array, rank: int, learnt: bool
    ) -> "Learned":
        """From a batch fit. The columns that it set aside may yet come to life."""
        aside, design = ~design.free_columns, _with_means(design, sums)
        columns[aside, -1] = mean_links(design)[aside]
        found = columns.shape[1] - 1
        memory = (LearntMemory if learnt else Memory).blank(
            np.insert(columns, [found] * (rank - found), 0, axis=1)
        )
        return cls(design, memory, sums, Trace([0.0], 0.0, "converged"))


@dataclass(frozen=True)
class StreamState(Saved):
    """Blocks start at fixed rows, so that how the stream is cut into calls changes nothing."""

    begun_with: dict[str, Any]  # the parameters that cannot change
    learned: Learned | None = None  # from the whole blocks
    waiting: tuple[Any, Array] | None = None  # the rows since, and their weights
    _saved = "learned", "waiting", "begun_with"

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "StreamState":
        if own := state["learned"]:
            kind = LearntMemory if state["begun_with"]["alpha"] == "auto" else Memory
            parts = Design.from_state(own["design"]), kind(**own["memory"])
            own = Learned(*parts, own["sums"], Trace(**own["trace"]), own["earlier_weight"])
        return cls(state["begun_with"], own, state["waiting"])

    def extended(
        self, sweep: Sweep, source: Source, weights: Array, first_fit: FirstFit
    ) -> tuple["StreamState", Learned]:
        """The state after these rows, and the model that reflects the waiting rows too."""
        matrix, n_new = sparse.csr_array(source.cells.matrix, dtype=np.float64), len(weights)
        if self.waiting is not None:
            matrix = sparse.vstack([self.waiting[0], matrix], format="csr")
            weights = np.r_[self.waiting[1], weights]
        learned = self.learned
        for start in range(0, len(weights), BLOCK_ROWS):
            rows = slice(start, start + BLOCK_ROWS)
            block = Source(as_cells(matrix[rows]), source.names)
            try:
                latest = self._after(sweep, learned, block, weights[rows], first_fit)
            except CellError as error:
                row = error.row + start + n_new - len(weights)
                raise CellError(error.rule, row, *error.args[2:]) from None
            if rows.stop <= len(weights) and latest.memory.weight:
                learned = latest
        left = slice(len(weights) - len(weights) % BLOCK_ROWS, None)
        return replace(self, learned=learned, waiting=(matrix[left], weights[left].copy())), latest

    def _first(self, block: Source, weights: Array, first_fit: FirstFit) -> Learned:
        """An ordinary fit settles the families, and gives the columns their start."""
        if not weights.any():
            raise NoInformation
        design, columns = first_fit(block, weights)
        sums = _sums(design.columns.table(block), weights)
        rank, alpha = self.begun_with["n_components"], self.begun_with["alpha"]
        begun = Learned.begun(design, columns, sums, rank, alpha == "auto")
        return replace(begun, sums=0 * sums)

    def _after(
        self, sweep: Sweep, learned: Learned | None, block: Source, weights: Array, fit: FirstFit
    ) -> Learned:
        if learned is None:
            try:
                learned = self._first(block, weights, fit)
            except NoInformation:  # zero components stand in until a row says something
                flat = Source(as_cells(np.eye(2)[:, [0] * block.cells.shape[1]]), block.names)
                return self._first(flat, np.ones(2), fit)
        table = learned.design.columns.table(block)
        sums = learned.sums + _sums(table, weights)
        design = _with_means(learned.design, sums)
        rows = design.rows(table, None, None)
        if not len(used := np.flatnonzero(rows.informative & (weights > 0))):
            return learned
        given, earlier = (sweep, design, rows.take(used), weights[used]), learned.earlier_weight
        if isinstance(learned.memory, LearntMemory):
            memory, trace = stream_learnt.learn_block(learned.memory, *given, earlier)
        else:
            ridge = {"alpha": self.begun_with["alpha"], "earlier_weight": earlier}
            memory, trace = stream_factors.learn_block(learned.memory, *given, **ridge)
        return Learned(design, memory, sums, trace)


def _sums(table: Table, weights: Array) -> Array:
    return np.stack([table.column_totals(weights), table.observed(weights)])


def _with_means(design: Design, sums: Array) -> Design:
    """With the column means so far, and with every column free."""
    totals, observed = sums
    means = totals / np.maximum(observed, 1e-300)
    acts, logarithmic = np.zeros((2, len(means)))
    for family, own in design.columns.placed():
        with np.errstate(all="ignore"):
            inside = np.isfinite(family.link(means[own] * (1 + 1e-12))) & (observed[own] > 0)
        added = totals[own] + _PSEUDO_ROWS * family.mean(np.zeros(len(own)))
        means[own] = np.where(inside, means[own], added / (observed[own] + _PSEUDO_ROWS))
        acts[own], logarithmic[own] = design.size_factor.columns[own].any(), family._has_log_link()
    size = SizeFactor.of_means(design.size_factor.kind, acts, logarithmic * means)
    return replace(
        design, size_factor=size, column_means=means, free_columns=np.ones(len(means), bool)
    )
