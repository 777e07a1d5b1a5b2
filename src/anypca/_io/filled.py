"""A user's table again, with its gaps filled in its own spelling."""

import re
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from anypca._io.cell_values import YES_NO, Column, as_cell
from anypca._io.dataset import Dataset, Typed
from anypca._io.limits import check_table_size
from anypca._io.text_stream import open_text
from anypca._io.write import as_text, table_csv

Fills = dict[int, dict[str, str]]  # by line, and by the file's name for the column

_MOST_DECIMALS = 10


def filled_file(dataset: Dataset, filled: Any, path: Path, encoding: str) -> bytes:
    """``filled`` is the dataset's X without gaps. A text file keeps every other character."""
    if (typed := dataset._typed) is None:
        check_table_size(filled.shape[0] * filled.shape[1])
        names = dataset.feature_names or [f"column_{j + 1}" for j in range(filled.shape[1])]
        values = filled.toarray() if sparse.issparse(filled) else np.asarray(filled)
        return table_csv("row", dataset.row_names, values, names).encode()
    fills = _fills(dataset, typed, filled)
    if typed.separator is None:
        return _as_csv(typed, fills).encode(errors="backslashreplace")
    with open_text(path, encoding, verbatim=True) as stream:
        return _edited(stream.readlines(), typed, typed.separator, fills).encode(encoding)


def _fills(dataset: Dataset, typed: Typed, filled: pd.DataFrame) -> Fills:
    places, fills = dataset._places, Fills()
    assert places is not None
    for name, column in dataset.X.items():
        if len(rows := np.flatnonzero(column.isna())):
            lines = places.feature_lines
            own: Any = (
                typed.cells[name] if lines is None else typed.cells.loc[lines[name], places.rows]
            )
            spell = str if column.dtype.kind == "O" else _number_speller(own, typed.decimal)
            for row, value in zip(rows.tolist(), filled[name].iloc[rows], strict=True):
                line, heading = places.of(row, name)
                fills.setdefault(line, {})[heading] = spell(value)
    return fills


def _number_speller(cells: Column, decimal: str) -> Callable[[Any], str]:
    """The column's own words for yes and no, or as many decimals as it has."""
    seen = [as_cell(cell) for cell in cells.value_counts().index]
    if words := {YES_NO[cell.lower()]: cell for cell in seen[::-1] if cell.lower() in YES_NO}:
        return lambda value: words.get(round(value)) or ("no", "yes")[round(value)]
    numbers = [cell for cell in seen if any(map(str.isdigit, cell))]
    n_decimals = max((len(cell.partition(decimal)[2]) for cell in numbers), default=0)
    is_plain = numbers and n_decimals <= _MOST_DECIMALS and "e" not in "".join(numbers).lower()
    form = f"z.{n_decimals}f" if is_plain else ".10g"
    return lambda value: format(value, form).replace(".", decimal)


def _as_csv(typed: Typed, fills: Fills) -> str:
    """A workbook's text was safe as text, and must not become a formula now."""
    cells = typed.cells.map(as_cell).astype(object)
    for line, own in fills.items():
        for name, text in own.items():
            cells.at[line, name] = text
    cells = cells.map(as_text).rename(columns=as_text)
    return cells.to_csv(index=False, lineterminator="\n")


def _edited(lines: list[str], typed: Typed, separator: str, fills: Fills) -> str:
    text, starts = "".join(lines), [0, *accumulate(map(len, lines))]
    field = re.compile(rf' *(?:"(?:[^"]|"")*"|[^{re.escape(separator)}\r\n]*)')
    pieces, copied = [], 0
    for line in sorted(fills):
        wanted = {typed.fields[name]: cell for name, cell in fills[line].items()}
        position = starts[line - 1]
        for place in range(max(wanted) + 1):
            end = field.match(text, position).end()  # type: ignore[union-attr]
            if place in wanted:
                pieces += [text[copied:position], _quoted(wanted[place], separator)]
                copied = end
            position = end + 1
    return "".join([*pieces, text[copied:]])


def _quoted(cell: str, separator: str) -> str:
    return '"{}"'.format(cell.replace('"', '""')) if set(cell) & {separator, '"', "\n"} else cell
