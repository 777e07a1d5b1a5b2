"""Splitting a stream of lines into records, one at a time and in constant memory."""

import csv
import json
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np

from anypca._io.cell_values import as_cell
from anypca._io.dataset import Dataset, LocatedError, numbered
from anypca._io.formats.delimited import SEPARATORS, Layout, find_layout, split_records
from anypca._io.formats.json_lines import grid_of_objects
from anypca._io.grid import packed
from anypca._io.layout.footer import first_word, footer_note, is_footer
from anypca._io.options import ReadOptions
from anypca._io.table import name_the_unnamed, table_dataset, table_of_rows
from anypca._io.text_stream import wrong_encoding

LONGEST_LINE = 1 << 24
_SAMPLED_OBJECTS = 200
_MOST_LINES_IN_A_FIELD = 10_000
_UTF_16 = "\udcff\udcfe", "\udcfe\udcff"  # its first bytes, read as UTF-8
# Bytes that the encoding does not allow are read as these, so that only their line is lost.
_UNDECODED = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class Record:
    line: int
    cells: dict[str, str]
    fault: str | None = None
    value: Any = None  # the document or the numbers, if they are parsed already
    is_array: bool = False
    is_footer: bool = False  # its fault is then a note, and no error


@dataclass(frozen=True)
class Records:
    items: Iterator[Record]
    n_sampled: int  # how many of the first items can be had without waiting for input
    decimal: str | None  # None if it could be either mark
    notes: list[str]
    read: Callable[[list[Record], ReadOptions], Dataset]  # some of them, as a file of their own


def open_records(
    head: list[str], lines: Iterator[str], form: str | None, options: ReadOptions
) -> Records:
    """More lines than the ``head`` may be slow to come. The form "txt" is a table or documents."""
    while not _has_a_row(head, form) and (line := next(lines, None)) is not None:
        head.append(line)
    filled = [line for line in head if line.strip()]
    if filled and (filled[0].count("\0") > len(filled[0]) / 4 or filled[0].startswith(_UTF_16)):
        raise wrong_encoding(options.encoding)
    if form == "txt" or (form is None and _guess_form(filled) == "text"):
        form = "csv" if _is_a_table(head, options) else "text"
    form = form or _guess_form(filled)
    in_order = enumerate(chain(head, lines), start=1)
    if form == "jsonl":
        n_objects = min(len(filled), _SAMPLED_OBJECTS)
        return Records(_checked(_json_records(in_order)), n_objects, ".", [], _read_objects)
    items: Iterator[Record]
    if form == "text":
        items = (Record(number, {"text": own.strip()}) for number, own in in_order if own.strip())
        notes = ["Each line is one document (--format overrides this)."]
        return Records(_checked(items), len(filled), ".", notes, _read_lines)
    notes = []
    layout = separator, header, first_line, sample = find_layout(head, options, notes)
    if len(set(filter(None, header.names))) < len(list(filter(None, header.names))):
        raise ValueError("the header names a column twice. Rename one.")
    rest = islice(chain(head, lines), first_line - 1, None)
    # Only documents span lines. Among numbers, a stray quote must not swallow the rows after it.
    spans = options.text is not None or any(
        len(field.split()) > 3 for _, row in sample for field in row
    )
    items = _csv_records(rest, first_line, separator, name_the_unnamed(header.names), spans)
    decimal = options.decimal or ("." if separator == "," else None)
    # A last row that may be a footer is held back until another comes.
    ready = [row for _, row in split_records(head[first_line - 1 :], separator)]
    n_ready = len(ready) - sum(bool(row) and is_footer(row or []) for row in ready)
    return Records(_checked(items), max(1, n_ready), decimal, notes, partial(_read_rows, layout))


def _read_objects(records: list[Record], options: ReadOptions) -> Dataset:
    grid = grid_of_objects((one.line, one.cells) for one in records)
    return table_dataset(grid, options, [], commas_part=True)


def _read_lines(records: list[Record], _options: ReadOptions) -> Dataset:
    return Dataset(
        [one.cells["text"] for one in records], numbered(len(records)), _roles={"text": ""}
    )


def _read_rows(layout: Layout, records: list[Record], options: ReadOptions) -> Dataset:
    rows = (
        np.array([one.line for one in records]),
        packed([[*one.cells.values()] for one in records]),
    )
    dataset = table_of_rows(layout.header, [rows], options, [], commas_part=layout.separator == ",")
    unused = dict.fromkeys(records[0].cells, "not fitted")  # such as after a last separator
    return replace(dataset, _roles=unused | dataset._roles)


def _is_a_table(head: list[str], options: ReadOptions) -> bool:
    """Whether `fit` would find numbers or ordered answers in these lines."""
    try:
        separator, header, _, sample = find_layout(head, options, [])
        whole = [(line, row) for line, row in sample if len(row) == len(header.names)]
        if len(header.names) < 2 or 2 * len(whole) <= len(sample):
            return False
        block = np.array([line for line, _ in whole]), packed([row for _, row in whole])
        dataset = table_of_rows(header, [block], options, [], commas_part=separator == ",")
    except LocatedError:
        return True
    except ValueError:
        return False
    if dataset._is_text:
        return options.text is not None
    return bool((dataset.X.dtypes != np.dtype(object)).any())


def _has_a_row(head: list[str], form: str | None) -> bool:
    filled = [line for line in head if line.strip("".join(SEPARATORS) + " \n")]
    if not filled or form in ("jsonl", "text") or (form is None and filled[0].lstrip()[0] in "{["):
        return bool(filled)
    with_fields = sum(
        any(mark in line.strip().strip(mark) for mark in SEPARATORS) for line in filled
    )
    return with_fields >= 2 or len(filled) >= 5 or (form is None and _guess_form(filled) == "text")


def _guess_form(filled: list[str]) -> str:
    if not filled or filled[0].lstrip()[0] in "{[":
        return "jsonl"
    longest = [max(len(part.split()) for part in re.split(r"[\t;,|]", line)) for line in filled[:5]]
    wordy = (
        len(longest) > 1
        and min(longest) >= 2
        and 2 * sum(count >= 4 for count in longest) > len(longest)
    )
    return "text" if wordy else "csv"


def _json_records(numbered: Iterable[tuple[int, str]]) -> Iterator[Record]:
    for number, line in numbered:
        if not line.strip():
            continue
        try:
            value = json.loads(line)
        except (ValueError, RecursionError):
            value = None
        if is_array := isinstance(value, list):
            value = {f"column_{place}": item for place, item in enumerate(value, start=1)}
        if isinstance(value, dict):
            cells = {key.strip(): as_cell(item) for key, item in value.items()}
            yield Record(number, cells, is_array=is_array)
        else:
            yield Record(number, {}, "it is not a whole JSON object")


def _csv_records(
    lines: Iterator[str], first_line: int, separator: str, names: list[str], spans: bool
) -> Iterator[Record]:
    csv.field_size_limit(LONGEST_LINE)

    def record(number: int, fields: list[str] | None) -> Record:
        if fields is None:
            return Record(number, {}, "it has a misplaced or unclosed quote")
        if len(fields) < len(names) or any(fields[len(names) :]):
            fault = f"it has {len(fields)} field(s), but the header has {len(names)}"
            return Record(number, {}, fault)
        if fields[0] == names[0] and name_the_unnamed(fields[: len(names)]) == names:
            return Record(number, {}, "it repeats the header")
        return Record(number, dict(zip(names, fields, strict=False)))

    held: list[tuple[int, list[str]]] = []
    labels = set[str]()  # the first cells that looked like a footer's, and were not
    for number, fields in _rows(enumerate(lines, first_line), separator, spans):
        could_end = (
            fields and len(names) > 1 and first_word(fields) not in labels and is_footer(fields)
        )
        if fields and could_end and all(first_word(fields) != first_word(row) for _, row in held):
            held.append((number, fields))
            continue
        labels.update(first_word(row) for _, row in held if any(row[1:]))
        yield from (record(*one) for one in [*held, (number, fields)])
        held = []
    for number, row in held:
        yield Record(number, {}, footer_note(number, row, "line"), is_footer=True)


def _rows(
    numbered: Iterator[tuple[int, str]], separator: str, spans: bool
) -> Iterator[tuple[int, list[str] | None]]:
    """A quote that never closes costs its own line only: those after it are read again."""
    again: deque[tuple[int, str]] = deque()

    def take() -> tuple[int, str] | None:
        return again.popleft() if again else next(numbered, None)

    while first := take():
        rows = list(split_records([first[1]], separator, first[0]))
        if spans and rows and rows[0][1] is None:
            held, n_quotes = [first], first[1].count('"')
            while n_quotes % 2 and len(held) < _MOST_LINES_IN_A_FIELD and (more := take()):
                held.append(more)
                n_quotes += more[1].count('"')
            rows = list(islice(split_records([line for _, line in held], separator, first[0]), 1))
            if rows[0][1] is None:
                again.extendleft(reversed(held[1:]))
        yield from rows


def _checked(records: Iterable[Record]) -> Iterator[Record]:
    for record in records:
        if _UNDECODED.search("".join(record.cells.values())):
            yield Record(record.line, {}, "it is in another encoding: name that with --encoding")
        else:
            yield record
