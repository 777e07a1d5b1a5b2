"""Opening a pipe or any file as a stream of records, whose columns its first ones decide."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from anypca._data.answers import plain_label
from anypca._data.centred import dense
from anypca._io.dataset import Dataset, LocatedError, Record
from anypca._io.options import ReadOptions
from anypca._io.read import backed_if_possible, has_reader, read_dataset
from anypca._io.stream_columns import StreamColumns
from anypca._io.stream_records import Records, open_records
from anypca._io.text_stream import format_suffix, naming

Opened = tuple[Iterator[Record], StreamColumns, list[str]]

_SUFFIXES = {".csv": "csv", ".tsv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".txt": "txt"}
_OTHER_COLUMNS = "the checkpoint was made from other columns. Use a new checkpoint."
_ROWS_AT_ONCE = 64
_MOST_BAD_CELLS = 200


def open_stream(
    data: Path, form: str | None, options: ReadOptions, saved: StreamColumns | None
) -> Opened:
    """Return the records, their columns and what was assumed. ``saved`` is a checkpoint's."""
    form = form or _SUFFIXES.get(format_suffix(data))
    turns_or_picks = any(
        [options.transpose, options.long, options.sheet, options.layer, options.feature_file]
    )
    if turns_or_picks and str(data) == "-":
        raise ValueError("A pipe takes no --transpose, --long, --sheet, --layer or --feature-file.")
    if saved is not None:
        kept = saved.reading.get("missing", [])
        options = replace(options, missing=options.missing or tuple(kept))
        if set(options.missing) != set(kept):
            raise ValueError("The checkpoint was made with other codes for gaps: drop --missing.")
    was_turned = saved is not None and saved.reading.get("transposed") and data.is_file()
    if not (turns_or_picks or was_turned or (form is None and has_reader(data))):
        with naming("standard input" if str(data) == "-" else data):
            opened = _open_lines(data, form, options, saved)
            if not opened[1].reading.keys() & {"transposed", "long"}:
                return opened
            if not (data.is_file() and has_reader(data)):
                raise ValueError(
                    "its lines are features or cells. Name its file, or pass --no-transpose."
                )
    options = replace(options, transpose=True) if was_turned else options
    dataset = read_dataset(data, backed_if_possible(data, options))
    with naming(data):
        return _open_whole(dataset, options, saved)


def _open_whole(dataset: Dataset, options: ReadOptions, saved: StreamColumns | None) -> Opened:
    places = dataset._places
    lines = (
        places.rows if places and not places.feature_lines else range(1, len(dataset.row_names) + 1)
    )
    columns = replace(StreamColumns.of(dataset, options.order, "."), id="row", names=["row"])
    if saved is not None:
        ranked = columns.reading.get("words", {}).keys() - set(saved.numbers)
        if [name for name in columns.numbers if name not in ranked] != saved.numbers:
            raise ValueError(_OTHER_COLUMNS)
        columns = saved
    values: Any = dataset.X
    if isinstance(values, pd.DataFrame):
        values = _as_numbers(values[columns.numbers], columns.reading.get("words", {}))
    if not dataset._is_text:
        matrix, starts = values, range(0, len(lines), _ROWS_AT_ONCE)
        values = chain.from_iterable(
            np.asarray(dense(matrix[start : start + _ROWS_AT_ONCE]), np.float64) for start in starts
        )
    rows = zip(lines, dataset.row_names, values, strict=True)
    records = (Record(int(line), {"row": name}, value=value) for line, name, value in rows)
    return records, columns, dataset.notes


def _as_numbers(table: pd.DataFrame, words: Mapping[str, Mapping[str, float]]) -> Any:
    ranked = {
        str(name): column.astype(object).map(plain_label).map(words[str(name)])
        for name, column in table.select_dtypes(exclude="number").items()
    }
    return table.assign(**ranked).to_numpy(np.float64)


def _open_lines(
    data: Path, form: str | None, options: ReadOptions, saved: StreamColumns | None
) -> Opened:
    records = open_records(data, form, options)
    if saved is not None and not (options.text or options.ignore or options.use):
        return records.items, saved, records.notes
    dataset = _sample_dataset(records, options)
    chosen = StreamColumns.of(dataset, options.order, records.decimal)
    if saved is not None and (chosen.numbers, chosen.text) != (saved.numbers, saved.text):
        raise ValueError(_OTHER_COLUMNS)
    return records.items, saved or chosen, records.notes + dataset.notes


def _sample_dataset(records: Records, options: ReadOptions) -> Dataset:
    """Return the first rows as `fit` would read them, without those that it would refuse."""
    sound = records.sample
    for _ in range(_MOST_BAD_CELLS):
        try:
            return records.read(sound, options)
        except LocatedError as error:
            if len(sound) == 1 or error.column is None:
                raise
            bad = sound[error.row].cells.get(error.column)
            sound = [record for record in sound if record.cells.get(error.column) != bad] or sound
    return records.read(sound, options)
