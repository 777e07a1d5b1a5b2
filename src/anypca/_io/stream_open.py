"""Opening a pipe or any file as a stream of records, whose columns its first ones decide."""

import math
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from anypca._data.centred import dense
from anypca._data.source import as_source
from anypca._io.cell_values import (
    YES_NO,
    find_decimal_mark,
    is_missing,
    plain_number,
)
from anypca._io.column_roles import choose_roles, holds_numbers
from anypca._io.dataset import Dataset
from anypca._io.options import ReadOptions
from anypca._io.read import backed_if_possible, has_reader, read_dataset
from anypca._io.stream_records import LONGEST_LINE, Record, open_records
from anypca._io.text_stream import format_suffix, open_text
from anypca._notice import some
from anypca._saved import Saved


@dataclass(frozen=True)
class StreamColumns(Saved):
    numbers: list[str]
    text: str | None
    id: str | None
    decimal: str | None  # None while no number has shown which mark it is
    names: list[str]  # of all columns, used or not
    _saved = "numbers", "text", "id", "decimal", "names"

    @classmethod
    def choose(
        cls, sample: list[Record], options: ReadOptions, decimal: str | None, notes: list[str]
    ) -> "StreamColumns":
        good = [one.cells for one in sample if not one.fault]
        if "column_1" in good[0]:  # arrays, which all have the first one's length
            good = [row for row in good if len(row) == len(good[0])]
        cells = pd.DataFrame(good, dtype=object).fillna("")
        if not (names := cells.columns.tolist()):
            raise ValueError("the first rows have no columns.")

        _, text, id_column, rest = choose_roles(cells, options, notes, whole=False)
        numbers = [name for name in rest if text is None and holds_numbers(cells[name])]
        if text is None and not numbers:
            raise ValueError(
                "no column holds numbers. For documents, use --text COL or --format text."
            )
        notes.append(
            f"The documents are in column {text!r}."
            if text
            else f"Learning {len(numbers):,} columns: {some(numbers)}."
        )
        if unused := [name for name in rest if name not in numbers]:
            notes.append(f"Not used: {some(unused)}.")
        if decimal is None and re.search("[.,]", "".join(cells[numbers].to_numpy().ravel())):
            decimal = find_decimal_mark(cells[numbers])
        return cls(numbers, text, id_column, decimal, names)

    def value(self, record: Record, gaps: bool = False) -> Any:
        """The record's document or numbers. Raises ValueError with what is wrong."""
        if record.fault:
            raise ValueError(record.fault)
        if record.value is not None:
            return record.value
        if f"column_{len(self.names) + 1}" in record.cells:
            raise ValueError(
                f"it has {len(record.cells)} values, and the first row has {len(self.names)}"
            )
        try:
            if self.text is not None:
                return record.cells[self.text]
            return [self._number(name, record.cells[name], gaps) for name in self.numbers]
        except KeyError as error:
            raise ValueError(f"it has no column {error}") from None

    def _number(self, name: str, cell: str, gaps: bool) -> float:
        if gaps and is_missing(cell):
            return math.nan
        is_decimal_comma = "," in cell and not re.search(r",\d{3}$", cell)
        number = plain_number(cell, self.decimal or ("," if is_decimal_comma else "."))
        number = YES_NO.get(cell.lower()) if number is None else number
        if number is None or not math.isfinite(number):
            hint = (
                " (see --decimal)"
                if plain_number(cell.replace(",", "."), ".") not in (None, number)
                else ""
            )
            raise ValueError(
                f"column {name!r} holds {cell[:40]!r}, which is not a finite number{hint}"
            )
        return number


# The records, their columns and what was assumed.
Opened = tuple[Iterator[Record], StreamColumns, list[str]]

_SUFFIXES = {".csv": "csv", ".tsv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".txt": "text"}
_OTHER_COLUMNS = "the checkpoint was made from other columns. Use a new checkpoint."
_ROWS_AT_ONCE = 64


def open_stream(
    data: Path, form: str | None, reading: ReadOptions, saved_columns: dict[str, Any] | None
) -> Opened:
    form = form or _SUFFIXES.get(format_suffix(data))
    turns_or_picks = reading.transpose or reading.sheet or reading.layer or reading.feature_file
    if turns_or_picks and str(data) == "-":
        raise ValueError("A pipe takes no --transpose, --sheet, --layer or --feature-file.")
    if turns_or_picks or (form is None and has_reader(data)):
        records, columns, notes = _open_whole(read_dataset(data, backed_if_possible(data, reading)))
        if saved_columns not in (None, columns.state()):
            raise ValueError(f"{data}: {_OTHER_COLUMNS}")
        return records, columns, notes
    try:
        return _open_lines(data, form, reading, saved_columns)
    except ValueError as error:
        raise ValueError(f"{'standard input' if str(data) == '-' else data}: {error}") from None


def _open_whole(dataset: Dataset) -> Opened:
    notes, places = list(dataset.notes), dataset._places
    lines = (
        places.rows if places and not places.feature_lines else range(1, len(dataset.row_names) + 1)
    )
    values: Any = dataset.X
    columns = StreamColumns([], "text", "row", ".", ["row"])
    if not dataset._is_text:
        matrix, labelled = dataset.X, []
        if isinstance(matrix, pd.DataFrame):
            source = as_source(matrix)
            matrix, labelled = source.cells.matrix, list(source.labels)
        names = dataset.feature_names or [f"column_{j + 1}" for j in range(matrix.shape[1])]
        if labelled:
            notes.append(f"Not used: {some([names[place] for place in labelled])}.")
        if not len(kept := np.setdiff1d(np.arange(len(names)), labelled)):
            raise ValueError("No column holds numbers. For documents, use --text COL.")
        values = chain.from_iterable(
            np.asarray(dense(matrix[start : start + _ROWS_AT_ONCE]), np.float64)[:, kept]
            for start in range(0, len(lines), _ROWS_AT_ONCE)
        )
        columns = StreamColumns([names[place] for place in kept], None, "row", ".", ["row"])
    rows = zip(lines, dataset.row_names, values, strict=True)
    return (Record(line, {"row": name}, value=own) for line, name, own in rows), columns, notes


def _lines(data: Path, encoding: str) -> Iterator[str]:
    with open_text(
        sys.stdin.fileno() if str(data) == "-" else data, encoding, "surrogateescape"
    ) as text:
        while line := text.readline(LONGEST_LINE):
            if len(line) == LONGEST_LINE:
                raise ValueError(f"The input has a line of over {LONGEST_LINE:,} characters.")
            yield line


def _open_lines(
    data: Path, form: str | None, reading: ReadOptions, saved_columns: dict[str, Any] | None
) -> Opened:
    records = open_records(_lines(data, reading.encoding), form, reading, live=not data.is_file())
    sample = list(islice(records.items, records.n_sampled))
    while (
        all(one.fault for one in sample)
        and len(sample) < 200
        and (more := next(records.items, None))
    ):
        sample.append(more)
    if all(one.fault for one in sample):
        raise ValueError(
            f"line {sample[0].line}: {sample[0].fault}." if sample else "there are no rows."
        )
    columns = StreamColumns(**saved_columns) if saved_columns else None
    if columns is None or reading.text or reading.ignore:
        chosen = StreamColumns.choose(sample, reading, records.decimal, records.notes)
        if columns is not None and (chosen.numbers, chosen.text) != (columns.numbers, columns.text):
            raise ValueError(_OTHER_COLUMNS)
        columns = columns or chosen
    return chain(sample, records.items), columns, records.notes
