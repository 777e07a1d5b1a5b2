"""The saturated links of a table, less a link of low rank, as products with thin matrices."""

import math
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from anypca._data.cells import Evaluated
from anypca._data.table import Table
from anypca._types import Array
from anypca.families import Family

# Dense data up to this size has its links computed once. Larger data takes no copy.
_MOST_KEPT_CELLS = 1 << 24

Part = tuple[Array, Callable[[], Evaluated]]  # a block's columns and links


def saturated_link(family: Family, x: Array, saturation: float) -> Array:
    """The link that fits each cell exactly, with plus or minus ``saturation`` for infinity."""
    with np.errstate(all="ignore"):
        return np.nan_to_num(family.link(x), nan=np.nan, posinf=saturation, neginf=-saturation)


class Saturated:
    """``keep`` says that many products will be asked for."""

    def __init__(self, table: Table, saturation: float, *, keep: bool) -> None:
        self._table = table
        self._parts: list[Part] = []
        missing = []
        for block in table.blocks:
            links = partial(block.cells.evaluated, partial(self._link, block.family, saturation))
            dense = block.cells.is_in_memory and not sparse.issparse(block.cells.matrix)
            if keep and not (dense and math.prod(table.shape) > _MOST_KEPT_CELLS):
                links = partial(copy, links().kept())
            self._parts.append((block.columns, links))
            rows, columns = block.cells.missing()
            missing.append((rows, block.columns[columns]))
        self._missing = tuple(np.concatenate(side) for side in zip(*missing, strict=True))

    @staticmethod
    def _link(family: Family, saturation: float, values: Array, columns: Array) -> Array:
        return saturated_link(family._take(columns), values, saturation)

    @property
    def is_complete(self) -> bool:
        return not len(self._missing[0])

    def at_missing(self, left: Array, right: Array, offset: Array | None = None) -> Any:
        """``left @ right.T + offset`` at the missing cells, and 0 elsewhere."""
        rows, columns = self._missing
        values = np.zeros(len(rows)) if offset is None else offset[rows, columns].astype(float)
        for down, across in zip(left.T, right.T, strict=True):
            values += down[rows] * across[columns]
        return sparse.csr_array((values, self._missing), self._table.shape)

    def less(self, left: Array, right: Array) -> "Residuals":
        """These links less ``left @ right.T`` and the table's offset; 0 at the missing cells."""
        offset = self._table.cell_offset
        return Residuals(self._parts, left, right, offset, self.at_missing(left, right, offset))


@dataclass(frozen=True)
class Residuals:
    parts: list[Part]
    left: Array
    right: Array
    offset: Array | None
    at_missing: Any

    def times(self, thin: Array) -> Array:
        product = self.at_missing @ thin - self.left @ (self.right.T @ thin)
        for columns, links in self.parts:
            product += links().times(thin[columns])
        return product if self.offset is None else product - self.offset @ thin

    def transposed_times(self, thin: Array) -> Array:
        product = self.at_missing.T @ thin - self.right @ (self.left.T @ thin)
        for columns, links in self.parts:
            product[columns] += links().transposed_times(thin)
        return product if self.offset is None else product - self.offset.T @ thin
