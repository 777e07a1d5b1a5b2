"""A user's table again, with its gaps filled in its own spelling."""

import re
from collections.abc import Callable, Mapping
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from anypca._data.answers import plain_label
from anypca._io.cell_values import YES_NO
from anypca._io.column import Column
from anypca._io.dataset import Dataset, Typed, column_names
from anypca._io.limits import check_table_size
from anypca._io.text_stream import open_text
from anypca._io.write import as_text, table_csv

Fills = dict[int, dict[str, str]]  # by line, and by the file's name for the column

_MOST_DECIMALS = 10
_ANY_FILL = "\0"
_DIGITS = re.compile(r"([^\w.,<>≤≥]*)([\d.,].*?)(\W*)")  # the sign of a limit is no unit


def filled_file(dataset: Dataset, filled: Any, path: Path, encoding: str) -> tuple[str, str]:
    """Returns the text and its encoding. A text file keeps every other character.

    ``filled`` is the dataset's X without gaps. With None, each gap gets a mark.
    """
    if (typed := dataset._typed) is None:
        matrix = dataset.X if filled is None else filled
        check_table_size(matrix.shape[0] * matrix.shape[1])
        names = dataset.feature_names or column_names(matrix.shape[1])
        values = matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)
        text = table_csv("row", dataset.row_names, values, names)
        return re.sub("(?<=,)(?=[,\n])", _ANY_FILL, text) if filled is None else text, "utf-8"
    fills = _fills(dataset, typed, filled)
    dialect = typed.in_file.dialect
    if dialect.separator is None or "long" in dataset._reading:
        return _as_csv(dataset, typed, fills), "utf-8"
    with open_text(path, encoding, verbatim=True) as stream:
        return _edited(stream.readlines(), dialect.separator, dialect.fields, fills), encoding


def as_written(text: str, encoding: str) -> bytes:
    return text.replace("\x1b", r"\x1b").encode(encoding, "backslashreplace")


def is_filled_copy(dataset: Dataset, path: Path, encoding: str, other: Path) -> bool:
    """Tells whether another file is this table, or its first rows, with any values in the gaps."""
    text, encoding = filled_file(dataset, None, path, encoding)
    wanted = as_written(text, encoding).decode(encoding).split("\n")
    found = other.read_bytes().decode(encoding, "replace").removesuffix("\n").split("\n")
    return len(found) <= len(wanted) and all(map(_fits_around_gaps, wanted, found))


def _fits_around_gaps(marked: str, line: str) -> bool:
    # Each piece is matched at its first place and for good, so a long line takes no backtracking.
    first, *rest = map(re.escape, marked.split(_ANY_FILL))
    middle = "".join(f"(?>.*?{piece})" for piece in rest[:-1])
    return line == marked or bool(rest and re.fullmatch(f"{first}{middle}.*{rest[-1]}", line))


def _fills(dataset: Dataset, typed: Typed, filled: pd.DataFrame | None) -> Fills:
    places, fills = dataset._places, Fills()
    assert places is not None
    gaps = dataset.X.isna()
    for name in dataset.X.columns[gaps.any()]:
        rows, spell = np.flatnonzero(gaps[name]), _speller(dataset, typed, name)
        cells = [_ANY_FILL] * len(rows) if filled is None else map(spell, filled[name].iloc[rows])
        for row, cell in zip(rows.tolist(), cells, strict=True):
            line, heading = places.of(row, name)
            fills.setdefault(line, {})[heading] = cell
    return fills


def _speller(dataset: Dataset, typed: Typed, name: str) -> Callable[[Any], str]:
    if dataset.X[name].dtype.kind == "O":
        return str
    column = typed.upright.column(name)
    if (ticks := dataset._reading.get("words", {}).get(name)) is None:
        return _number_speller(column, typed.decimal)
    marks = {ticks[key]: cell for cell in column.distinct if (key := plain_label(cell)) in ticks}
    return lambda value: marks.get(round(value), "")


def _number_speller(column: Column, decimal: str) -> Callable[[Any], str]:
    """The column's own words for yes and no, or its unit and as many decimals as it has."""
    seen = sorted(column.distinct, key=column.counts.__getitem__)
    if words := {YES_NO[cell.lower()]: cell for cell in seen if cell.lower() in YES_NO}:
        return lambda value: words.get(round(value)) or ("no", "yes")[round(value)]
    numbers = [found for found in map(_DIGITS.fullmatch, seen) if found]
    n_decimals = max((len(found[2].partition(decimal)[2]) for found in numbers), default=0)
    has_exponent = any("e" in found[2].lower() for found in numbers)
    is_plain = numbers and n_decimals <= _MOST_DECIMALS and not has_exponent
    form = f"z.{n_decimals}f" if is_plain else ".10g"
    before, after = (
        max((number[k].strip("-+()\u2212") for number in numbers), key=len, default="")
        for k in (1, 3)
    )
    return lambda value: before + format(value, form).replace(".", decimal) + after


def _as_csv(dataset: Dataset, typed: Typed, fills: Fills) -> str:
    """A workbook's text was safe as text, and must not become a formula now."""
    grid = typed.in_file
    cells = pd.DataFrame({name: grid.cells(name) for name in grid.names}, grid.lines, dtype=object)
    for line, in_line in fills.items():
        for name, text in in_line.items():
            cells.at[line, name] = text
    if long := dataset._reading.get("long"):
        cells.insert(0, " ".join(long[:-2]), dataset.row_names, allow_duplicates=True)
    cells = cells.map(as_text).rename(columns=as_text)
    return cells.to_csv(index=False, lineterminator="\n")


def _edited(lines: list[str], separator: str, fields: Mapping[str, int], fills: Fills) -> str:
    text, starts = "".join(lines), [0, *accumulate(map(len, lines))]
    field = re.compile(rf' *(?:"(?:[^"]|"")*")?[^{re.escape(separator)}\r\n]*')
    pieces, copied = [], 0
    for line in sorted(fills):
        wanted = {fields[name]: cell for name, cell in fills[line].items()}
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
