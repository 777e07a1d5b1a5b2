"""Reading one cell of a column of numbers, with the codes for gaps that the user declares."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from anypca._data.answers import GRADED, code_and_words, in_order, is_no_answer, plain_label
from anypca._data.errors import CellError
from anypca._io.cell_values import MISSING_AMONG_NUMBERS, YES_NO, amount, plain_number
from anypca._io.column import Column
from anypca._io.column_names import find_column, required_column
from anypca._types import Array

Words = Mapping[str, float]  # what a column's words count as, by their plain spelling


class MissingCodes:
    """What ``--missing`` declares, for all columns or for one."""

    def __init__(self, given: Iterable[str], names: list[str], *, strict: bool) -> None:
        """Unless ``strict``, codes for a column that the table lacks are passed over."""
        self._codes: dict[str | None, set[str | float]] = {None: set()}
        for declared in given:
            name, equals, codes = declared.rpartition("=")
            column = (required_column if strict else find_column)(names, name) if equals else None
            if column is not None or not equals:
                self._codes.setdefault(column, set()).update(map(self._key, codes.split(",")))

    @staticmethod
    def _key(cell: str) -> str | float:
        number = plain_number(cell.strip().replace(",", "."), ".")
        return plain_label(cell) if number is None else number

    def __bool__(self) -> bool:
        return any(self._codes.values())

    def _of(self, name: str) -> set[str | float]:
        return self._codes[None] | self._codes.get(name, set())

    def has(self, name: str, cell: str) -> bool:
        return bool(self) and self._key(cell) in self._of(name)

    def answers(self, column: Column) -> list[str]:
        """Its distinct cells that are no gap of any kind."""
        if not self:
            return list(column.present)
        return [cell for cell in column.present if not self.has(column.name, cell)]

    def numbers(self, name: str) -> list[float]:
        return [code for code in self._of(name) if isinstance(code, float)]

    def among(self, numbers: Array, names: list[str]) -> Array:
        """Return which of these columns' numbers are codes."""
        is_code = np.zeros_like(numbers, bool)
        for place, name in enumerate(names):
            is_code[:, place] = np.isin(numbers[:, place], self.numbers(name))
        return is_code


@dataclass(frozen=True)
class NumberReader:
    """Reads the cells of the columns of numbers, for files and streams alike."""

    decimal: str
    codes: MissingCodes
    words: Mapping[str, Words] = field(default_factory=dict)

    def __call__(self, name: str, cell: str) -> float | None:
        """NaN for a gap, and None for what cannot be read."""
        if cell.replace(self.decimal, "", 1).isdecimal() and not (name in self.words or self.codes):
            return float(cell.replace(",", "."))  # most cells, and much faster
        if name in self.words and (number := self.words[name].get(plain_label(cell))) is not None:
            return number
        if (lowered := cell.lower()) in MISSING_AMONG_NUMBERS or self.codes.has(name, cell):
            return math.nan
        if name in self.words and (rank := _rank_among(self.words[name], cell)) is not None:
            return rank
        if (found := amount(cell, self.decimal)) is not None:
            return found.number
        return code_and_words(cell)[0] if _is_worded_step(cell) else YES_NO.get(lowered)

    def column(self, column: Column, *, takes_words: bool = False) -> Array:
        numbers = [self(column.name, cell) for cell in column.distinct]
        ends = _ends_of_scale(np.array(numbers, np.float64))
        for cell, number in zip(column.distinct, numbers, strict=True):
            is_word = cell.lower() in YES_NO or (number not in ends and _is_worded_step(cell))
            if number is None or (is_word and not takes_words and not math.isnan(number)):
                raise StrayWord.at(column, cell, self.advice(cell))
        return column.spread(numbers, np.float64)

    def advice(self, cell: str) -> str:
        if amount(cell, "." if self.decimal == "," else ","):
            return f"The decimal mark is taken to be {self.decimal!r}: change that with --decimal"
        return "Correct it, name it with --missing"


def _is_worded_step(cell: str) -> bool:
    if not any(map(str.isalpha, cell)):  # most cells, and much faster
        return False
    code, words = code_and_words(cell)
    return code is not None and bool(GRADED.match(words)) and not is_no_answer(cell)


def _ends_of_scale(numbers: Array) -> set[float]:
    """Return the round ends of whole numbers, which may have words, as in "100 = Very sure"."""
    numbers = numbers[np.isfinite(numbers)]
    if not len(numbers) or (numbers % 1).any():
        return set()
    return {end for end in (numbers.min(), numbers.max()) if end == 1 or end % 5 == 0}


def _rank_among(ranks: Words, cell: str) -> float | None:
    """Of a step of the scale that a stream's first rows did not have."""
    if is_no_answer(cell):
        return math.nan
    if cell not in (order := in_order([*ranks, cell]) or ()):
        return None
    place, known = order.index(cell), sorted(ranks.values())
    if place in (0, len(known)):
        return known[-1] + 1 if place else known[0] - 1
    return (known[place - 1] + known[place]) / 2


class StrayWord(CellError):
    @classmethod
    def at(cls, column: Column, cell: str, advice: str) -> "StrayWord":
        return cls(advice, column.first_row(cell), 0, column.name, repr(cell[:40]))

    def describe(self, place: str) -> str:
        return (
            f"{place}: {self.args[-1]} cannot be read, in a column of numbers. "
            f"{self.rule}, or leave the column out with --ignore."
        )
