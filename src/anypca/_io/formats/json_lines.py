"""JSON Lines: one object per row."""

import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from anypca._io.cell_values import as_cell
from anypca._io.dataset import Dataset
from anypca._io.grid import Grid, grid_of_rows, packed
from anypca._io.limits import check_table_size
from anypca._io.options import ReadOptions
from anypca._io.table import table_dataset
from anypca._io.text_stream import count_lines, open_text

_CELLS_IN_A_BLOCK = 100_000


def read_json_lines(path: Path, options: ReadOptions) -> Dataset:
    count_lines(path)
    with open_text(path, options.encoding) as stream:
        numbered = enumerate(stream, start=1)
        grid = grid_of_objects((n, _cells(line, n)) for n, line in numbered if line.strip())
    return table_dataset(grid, options, [], commas_part=True)


def _cells(line: str, number: int) -> dict[str, str]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "it is too long or nested too deeply")
        raise ValueError(f"line {number} is not a whole JSON object: {cause}.") from None
    if not isinstance(record, dict):
        raise ValueError(f'line {number} must be one object, such as {{"text": "..."}}.')
    return {key.strip(): as_cell(value) for key, value in record.items()}


def grid_of_objects(records: Iterable[tuple[int, dict[str, str]]]) -> Grid:
    """Each comes with its line. A key that one lacks is an empty cell."""
    names: dict[str, str] = {}
    lines, blocks, rows = [], [], []
    for line, cells in records:
        if not cells.keys() <= names.keys():
            names |= dict.fromkeys(cells, "")
        lines.append(line)
        check_table_size(len(lines) * len(names))
        rows.append(list((names | cells).values()))
        if len(rows) * len(names) >= _CELLS_IN_A_BLOCK:
            blocks.append(packed(rows))
            rows = []
    if not names:
        raise ValueError("it has no rows of data.")
    return grid_of_rows(list(names), np.array(lines), [*blocks, packed(rows)])
