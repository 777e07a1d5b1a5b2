"""JSON Lines: one object per row."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from anypca._io.column_roles import assign_roles
from anypca._io.dataset import Dataset, ReadOptions
from anypca._io.text_stream import open_text


def read_json_lines(path: Path, options: ReadOptions) -> Dataset:
    records = {}
    with open_text(path, options.encoding) as stream:
        for number, line in enumerate(stream, start=1):
            if not line.strip():
                continue
            try:
                record = json.loads(line)
            except (json.JSONDecodeError, RecursionError) as error:
                cause = getattr(error, "msg", "it is nested too deeply")
                raise ValueError(
                    f"{path}, line {number} is not a whole JSON object: {cause}."
                ) from None
            if not isinstance(record, dict):
                raise ValueError(
                    f"{path}, line {number}: each line must be one object, such as "
                    '{"text": "..."}.'
                )
            records[number] = {key.strip(): as_cell(value) for key, value in record.items()}
    cells = pd.DataFrame(list(records.values()), index=list(records), dtype=object).fillna("")
    return assign_roles(cells, path, options, decimal=".", notes=[])


def as_cell(value: Any) -> str:
    if value is None:
        return ""
    return value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
