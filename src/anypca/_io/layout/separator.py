"""Splitting lines into fields, and finding the separator that does so best."""

import csv
import math
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice

from anypca._io.cell_values import is_number_or_missing
from anypca._io.layout.header import NumberedRow, usual_width

SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars"}
# A wide table's layout is taken from fewer rows.
SAMPLED_ROWS, LEAST_SAMPLED_ROWS, _SAMPLED_CELLS = 200, 8, 20_000
_LONGEST_FIELD = 2**31 - 1


def split_rows(
    lines: Iterable[str],
    separator: str,
    first_line: int = 1,
    *,
    n_lines: float = math.inf,
    most_spanned: int | None = None,
) -> Iterator[NumberedRow]:
    """Yield the rows that start within ``n_lines`` and hold anything. A bad quote gives no fields.

    With ``most_spanned``, a quote must close within that many lines. One that does not costs its
    own line only, since those after it are read again.
    """
    csv.field_size_limit(_LONGEST_FIELD)  # a field may be a whole document
    source, line = iter(lines), first_line
    spanned, again = list[str](), deque[str]()

    def feed() -> Iterator[str]:
        while len(spanned) != most_spanned and (
            text := again.popleft() if again else next(source, "")
        ):
            spanned.append(text)
            yield text

    # Strict, because an unclosed quote would otherwise swallow the rows after it.
    leniently = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    new_reader = partial(leniently, strict=True)
    reader = new_reader(feed())
    while line < first_line + n_lines:
        try:
            fields = list(map(str.strip, next(reader)))
        except StopIteration:
            return
        except csv.Error:
            # Many programs quote nothing between tabs, so a field may begin with a quoted word.
            is_closed = separator == "\t" and len(spanned) == 1 and spanned[0].count('"') % 2 == 0
            yield line, [*map(str.strip, next(leniently(spanned)))] if is_closed else []
            while most_spanned and len(spanned) > 1:
                again.appendleft(spanned.pop())
            reader = new_reader(feed())
        else:
            if any(fields):
                yield line, fields
        line += len(spanned)
        spanned.clear()


def first_rows(lines: list[str], separator: str) -> list[NumberedRow]:
    rows, n_cells = [], 0
    for line, fields in islice(split_rows(lines, separator), SAMPLED_ROWS):
        rows.append((line, fields))
        n_cells += len(fields)
        if len(rows) >= LEAST_SAMPLED_ROWS and n_cells >= _SAMPLED_CELLS:
            break
    return rows


def guess_separator(lines: list[str]) -> str | None:
    """Return the one that makes the lines a table, if any does.

    Spaces also part a document's words, so they count only between numbers.
    """
    text = "".join(lines)
    agreement = {mark: _agreement(lines, mark) for mark in SEPARATORS if mark in text}
    if any(agreement.values()):
        return max(agreement, key=lambda mark: (agreement[mark], mark != ","))
    if not _agreement(lines, " "):
        return None
    fields = [field for _, row in first_rows(lines, " ")[1:20] for field in row or ["a"]]
    return " " if 2 * sum(map(is_number_or_missing, fields)) >= len(fields) > 0 else None


def _agreement(lines: list[str], separator: str) -> int:
    """Return the percentage of rows that have one width above 1, or 0 unless most do."""
    rows = [fields for _, fields in first_rows(lines, separator)]
    rows = rows[:-1] if rows and not rows[-1] else rows  # the lines may end within a document
    width = usual_width(rows)
    agreeing = sum(len(fields) == width for fields in rows)
    # Commas inside one column of sentences may agree by chance, but not on most rows.
    return 0 if width < 2 or 2 * agreeing <= len(rows) else round(100 * agreeing / len(rows))
