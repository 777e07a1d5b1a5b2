"""JSON Lines: one object per row."""

import json
from pathlib import Path

import pandas as pd

from anypca._io.cell_values import as_cell
from anypca._io.column_roles import assign_roles
from anypca._io.dataset import Dataset
from anypca._io.limits import check_table_size
from anypca._io.options import ReadOptions
from anypca._io.text_stream import read_lines


def read_json_lines(path: Path, options: ReadOptions) -> Dataset:
    records = {}
    for number, line in enumerate(read_lines(path, options.encoding), start=1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "it is too long or nested too deeply")
            raise ValueError(f"line {number} is not a whole JSON object: {cause}.") from None
        if not isinstance(record, dict):
            raise ValueError(f'line {number} must be one object, such as {{"text": "..."}}.')
        records[number] = {key.strip(): as_cell(value) for key, value in record.items()}
    check_table_size(len(records) * len(set().union(*records.values())))
    cells = pd.DataFrame(list(records.values()), index=list(records), dtype=object)
    return assign_roles(cells.where(cells.notna(), ""), options, decimal=".", notes=[])
