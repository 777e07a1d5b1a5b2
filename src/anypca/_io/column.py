"""One column as it was typed, with each distinct cell held once."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from anypca._data.answers import in_order, plain_label
from anypca._io.cell_values import LIMIT, MISSING, MISSING_AMONG_NUMBERS, is_like_a_number
from anypca._types import Array

_SAMPLED_CELLS, _MOST_LABELS = 1000, 30
_CODE = re.compile(r"[-+]?\d|[12]\d|\(\d+\)")
_OTHER = re.compile(r"(?i)\W*oth(er)?\b")
_RANGE = re.compile(r"\d\s*(?:[-\u2013+]|to)")
_GENOTYPE = re.compile(r"([ACGTBDIN01.-])(?:[/|: ]|(?<!1)(?!1))([ACGTBDIN01.-])")


def _label_key(label: str) -> str:
    """Case is all that tells the genotypes AA, Aa and aa apart."""
    plain = plain_label(label)
    return label if len(plain) == 2 and plain[0] == plain[1] else plain


def _are_named_numbers(cells: list[str]) -> bool:
    """Tell whether the numbers are labels: classes such as "<18", or the codes of answers."""
    words = [cell for cell in cells if not is_like_a_number(cell)]
    if limits := [bool(sign["below"]) for sign in map(LIMIT.match, cells) if sign]:
        is_split = len(limits) == len(cells) and len(set(limits)) == 2
        # Read as its limit, ">2" would be one answer with the 2 beside it.
        is_step = any(cell[0] == ">" and cell[1:].strip() in cells for cell in cells)
        is_step &= all(LIMIT.sub("", cell).isdecimal() for cell in cells) and bool(in_order(cells))
        return is_split or is_step or any(map(_RANGE.search, words))
    if not words or not all(cell in words or _CODE.fullmatch(cell) for cell in cells):
        return False
    return all(map(_OTHER.match, words)) or in_order(cells) is not None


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

    def first_row(self, cell: str) -> int:
        return int(np.argmax(self.codes == self.distinct.index(cell)))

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
        is_few = len(self.distinct) <= _MOST_LABELS
        if self.are_labels or (is_few and _are_named_numbers(list(self.present))):
            return False
        n_filled = n_numbers = 0
        for cell, count in islice(self.counts.items(), _SAMPLED_CELLS):
            if cell.lower() not in MISSING_AMONG_NUMBERS:
                n_filled, n_numbers = n_filled + count, n_numbers + count * is_like_a_number(cell)
        return 2 * n_numbers > n_filled or not self.present

    def spellings(self, levels: Sequence[str] = ()) -> list[str]:
        """For each distinct cell, its spelling in ``levels``, or else the commonest."""
        # Alleles have no order. But without CC or TT beside them, CT and TC may be sequences.
        pairs = list(filter(None, map(_GENOTYPE.fullmatch, labels := [*self.present, *levels])))
        are_calls = len(pairs) == len(labels) and any(pair[1] == pair[2] for pair in pairs)
        calls = {pair[0]: "/".join(sorted(pair.groups())) for pair in pairs if are_calls}
        keys = {cell: calls.get(cell) or _label_key(cell) for cell in [*self.distinct, *levels]}
        if len(set(keys.values())) == len(keys):
            return self.distinct
        by_count = sorted(self.distinct, key=self.counts.__getitem__, reverse=True)[::-1]
        usual = {keys[label]: label for label in [*by_count, *sorted(calls)[::-1], *levels]}
        known = set(levels)
        return [cell if cell in known else usual[keys[cell]] for cell in self.distinct]

    def without_gaps(self) -> list[str]:
        """Each row's cell, with an empty one for any spelling of a gap."""
        return self.spread([cell * (cell in self.present) for cell in self.distinct]).tolist()

    def as_labels(self) -> list[str]:
        """Each row's, in one spelling. A gap is empty."""
        pairs = zip(self.distinct, self.spellings(), strict=True)
        return self.spread([label * (cell in self.present) for cell, label in pairs]).tolist()
