"""Opening a pipe or any file as a stream of records, whose columns its first ones decide."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from anypca._data.answers import plain_label
from anypca._data.centred import dense
from anypca._io.dataset import Dataset, LocatedError
from anypca._io.formats.delimited import first_lines
from anypca._io.options import ReadOptions
from anypca._io.read import backed_if_possible, has_reader, read_dataset
from anypca._io.stream_columns import StreamColumns
from anypca._io.stream_records import LONGEST_LINE, Record, Records, open_records
from anypca._io.text_stream import format_suffix, open_text

# The records, their columns and what was assumed.
Opened = tuple[Iterator[Record], StreamColumns, list[str]]

_SUFFIXES = {".csv": "csv", ".tsv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".txt": "txt"}
_OTHER_COLUMNS = "the checkpoint was made from other columns. Use a new checkpoint."
_ROWS_AT_ONCE = 64
_MOST_BAD_FIRST_LINES = 200


def open_stream(
    data: Path, form: str | None, options: ReadOptions, saved: StreamColumns | None
) -> Opened:
    """``saved`` is a checkpoint's."""
    form = form or _SUFFIXES.get(format_suffix(data))
    turns_or_picks = options.transpose or options.sheet or options.layer or options.feature_file
    if turns_or_picks and str(data) == "-":
        raise ValueError("A pipe takes no --transpose, --sheet, --layer or --feature-file.")
    if saved is not None:
        kept = saved.reading.get("missing", [])
        options = replace(options, missing=options.missing or tuple(kept))
        if set(options.missing) != set(kept):
            raise ValueError("The checkpoint was made with other codes for gaps: drop --missing.")
    was_turned = saved is not None and saved.reading.get("transposed") and data.is_file()
    if not (turns_or_picks or was_turned or (form is None and has_reader(data))):
        try:
            opened = _open_lines(data, form, options, saved)
            if not opened[1].reading.get("transposed"):
                return opened
            if not (data.is_file() and has_reader(data)):
                raise ValueError(
                    "it has a row for each feature. Name its file, or pass --no-transpose."
                )
        except ValueError as error:
            raise ValueError(f"{'standard input' if str(data) == '-' else data}: {error}") from None
    options = replace(options, transpose=True) if was_turned else options
    dataset = read_dataset(data, backed_if_possible(data, options))
    try:
        return _open_whole(dataset, options, saved)
    except ValueError as error:
        raise ValueError(f"{data}: {error}") from None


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
    records = (Record(int(line), {"row": name}, value=own) for line, name, own in rows)
    return records, columns, dataset.notes


def _as_numbers(table: pd.DataFrame, words: Mapping[str, Mapping[str, float]]) -> Any:
    ranked = {
        str(name): column.astype(object).map(plain_label).map(words[str(name)])
        for name, column in table.select_dtypes(exclude="number").items()
    }
    return table.assign(**ranked).to_numpy(np.float64)


def _batches(data: Path, encoding: str) -> Iterator[list[str]]:
    """First the lines that can be had without waiting, and then one line at a time."""
    source = sys.stdin.fileno() if str(data) == "-" else data
    with open_text(source, encoding, "surrogateescape") as text:

        def lines() -> Iterator[str]:
            while line := text.readline(LONGEST_LINE):
                if len(line) == LONGEST_LINE:
                    raise ValueError(f"The input has a line of over {LONGEST_LINE:,} characters.")
                yield line

        buffer: Any = text.buffer
        yield first_lines(islice(lines(), None if data.is_file() else buffer.peek(1).count(b"\n")))
        yield from ([line] for line in lines())


def _open_lines(
    data: Path, form: str | None, options: ReadOptions, saved: StreamColumns | None
) -> Opened:
    batches = _batches(data, options.encoding)
    records = open_records(next(batches), chain.from_iterable(batches), form, options)
    sample = list(islice(records.items, records.n_sampled))
    while (
        all(one.fault for one in sample)
        and len(sample) < _MOST_BAD_FIRST_LINES
        and (more := next(records.items, None))
    ):
        sample.append(more)
    if all(one.fault for one in sample):
        raise ValueError(
            f"line {sample[0].line}: {sample[0].fault}." if sample else "there are no rows."
        )
    columns, notes = saved, records.notes
    if columns is None or options.text or options.ignore or options.use:
        dataset = _as_dataset(sample, records, options)
        chosen = StreamColumns.of(dataset, options.order, records.decimal)
        if saved is not None and (chosen.numbers, chosen.text) != (saved.numbers, saved.text):
            raise ValueError(_OTHER_COLUMNS)
        columns, notes = saved or chosen, notes + dataset.notes
    return chain(sample, records.items), columns, notes


def _as_dataset(sample: list[Record], records: Records, options: ReadOptions) -> Dataset:
    """As `fit` would read these rows, but for those with a cell that it would refuse."""
    good = [one for one in sample if not one.fault]
    if good[0].is_array:  # which all have the first one's length
        good = [one for one in good if len(one.cells) == len(good[0].cells)]
    for _ in range(_MOST_BAD_FIRST_LINES):
        try:
            return records.read(good, options)
        except LocatedError as error:
            if len(good) == 1 or error.column is None:
                raise
            bad = good[error.row].cells.get(error.column)
            good = [one for one in good if one.cells.get(error.column) != bad] or good
    return records.read(good, options)
