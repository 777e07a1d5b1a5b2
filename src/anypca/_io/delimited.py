"""CSV and its relatives, as spreadsheets and R save them."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import pandas as pd

from anypca._data.text.words import rough_word_count
from anypca._io.cell_values import is_number_or_missing
from anypca._io.column_names import is_called_id
from anypca._io.column_roles import assign_roles
from anypca._io.dataset import Dataset, numbered
from anypca._io.limits import check_table_size
from anypca._io.options import ReadOptions
from anypca._io.text_stream import format_suffix, read_lines

SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars"}
_SAMPLED_ROWS = 200
_LONGEST_FIELD = 2**31 - 1

Record = tuple[int, list[str]]  # the line where it starts, and its fields


def read_delimited(path: Path, options: ReadOptions) -> Dataset:
    csv.field_size_limit(_LONGEST_FIELD)  # a field may be a whole document
    notes: list[str] = []
    lines = read_lines(path, options.encoding)
    if format_suffix(path) == ".txt" and _is_prose(lines, options):
        texts = [line.strip() for line in lines if line.strip()]
        notes.append("Each line is one document (--header reads the file as a table).")
        return Dataset(texts, numbered(len(texts)), notes=notes)
    separator, names, records = find_layout(lines, options, notes, whole=True)
    dataset = table_from_records(names, records, options, "." if separator == "," else None, notes)
    dataset._typed = dataset._typed and replace(dataset._typed, separator=separator)
    return dataset


def _is_prose(lines: list[str], options: ReadOptions) -> bool:
    """Whether the first line, and most of the others, are sentences and not fields."""
    as_table = options.header, options.separator, options.text, options.label, options.id
    if any(as_table) or options.transpose or options.wants_text is False:
        return False

    def is_sentence(line: str) -> bool:
        n_fields, parts = 1 + sum(map(line.count, ",;|")), line.split()
        n_numbers = sum(map(is_number_or_missing, parts))
        is_wordy = rough_word_count(line) >= max(3, 2.5 * n_fields)
        return is_wordy and "\t" not in line.strip() and 4 * n_numbers < len(parts)

    found = [is_sentence(line[:2000]) for line in islice(filter(str.strip, lines), _SAMPLED_ROWS)]
    return any(found[:1]) and 3 * sum(found) > 2 * len(found)


def table_from_records(
    names: list[str],
    records: list[Record],
    options: ReadOptions,
    decimal: str | None,
    notes: list[str],
    unit: str = "line",
) -> Dataset:
    for line, fields in records:
        if len(fields) < len(names) or any(fields[len(names) :]):
            raise ValueError(
                f"{unit} {line} has {len(fields)} field(s), but the header has {len(names)}: "
                + (
                    f"column {names[len(fields)]!r} is the first without one."
                    if len(fields) < len(names)
                    else f"column {len(names) + 1} has no name."
                )
            )
        if fields[: len(names)] == names:
            raise ValueError(f"{unit} {line} repeats the header. Remove it.")
    rows = [fields[: len(names)] for _, fields in records]
    cells = pd.DataFrame(rows, index=[line for line, _ in records], columns=names, dtype=object)
    kept = cells.columns != ""
    if not kept.all():
        cells = cells.loc[:, (kept := kept | (cells != "").any().to_numpy())]
    cells.columns = pd.Index(name_the_unnamed(cells.columns.tolist()))
    dataset = assign_roles(
        cells, options, decimal=options.decimal or decimal, notes=notes, unit=unit
    )
    if dataset._typed is not None:
        dataset._typed.fields.update(zip(cells.columns, kept.nonzero()[0].tolist(), strict=True))
    return dataset


def name_the_unnamed(names: list[str]) -> list[str]:
    """The first keeps its empty name, which marks row names."""
    return [name or (f"column_{place + 1}" if place else "") for place, name in enumerate(names)]


def find_layout(
    lines: list[str], options: ReadOptions, notes: list[str], *, whole: bool
) -> tuple[str, list[str], list[Record]]:
    """The separator, the columns' names and the rows of data.

    Unless the lines are the ``whole`` file, a row with a bad quote is kept, without fields.
    """
    separator = options.separator or _guess_separator(lines)
    sampled = [(line, row or []) for line, row in islice(split_records(lines, separator), 20)]
    if (width := _usual_width(sampled)) > 10:  # narrower tables may hold documents of many lines
        check_table_size(len(lines) * width)
    records: list[Record] = []
    for line, fields in split_records(lines, separator):
        if fields is None and (whole or not records):
            raise ValueError(f"line {line} has a misplaced or unclosed quote (or see --separator).")
        records.append((line, fields or []))
    if not records:
        raise ValueError("it is empty.")
    if separator != "," and _usual_width(records) > 1:
        called = (SEPARATORS | {" ": "spaces"}).get(separator, repr(separator))
        notes.append(f"Fields are separated by {called}.")
    return separator, *split_table(records, options, notes)


def split_table(
    records: list[Record], options: ReadOptions, notes: list[str]
) -> tuple[list[str], list[Record]]:
    """The columns' names and the rows of data, without any title."""
    if first := _first_table_row(records):
        notes.append(f"The table starts on line {records[first][0]}; what is above it is a title.")
    return _split_header(records[first:], options, notes)


def split_records(
    lines: Iterable[str], separator: str, first_line: int = 1
) -> Iterator[tuple[int, list[str] | None]]:
    """The rows that hold anything, with None for the fields of one that has a bad quote."""
    # Strict, because an unclosed quote would otherwise swallow the rows after it.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        line = first_line + reader.line_num
        try:
            fields = [field.strip() for field in next(reader)]
        except StopIteration:
            return
        except csv.Error:
            yield line, None
        else:
            if any(fields):
                yield line, fields


def _guess_separator(lines: list[str]) -> str:
    """Spaces also part a document's words, so they count only between numbers."""
    best = max(SEPARATORS, key=lambda mark: _evidence(lines, mark))
    if _evidence(lines, best)[0] or not _evidence(lines, " ")[0]:
        return best
    fields = [one for _, row in islice(split_records(lines, " "), 1, 20) for one in row or ["a"]]
    return " " if 2 * sum(map(is_number_or_missing, fields)) >= len(fields) > 0 else best


def _evidence(lines: list[str], separator: str) -> tuple[bool, int, bool]:
    """A real separator gives many rows, the header among them, one width above 1."""
    records = [
        (line, fields or [])
        for line, fields in islice(split_records(lines, separator), _SAMPLED_ROWS)
    ]
    width = _usual_width(records)
    agreeing = sum(len(fields) == width for _, fields in records)
    # Commas inside one column of sentences may agree by chance, but not on most rows.
    if width < 2 or 2 * agreeing <= len(records):
        return False, 0, separator == ","
    return True, agreeing, separator != ","


def _usual_width(records: list[Record]) -> int:
    widths = Counter(len(fields) for _, fields in records)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _first_table_row(records: list[Record]) -> int:
    """Title lines fill one cell, or are too short to be the header."""
    width = _usual_width(records)
    for place, (_, fields) in enumerate(records[:10]):
        filled = [field for field in fields if field]
        lone = len(filled) == 1 and bool(fields[0]) and width > 1
        if not (lone or len(fields) < width - 1) or all(map(is_number_or_missing, filled)):
            return place
    return 0


def _split_header(
    records: list[Record], options: ReadOptions, notes: list[str]
) -> tuple[list[str], list[Record]]:
    first, rest = records[0][1], records[1:]
    has_header = (
        _is_header(first, [row for _, row in rest[:_SAMPLED_ROWS]])
        if options.header is None
        else options.header
    )
    if not has_header:
        notes.append(
            "The first row holds numbers, so it is data and not a header (--header overrides this)."
        )
        return [f"column_{number}" for number in range(1, len(first) + 1)], records
    if options.header is None and 2 * sum(map(is_number_or_missing, first)) > len(first):
        notes.append("The first row is taken as a header of numbers (--no-header overrides this).")
    # R's write.table gives its row names no header field.
    if (
        rest
        and all(len(fields) == len(first) + 1 for _, fields in rest)
        and any(fields[-1] for _, fields in rest)
    ):
        first = ["", *first]
    return first, rest


def _is_header(fields: list[str], below: list[list[str]]) -> bool:
    def column(place: int) -> list[str]:
        return [row[place] for row in below if place < len(row)]

    words = [place for place, field in enumerate(fields) if not is_number_or_missing(field)]
    if len(fields) == len(words):
        return True
    # A label comes again in its column, and a column's name does not.
    if any(fields[place] not in column(place) for place in words if place):
        return True
    named_rows = below and len(set(column(0))) == len(below) and all(column(0))
    if named_rows and is_called_id(fields[0], is_first=True) and len(fields) > 1:
        counted = column(0) in ([str(n + k) for n in range(len(below))] for k in (0, 1))
        if fields[0] or counted or not all(map(is_number_or_missing, column(0))):
            return True
    # Numbered columns: pandas writes 0, 1, 2, ... and people write years.
    numbers = [int(field) for field in fields[1:] if field.isdecimal()]
    counts_up = len(numbers) == len(fields) - 1 > 1 and numbers == list(
        range(numbers[0], numbers[0] + len(numbers))
    )
    return counts_up and (not fields[0].isdecimal() or int(fields[0]) == numbers[0] - 1)
