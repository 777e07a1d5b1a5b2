"""A dense or sparse matrix, read a chunk of rows at a time and never copied whole."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from anypca._data.census import Census
from anypca._data.draw import Draw
from anypca._data.workers import Call, Workers
from anypca._types import Array

# (values, their columns) -> one result per value
CellFunction = Callable[[Array, Array], Array]

_ALL = slice(None)
_LEAST_CELLS_FOR_A_CENSUS = 500_000


@dataclass(frozen=True)
class Evaluated:
    """A function of the cells: runs of rows, each less a background that is common to a column."""

    parts: Iterable[tuple[slice, Any]]
    background: Array

    def kept(self) -> "Evaluated":
        """For many products."""
        return Evaluated(list(self.parts), self.background)

    def times(self, thin: Array) -> Array:
        return np.concatenate([part @ thin for _, part in self.parts]) + self.background @ thin

    def transposed_times(self, thin: Array) -> Array:
        product, total = np.zeros((len(self.background), thin.shape[1])), np.zeros(thin.shape[1])
        for rows, part in self.parts:
            product += part.T @ thin[rows]
            total += thin[rows].sum(axis=0)
        return product + np.outer(self.background, total)


class Cells(ABC):
    """Rows of observations, with NaN for a missing cell.

    Products are those of a function of the cells, with zero at the missing ones.
    """

    shape: tuple[int, int]
    location: ClassVar[str]  # "memory", "thinned", "parts" or "gpu": the sweep has a pass for each
    is_in_memory: ClassVar[bool] = False  # and whole, so that `matrix` costs nothing
    is_in_parts: ClassVar[bool] = False  # on disk or on a cluster
    is_on_gpu: ClassVar[bool] = False
    is_thinned: ClassVar[bool] = False
    workers = Workers()  # which make the calls of `drawn`

    @cached_property
    def census(self) -> Census | None:
        """If the cells are plain counts, and so many that it pays."""
        return None

    def placed(self, array: Array) -> Array:
        """A solver's array, where it is cheapest to use with these cells."""
        return np.asarray(array)

    @property
    @abstractmethod
    def matrix(self) -> Any:
        """Raises ValueError if the cells are not in memory."""

    @abstractmethod
    def take_rows(self, rows: Array | slice) -> Self: ...

    @abstractmethod
    def take_columns(self, columns: Array) -> Self: ...

    @abstractmethod
    def changed(self, function: CellFunction) -> Self:
        """Returns other cells, with the function's values. It sees gaps too, and must keep 0."""

    def mapped(self, work: Callable[[Any], Any]) -> "Cells":
        """Returns other cells: what ``work`` makes of each run of rows, as cells in memory."""
        return work(self)

    def on_host(self) -> "Cells":
        """Returns the same cells where NumPy's functions all work."""
        return self

    def loaded(self) -> Any:
        """Returns them as a sparse matrix in memory, wherever they lie."""
        return sparse_matrix(self)

    def map_rows(self, work: Callable[..., Array], *by_row: Any) -> Array:
        """Stacks ``work(cells, *their share of by_row)`` over runs of rows, done where they lie."""
        return work(self, *by_row)

    def drawn(self, draw: Draw) -> list[Call]:
        """Calls that give these rows as sparse matrices, in order."""
        return [Call(stored_rows, self, draw.rows())]

    @abstractmethod
    def evaluated(self, function: CellFunction, rows: slice = _ALL) -> Any:
        """Something with the methods of `Evaluated`."""

    @abstractmethod
    def missing(self) -> tuple[Array, Array]:
        """The rows and columns of the missing cells."""

    @abstractmethod
    def margins(
        self, function: CellFunction, row_weights: Array, column_weights: Array | None = None
    ) -> tuple[Array, Array]:
        """The weighted row sums and column sums, in one pass."""

    def column_sums(self, function: CellFunction, row_weights: Array | None = None) -> Array:
        weights = np.ones(self.shape[0]) if row_weights is None else row_weights
        return self.margins(function, weights)[1]

    def column_totals(self, row_weights: Array) -> Array:
        if np.ptp(row_weights) == 0 and self.census:
            return row_weights[0] * self.census.column_totals
        return self.column_sums(lambda x, _: x, row_weights)

    def row_totals(self, column_weights: Array | None = None) -> Array:
        census = self.census
        if (
            census
            and census.row_totals is not None
            and (column_weights is None or (column_weights[census.highest > 0] == 1).all())
        ):
            return census.row_totals
        return self.margins(lambda x, _: x, np.ones(self.shape[0]), column_weights)[0]

    @abstractmethod
    def tally(self, row_weights: Array) -> tuple[Array, Array, Array]:
        """Each distinct non-zero value of each column: its column, value and total weight."""

    @abstractmethod
    def first_where(self, test: CellFunction) -> tuple[int, int, float] | None:
        """The row, column and value of an observed cell that passes the test, if there is one."""

    @abstractmethod
    def largest(self) -> float:
        """The largest observed value, or minus infinity."""

    @abstractmethod
    def extremes(self) -> tuple[Array, Array]:
        """Each column's lowest and highest observed value; infinite ones if it has none."""


class LocalCells(Cells):
    location, is_in_memory = "memory", True

    def __init__(self, matrix: Any) -> None:
        self._matrix, self.shape = matrix, matrix.shape

    @property
    def matrix(self) -> Any:
        return self._matrix

    def __sizeof__(self) -> int:
        """Dask decides by this what is cheap to move."""
        held = self._matrix
        return held.data.nbytes + held.indices.nbytes if sparse.issparse(held) else held.nbytes

    def take_rows(self, rows: Array | slice) -> Self:
        return type(self)(self.matrix[rows])

    def take_columns(self, columns: Array) -> Self:
        if np.array_equal(columns, np.arange(self.shape[1])):
            return self
        return type(self)(self.matrix[:, columns])

    def evaluated(self, function: CellFunction, rows: slice = _ALL) -> Evaluated:
        """For one product, which evaluates the function a run of rows at a time."""
        background = self._background(function)
        return Evaluated(self._apply(function, background, rows), background)

    def margins(
        self, function: CellFunction, row_weights: Array, column_weights: Array | None = None
    ) -> tuple[Array, Array]:
        across = np.ones(self.shape[1]) if column_weights is None else column_weights
        background = self._background(function)
        row_sums = np.full(self.shape[0], background @ across)
        column_sums = background * row_weights.sum()
        for chunk, part in self._apply(function, background, _ALL):
            row_sums[chunk] += part @ across
            column_sums += part.T @ row_weights[chunk]
        return row_sums, column_sums

    def tally(self, row_weights: Array) -> tuple[Array, Array, Array]:
        parts = []
        for chunk, values in self._apply(lambda x, _: x, np.zeros(self.shape[1]), _ALL):
            stored = sparse.coo_array(values)
            parts.append(add_up(stored.col, stored.data, row_weights[chunk][stored.row]))
        return add_up(*map(np.concatenate, zip(*parts, strict=True)))

    @abstractmethod
    def _background(self, function: CellFunction) -> Array:
        """The value, per column, that `_apply` leaves out of every cell."""

    @abstractmethod
    def _apply(
        self, function: CellFunction, background: Array, rows: slice
    ) -> Iterator[tuple[slice, Any]]:
        """Runs of rows, each with its matrix of the function less the background."""


class DenseCells(LocalCells):
    def changed(self, function: CellFunction) -> Self:
        return type(self)(function(self.matrix, np.arange(self.shape[1])))

    def _chunks(self, rows: slice = _ALL) -> Iterator[tuple[slice, Array]]:
        first, last, _ = rows.indices(self.shape[0])
        height = max(8, (1 << 16) // self.shape[1])
        for start in range(first, last, height):
            chunk = slice(start, min(start + height, last))
            yield chunk, np.ascontiguousarray(self.matrix[chunk], dtype=np.float64)

    def _background(self, function: CellFunction) -> Array:
        return np.zeros(self.shape[1])

    def _apply(
        self, function: CellFunction, background: Array, rows: slice
    ) -> Iterator[tuple[slice, Any]]:
        columns = np.arange(self.shape[1])
        for chunk, values in self._chunks(rows):
            yield chunk, np.where(np.isnan(values), 0.0, function(values, columns))

    def first_where(self, test: CellFunction) -> tuple[int, int, float] | None:
        for chunk, values in self._chunks():
            found = test(values, np.arange(self.shape[1])) & ~np.isnan(values)
            if found.any():
                row, column = np.argwhere(found)[0]
                return chunk.start + int(row), int(column), float(values[row, column])
        return None

    def missing(self) -> tuple[Array, Array]:
        found = [
            np.argwhere(np.isnan(part)) + np.array([rows.start, 0]) for rows, part in self._chunks()
        ]
        rows, columns = np.concatenate(found).T
        return rows, columns

    def largest(self) -> float:
        return max(np.fmax.reduce(part, axis=None, initial=-np.inf) for _, part in self._chunks())

    def extremes(self) -> tuple[Array, Array]:
        lowest, highest = np.full(self.shape[1], np.inf), np.full(self.shape[1], -np.inf)
        for _, part in self._chunks():
            lowest = np.fmin(lowest, np.fmin.reduce(part))
            highest = np.fmax(highest, np.fmax.reduce(part))
        return lowest, highest


class SparseCells(LocalCells):
    """Holds a CSR matrix without duplicates. A cell that is not stored is an observed zero."""

    def __init__(self, matrix: Any) -> None:
        matrix.sort_indices()
        super().__init__(matrix)

    @cached_property
    def census(self) -> Census | None:
        return Census.of(self.matrix) if self.matrix.nnz >= _LEAST_CELLS_FOR_A_CENSUS else None

    def changed(self, function: CellFunction) -> Self:
        stored = self.matrix
        values = function(stored.data, stored.indices)
        return type(self)(sparse.csr_array((values, stored.indices, stored.indptr), self.shape))

    def _edges(self, rows: slice, size: int) -> list[int]:
        """Cuts the rows into runs of about ``size`` stored cells."""
        first, last, _ = rows.indices(self.shape[0])
        pointers = self.matrix.indptr
        marks = np.arange(int(pointers[first]) + size, pointers[last], size)
        return np.unique([first, *np.searchsorted(pointers, marks), last]).tolist()

    def _chunks(self, rows: slice = _ALL) -> Iterator[tuple[slice, Array, Array, Array]]:
        """Runs of rows, as their float64 values, the values' columns and each row's start."""
        pointers = self.matrix.indptr
        # A chunk also costs a pass over the columns, so it holds many times that many cells.
        for start, stop in pairwise(self._edges(rows, max(1 << 18, 16 * self.shape[1]))):
            stored = slice(pointers[start], pointers[stop])
            yield (
                slice(start, stop),
                self.matrix.data[stored].astype(np.float64, copy=False),
                self.matrix.indices[stored],
                pointers[start : stop + 1] - pointers[start],
            )

    def _background(self, function: CellFunction) -> Array:
        return at_zero(function, self.shape[1])

    def _apply(
        self, function: CellFunction, background: Array, rows: slice
    ) -> Iterator[tuple[slice, Any]]:
        for chunk, values, columns, pointers in self._chunks(rows):
            results = np.where(np.isnan(values), 0.0, function(values, columns))
            if background.any():
                results -= background[columns]
            shape = len(pointers) - 1, self.shape[1]
            yield chunk, sparse.csr_array((results, columns, pointers), shape)

    def first_where(self, test: CellFunction) -> tuple[int, int, float] | None:
        for chunk, values, columns, pointers in self._chunks():
            found = test(values, columns) & ~np.isnan(values)
            if found.any():
                position = found.argmax()
                row = chunk.start + np.searchsorted(pointers, position, side="right") - 1
                return int(row), int(columns[position]), float(values[position])
        n_rows, n_columns = self.shape
        zero_passes = test(np.zeros(n_columns), np.arange(n_columns))
        if zero_passes.any():
            zero_passes &= np.bincount(self.matrix.indices, minlength=n_columns) < n_rows
        if not zero_passes.any():
            return None
        column = int(zero_passes.argmax())
        return int((self.matrix[:, [column]].toarray() == 0).argmax()), column, 0.0

    def missing(self) -> tuple[Array, Array]:
        places = np.flatnonzero(np.isnan(self.matrix.data))
        rows = np.searchsorted(self.matrix.indptr, places, side="right") - 1
        return rows, self.matrix.indices[places]

    def largest(self) -> float:
        has_zero = self.matrix.nnz < self.shape[0] * self.shape[1]
        least = 0 if has_zero else -np.inf
        return float(np.fmax.reduce(self.matrix.data, dtype=np.float64, initial=least))

    def extremes(self) -> tuple[Array, Array]:
        if self.census:
            return self.census.lowest, self.census.highest
        lowest, highest = np.full(self.shape[1], np.inf), np.full(self.shape[1], -np.inf)
        n_stored = np.zeros(self.shape[1], int)
        for _, values, columns, _ in self._chunks():
            np.fmin.at(lowest, columns, values)
            np.fmax.at(highest, columns, values)
            n_stored += np.bincount(columns, minlength=self.shape[1])
        zeros = np.where(n_stored < self.shape[0], 0, np.nan)
        return np.fmin(lowest, zeros), np.fmax(highest, zeros)


def sparse_matrix(cells: Cells) -> Any:
    return cells.matrix if sparse.issparse(cells.matrix) else sparse.csr_array(cells.matrix)


def stored_rows(cells: Cells, rows: Array) -> Any:
    """Some rows, in rising order, as a sparse matrix."""
    return sparse_matrix(cells if len(rows) == cells.shape[0] else cells.take_rows(rows))


def at_zero(function: CellFunction, n_columns: int) -> Array:
    """The background of a sparse matrix."""
    with np.errstate(all="ignore"):
        values = function(np.zeros(n_columns), np.arange(n_columns))
    # Where zero is outside the support, every cell is stored and any value would cancel.
    return np.where(np.isfinite(values), values, 0.0)


def add_up(columns: Array, values: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Merge the entries that have the same column and value."""
    distinct, codes = np.unique(values, return_inverse=True)
    shape = (int(columns.max(initial=0)) + 1, max(1, len(distinct)))
    merged = sparse.coo_array((weights, (columns, codes)), shape).tocsr().tocoo()
    return merged.row, distinct[merged.col], merged.data


def whole_tally(cells: Cells, weights: Array) -> tuple[Array, Array, Array]:
    """`Cells.tally` with the zeros, and without what only rows of weight 0 have."""
    columns, values, totals = cells.tally(weights)
    zeros = cells.column_sums(lambda x, _: x == 0, weights)
    parts = (columns, np.arange(len(zeros))), (values, 0 * zeros), (totals, zeros)
    columns, values, totals = map(np.concatenate, parts)
    kept = totals > 1e-12 * weights.sum()
    return columns[kept], values[kept], totals[kept]


def checked_cells(matrix: Any, least_rows: int = 0, input_name: str = "X") -> LocalCells:
    if isinstance(matrix, np.ma.MaskedArray):
        matrix = np.ma.filled(matrix.astype(np.float64), np.nan)
    matrix = check_array(
        matrix,
        accept_sparse=["csr", "csc", "coo"],
        ensure_all_finite=False,  # infinity gets its error where the family is known
        ensure_min_samples=least_rows,
        input_name=input_name,
    )
    return as_cells(matrix if sparse.issparse(matrix) else without_rounding_noise(matrix))


def without_rounding_noise(values: Array) -> Array:
    """A float32 column that varies only in its last bits is constant, and is made so."""
    if values.dtype != np.float32 or len(values) < 3:
        return values

    @np.errstate(all="ignore")
    def ends(part: Array) -> tuple[Array, Array, Array]:
        low, high = np.fmin.reduce(part), np.fmax.reduce(part)
        return low, high, high - low < 8 * np.finfo(np.float32).eps * np.abs(high)

    columns = values.reshape(len(values), -1)
    suspects = np.flatnonzero(ends(columns[:32])[2])
    low, high, is_flat = ends(columns[:, suspects])
    if not (is_noise := is_flat & (low < high)).any():
        return values
    columns = columns.copy()
    columns[:, suspects[is_noise]] = np.maximum(columns[:, suspects[is_noise]], high[is_noise])
    return columns.reshape(values.shape)


def gathered(values: Array, columns: Array) -> Array:
    """One value per cell from one per column, on the cells' own device."""
    return np.asarray(values, like=columns)[columns]


def as_cells(matrix: Any) -> LocalCells:
    """Wrap a validated array or sparse matrix. The caller's data is never changed."""
    if not sparse.issparse(matrix):
        return DenseCells(matrix)
    if matrix.format != "csr" or not matrix.has_canonical_format or matrix.dtype.kind == "b":
        # Duplicates are added after widening, so that they cannot overflow a small integer.
        stored = sparse.coo_array(matrix)
        matrix = sparse.csr_array((stored.data.astype(np.float64), stored.coords), stored.shape)
    rows = sparse.csr_array(matrix)
    # The compiled sweep checks no bounds.
    rows.check_format(full_check=True)
    return SparseCells(rows)
