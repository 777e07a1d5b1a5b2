"""Cells that lie elsewhere, in parts of whole rows. Work goes to the parts, and they stay there."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from operator import add, call, methodcaller
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from scipy import sparse

from anypca._data.cells import CellFunction, Cells, LocalCells, add_up, stored_rows
from anypca._data.census import Census
from anypca._data.draw import Draw
from anypca._data.workers import Call, Combine, Workers, shared
from anypca._types import Array

Result = TypeVar("Result")
_ALL = slice(None)


class Store(ABC):
    place: str  # completes "X is ..."
    edges: Array  # the first row of each part, and then the number of rows
    n_columns: int
    workers: Workers

    @abstractmethod
    def part(self, number: int) -> Any:
        """Its cells, as the argument of a call."""


class _MappedStore(Store):
    """Some of another's columns, each time with the result of some work in their place."""

    def __init__(self, store: Store, columns: Array | None, work: Callable[..., Any]) -> None:
        self.place, self.edges, self.workers = store.place, store.edges, store.workers
        self.n_columns = store.n_columns if columns is None else len(columns)
        self._store, self._work = store, shared(partial(_on_selection, work, columns, {}))

    def part(self, number: int) -> Call:
        return Call(call, self._work, self._store.part(number), None)


class _Part(NamedTuple):
    run: slice  # of the selection's rows
    cells: Any
    rows: Array | None  # those of the part that are selected, if not all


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


def _drawn_rows(
    cells: LocalCells, selected: Array | None, columns: Array | None, draw: Draw, first: int
) -> Any:
    rows = draw.rows() - first
    matrix = stored_rows(cells, rows if selected is None else selected[rows])
    return matrix if columns is None else matrix[:, columns]


def _share(by_row: Any, run: slice) -> Any:
    """An array that is the same for all rows travels as one, since a pickle would spell it out."""
    if isinstance(by_row, np.ndarray) and not by_row.strides[0]:
        return Call(np.broadcast_to, by_row[:1], by_row[run].shape)
    return by_row if by_row is None else by_row[run]


def _census(keeps_rows: bool, cells: LocalCells) -> Census | None:
    census = Census.of(cells.matrix)
    return census if keeps_rows or not census else census._replace(row_totals=None)


def _merged_tallies(first: tuple[Array, ...], other: tuple[Array, ...]) -> tuple[Array, ...]:
    return add_up(*map(np.concatenate, zip(first, other, strict=True)))


class PartitionedCells(Cells):
    """Some rows, in rising order, and some columns of a store. Functions must be picklable."""

    location, is_in_parts = "parts", True

    def __init__(self, store: Store, rows: Array | None = None, columns: Array | None = None):
        self.store, self._rows, self._columns = store, rows, columns
        self.workers = store.workers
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
        if self.workers.is_remote:
            return self.total(partial(_census, False), lambda a, b: a and b and a.above(b))
        total = None
        for part in self.each(partial(_census, True)):
            if part is None:  # so the rest need not be read
                return None
            total = total.above(part) if total else part
        return total

    @cached_property
    def _parts(self) -> list[_Part]:
        edges, parts = self.store.edges, []
        cuts = edges if self._rows is None else np.searchsorted(self._rows, edges)
        for part in np.flatnonzero(np.diff(cuts)).tolist():
            run = slice(int(cuts[part]), int(cuts[part + 1]))
            whole = run.stop - run.start == edges[part + 1] - edges[part]
            chosen = None if whole or self._rows is None else self._rows[run] - edges[part]
            parts.append(_Part(run, self.store.part(part), chosen))
        return parts

    def _calls(self, work: Callable[..., Any], by_row: tuple[Any, ...]) -> list[Call]:
        common = shared(partial(_on_selection, work, self._columns, np.geterr()))
        return [
            Call(call, common, cells, rows, *(_share(array, run) for array in by_row))
            for run, cells, rows in self._parts
        ]

    def map(self, work: Callable[..., Result], *by_row: Any) -> Iterator[tuple[slice, Result]]:
        """``work(cells, *their share of by_row)`` on each part, with the rows that it held."""
        results = self.workers.each(self._calls(work, by_row))
        return zip((part.run for part in self._parts), results, strict=True)

    def total(self, work: Callable[..., Result], combine: Combine, *by_row: Any) -> Result:
        """The parts' results, combined where they are."""
        result: Result = self.workers.total(self._calls(work, by_row), combine)
        return result

    def split(
        self,
        work: Callable[..., tuple[Any, Result]],
        take: Callable[[slice, Any], None],
        combine: Combine,
        *by_row: Any,
    ) -> Result:
        """``work`` gives its rows' results, which go to ``take``, and a share of the columns'."""
        calls, parts = self._calls(work, by_row), self._parts
        total: Result = self.workers.split(
            calls, lambda k, result: take(parts[k].run, result), combine
        )
        return total

    @cached_property
    def _kept_columns(self) -> Any:
        return None if self._columns is None else self.workers.keep(shared(self._columns))

    def drawn(self, draw: Draw) -> list[Call]:
        return [
            Call(_drawn_rows, cells, rows, self._kept_columns, draw.within(run), run.start)
            for run, cells, rows in self._parts
            if run.start < draw.stop and draw.start < run.stop
        ]

    def each(self, work: Callable[..., Result], *by_row: Any) -> Iterator[Result]:
        return (result for _, result in self.map(work, *by_row))

    def loaded(self) -> Any:
        return sparse.vstack(list(self.each(methodcaller("loaded"))))

    def map_rows(self, work: Callable[..., Array], *by_row: Any) -> Array:
        return np.concatenate(list(self.each(work, *by_row)))

    def take_rows(self, rows: Array | slice) -> Self:
        places = np.arange(*rows.indices(self.shape[0])) if isinstance(rows, slice) else rows
        places = np.flatnonzero(places) if places.dtype == bool else places
        chosen = places if self._rows is None else self._rows[places]
        assert (np.diff(chosen) > 0).all()
        return type(self)(self.store, chosen, self._columns)

    __getitem__ = take_rows

    def take_columns(self, columns: Array) -> Self:
        if np.array_equal(columns, np.arange(self.shape[1])):
            return self
        chosen = columns if self._columns is None else self._columns[columns]
        return type(self)(self.store, self._rows, chosen)

    def mapped(self, work: Callable[..., Any]) -> Self:
        return type(self)(_MappedStore(self.store, self._columns, work), self._rows)

    def changed(self, function: CellFunction) -> Self:
        return self.mapped(methodcaller("changed", function))

    def evaluated(self, function: CellFunction, rows: slice = _ALL) -> "PartitionedProducts":
        return PartitionedProducts(self if rows == _ALL else self.take_rows(rows), function)

    def margins(
        self, function: CellFunction, row_weights: Array, column_weights: Array | None = None
    ) -> tuple[Array, Array]:
        row_sums = np.zeros(self.shape[0])
        column_sums = self.split(
            lambda cells, weights: cells.margins(function, weights, column_weights),
            row_sums.__setitem__,
            add,
            row_weights,
        )
        return row_sums, column_sums

    def column_sums(self, function: CellFunction, row_weights: Array | None = None) -> Array:
        if row_weights is not None and np.ptp(row_weights) == 0:  # these need not be sent
            return row_weights[0] * self.column_sums(function)
        return self.total(
            lambda cells, weights: cells.column_sums(function, weights), add, row_weights
        )

    def row_totals(self, column_weights: Array | None = None) -> Array:
        if not self.workers.is_remote:
            return super().row_totals(column_weights)
        return self.map_rows(lambda cells: cells.row_totals(column_weights))

    def tally(self, row_weights: Array) -> tuple[Array, Array, Array]:
        weights = row_weights if np.ptp(row_weights) else None
        columns, values, totals = self.total(
            lambda cells, share: cells.tally(np.ones(cells.shape[0]) if share is None else share),
            _merged_tallies,
            weights,
        )
        return columns, values, totals * (row_weights[0] if weights is None else 1)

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
        return self.total(lambda cells: cells.largest(), max)

    def extremes(self) -> tuple[Array, Array]:
        if self.census:
            return self.census.lowest, self.census.highest
        return self.total(
            lambda cells: cells.extremes(),
            lambda a, b: (np.minimum(a[0], b[0]), np.maximum(a[1], b[1])),
        )


@dataclass(frozen=True)
class PartitionedProducts:
    """The counterpart of `Evaluated`."""

    cells: PartitionedCells
    function: CellFunction

    def kept(self) -> Self:
        return self

    def times(self, thin: Array) -> Array:
        function = self.function
        return self.cells.map_rows(lambda cells: cells.evaluated(function).times(thin))

    def transposed_times(self, thin: Array) -> Array:
        function = self.function
        return self.cells.total(
            lambda part, rows: part.evaluated(function).transposed_times(rows), add, thin
        )
