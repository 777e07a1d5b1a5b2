"""Which of a stream's columns are learned, decided once from its first records."""

import math
import re
from dataclasses import dataclass
from typing import Any

import pandas as pd

from anypca._io.cell_values import (
    YES_NO,
    find_decimal_mark,
    is_missing,
    plain_number,
)
from anypca._io.column_roles import choose_roles, holds_numbers
from anypca._io.options import ReadOptions
from anypca._io.stream_records import Record
from anypca._notice import some
from anypca._saved import Saved


@dataclass(frozen=True)
class StreamColumns(Saved):
    numbers: list[str]
    text: str | None
    id: str | None
    decimal: str | None  # None while no number has shown which mark it is
    names: list[str]  # of all columns, used or not
    _saved = "numbers", "text", "id", "decimal", "names"

    @classmethod
    def choose(
        cls, sample: list[Record], options: ReadOptions, decimal: str | None, notes: list[str]
    ) -> "StreamColumns":
        good = [one.cells for one in sample if not one.fault]
        if "column_1" in good[0]:  # arrays, which all have the first one's length
            good = [row for row in good if len(row) == len(good[0])]
        cells = pd.DataFrame(good, dtype=object).fillna("")
        if not (names := cells.columns.tolist()):
            raise ValueError("the first rows have no columns.")

        _, text, id_column, rest = choose_roles(cells, options, notes, whole=False)
        numbers = [name for name in rest if text is None and holds_numbers(cells[name])]
        if text is None and not numbers:
            raise ValueError(
                "no column holds numbers. For documents, use --text COL or --format text."
            )
        notes.append(
            f"The documents are in column {text!r}."
            if text
            else f"Learning {len(numbers):,} columns: {some(numbers)}."
        )
        if unused := [name for name in rest if name not in numbers]:
            notes.append(f"Not used: {some(unused)}.")
        if decimal is None and re.search("[.,]", "".join(cells[numbers].to_numpy().ravel())):
            decimal = find_decimal_mark(cells[numbers])
        return cls(numbers, text, id_column, decimal, names)

    def value(self, record: Record, gaps: bool = False) -> Any:
        """The record's document or numbers. Raises ValueError with what is wrong."""
        if record.fault:
            raise ValueError(record.fault)
        if record.value is not None:
            return record.value
        if f"column_{len(self.names) + 1}" in record.cells:
            raise ValueError(
                f"it has {len(record.cells)} values, and the first row has {len(self.names)}"
            )
        try:
            if self.text is not None:
                return record.cells[self.text]
            return [self._number(name, record.cells[name], gaps) for name in self.numbers]
        except KeyError as error:
            raise ValueError(f"it has no column {error}") from None

    def _number(self, name: str, cell: str, gaps: bool) -> float:
        if gaps and is_missing(cell):
            return math.nan
        is_decimal_comma = "," in cell and not re.search(r",\d{3}$", cell)
        number = plain_number(cell, self.decimal or ("," if is_decimal_comma else "."))
        number = YES_NO.get(cell.lower()) if number is None else number
        if number is None or not math.isfinite(number):
            hint = (
                " (see --decimal)"
                if plain_number(cell.replace(",", "."), ".") not in (None, number)
                else ""
            )
            raise ValueError(
                f"column {name!r} holds {cell[:40]!r}, which is not a finite number{hint}"
            )
        return number
