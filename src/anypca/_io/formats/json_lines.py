"""JSON Lines, with one object or one array of values for each row, and a table as one value."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from anypca._io.cell_values import as_cell
from anypca._io.dataset import Dataset, Record, column_names
from anypca._io.formats.matrix import blaming_the_file
from anypca._io.grid import Dialect, grid_of_rows, packed
from anypca._io.limits import check_table_size
from anypca._io.options import ReadOptions
from anypca._io.table import check_names, table_dataset
from anypca._io.text_stream import count_lines, open_text
from anypca._notice import some

_CELLS_IN_A_BLOCK = 100_000


def read_json_lines(path: Path, options: ReadOptions) -> Dataset:
    count_lines(path)
    with open_text(path, options.encoding) as stream:
        return json_dataset(json_records(stream), options)


def read_json(path: Path, options: ReadOptions) -> Dataset:
    count_lines(path)
    with open_text(path, options.encoding) as stream:
        text, notes = stream.read().strip(), list[str]()
    with blaming_the_file("a table in JSON"):
        value, end = json.JSONDecoder().raw_decode(text)
        frame = _as_frame(value, notes) if end == len(text) else None
    del text, value
    if frame is None:  # more follows the first value: JSON Lines often go by this suffix
        return read_json_lines(path, options)
    are_named = not frame.index.equals(pd.RangeIndex(len(frame)))
    check_names(names := [""] * are_named + list(map(as_cell, frame.columns)))
    rows = (map(as_cell, row) for row in frame.itertuples(are_named, None))
    records = (Record(n, dict(zip(names, row, strict=True))) for n, row in enumerate(rows, 1))
    return json_dataset(records, options, notes, "row")


def _as_frame(value: Any, notes: list[str]) -> pd.DataFrame:
    """Takes each of pandas' layouts, and records that are wrapped in an object."""
    parts = value.values() if isinstance(value, dict) else value
    keys = {key for part in parts if isinstance(part, dict) for key in part}
    check_table_size(len(value) * len(keys))
    if isinstance(value, list):
        frame = pd.DataFrame(value)
        return frame if keys else frame.set_axis(column_names(frame.shape[1]), axis="columns")
    if value.keys() - {"index"} == {"columns", "data"}:
        return pd.DataFrame(**value)
    lists = [key for key, own in value.items() if own and isinstance(own, list)]
    if len(records := [key for key in lists if isinstance(value[key][0], dict)]) > 1:
        raise ValueError(f"it holds several, under {some(records)}. Save one of them alone.")
    if records:
        notes.append(f"The rows are those under {records[0]!r}.")
        return _as_frame(value[records[0]], notes)
    if (
        keys and all(map(str.isdecimal, value)) and not all(map(str.isdecimal, keys))
    ):  # numbered rows
        return pd.DataFrame.from_dict(value, orient="index")
    notes.append("The outer keys name the columns (--transpose overrides this).")
    return pd.DataFrame(value)


def json_records(lines: Iterable[str]) -> Iterator[Record]:
    array_names: list[str] = []
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        try:
            value = json.loads(line)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "it is too long or nested too deeply")
            yield Record(number, {}, f"is not a whole JSON object: {cause}")
            continue
        if isinstance(value, dict):
            yield Record(number, {key.strip(): as_cell(item) for key, item in value.items()})
        elif not isinstance(value, list) or any(isinstance(item, dict) for item in value):
            yield Record(number, {}, 'must be one object, such as {"text": "..."}')
        elif len(value) == len(array_names := array_names or column_names(len(value))):
            yield Record(number, dict(zip(array_names, map(as_cell, value), strict=True)))
        else:
            fault = f"has {len(value)} values, and the first row has {len(array_names)}"
            yield Record(number, {}, fault)


def json_dataset(
    records: Iterable[Record], options: ReadOptions, notes: Iterable[str] = (), unit: str = "line"
) -> Dataset:
    """Return these rows as a table. A key that a row lacks is an empty cell."""
    names: dict[str, str] = {}
    lines, blocks, rows = [], [], []
    for record in records:
        if record.fault:
            raise ValueError(f"line {record.line} {record.fault}.")
        if not record.cells.keys() <= names.keys():
            names |= dict.fromkeys(record.cells, "")
        lines.append(record.line)
        check_table_size(len(lines) * len(names))
        rows.append(list((names | record.cells).values()))
        if len(rows) * len(names) >= _CELLS_IN_A_BLOCK:
            blocks.append(packed(rows))
            rows = []
    if not names:
        raise ValueError("it has no rows of data.")
    grid = grid_of_rows(list(names), np.array(lines), [*blocks, packed(rows)], Dialect(unit))
    del blocks, lines
    return table_dataset(replace(grid, has_null=True), options, [*notes])
