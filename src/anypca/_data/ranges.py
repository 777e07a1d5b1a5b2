"""The values that each column was seen to take, which filled gaps keep to."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from anypca._data.cells import gathered
from anypca._data.table import Table
from anypca._saved import Saved
from anypca._types import Array

_LEAST_REPEATS = 5


@dataclass(frozen=True)
class Ranges(Saved):
    lowest: Array
    highest: Array  # below the lowest, if the column had no value
    whole: Array  # whether all its values were whole numbers
    two_valued: Array  # whether all were one of the extremes, and each of those many times

    @classmethod
    def of(cls, table: Table) -> "Ranges":
        if len(table.blocks) == 1 and (census := table.blocks[0].cells.census):
            return cls(census.lowest, census.highest, census.highest >= 0, census.highest < 0)
        lowest, highest = np.empty((2, table.shape[1]))
        two_valued = np.empty(table.shape[1], bool)
        for block in table.blocks:
            lowest[block.columns], highest[block.columns] = extremes = block.cells.extremes()
            at_lowest, at_highest = (
                block.cells.column_sums(partial(_equals, own)) for own in extremes
            )
            two_valued[block.columns] = (np.minimum(at_lowest, at_highest) >= _LEAST_REPEATS) & (
                at_lowest + at_highest == table.alone(block).observed()
            )
        fractions = table.per_column(
            lambda block: block.cells.column_sums(lambda x, _: x != np.floor(x))
        )
        return cls(lowest, highest, fractions == 0, two_valued)

    def joined(self, other: "Ranges") -> "Ranges":
        lowest = np.minimum(self.lowest, other.lowest)
        highest = np.maximum(self.highest, other.highest)
        same = (self.lowest == other.lowest) & (self.highest == other.highest)
        two_valued = self.two_valued & other.two_valued & same
        return Ranges(lowest, highest, self.whole & other.whole, two_valued)

    def nearest(self, values: Array, columns: Array, unbounded: Array) -> Array:
        """The nearest possible values. ``unbounded`` columns grow with their row's size."""
        seen, is_sized = self.lowest <= self.highest, unbounded > 0
        lowest = np.where(seen & ~is_sized, self.lowest, -np.inf)[columns]
        highest = np.where(seen & ~is_sized, self.highest, np.inf)[columns]
        # A column without values follows the others.
        whole = np.where(seen, self.whole, self.whole.all())[columns]
        values = np.clip(np.where(whole, np.rint(values), values), lowest, highest)
        two = (self.two_valued & ~is_sized)[columns]
        low, high = lowest[two], highest[two]
        values[two] = np.where(values[two] > (low + high) / 2, high, low)
        return values + 0.0


def _equals(wanted: Array, values: Array, columns: Array) -> Array:
    return values == gathered(wanted, columns)
