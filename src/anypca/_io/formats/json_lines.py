"""JSON Lines: one object, or one array of values, for each row."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from anypca._io.cell_values import as_cell
from anypca._io.dataset import Dataset, Record, column_names
from anypca._io.grid import grid_of_rows, packed
from anypca._io.limits import check_table_size
from anypca._io.options import ReadOptions
from anypca._io.table import table_dataset
from anypca._io.text_stream import count_lines, open_text

_CELLS_IN_A_BLOCK = 100_000


def read_json_lines(path: Path, options: ReadOptions) -> Dataset:
    count_lines(path)
    with open_text(path, options.encoding) as stream:
        return json_dataset(json_records(stream), options)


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


def json_dataset(records: Iterable[Record], options: ReadOptions) -> Dataset:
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
    grid = grid_of_rows(list(names), np.array(lines), [*blocks, packed(rows)])
    del blocks, lines
    return table_dataset(grid, options, [], commas_part=True)
