"""Sparse rows on the GPU, where all that passes over the cells is done."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse

from anypca._data.cells import CellFunction, Cells, SparseCells, at_zero
from anypca._device.array import DeviceArray, download, on_device, upload
from anypca._device.compressed import Compressed, pointers_of
from anypca._types import Array

_ALL = slice(None)


class DeviceCells(Cells):
    """A cell that is not stored is an observed zero."""

    location, is_on_gpu = "gpu", True

    def __init__(self, by_row: Compressed, n_columns: int) -> None:
        self.by_row, self.shape = by_row, (by_row.n_lines, n_columns)

    @classmethod
    def of(cls, matrix: Any) -> Self:
        rows = sparse.csr_array(matrix)
        cells = cls(Compressed.of(rows), rows.shape[1])
        cells.matrix = rows
        return cells

    @cached_property
    def matrix(self) -> Any:
        """On the host."""
        return sparse.csr_array(tuple(map(download, self.by_row[::-1])), self.shape)

    @cached_property
    def by_column(self) -> Compressed:
        return self.by_row.transposed(self.shape[1])

    @cached_property
    def has_gaps(self) -> bool:
        return bool(self.by_row.values.isnan().any())

    def placed(self, array: Array) -> Array:
        return on_device(array)

    def take_rows(self, rows: Array | slice) -> Self:
        return type(self)(self.by_row.take(upload(np.arange(self.shape[0])[rows])), self.shape[1])

    def take_columns(self, columns: Array) -> Self:
        if np.array_equal(columns, np.arange(self.shape[1])):
            return self
        return self.of(self.matrix[:, columns].sorted_indices())

    def mapped(self, work: Callable[..., Any]) -> Self:
        return self.of(work(self.on_host()).matrix)

    def changed(self, function: CellFunction) -> Self:
        return self.mapped(lambda cells: cells.changed(function))

    def on_host(self) -> SparseCells:
        return SparseCells(self.matrix)

    def panel(self, rows: slice, dtype: Any) -> Any:
        """Some rows, dense."""
        own = self.by_row.between(rows.start, rows.stop)
        panel: Any = np.zeros((own.n_lines, self.shape[1]), dtype, like=on_device([]))
        panel.tensor[own.lines(), own.indices] = own.values.to(panel.tensor.dtype)
        return panel

    def evaluated(self, function: CellFunction, rows: slice = _ALL) -> "_Evaluated":
        cells = self if rows == _ALL else self.take_rows(rows)
        return _Evaluated(cells, function, at_zero(function, self.shape[1]))

    def margins(
        self, function: CellFunction, row_weights: Array, column_weights: Array | None = None
    ) -> tuple[Array, Array]:
        across = np.ones(self.shape[1]) if column_weights is None else column_weights
        own = self.evaluated(function)
        return own.times(across[:, None])[:, 0], own.transposed_times(row_weights[:, None])[:, 0]

    def tally(self, row_weights: Array) -> tuple[Array, Array, Array]:
        parts, weights = [], upload(row_weights[:, None], np.float64)
        for first, run in self.by_column.runs():
            distinct, codes = run.values.double().nan_to_num(0).unique(return_inverse=True)
            size = max(1, len(distinct))
            keys, order = (run.lines().long() * size + codes).sort(stable=True)
            keys, counts = keys.unique_consecutive(return_counts=True)
            alike = Compressed(pointers_of(counts), run.indices[order], torch.ones_like(run.values))
            found = first + keys // size, distinct[keys % size], alike.times(weights)[:, 0]
            parts.append(tuple(map(download, found)))
        columns, values, totals = map(np.concatenate, zip(*parts, strict=True))
        return columns[values != 0], values[values != 0], totals[values != 0]

    def first_where(self, test: CellFunction) -> tuple[int, int, float] | None:
        found = self.evaluated(test).times(np.ones((self.shape[1], 1))).any()
        return SparseCells(self.matrix).first_where(test) if found else None

    def missing(self) -> tuple[Array, Array]:
        places = self.by_row.values.isnan().nonzero()[:, 0]
        rows = torch.searchsorted(self.by_row.pointers, places, right=True) - 1
        return download(rows), download(self.by_row.indices[places])

    def largest(self) -> float:
        return float(self.extremes()[1].max())

    def extremes(self) -> tuple[Array, Array]:
        pointers, _, values = self.by_column
        zeros = np.where(download(pointers.diff()) < self.shape[0], 0, np.nan)
        lowest, highest = (
            torch.segment_reduce(
                values.masked_fill(values.isnan(), none), kind, offsets=pointers, initial=none
            )
            for kind, none in (("min", np.inf), ("max", -np.inf))
        )
        return np.fmin(download(lowest), zeros), np.fmax(download(highest), zeros)


@dataclass(frozen=True)
class _Evaluated:
    """As `Evaluated`. Evaluating is cheap here and memory is dear, so nothing is kept."""

    cells: DeviceCells
    function: CellFunction
    background: Array

    def kept(self) -> Self:
        return self

    def times(self, thin: Array) -> Array:
        runs = ((run, run.indices) for _, run in self.cells.by_row.runs())
        return self._product(runs, thin) + self.background @ thin

    def transposed_times(self, thin: Array) -> Array:
        runs = ((run, first + run.lines()) for first, run in self.cells.by_column.runs())
        return self._product(runs, thin) + np.outer(self.background, thin.sum(axis=0))

    def _product(self, runs: Iterator[tuple[Compressed, torch.Tensor]], thin: Array) -> Array:
        """Each run comes with its entries' columns."""
        common, there, parts = on_device(self.background, np.float64), upload(thin, np.float64), []
        for run, places in runs:
            x: Any = DeviceArray(run.values.double())
            columns: Any = DeviceArray(places)
            results = np.where(np.isnan(x), 0.0, self.function(x, columns)) - common[columns]
            parts.append(run._replace(values=upload(results)).times(there))
        return download(torch.cat(parts))
