"""Telling that a table has one line for each cell, and spreading it."""

import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from anypca._data.dates import is_date
from anypca._io.column_names import find_column, is_called_id, is_called_serial, listed_columns
from anypca._io.grid import GAP, NUMBER, WORD, Grid
from anypca._io.limits import check_table_size
from anypca._io.options import ReadOptions
from anypca._io.roles.left_out import is_serial_number, reasons_to_leave_out
from anypca._notice import some
from anypca._types import Array

_OF_COLUMNS = re.compile(
    r"(?i)(variable|key|measure|question|item|species|taxon|gene|term|word|feature|indicator)"
    r"([ _.]?(id|name|code))?"
)
_OF_COUNTS = re.compile(r"(?i)n|counts?|abundance|cover|biomass|reads|freq(uency)?|quantity")
_MOST_COLUMNS, _MOST_OTHER_COLUMNS, _SAMPLED_LINES = 12, 4, 20_000
_LEAST_DISTINCT_PAIRS = 0.9


def long_columns(grid: Grid, options: ReadOptions, notes: list[str]) -> list[str]:
    """Returns those of the rows' names, the columns' names and the values, or none."""
    if options.long:
        if len(names := listed_columns(grid.names, options.long)) < 3:
            raise ValueError(
                "--long needs three different columns, as in --long site,species,count."
            )
        return names
    fitted = (
        [find_column(grid.names, name) for name in options.fitted.long] if options.fitted else []
    )
    if fitted and None not in fitted:
        return list(map(str, fitted))
    if options.use or options.id or options.text or options.transpose is not None:
        return []
    is_wide = options.model_columns & set(map(str.casefold, grid.names))
    if is_wide or options.wants_text or options.prefers_text or len(grid.names) > _MOST_COLUMNS:
        return []
    if not (names := _likely_columns(grid, options)):
        return []
    # Numbers that repeat may as well be measurements, as in a designed experiment.
    are_keys = all(name in grid.wordy or _is_called_key(name) for name in names[:-1])
    if are_keys and len(grid.names) <= len(names) + _MOST_OTHER_COLUMNS:
        return names
    notes.append(f"Warning: if each line holds one cell of a table, pass --long {','.join(names)}.")
    return []


def _is_called_key(name: str) -> bool:
    return bool(is_called_serial(name) or is_called_id(name, True) or _OF_COLUMNS.fullmatch(name))


def _side(grid: Grid, name: str) -> int:
    """Returns -1 for a key that would name rows, and 1 for one that would name columns."""
    if _OF_COLUMNS.fullmatch(name):
        return 1
    return -(is_called_serial(name) or is_date(grid.column(name, 1).distinct[0]))


def _likely_columns(grid: Grid, options: ReadOptions) -> list[str]:
    """Finds keys that nearly never repeat together, and beside them one column that varies."""
    named = ",".join([*options.ignore, options.label or ""]).split(",")
    aside = {
        *options.beside(grid.names),
        *(find_column(grid.names, name) for name in named if name),
    }
    names = [name for name in grid.names if name not in aside and not is_serial_number(grid, name)]
    codes = {
        name: grid.column(name, _SAMPLED_LINES).codes[:_SAMPLED_LINES].astype(int) for name in names
    }
    n_lines = min(len(grid), _SAMPLED_LINES)
    keys = [name for name in names if _repeats(grid, name, codes[name])]
    # A site's habitat, or a species' second name, only describes a key.
    for key in sorted(keys, key=lambda name: -codes[name].max()):
        if key in names:
            names = [name for name in names if name == key or not _follows(codes[name], codes[key])]
    if len(names) > 3:  # such as the time of each rating
        no_data = reasons_to_leave_out(
            grid, [one for one in names if not _is_called_key(one)], False
        )
        names = [name for name in names if name not in no_data]
    is_named = any(map(_OF_COLUMNS.fullmatch, names))
    if not 3 <= len(names) <= (5 if is_named else 3):
        return []
    for value in sorted(names, key=lambda name: (name not in grid.wordy, not _is_called_key(name)))[
        ::-1
    ]:
        own = sorted((name for name in names if name != value), key=lambda name: _side(grid, name))
        is_whole = (
            name in grid.wordy or not (grid.numbers_in(name)[:n_lines] % 1).any() for name in own
        )
        if set(own) <= set(keys) and all(is_whole) and (value in keys or value not in grid.wordy):
            n_pairs = len(pd.DataFrame({name: codes[name] for name in own}).drop_duplicates())
            if n_pairs >= _LEAST_DISTINCT_PAIRS * n_lines and n_lines >= 8:
                return [*own, value]
    return []


def _repeats(grid: Grid, name: str, codes: Array) -> bool:
    """Returns whether its values come twice on average. The first lines may not show that yet."""
    n_distinct, could_be_key = codes.max() + 1, name in grid.wordy or _is_called_key(name)
    if could_be_key and len(codes) / 2 < n_distinct < 0.98 * len(codes):
        return len(grid.column(name).distinct) <= len(grid) / 2
    return bool(2 <= n_distinct <= len(codes) / 2)


def _follows(codes: Array, key: Array) -> bool:
    """Returns whether lines with the same key have the same code."""
    last = np.empty(int(key.max()) + 1, codes.dtype)
    last[key] = codes
    return bool((last[key] == codes).all())


@dataclass(frozen=True)
class LongTable:
    grid: Grid
    names: list[str]  # as `long_columns` gives them
    rows: Array  # of each line
    columns: Array
    row_names: list[str]
    column_names: list[str]

    @classmethod
    def of(cls, grid: Grid, names: list[str], options: ReadOptions, unit: str) -> Self:
        *of_rows, (columns, column_names) = (_key(grid, name, unit) for name in names[:-1])
        rows, row_names = of_rows[0]
        for codes, labels in of_rows[1:]:
            rows, pairs = pd.factorize(rows * len(labels) + codes)
            row_names = [
                f"{row_names[pair // len(labels)]} {labels[pair % len(labels)]}" for pair in pairs
            ]
        cells = rows * len(column_names) + columns
        if (is_repeat := pd.Series(cells).duplicated().to_numpy()).any():
            line = is_repeat.argmax()
            first, further = (cells == cells[line]).argmax(), [*names[:-2], "VISIT", *names[-2:]]
            raise ValueError(
                f"{unit}s {grid.lines[first]} and {grid.lines[line]} both give "
                f"{column_names[columns[line]]!r} of {row_names[rows[line]]!r}, and "
                f"{is_repeat.sum():,} {unit}(s) repeat a pair. Add them up or average them, or "
                f"name a column that tells them apart, as in --long {','.join(further)}."
                + " If it is no long table, pass --no-transpose."
                * (not options.long)
            )
        # New rows need not have every column of the model.
        known = set(map(str.casefold, column_names))
        lacking = [
            name
            for name in (options.fitted.columns if options.fitted else ())
            if name.casefold() not in known
        ]
        return cls(grid, names, rows, columns, row_names, column_names + lacking)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.row_names), len(self.column_names)

    @property
    def first_lines(self) -> Array:
        """Returns the place of each row's first."""
        return np.unique(self.rows, return_index=True)[1]

    def line_of(self, row: int, name: str) -> int:
        is_cell = (self.rows == row) & (np.array(self.column_names)[self.columns] == name)
        return int(self.grid.lines[(is_cell if is_cell.any() else self.rows == row).argmax()])

    def absent(self, options: ReadOptions, notes: list[str]) -> str:
        """Returns what a pair without a line is: "zero" among counts that omit them, or "gap"."""
        values, name = self.grid.numbers_in(self.names[-1]), self.names[-1]
        values, n_absent = values[~np.isnan(values)], int(np.prod(self.shape)) - len(self.rows)
        is_zero = False
        if len(values) and values.min() >= 0 and 10 * (values == 0).sum() <= n_absent:
            # Counts pile up at 1. Ratings have a short scale, and most pairs of a survey are there.
            is_piled = values[values > 0].min(initial=2) == 1 and not (values % 1).any()
            is_piled = is_piled and np.median(values) - 1 <= (values.max() - 1) / 5
            is_piled = is_piled and (values.max() > 10 or 3 * n_absent > len(self.rows))
            is_zero = bool(_OF_COUNTS.fullmatch(name) or is_piled)
        absent = (
            options.absent
            or (options.fitted and options.fitted.absent)
            or ("zero" if is_zero else "gap")
        )
        notes.append(
            f"Each line is one cell: {some(self.names[:-2])} names the {self.shape[0]:,} rows, "
            f"{self.names[-2]!r} the {self.shape[1]:,} columns, and {name!r} holds the values "
            "(--long or --no-transpose overrides this)."
        )
        if n_absent:
            other = "gap" if absent == "zero" else "zero"
            notes.append(
                f"{n_absent:,} pair(s) have no line, and each is taken as a {absent} "
                f"(--absent {other} overrides this)."
            )
        return absent

    def beside(self, options: ReadOptions, notes: list[str]) -> Grid:
        """Returns the wanted columns that describe the rows, with a line for each row."""
        grid, others = self.grid, [name for name in self.grid.names if name not in self.names[-2:]]
        wanted = {*listed_columns(others, filter(None, [options.label])), *options.beside(others)}
        for name in wanted:
            if not _follows(grid.column(name).codes, self.rows):
                raise ValueError(
                    f"{name!r} differs between the lines of one row, so it cannot go with the rows."
                )
        if unused := [name for name in others if name not in {*wanted, *self.names}]:
            notes.append(f"Not fitted: {some(unused)} (--keep or --label carries one along).")
        return grid.take(self.first_lines, [name for name in others if name in wanted])

    def spread(self, absent: str) -> Grid:
        """Returns the wide table."""
        check_table_size(self.shape[0] * self.shape[1])
        grid, place = self.grid, self.grid.places[self.names[-1]]
        column = grid.column(self.names[-1])
        # Beside words, such as "yes" for each species that was seen, a zero is an unticked box.
        is_zero = absent == "zero" and not (grid.kinds[:, place] == WORD).all()
        texts = pa.array([*column.distinct, "0" * is_zero], pa.large_string())

        def placed(values: Array, filler: float) -> Array:
            cells = np.full(self.shape, filler, np.result_type(values, np.min_scalar_type(filler)))
            cells[self.rows, self.columns] = values
            return cells

        numbers = placed(grid.numbers[:, place], 0 if is_zero else np.nan)
        kinds = placed(grid.kinds[:, place], NUMBER if is_zero else GAP)
        codes = placed(column.codes, len(column.distinct))

        def fetch(rows: Array, columns: Array) -> Any:
            return texts.take(codes[np.ix_(rows, columns)].ravel())

        is_typed = self.names[-1] in grid.labels and not column.is_mostly_numbers
        labels = dict.fromkeys(self.column_names, grid.labels[self.names[-1]]) if is_typed else {}
        return Grid(self.column_names, grid.lines[self.first_lines], numbers, kinds, fetch, labels)


def _key(grid: Grid, name: str, unit: str) -> tuple[Array, list[str]]:
    """Returns each line's code, and the names in their order of appearance."""
    column = grid.column(name)
    if "" in column.distinct:
        line = grid.lines[(column.codes == column.distinct.index("")).argmax()]
        raise ValueError(
            f"{unit} {line} has nothing in column {name!r}, so its value has no place."
        )
    # Among thousands of ids, two may well differ in case alone.
    spellings = column.spellings() if len(column.distinct) <= 1000 else column.distinct
    codes, distinct = pd.factorize(np.array(spellings, object))
    return codes[column.codes], distinct.tolist()
