"""The lines of a stream as records, one at a time and in constant memory."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice, tee
from pathlib import Path
from typing import Any, NamedTuple

from anypca._io.dataset import Dataset, Record
from anypca._io.formats.delimited import find_layout, first_lines, row_records, rows_dataset
from anypca._io.formats.json_lines import json_dataset, json_records
from anypca._io.formats.prose import is_prose, prose_dataset
from anypca._io.layout.separator import SAMPLED_ROWS, SEPARATORS
from anypca._io.options import ReadOptions
from anypca._io.text_stream import open_text, wrong_encoding

_LONGEST_LINE = 1 << 24
# Bytes that the encoding does not allow are read as these, so that only their line is lost.
_UNDECODED = re.compile("[\udc80-\udcff]")


class Records(NamedTuple):
    items: Iterator[Record]
    sample: list[Record]  # the sound ones among the first
    read: Callable[[list[Record], ReadOptions], Dataset]  # some of them, as a file of their own
    decimal: str | None  # None if it could be either mark
    notes: list[str]


def open_records(data: Path, form: str | None, options: ReadOptions) -> Records:
    """Return the records of a file, or of "-". The form "txt" is a table or documents."""
    batches = _batches(data, options.encoding)
    head, later = next(batches), chain.from_iterable(batches)
    while not (settled := _settled_form(head, form, options)) and (line := next(later, None)):
        head.append(line)
    if _UNDECODED.search(next(filter(str.strip, head), "")):
        raise wrong_encoding(options.encoding)
    form = settled or form
    parse: Callable[[Iterable[str]], Iterator[Record]]
    read: Callable[[list[Record], ReadOptions], Dataset]
    decimal: str | None = "."
    notes, n_sampled = list[str](), None
    if form == "jsonl":
        parse, read, n_sampled = json_records, json_dataset, SAMPLED_ROWS
    elif form == "text":
        parse, read = _document_records, _documents_dataset
    else:
        layout = find_layout(head, options, notes)
        parse, read = partial(row_records, layout, options), partial(rows_dataset, layout)
        decimal = options.decimal or ("." if layout.separator == "," else None)
    ahead, items = tee(map(_decoded, parse(chain(head, later))))
    sample = [
        record for record in map(_decoded, islice(parse(head), n_sampled)) if not record.fault
    ]
    return Records(items, sample or [_first_sound(ahead)], read, decimal, notes)


def _batches(data: Path, encoding: str) -> Iterator[list[str]]:
    """Yield the lines that can be had without waiting, and then one line at a time."""
    source = sys.stdin.fileno() if str(data) == "-" else data
    with open_text(source, encoding, "surrogateescape") as text:

        def lines() -> Iterator[str]:
            while line := text.readline(_LONGEST_LINE):
                if len(line) == _LONGEST_LINE:
                    raise ValueError(f"The input has a line of over {_LONGEST_LINE:,} characters.")
                yield line

        buffer: Any = text.buffer
        yield first_lines(islice(lines(), None if data.is_file() else buffer.peek(1).count(b"\n")))
        yield from ([line] for line in lines())


def _settled_form(head: list[str], form: str | None, options: ReadOptions) -> str | None:
    """Return the input's form, or None while too few lines have come to read it by."""
    filled = [line for line in head if line.strip("".join(SEPARATORS) + " \n")]
    if not filled:
        return None
    if form in ("jsonl", "text"):
        return form
    if form is None and filled[0].lstrip()[:1] in "{[":
        return "jsonl"
    # A pipe's first line alone could be a title.
    if (form == "txt" or (form is None and len(filled) > 1)) and is_prose(head, options):
        return "text"
    with_fields = sum(
        any(mark in line.strip().strip(mark) for mark in SEPARATORS) for line in filled
    )
    return "csv" if with_fields >= 2 or len(filled) >= 5 else None


def _document_records(lines: Iterable[str]) -> Iterator[Record]:
    texts = enumerate(map(str.strip, lines), start=1)
    return (Record(number, {"text": text}) for number, text in texts if text)


def _documents_dataset(records: list[Record], _options: ReadOptions) -> Dataset:
    return prose_dataset((record.cells["text"] for record in records), "--format overrides this")


def _decoded(record: Record) -> Record:
    if _UNDECODED.search("".join(record.cells.values())):
        return Record(record.line, {}, "is in another encoding: name that with --encoding")
    return record


def _first_sound(records: Iterator[Record]) -> Record:
    """Return the first record without a fault, waiting for it if need be."""
    faults = []
    for record in islice(records, SAMPLED_ROWS):
        if not record.fault:
            return record
        faults.append(f"line {record.line} {record.fault}.")
    raise ValueError(faults[0] if faults else "there are no rows.")
