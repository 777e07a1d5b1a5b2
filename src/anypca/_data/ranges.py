"""The values that each column was seen to take, which filled gaps keep to."""

from dataclasses import dataclass

import numpy as np

from anypca._data.table import Table
from anypca._saved import Saved
from anypca._types import Array


@dataclass(frozen=True)
class Ranges(Saved):
    lowest: Array
    highest: Array  # below the lowest, if the column had no value
    whole: Array  # whether all its values were whole numbers
    _saved = "lowest", "highest", "whole"

    @classmethod
    def of(cls, table: Table) -> "Ranges":
        lowest, highest = np.empty((2, table.shape[1]))
        for block in table.blocks:
            lowest[block.columns], highest[block.columns] = block.cells.extremes()
        fractions = table.margins(lambda _, x: x != np.floor(x), np.ones(table.shape[0]))[1]
        return cls(lowest, highest, fractions == 0)

    def joined(self, other: "Ranges") -> "Ranges":
        lowest, highest = (
            np.minimum(self.lowest, other.lowest),
            np.maximum(self.highest, other.highest),
        )
        return Ranges(lowest, highest, self.whole & other.whole)

    def nearest(self, values: Array, columns: Array, unbounded: Array) -> Array:
        """The nearest possible values. ``unbounded`` columns grow with their row's size."""
        seen, is_sized = self.lowest <= self.highest, unbounded > 0
        lowest = np.where(seen & ~is_sized, self.lowest, -np.inf)[columns]
        highest = np.where(seen & ~is_sized, self.highest, np.inf)[columns]
        # A column without values follows the others.
        whole = np.where(seen, self.whole, self.whole.all())[columns]
        return np.clip(np.where(whole, np.rint(values), values), lowest, highest) + 0.0
