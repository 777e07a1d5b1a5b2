"""Cells that lie elsewhere, in parts of whole rows. Work goes to the parts, and they stay there."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any, Self, TypeVar

import numpy as np

from anypca._data.cells import CellFunction, Cells, LocalCells, add_up
from anypca._data.census import Census
from anypca._types import Array

Result = TypeVar("Result")
_ALL = slice(None)


class Store(ABC):
    place: str  # completes "X is ..."
    edges: Array  # the first row of each part, and then the number of rows
    n_columns: int
    is_remote = False

    @abstractmethod
    def run(
        self, work: Callable[..., Result], jobs: dict[int, tuple[Any, ...]]
    ) -> Iterator[Result]:
        """``work(the part's cells, *arguments)`` for each part that is named, in order."""


def _on_selection(
    work: Callable[..., Result],
    columns: Array | None,
    on_errors: Any,
    cells: LocalCells,
    rows: Array | None,
    *by_row: Any,
) -> Result:
    cells = cells if rows is None else cells.take_rows(rows)
    with np.errstate(**on_errors):  # the caller's setting does not reach other threads
        return work(cells if columns is None else cells.take_columns(columns), *by_row)


class PartitionedCells(Cells):
    """Some rows, in rising order, and some columns of a store. Functions must be picklable."""

    location = "parts"

    def __init__(self, store: Store, rows: Array | None = None, columns: Array | None = None):
        self.store, self._rows, self._columns = store, rows, columns
        self.shape = (
            int(store.edges[-1]) if rows is None else len(rows),
            store.n_columns if columns is None else len(columns),
        )

    @property
    def matrix(self) -> Any:
        raise ValueError(
            f"X is {self.store.place}, and this method needs it in memory for this family. "
            "Load it yourself, or use ExponentialPCA with a family of numbers."
        )

    @cached_property
    def census(self) -> Census | None:
        total = None
        for part in self.each(lambda cells: Census.of(cells.matrix)):
            if part is None:
                return None
            total = total.above(part) if total else part
        return total

    def map(self, work: Callable[..., Result], *by_row: Any) -> Iterator[tuple[slice, Result]]:
        """``work(cells, *their share of by_row)`` on each part, with the rows that it held."""
        edges, runs, jobs = self.store.edges, [], {}
        cuts = edges if self._rows is None else np.searchsorted(self._rows, edges)
        for part in np.flatnonzero(np.diff(cuts)).tolist():
            runs.append(run := slice(int(cuts[part]), int(cuts[part + 1])))
            whole = run.stop - run.start == edges[part + 1] - edges[part]
            chosen = None if whole or self._rows is None else self._rows[run] - edges[part]
            jobs[part] = chosen, *(None if one is None else one[run] for one in by_row)
        work_on_part = partial(_on_selection, work, self._columns, np.geterr())
        return zip(runs, self.store.run(work_on_part, jobs), strict=True)

    def each(self, work: Callable[..., Result], *by_row: Any) -> Iterator[Result]:
        return (result for _, result in self.map(work, *by_row))

    def take_rows(self, rows: Array | slice) -> Self:
        chosen = (np.arange(self.shape[0]) if self._rows is None else self._rows)[rows]
        assert (np.diff(chosen) > 0).all()
        return type(self)(self.store, chosen, self._columns)

    __getitem__ = take_rows

    def take_columns(self, columns: Array) -> Self:
        if np.array_equal(columns, np.arange(self.shape[1])):
            return self
        chosen = columns if self._columns is None else self._columns[columns]
        return type(self)(self.store, self._rows, chosen)

    def evaluated(self, function: CellFunction, rows: slice = _ALL) -> "PartitionedProducts":
        return PartitionedProducts(self if rows == _ALL else self.take_rows(rows), function)

    def margins(
        self, function: CellFunction, row_weights: Array, column_weights: Array | None = None
    ) -> tuple[Array, Array]:
        row_sums, column_sums = np.zeros(self.shape[0]), np.zeros(self.shape[1])
        for rows, (by_row, by_column) in self.map(
            lambda cells, weights: cells.margins(function, weights, column_weights), row_weights
        ):
            row_sums[rows] = by_row
            column_sums += by_column
        return row_sums, column_sums

    def tally(self, row_weights: Array) -> tuple[Array, Array, Array]:
        total = np.zeros(0, int), np.zeros(0), np.zeros(0)
        for part in self.each(LocalCells.tally, row_weights):
            total = add_up(*map(np.concatenate, zip(total, part, strict=True)))
        return total

    def missing(self) -> tuple[Array, Array]:
        found = [(i + rows.start, j) for rows, (i, j) in self.map(lambda cells: cells.missing())]
        rows, columns = map(np.concatenate, zip(*found, strict=True))
        return rows, columns

    def first_where(self, test: CellFunction) -> tuple[int, int, float] | None:
        for rows, found in self.map(lambda cells: cells.first_where(test)):
            if found is not None:
                return rows.start + found[0], *found[1:]
        return None

    def largest(self) -> float:
        if self.census:
            return float(self.census.highest.max())
        return max(self.each(lambda cells: cells.largest()))

    def extremes(self) -> tuple[Array, Array]:
        parts = self.each(lambda cells: cells.extremes())
        return reduce(lambda a, b: (np.minimum(a[0], b[0]), np.maximum(a[1], b[1])), parts)


@dataclass(frozen=True)
class PartitionedProducts:
    """The counterpart of `Evaluated`."""

    cells: PartitionedCells
    function: CellFunction

    def kept(self) -> Self:
        return self

    def times(self, thin: Array) -> Array:
        function = self.function
        return np.concatenate(
            list(self.cells.each(lambda own: own.evaluated(function).times(thin)))
        )

    def transposed_times(self, thin: Array) -> Array:
        function = self.function
        parts = self.cells.each(lambda own, v: own.evaluated(function).transposed_times(v), thin)
        return sum(parts, np.zeros((self.cells.shape[1], thin.shape[1])))
