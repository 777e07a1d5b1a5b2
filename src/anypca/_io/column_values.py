"""From the columns that hold data to numbers, ticks, labels and ordered answers."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from anypca._data.answers import is_no_answer, plain_label
from anypca._data.errors import CellError
from anypca._io.answer_orders import find_orders
from anypca._io.cell_values import (
    MISSING_AMONG_NUMBERS,
    YES_NO,
    amount,
    decimal_mark,
    is_like_a_number,
    plain_number,
)
from anypca._io.column import Column
from anypca._io.column_names import find_column, listed_columns, required_column
from anypca._io.grid import WITH_COMMA, WITH_POINT, WORD, Grid, run
from anypca._io.options import ReadOptions
from anypca._notice import some
from anypca._types import Array

Words = Mapping[str, float]  # what a column's words count as, by their plain spelling


class MissingCodes:
    """What ``--missing`` declares, for all columns or for one."""

    def __init__(self, given: Iterable[str], names: list[str], *, strict: bool) -> None:
        """Unless ``strict``, codes for a column that the table lacks are passed over."""
        self._codes: dict[str | None, set[str | float]] = {None: set()}
        for one in given:
            name, equals, codes = one.rpartition("=")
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

    def numbers(self, name: str) -> list[float]:
        return [code for code in self._of(name) if isinstance(code, float)]


@dataclass(frozen=True)
class NumberReader:
    """Reads the cells of the columns of numbers, for files and streams alike."""

    decimal: str
    codes: MissingCodes
    words: Mapping[str, Words] = field(default_factory=dict)

    def __call__(self, name: str, cell: str) -> float | None:
        """NaN for a gap, and None for what cannot be read."""
        if name in self.words and (number := self.words[name].get(plain_label(cell))) is not None:
            return number
        if (lowered := cell.lower()) in MISSING_AMONG_NUMBERS or self.codes.has(name, cell):
            return math.nan
        if (found := amount(cell, self.decimal)) is not None:
            return found.number
        return math.nan if name in self.words and is_no_answer(cell) else YES_NO.get(lowered)

    def column(self, column: Column, *, takes_yes_no: bool = False) -> Array:
        numbers = [self(column.name, cell) for cell in column.distinct]
        for cell, number in zip(column.distinct, numbers, strict=True):
            if number is None or (not takes_yes_no and cell.lower() in YES_NO):
                raise _StrayWord.at(column, cell, self.advice(cell))
        return column.spread(numbers, np.float64)

    def advice(self, cell: str) -> str:
        if amount(cell, "." if self.decimal == "," else ","):
            return f"The decimal mark is taken to be {self.decimal!r}: change that with --decimal"
        return "Correct it, name it with --missing"


class _StrayWord(CellError):
    @classmethod
    def at(cls, column: Column, cell: str, advice: str) -> "_StrayWord":
        row = int(np.argmax(column.codes == column.distinct.index(cell)))
        return cls(advice, row, 0, column.name, repr(cell[:40]))

    def describe(self, place: str) -> str:
        return (
            f"{place}: {self.args[-1]} cannot be read, in a column of numbers. "
            f"{self.rule}, or leave the column out with --ignore."
        )


class Values(NamedTuple):
    table: pd.DataFrame
    decimal: str
    shows_decimal: bool  # whether a number or the user has said which mark it is
    words: dict[str, Words]


def parse_columns(
    grid: Grid,
    names: list[str],
    options: ReadOptions,
    codes: MissingCodes,
    commas_part: bool,
    notes: list[str],
) -> Values:
    """Columns of plain numbers are parsed already, and are left as they are."""
    fitted, places = options.fitted, np.array([grid.places[name] for name in names], int)
    is_known = bool(options.model_columns)
    levels = _by_name(fitted.levels if fitted else {}, names)
    words = _by_name(fitted.words, names) if fitted else {}
    columns = {
        name: grid.column(name)
        for name in names
        if name in grid.wordy or name in levels or name in words
    }
    if not is_known:
        used = set(listed_columns(grid.names, options.use))
        words = _tick_boxes(
            grid, [name for name in names if name not in used], columns, codes, notes
        )
        columns |= {name: grid.column(name) for name in words if name not in columns}
    labelled = {
        name: _labels(column, levels.get(name, ()), codes)
        for name, column in columns.items()
        if (name in levels if is_known else name not in words and _holds_labels(column, codes))
    }
    numeric = [column for name, column in columns.items() if name not in labelled]
    kinds = grid.kinds[:, run(places)]
    usual, has_commas = fitted and fitted.decimal, bool((kinds == WITH_COMMA).any())
    decimal = options.decimal or "."
    if not options.decimal and (usual == "," or (not commas_part and (has_commas or numeric))):
        decimal = decimal_mark(_marked_cells(grid, names, kinds, numeric), usual or None)
    if decimal == ",":
        notes.append("Numbers have decimal commas.")
    has_other_mark = (kinds == (WITH_COMMA if decimal == "." else WITH_POINT)).any(axis=0)
    numeric += [
        grid.column(names[k]) for k in np.flatnonzero(has_other_mark) if names[k] not in columns
    ]

    numbers, position = grid.numbers[:, run(places)], {name: k for k, name in enumerate(names)}
    if options.keeps_cells:
        numbers = numbers.copy()
    read = NumberReader(decimal, codes, words)
    for column in numeric:
        takes_yes_no = is_known or _is_yes_no(column, codes) or column.name in words
        numbers[:, position[column.name]] = read.column(column, takes_yes_no=takes_yes_no)
    notes += _unit_notes([column for column in numeric if column.name not in words], decimal)
    if codes:
        notes.append(_blank_codes(numbers, names, codes, [*columns.values()]))
    cells = np.empty((len(labelled), len(grid)), object)
    counts = {name: Counter[str]() for name in labelled}
    for place, (name, labels) in enumerate(labelled.items()):
        cells[place] = columns[name].spread(labels)
        for label, count in zip(labels, columns[name].counts.values(), strict=True):
            counts[name][label or ""] += count
    table = pd.DataFrame(numbers, columns=names, copy=False)
    if labelled:
        others = pd.DataFrame(cells.T, columns=list(labelled), dtype=object, copy=False)
        table = pd.concat([table.drop(columns=others.columns), others], axis="columns")[names]
    if orders := {} if is_known else find_orders(counts, grid.labels, options.order, notes):
        table = table.astype({name: pd.CategoricalDtype(own, True) for name, own in orders.items()})
    return Values(table, decimal, has_commas or decimal == ",", words)


def _by_name(of_model: Mapping[str, Any], names: list[str]) -> dict[str, Any]:
    """By the file's names, which may differ from the model's in case."""
    if not of_model:
        return {}
    exact = set(names)
    alike = {name.casefold(): own for name, own in of_model.items() if name not in exact}
    found = ((name, of_model.get(name, alike.get(name.casefold()))) for name in names)
    return {name: own for name, own in found if own is not None}


def _answers(column: Column, codes: MissingCodes) -> list[str]:
    return [cell for cell in column.present if not codes.has(column.name, cell)]


def _is_yes_no(column: Column, codes: MissingCodes) -> bool:
    answers = {cell.lower() for cell in _answers(column, codes)}
    return bool(answers) and answers <= YES_NO.keys()


def _holds_labels(column: Column, codes: MissingCodes) -> bool:
    if _is_yes_no(column, codes):
        return False
    if codes and not column.are_labels and all(map(is_like_a_number, _answers(column, codes))):
        return False
    return not column.is_mostly_numbers


def _labels(column: Column, levels: Sequence[str], codes: MissingCodes) -> list[str | None]:
    """One for each distinct cell."""
    kept = {*_answers(column, codes), *levels}
    pairs = zip(column.distinct, column.spellings(levels), strict=True)
    return [label if cell in kept else None for cell, label in pairs]


def parse_column(cells: list[str], name: str, decimal: str, levels: Sequence[str] | None) -> Array:
    """One on its own, such as a covariate. With ``levels`` it holds labels, whatever they are."""
    column, codes = Column.of(cells, name), MissingCodes((), [], strict=False)
    if levels is not None or _holds_labels(column, codes):
        return column.spread(_labels(column, levels or (), codes))
    return NumberReader(decimal, codes).column(column, takes_yes_no=_is_yes_no(column, codes))


def _marked_cells(grid: Grid, names: list[str], kinds: Array, wordy: list[Column]) -> Iterator[str]:
    """All the numbers with a comma or a unit, and some of those with a point."""
    for place in np.flatnonzero((kinds == WITH_COMMA).any(axis=0)):
        yield from grid.column(names[place]).distinct
    for column in wordy:
        yield from column.distinct
    for place in np.flatnonzero((kinds == WITH_POINT).any(axis=0))[:10]:
        yield from grid.column(names[place], 1000).distinct


def _unit_notes(columns: list[Column], decimal: str) -> list[str]:
    """Raises if a column's numbers are in different units."""
    dressed = {}
    for column in columns:
        odd = [cell for cell in column.present if plain_number(cell, decimal) is None]
        units = {found.unit: cell for cell in odd if (found := amount(cell, decimal))}
        if "%" in units:  # 0.05 beside 5% could be either
            units.update(("", cell) for cell in column.present if plain_number(cell, decimal))
        elif len(units) > 1:
            units.pop("", None)
        if len(units) > 1:
            first, other = list(units.values())[:2]
            raise _StrayWord.at(column, other, f"Write it like {first!r}")
        if units:
            dressed[column.name] = next(iter(units.values()))
    if not dressed:
        return []
    cell = next(iter(dressed.values()))
    found = amount(cell, decimal)
    assert found is not None
    return [
        f"In {some(list(dressed))}, a cell such as {cell!r} is read as {found.number:.15g} "
        "(see --decimal)."
    ]


def _blank_codes(numbers: Array, names: list[str], codes: MissingCodes, read: list[Column]) -> str:
    """In place. The columns that were ``read`` cell by cell have their gaps already."""
    counts = Counter[str]()
    for column in read:
        counts[column.name] += sum(
            n for cell, n in column.counts.items() if codes.has(column.name, cell)
        )
    for place, name in enumerate(names):
        is_code = np.isin(numbers[:, place], codes.numbers(name))
        numbers[is_code, place] = np.nan
        counts[name] = counts[name] or int(is_code.sum())
    if not counts.total():
        return "No cell holds a code of --missing."
    return f"{counts.total():,} cell(s) hold a code of --missing, in {some(list(+counts))}."


def _tick_boxes(
    grid: Grid, names: list[str], columns: dict[str, Column], codes: MissingCodes, notes: list[str]
) -> dict[str, Words]:
    """A column with one mark or a blank, unless most columns with that mark spell their noes.

    In a table of votes, a blank beside nothing but ayes is still an absence.
    """
    marks, spelt = {}, Counter[str]()
    for name in filter(columns.__contains__, names):
        answers = set(map(plain_label, _answers(columns[name], codes)))
        if len(answers) == 1 and "" in columns[name].counts:
            marks[name] = answers.pop()
        elif len(answers) <= 3:
            spelt.update(answers)
    first = grid.numbers[:1000]
    for place in np.flatnonzero((np.fmax.reduce(first) == 1) & (grid.kinds.max(axis=0) != WORD)):
        name, values = grid.names[place], grid.numbers[:, place]
        if np.fmin.reduce(values) < 1:
            spelt["1"] += 1
        elif np.fmax.reduce(values) == 1 and np.isnan(values).any() and name in names:
            marks |= {name: "1"} if "" in grid.column(name).counts else {}
    ticked = Counter(marks.values())
    marks = {name: mark for name, mark in marks.items() if ticked[mark] >= spelt[mark]}
    # A lone column of ones is more often a constant with a gap.
    marks = {name: mark for name, mark in marks.items() if mark != "1" or ticked["1"] > 1}
    if marks:
        notes.append(
            f"In {some(list(marks))}, a cell is one mark or a blank, and counts as 1 or 0 "
            "(--use keeps the blanks as gaps)."
        )
    return {
        name: {mark: float(YES_NO.get(mark, 1)), "": 1.0 - YES_NO.get(mark, 1)}
        for name, mark in marks.items()
    }
