"""Sparse rows with a copy on the GPU, where all that passes over the cells is done."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch

from anypca._data.cells import CellFunction, SparseCells, add_up
from anypca._device.array import DeviceArray, download, on_device, upload
from anypca._types import Array

_NUMBERS_IN_A_CHUNK = 1 << 22


class Stored(NamedTuple):
    """A compressed matrix: each line's start, and its entries' places and values."""

    pointers: torch.Tensor
    indices: torch.Tensor
    values: torch.Tensor

    def run(self, first: int, last: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The entries of some lines: their lines, counted from ``first``, places and values."""
        pointers = self.pointers[first : last + 1]
        held = slice(int(pointers[0]), int(pointers[-1]))
        return torch.repeat_interleave(pointers.diff()), self.indices[held], self.values[held]


@dataclass(frozen=True)
class _Entries:
    """A sparse matrix on the device, whose products with host arrays are host arrays."""

    rows: torch.Tensor
    columns: torch.Tensor
    values: torch.Tensor
    shape: tuple[int, int]

    @property
    def T(self) -> "_Entries":
        return _Entries(self.columns, self.rows, self.values, self.shape[::-1])

    def __matmul__(self, thin: Array) -> Array:
        terms = upload(thin, np.float64).index_select(0, self.columns)
        terms *= self.values if thin.ndim == 1 else self.values[:, None]
        product = terms.new_zeros(self.shape[0], *thin.shape[1:])
        return download(product.index_add_(0, self.rows, terms))


class DeviceCells(SparseCells):
    """``matrix`` is still the host's."""

    location = "gpu"

    def placed(self, array: Array) -> Array:
        return on_device(array)

    @cached_property
    def by_row(self) -> Stored:
        matrix = self.matrix
        # Counts fit float32 exactly, which halves the memory.
        wide = matrix.dtype not in (np.float32, np.float64, np.int32, np.int64)
        values = upload(matrix.data, np.float64 if wide else None)
        narrow = values.float()
        exact = bool(((narrow.to(values.dtype) == values) | narrow.isnan()).all())
        pointers, indices = upload(matrix.indptr, np.int64), upload(matrix.indices).int()
        return Stored(pointers, indices, narrow if exact else values.double())

    @cached_property
    def by_column(self) -> Stored:
        pointers, indices, values = self.by_row
        rows = torch.repeat_interleave(pointers.diff()).int()
        columns, order = indices.sort(stable=True)
        starts = torch.searchsorted(columns, upload(np.arange(self.shape[1] + 1, dtype=np.int32)))
        return Stored(starts, rows[order], values[order])

    @cached_property
    def has_gaps(self) -> bool:
        return bool(self.by_row.values.isnan().any())

    def panel(self, rows: slice, dtype: Any) -> Any:
        """Some rows, dense."""
        lines, columns, values = self.by_row.run(rows.start, rows.stop)
        panel: Any = np.zeros((rows.stop - rows.start, self.shape[1]), dtype, like=on_device([]))
        panel.tensor[lines, columns] = values.to(panel.tensor.dtype)
        return panel

    def times(self, thin: Array) -> Any:
        """The product stays on the device."""
        thin_there = upload(thin, np.float64)
        product = thin_there.new_zeros(self.shape[0], thin.shape[1])
        for start, stop in pairwise(self._edges(slice(None), _NUMBERS_IN_A_CHUNK)):
            lines, places, values = self.by_row.run(start, stop)
            terms = thin_there.index_select(0, places) * values[:, None]
            product[start:stop].index_add_(0, lines, terms)
        return DeviceArray(product)

    def _apply(
        self, function: CellFunction, background: Array, rows: slice
    ) -> Iterator[tuple[slice, Any]]:
        common = on_device(background, np.float64)
        for start, stop in pairwise(self._edges(rows, _NUMBERS_IN_A_CHUNK)):
            lines, places, values = self.by_row.run(start, stop)
            x, columns = (DeviceArray(one) for one in (values.double(), places))
            results = np.where(np.isnan(x), 0.0, function(x, columns)) - common[columns]  # type: ignore
            shape = stop - start, self.shape[1]
            yield slice(start, stop), _Entries(lines, places, upload(results), shape)

    def tally(self, row_weights: Array) -> tuple[Array, Array, Array]:
        parts = []
        for rows, own in self._apply(lambda x, _: x, np.zeros(self.shape[1]), slice(None)):
            distinct, codes = own.values.unique(return_inverse=True)
            keys, places = (own.columns.long() * len(distinct) + codes).unique(return_inverse=True)
            weights = upload(row_weights[rows])[own.rows]
            totals = weights.new_zeros(len(keys)).index_add_(0, places, weights)
            size = max(1, len(distinct))
            parts.append(tuple(map(download, (keys // size, distinct[keys % size], totals))))
        columns, values, sums = map(np.concatenate, zip(*parts, strict=True))
        return add_up(*(one[values != 0] for one in (columns, values, sums)))

    def first_where(self, test: CellFunction) -> tuple[int, int, float] | None:
        found = self.margins(test, np.ones(self.shape[0]))[0].any()
        return super().first_where(test) if found else None
