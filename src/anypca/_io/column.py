"""One column as it was typed, with each distinct cell held once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from anypca._data.answers import plain_label
from anypca._io.cell_values import MISSING, MISSING_AMONG_NUMBERS, is_like_a_number
from anypca._types import Array

_SAMPLED_CELLS = 1000


def _label_key(label: str) -> str:
    """Case is all that tells the genotypes AA, Aa and aa apart."""
    plain = plain_label(label)
    return label if len(plain) == 2 and plain[0] == plain[1] else plain


@dataclass(frozen=True)
class Column:
    name: str
    distinct: list[str]  # in the order in which they first occur
    codes: Array  # each row's place in that list
    # A typed format may say that the cells are labels, whatever they look like.
    are_labels: bool = False

    @classmethod
    def of(cls, cells: Iterable[str], name: str = "") -> "Column":
        codes, distinct = pd.factorize(np.array(list(cells), dtype=object))
        return cls(name, distinct.tolist(), codes)

    def __len__(self) -> int:
        return len(self.codes)

    def spread(self, values: Sequence[Any], dtype: Any = object) -> Array:
        """One value for each row, from one for each distinct cell."""
        return np.array(values, dtype)[self.codes]

    @cached_property
    def counts(self) -> dict[str, int]:
        return dict(zip(self.distinct, np.bincount(self.codes).tolist(), strict=True))

    @cached_property
    def present(self) -> dict[str, int]:
        """The cells that are not missing, and how often each occurs."""
        missing = MISSING - {"-"} if "+" in self.counts else MISSING  # a test's result
        missing = {""} if self.are_labels else missing
        return {cell: n for cell, n in self.counts.items() if cell.lower() not in missing}

    @cached_property
    def is_mostly_numbers(self) -> bool:
        """So is an empty column."""
        if self.are_labels:
            return False
        n_filled = n_numbers = 0
        for cell, count in islice(self.counts.items(), _SAMPLED_CELLS):
            if cell.lower() not in MISSING_AMONG_NUMBERS:
                n_filled, n_numbers = n_filled + count, n_numbers + count * is_like_a_number(cell)
        return 2 * n_numbers > n_filled or not self.present

    def spellings(self, levels: Sequence[str] = ()) -> list[str]:
        """For each distinct cell, its spelling in ``levels``, or else the commonest."""
        if len({*map(_label_key, self.distinct)}) == len(self.distinct) and not levels:
            return self.distinct
        by_count = sorted(self.distinct, key=self.counts.__getitem__, reverse=True)[::-1]
        usual, known = {_label_key(label): label for label in [*by_count, *levels]}, set(levels)
        return [cell if cell in known else usual[_label_key(cell)] for cell in self.distinct]

    def without_gaps(self) -> list[str]:
        """Each row's cell, with an empty one for any spelling of a gap."""
        return self.spread([cell * (cell in self.present) for cell in self.distinct]).tolist()

    def as_labels(self) -> list[str]:
        """Each row's, in one spelling. A gap is empty."""
        pairs = zip(self.distinct, self.spellings(), strict=True)
        return self.spread([label * (cell in self.present) for cell, label in pairs]).tolist()
