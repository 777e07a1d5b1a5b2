"""A table whose format gives each column's type, which is then kept and not guessed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from anypca._data.cells import without_rounding_noise
from anypca._data.dates import is_date
from anypca._data.source import flat_name
from anypca._io.cell_values import as_cell
from anypca._io.dataset import Dataset
from anypca._io.grid import GAP, NUMBER, WORD, Dialect, Grid, by_row, packed
from anypca._io.limits import check_table_size
from anypca._io.options import ReadOptions
from anypca._io.table import table_dataset
from anypca._types import Array


def frame_dataset(
    frame: pd.DataFrame, options: ReadOptions, notes: list[str], declared_gaps: Mapping[str, Array]
) -> Dataset:
    """Return a frame's dataset. A categorical is labels, and so is text that spells no numbers."""
    names, columns, labels, lists = list[str](), list[Any](), {}, dict[str, str]()
    index, dates = None, frozenset[str]()
    if frame.index.nlevels > 1 and all(frame.index.names) and (options.long or frame.shape[1] == 1):
        frame = frame.reset_index()  # the keys of a long table
    if frame.index.names != [None] or not frame.index.equals(pd.RangeIndex(len(frame))):
        index = flat_name(tuple(map(as_cell, frame.index.names)))
        row_names = frame.index.map(flat_name) if frame.index.nlevels > 1 else frame.index
        names, columns = [index], [row_names.to_numpy()]
    for heading, column in frame.items():
        name = flat_name(heading)
        if isinstance(column.dtype, pd.CategoricalDtype):
            order = list(map(as_cell, column.dtype.categories.tolist()))
            labels[name] = order if column.dtype.ordered else None
        elif column.dtype.kind == "m":
            column = column.dt.total_seconds()
            notes.append(f"The durations in {name!r} are read as seconds.")
        elif pd.api.types.infer_dtype(column) in ("datetime64", "datetime", "date", "time"):
            dates |= {name}
        parts = dict(_spread(name, column))
        lists |= {} if name in parts else dict.fromkeys(parts, name)
        names += parts
        columns += parts.values()
    check_table_size(len(frame) * len(names))
    grid = _grid(names, columns, len(frame), labels)
    labels |= dict.fromkeys(_plain_text(grid, labels))
    grid = replace(
        grid, labels=labels, lists=lists, declared_gaps=declared_gaps, index=index, dates=dates
    )
    return table_dataset(grid, options, notes)


def _spread(name: str, column: "pd.Series[Any]") -> Iterator[tuple[str, Any]]:
    """Lists of numbers of one length, such as embeddings, become a column for each place."""
    filled = column.dropna() if column.dtype == object else ()
    if len(filled) and isinstance(first := filled.iloc[0], np.ndarray):  # type: ignore[union-attr]
        is_even = all(np.shape(vector) == first.shape for vector in filled)
        if is_even and first.dtype.kind in "biuf" and first.size:
            values = np.full((len(column), first.size), np.nan)
            values[column.notna()] = np.stack(list(filled))
            yield from ((f"{name}_{k + 1}", entries) for k, entries in enumerate(values.T))
            return
    is_extension = isinstance(column.dtype, pd.api.extensions.ExtensionDtype)
    yield name, column.array if is_extension else column.to_numpy()


def _grid(names: list[str], columns: list[Any], n_rows: int, labels: Mapping[str, Any]) -> Grid:
    numbers = np.full((n_rows, len(names)), np.nan, order="F")
    kinds = np.empty(numbers.shape, np.uint8, order="F")
    for place, (name, column) in enumerate(zip(names, columns, strict=True)):
        is_numeric = name not in labels and (
            column.dtype.kind in "biuf"
            or pd.api.types.infer_dtype(column) in ("integer", "floating", "decimal", "boolean")
        )
        is_gap = pd.isna(column)
        if is_numeric:
            numbers[~is_gap, place] = without_rounding_noise(np.asarray(column[~is_gap]))
        kinds[:, place] = np.where(is_gap, GAP, NUMBER if is_numeric else WORD)

    def fetch(rows: Array, places: Array) -> Any:
        held = (pd.Series(columns[place][rows]).tolist() for place in places)
        cells = packed([list(map(as_cell, values)) for values in held]).values
        return by_row(cells.cast(pa.large_string()), len(places))

    return Grid(names, np.arange(1, n_rows + 1), numbers, kinds, fetch, Dialect("row"))


def _plain_text(grid: Grid, labels: Mapping[str, Sequence[str] | None]) -> Iterator[str]:
    """The columns of text in which a word such as "NA" is a label: the format has its own gaps."""
    for name in grid.wordy - labels.keys():
        column = grid.column(name, 1000)
        are_codes = any(cell.isdecimal() and cell[0] == "0" != cell for cell in column.present)
        if are_codes or not (column.is_mostly_numbers or all(map(is_date, column.present))):
            yield name
