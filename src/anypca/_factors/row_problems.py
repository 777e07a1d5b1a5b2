"""Independent problems, one for each row, and how they are shared out.

Every decision is made row by row, and the precision depends on the model alone, so a row's result
does not depend on the rows that come with it.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from anypca._data.cells import Cells
from anypca._data.table import Block, Link, Table
from anypca._factors.side import Side
from anypca._sweep.sweep import ONE_THREAD, Sweep
from anypca._types import Array
from anypca.families import Family

MOST_STEPS = 200
FIRST_RADIUS = 2.0


@dataclass(frozen=True)
class RowProblems(ABC):
    sweep: Sweep
    table: Table
    link: Link
    columns: Side  # as the link's right factor

    @abstractmethod
    def _solve_batch(self, start: Array) -> Array: ...

    @abstractmethod
    def _batches(self, rows: Array, start: Array) -> tuple[list[Array], bool]:
        """Returns the runs of rows to solve at once, and whether each gets a thread of its own."""

    def take(self, rows: Array) -> Self:
        if len(rows) == self.table.shape[0]:
            return self
        consecutive = rows[-1] - rows[0] + 1 == len(rows)  # a slice of dense data copies nothing
        chosen = slice(rows[0], rows[-1] + 1) if consecutive else rows
        return replace(self, table=self.table.take_rows(chosen), link=self.link.take_rows(chosen))

    def solve(self, start: Array, wanted: Array) -> Array:
        """Improves on each row of ``start``. The rows that are not ``wanted`` keep it."""
        (block, *others), link = self.table.blocks, self.link
        if others or not block.cells.is_in_parts:
            return self._solve_here(start, wanted)
        # Each part solves its own rows, so that it is read once and not at every step.
        bare = replace(self, sweep=ONE_THREAD, table=Table([]), link=link.take_rows(slice(0)))
        by_row = start, wanted, self.table.cell_offset, link.covariates, link.offset_rows
        return block.cells.map_rows(partial(bare._solve_part, block.family), *by_row)

    def _solve_part(self, family: Family, cells: Cells, *by_row: Array) -> Array:
        start, wanted, cell_offset, covariates, offset_rows = by_row
        table = Table([Block(family, cells, np.arange(cells.shape[1]))], cell_offset)
        link = replace(self.link, covariates=covariates, offset_rows=offset_rows)
        return replace(self, table=table, link=link)._solve_here(start, wanted)

    def _solve_here(self, start: Array, wanted: Array) -> Array:
        solution = start.copy()
        if not (start.size and wanted.any()):
            return solution
        batches, in_threads = self._batches(np.flatnonzero(wanted), start)
        outer, inner = (self.sweep, ONE_THREAD) if in_threads else (ONE_THREAD, self.sweep)

        @np.errstate(all="ignore")  # the steps that overflow are rejected
        def improve(batch: Array) -> None:
            solution[batch] = replace(self.take(batch), sweep=inner)._solve_batch(start[batch])

        list(outer.each(improve, batches))
        return solution


def check_finite(values: Array) -> None:
    if not np.isfinite(values).all():
        raise FloatingPointError(
            "A row's likelihood overflows: its values or offset are too large."
        )
