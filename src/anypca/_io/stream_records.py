"""Splitting a stream of lines into records, one at a time and in constant memory."""

import csv
import json
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from anypca._io.cell_values import as_cell
from anypca._io.delimited import SEPARATORS, find_layout, name_the_unnamed, split_records
from anypca._io.options import ReadOptions

LONGEST_LINE = 1 << 24
_SAMPLED_LINES = 200
_MOST_LINES_IN_A_FIELD = 10_000
# Bytes that the encoding does not allow are read as these, so that only their line is lost.
_UNDECODED = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class Record:
    line: int
    cells: dict[str, str]
    fault: str | None = None
    value: Any = None  # the document or the numbers, if they are parsed already


@dataclass(frozen=True)
class Records:
    items: Iterator[Record]
    n_sampled: int  # how many of the first items can be had without waiting for input
    decimal: str | None  # None if it could be either mark
    notes: list[str]


def open_records(
    lines: Iterator[str], form: str | None, options: ReadOptions, *, live: bool
) -> Records:
    """A ``live`` input may be slow to send more, so its layout is taken from its first lines."""
    head = [] if live else list(islice(lines, _SAMPLED_LINES))
    while not _has_a_row(head, form) and (line := next(lines, None)) is not None:
        head.append(line)
    filled = [line for line in head if line.strip()]
    form = form or _guess_form(filled)
    numbered = enumerate(chain(head, lines), start=1)
    if form == "jsonl":
        return Records(_checked(_json_records(numbered)), len(filled), ".", [])
    items: Iterator[Record]
    if form == "text":
        items = (
            Record(number, {"text": line.strip()}) for number, line in numbered if line.strip()
        )
        return Records(
            _checked(items),
            len(filled),
            ".",
            ["Each line is one document (--format overrides this)."],
        )
    notes: list[str] = []
    separator, names, sample = find_layout(head, options, notes, whole=False)
    if len(set(filter(None, names))) < len(list(filter(None, names))):
        raise ValueError("the header names a column twice. Rename one.")
    first_line = sample[0][0] if sample else len(head) + 1
    rest = islice(chain(head, lines), first_line - 1, None)
    # Only documents span lines. Among numbers, a stray quote must not swallow the rows after it.
    spans = options.text is not None or any(
        len(field.split()) > 3 for _, row in sample for field in row
    )
    items = _csv_records(rest, first_line, separator, name_the_unnamed(names), spans)
    decimal = options.decimal or ("." if separator == "," else None)
    return Records(_checked(items), max(1, len(sample)), decimal, notes)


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
        if isinstance(value, list):
            value = {f"column_{place}": item for place, item in enumerate(value, start=1)}
        if isinstance(value, dict):
            yield Record(number, {key.strip(): as_cell(item) for key, item in value.items()})
        else:
            yield Record(number, {}, "it is not a whole JSON object")


def _csv_records(
    lines: Iterator[str], first_line: int, separator: str, names: list[str], spans: bool
) -> Iterator[Record]:
    csv.field_size_limit(LONGEST_LINE)
    for number, fields in _rows(enumerate(lines, first_line), separator, spans):
        if fields is None:
            yield Record(number, {}, "it has a misplaced or unclosed quote")
        elif len(fields) < len(names) or any(fields[len(names) :]):
            yield Record(
                number, {}, f"it has {len(fields)} field(s), but the header has {len(names)}"
            )
        else:
            yield Record(number, dict(zip(names, fields, strict=False)))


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
