"""CSV and its relatives, as spreadsheets, R and instruments save them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from io import StringIO
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import pyarrow as pa
from pyarrow import compute

from anypca._io.dataset import Dataset, Record
from anypca._io.formats.prose import is_prose, prose_dataset
from anypca._io.layout.footer import first_word, footer_note, is_footer
from anypca._io.layout.header import Header, NumberedRow, find_header, usual_width
from anypca._io.layout.separator import (
    LEAST_SAMPLED_ROWS,
    SEPARATORS,
    first_rows,
    guess_separator,
    split_rows,
)
from anypca._io.limits import check_table_size
from anypca._io.options import ReadOptions
from anypca._io.table import (
    Block,
    as_block,
    check_names,
    name_the_unnamed,
    row_fault,
    table_of_rows,
)
from anypca._io.text_stream import count_lines, format_suffix, open_text

_SAMPLED_CHARACTERS = 200_000
_CHARACTERS_IN_A_BLOCK = 1 << 18
# How long a stream waits for a quote to close. A stray one must not hold up a feed of numbers.
_MOST_LINES_IN_A_DOCUMENT, _MOST_LINES_IN_A_LABEL = 10_000, 10
_COMMENT = re.compile(r"![A-Za-z]|##|#\s")


class Layout(NamedTuple):
    separator: str
    header: Header
    first_line: int  # of the data
    sample: list[NumberedRow]  # the first rows of data


def read_delimited(path: Path, options: ReadOptions) -> Dataset:
    notes: list[str] = []
    least_lines = count_lines(path)
    with open_text(path, options.encoding) as stream:
        head = first_lines(stream)
        if format_suffix(path) == ".txt" and is_prose(head, options):
            return prose_dataset(chain(head, stream), "--header reads the file as a table")
        separator, header, first_line, _ = find_layout(head, options, notes)
        if len(header.names) > 10:  # narrower tables may hold documents of many lines
            check_table_size(least_lines * len(header.names))
        blocks = _blocks("".join(head[first_line - 1 :]), stream, separator, first_line)
        return table_of_rows(header, blocks, options, notes, separator)


def first_lines(lines: Iterable[str]) -> list[str]:
    """Return enough lines to tell the layout from, beyond any comments above the table."""
    head, n_lines, n_characters = [], 0, 0
    for line in lines:
        head.append(line)
        if n_lines or (line.strip() and not _COMMENT.match(line)):
            n_lines, n_characters = n_lines + 1, n_characters + len(line)
        if n_lines >= LEAST_SAMPLED_ROWS and n_characters >= _SAMPLED_CHARACTERS:
            break
    return head


def find_layout(head: list[str], options: ReadOptions, notes: list[str]) -> Layout:
    lines = _without_comments(head)
    separator = options.separator or guess_separator(lines) or ","
    rows = first_rows(lines, separator)
    if not rows:
        raise ValueError("it is empty.")
    _check_quotes(rows[:1])
    if separator != "," and usual_width([fields for _, fields in rows]) > 1:
        called = (SEPARATORS | {" ": "spaces"}).get(separator, repr(separator))
        notes.append(f"Fields are separated by {called}.")
    header = find_header(rows, options, notes, "line")
    sample = rows[header.n_above :]
    return Layout(separator, header, sample[0][0] if sample else len(head) + 1, sample)


def _without_comments(lines: list[str]) -> list[str]:
    """Blank the comments at the top. The last may be the header, unless it is one of GEO's."""
    is_other = (bool(line.strip()) and not _COMMENT.match(line) for line in lines)
    end = next((place for place, found in enumerate(is_other) if found), 0)
    end -= end > 0 and lines[end - 1].startswith("#")
    return ["\n"] * end + lines[end:]


def _check_quotes(rows: list[NumberedRow]) -> None:
    for line, fields in rows:
        if not fields:
            raise ValueError(f"line {line} {row_fault(fields, [])}.")


def row_records(layout: Layout, options: ReadOptions, lines: Iterable[str]) -> Iterator[Record]:
    """Yield the rows one at a time. One that may be a footer is held back until another comes."""
    separator, header, first_line, sample = layout
    check_names(names := name_the_unnamed(header.names))
    has_documents = options.text is not None or any(
        len(field.split()) > 3 for _, fields in sample for field in fields
    )
    most = _MOST_LINES_IN_A_DOCUMENT if has_documents else _MOST_LINES_IN_A_LABEL
    body = islice(lines, first_line - 1, None)
    held: list[NumberedRow] = []
    labels = set[str]()  # the first cells that looked like a footer's, and were not
    for line, fields in split_rows(body, separator, first_line, most_spanned=most):
        could_end = fields and len(names) > 1 and first_word(fields) not in labels
        could_end = could_end and is_footer(fields)
        if could_end and all(first_word(fields) != first_word(row) for _, row in held):
            held.append((line, fields))
            continue
        labels.update(first_word(row) for _, row in held if any(row[1:]))
        for number, row in [*held, (line, fields)]:
            fault = row_fault(row, header.names)
            yield Record(number, dict(zip(names, row, strict=False)), fault)
        held = []
    for line, fields in held:
        yield Record(line, {}, footer_note(line, fields, "line"), is_footer=True)


def rows_dataset(layout: Layout, records: list[Record], options: ReadOptions) -> Dataset:
    """Return some of `row_records` as a table."""
    block = as_block([(record.line, [*record.cells.values()]) for record in records])
    dataset = table_of_rows(layout.header, [block], options, [], layout.separator)
    unused = dict.fromkeys(records[0].cells, "not fitted")  # such as after a last separator
    return replace(dataset, _roles=unused | dataset._roles)


def _blocks(begun: str, stream: TextIO, separator: str, first_line: int) -> Iterator[Block]:
    """Yield the rows many at a time: those of the whole lines ``begun``, then the stream's."""
    n_lines = 0

    def further() -> Iterator[str]:
        nonlocal n_lines
        while line := stream.readline():
            n_lines += 1
            yield line

    while text := begun or stream.read(_CHARACTERS_IN_A_BLOCK) + stream.readline():
        begun, text = "", text.removesuffix("\n")
        n_lines = text.count("\n") + 1
        if (rows := _split_plainly(text, separator)) is not None:
            offsets = np.frombuffer(rows.values.buffers()[1], np.int32)
            filled = np.flatnonzero(np.diff(offsets[rows.offsets.to_numpy()])).astype(np.int32)
            yield first_line + filled, rows if len(filled) == len(rows) else rows.take(filled)
        else:
            lines = chain(StringIO(text + "\n"), further())
            split = list(split_rows(lines, separator, first_line, n_lines=n_lines))
            _check_quotes(split)
            yield as_block(split)
        first_line += n_lines


def _split_plainly(text: str, separator: str) -> Any:
    """Return the rows faster than `split_rows`, unless a quote hides a separator or a break."""
    if separator == " ":
        return None
    rows = compute.split_pattern(compute.split_pattern(pa.array([text]), "\n").values, separator)
    cells = rows.values
    if '"' in text:
        quoted = cells.filter(compute.match_substring(cells, '"'))
        if not compute.all(compute.match_substring_regex(quoted, '^ *"[^"]*"$')).as_py():
            return None
        cells = compute.ascii_trim(cells, ' "')
    if not text.isascii() or any(blank in text for blank in {*" \t"} - {separator}):
        cells = compute.utf8_trim_whitespace(cells)
    return pa.ListArray.from_arrays(rows.offsets, cells)
