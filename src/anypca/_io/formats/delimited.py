"""CSV and its relatives, as spreadsheets, R and instruments save them."""

import csv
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

from anypca._data.text.words import rough_word_count
from anypca._io.cell_values import is_number_or_missing
from anypca._io.dataset import Dataset, numbered
from anypca._io.grid import packed
from anypca._io.layout.header import Header, NumberedRow, find_header, usual_width
from anypca._io.limits import check_table_size
from anypca._io.options import ReadOptions
from anypca._io.table import Block, table_of_rows
from anypca._io.text_stream import count_lines, format_suffix, open_text

SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars"}
_SAMPLED_ROWS = 200
# A wide table's layout is taken from fewer rows.
_LEAST_SAMPLED_ROWS, _SAMPLED_CELLS, _SAMPLED_CHARACTERS = 8, 20_000, 200_000
_CHARACTERS_IN_A_BLOCK = 1 << 18
_LONGEST_FIELD = 2**31 - 1
_COMMENT = re.compile(r"![A-Za-z]|##|#\s")


class Layout(NamedTuple):
    separator: str
    header: Header
    first_line: int  # of the data
    sample: list[NumberedRow]  # the first rows of data; one with a bad quote has no fields


def read_delimited(path: Path, options: ReadOptions) -> Dataset:
    csv.field_size_limit(_LONGEST_FIELD)  # a field may be a whole document
    notes: list[str] = []
    least_lines = count_lines(path)
    with open_text(path, options.encoding) as stream:
        head = first_lines(stream)
        if format_suffix(path) == ".txt" and is_prose(head, options):
            texts = [line.strip() for line in chain(head, stream) if line.strip()]
            notes.append("Each line is one document (--header reads the file as a table).")
            return Dataset(texts, numbered(len(texts)), notes=notes)
        separator, header, first_line, _ = find_layout(head, options, notes)
        if len(header.names) > 10:  # narrower tables may hold documents of many lines
            check_table_size(least_lines * len(header.names))
        blocks = _blocks("".join(head[first_line - 1 :]), stream, separator, first_line)
        dataset = table_of_rows(header, blocks, options, notes, commas_part=separator == ",")
    dataset._typed = dataset._typed and replace(dataset._typed, separator=separator)
    return dataset


def first_lines(lines: Iterable[str]) -> list[str]:
    """Enough to tell the layout from, beyond any comments above the table."""
    head, n_lines, n_characters = [], 0, 0
    for line in lines:
        head.append(line)
        if n_lines or (line.strip() and not _COMMENT.match(line)):
            n_lines, n_characters = n_lines + 1, n_characters + len(line)
        if n_lines >= _LEAST_SAMPLED_ROWS and n_characters >= _SAMPLED_CHARACTERS:
            break
    return head


def is_prose(lines: list[str], options: ReadOptions) -> bool:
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


def find_layout(head: list[str], options: ReadOptions, notes: list[str]) -> Layout:
    lines = _without_comments(head)
    separator = options.separator or _guess_separator(lines)
    records = _sample(lines, separator)
    if not records:
        raise ValueError("it is empty.")
    if not records[0][1]:
        raise _bad_quote(records[0][0])
    if separator != "," and usual_width([fields for _, fields in records]) > 1:
        called = (SEPARATORS | {" ": "spaces"}).get(separator, repr(separator))
        notes.append(f"Fields are separated by {called}.")
    header = find_header(records, options, notes, "line")
    sample = records[header.n_above :]
    return Layout(separator, header, sample[0][0] if sample else len(head) + 1, sample)


def _without_comments(lines: list[str]) -> list[str]:
    """Blanks those at the top. The last may be the header, unless it is one of GEO's."""
    is_other = (bool(line.strip()) and not _COMMENT.match(line) for line in lines)
    end = next((place for place, found in enumerate(is_other) if found), 0)
    end -= end > 0 and lines[end - 1].startswith("#")
    return ["\n"] * end + lines[end:]


def _bad_quote(line: int) -> ValueError:
    return ValueError(f"line {line} has a misplaced or unclosed quote (or see --separator).")


def _sample(lines: list[str], separator: str) -> list[NumberedRow]:
    records, n_cells = [], 0
    for line, fields in islice(split_records(lines, separator), _SAMPLED_ROWS):
        records.append((line, fields or []))
        n_cells += len(fields or [])
        if len(records) >= _LEAST_SAMPLED_ROWS and n_cells >= _SAMPLED_CELLS:
            break
    return records


def split_records(
    lines: Iterable[str], separator: str, first_line: int = 1, n_lines: float = np.inf
) -> Iterator[tuple[int, list[str] | None]]:
    """The rows that hold anything, with None for the fields of one that has a bad quote.

    The last is the one that starts within ``n_lines``.
    """
    # Strict, because an unclosed quote would otherwise swallow the rows after it.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    while reader.line_num < n_lines:
        line = first_line + reader.line_num
        try:
            fields = list(map(str.strip, next(reader)))
        except StopIteration:
            return
        except csv.Error:
            yield line, None
        else:
            if any(fields):
                yield line, fields


def _guess_separator(lines: list[str]) -> str:
    """Spaces also part a document's words, so they count only between numbers."""
    text = "".join(lines)
    evidence = {mark: _evidence(lines, mark) for mark in SEPARATORS if mark == "," or mark in text}
    best = max(evidence, key=evidence.__getitem__)
    if evidence[best][0] or not _evidence(lines, " ")[0]:
        return best
    fields = [one for _, row in _sample(lines, " ")[1:20] for one in row or ["a"]]
    return " " if 2 * sum(map(is_number_or_missing, fields)) >= len(fields) > 0 else best


def _evidence(lines: list[str], separator: str) -> tuple[bool, int, bool]:
    """A real separator gives many rows, the header among them, one width above 1."""
    rows = [fields for _, fields in _sample(lines, separator)]
    rows = rows[:-1] if rows and not rows[-1] else rows  # the lines may end within a document
    width = usual_width(rows)
    agreeing = sum(len(fields) == width for fields in rows)
    # Commas inside one column of sentences may agree by chance, but not on most rows.
    if width < 2 or 2 * agreeing <= len(rows):
        return False, 0, separator == ","
    return True, round(100 * agreeing / len(rows)), separator != ","


def _blocks(begun: str, stream: TextIO, separator: str, first_line: int) -> Iterator[Block]:
    """``begun`` holds whole lines, which were read before the stream's."""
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
            records = []
            for line, fields in split_records(lines, separator, first_line, n_lines):
                if fields is None:
                    raise _bad_quote(line)
                records.append((line, fields))
            yield np.array([line for line, _ in records], int), packed([row for _, row in records])
        first_line += n_lines


def _split_plainly(text: str, separator: str) -> Any:
    """Many times quicker than `split_records`. None if a quote hides a separator or a break."""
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
