"""Spreading a table that has one line for each cell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from anypca._data.answers import means_nothing
from anypca._io.column_names import is_called_serial, listed_columns, words_in
from anypca._io.grid import GAP, NUMBER, Grid
from anypca._io.layout.long_keys import follows
from anypca._io.limits import check_table_size
from anypca._io.options import ReadOptions
from anypca._notice import some
from anypca._types import Array

_OF_COUNTS = {
    "n",
    "count",
    "counts",
    "abundance",
    "cover",
    "biomass",
    "reads",
    "freq",
    "frequency",
    "quantity",
}
_OF_ANSWERS = {"response", "rating", "answer", "score"}


@dataclass(frozen=True)
class LongTable:
    grid: Grid
    names: list[str]  # as `long_columns` gives them
    rows: Array  # of each line
    columns: Array
    row_names: list[str]
    column_names: list[str]

    @classmethod
    def of(cls, grid: Grid, names: list[str], options: ReadOptions, notes: list[str]) -> Self:
        *of_rows, (columns, column_names) = (_key(grid, name, notes) for name in names[:-1])
        rows, row_names = of_rows[0]
        for codes, labels in of_rows[1:]:
            rows, pairs = pd.factorize(rows * len(labels) + codes)
            row_names = [
                f"{row_names[pair // len(labels)]} {labels[pair % len(labels)]}" for pair in pairs
            ]
        cells = rows * len(column_names) + columns
        if not np.diff(np.sort(cells)).all():
            is_repeat = pd.Series(cells).duplicated().to_numpy()
            line, unit = is_repeat.argmax(), grid.dialect.unit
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
        wanted = options.fitted.columns if options.fitted else ()
        lacking = [name for name in wanted if name.casefold() not in known]
        return cls(grid, names, rows, columns, row_names, column_names + lacking)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.row_names), len(self.column_names)

    @property
    def first_lines(self) -> Array:
        """Returns the place of each row's first. The rows are numbered as they appear."""
        return np.flatnonzero(np.diff(np.maximum.accumulate(self.rows), prepend=-1))

    def line_of(self, row: int, name: str) -> int:
        is_cell = (self.rows == row) & (np.array(self.column_names)[self.columns] == name)
        return int(self.grid.lines[(is_cell if is_cell.any() else self.rows == row).argmax()])

    def absent(self, options: ReadOptions, notes: list[str]) -> str:
        """Returns what a pair without a line is: "zero" among counts that omit them, or "gap"."""
        values, name = self.grid.numbers_in(self.names[-1]), self.names[-1]
        values, n_absent = values[~np.isnan(values)], int(np.prod(self.shape)) - len(self.rows)
        is_zero, words = False, set(words_in(name))
        if len(values) and values.min() >= 0 and 10 * (values == 0).sum() <= n_absent:
            # Counts pile up at 1. Ratings have a short scale, and most pairs of a survey are there.
            is_piled = values[values > 0].min(initial=2) == 1 and not (values % 1).any()
            is_piled = is_piled and np.median(values) - 1 <= (values.max() - 1) / 5
            is_piled = is_piled and (values.max() > 10 or 3 * n_absent > len(self.rows))
            is_zero = bool(words & _OF_COUNTS or (is_piled and not words & _OF_ANSWERS))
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
            if not follows(grid.column(name).codes, self.rows):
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
        # Beside words, the zeros are left to `with_zeros`, so that they do not hide the scale.
        is_zero = absent == "zero" and column.is_mostly_numbers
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
        lines = grid.lines[self.first_lines]
        return Grid(self.column_names, lines, numbers, kinds, fetch, grid.dialect, labels)

    def with_zeros(self, table: pd.DataFrame, levels: Mapping[str, Sequence[str]]) -> pd.DataFrame:
        """Fills the pairs without a line. Among labels, zero is one like "Never", or else "0"."""
        is_absent = np.ones(self.shape, bool)
        is_absent[self.rows, self.columns] = False
        wanted = pd.DataFrame(is_absent, table.index, self.column_names)[table.columns]
        for name in table.columns[(wanted & table.isna()).any().to_numpy()]:
            column = table[name]
            labels = [*levels.get(name, ()), *column.dropna().unique()]
            zero = next(filter(means_nothing, labels), "0")
            if column.dtype == "category" and zero not in labels:
                column = column.cat.set_categories([zero, *column.cat.categories])
            table[name] = column.mask(wanted[name], 0 if column.dtype.kind == "f" else zero)
        return table


def _key(grid: Grid, name: str, notes: list[str]) -> tuple[Array, list[str]]:
    """Returns each line's code, and the names in their order of appearance."""
    column = grid.column(name)
    if "" in column.distinct:
        place = f"{grid.dialect.unit} {grid.lines[column.first_row('')]}"
        raise ValueError(f"{place} has nothing in column {name!r}, so its value has no place.")
    # Ids, words and genes may well differ in case alone.
    are_exact = is_called_serial(name) or {"word", "term", "gene"} & set(words_in(name))
    spellings = column.distinct if are_exact or len(column.distinct) > 1000 else column.spellings()
    codes, distinct = pd.factorize(np.array(spellings, object))
    if merged := [
        cell for cell, own in zip(column.distinct, spellings, strict=True) if cell != own
    ]:
        notes.append(f"In {name!r}, {some(merged)} are other spellings of its names.")
    return codes[column.codes], distinct.tolist()
