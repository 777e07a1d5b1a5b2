"""What lies above a table's data: titles, and one or more rows of names."""

import re
from collections import Counter
from itertools import pairwise
from string import ascii_uppercase
from typing import NamedTuple

import numpy as np

from anypca._data.answers import is_answer_word, is_no_answer, plain_label
from anypca._data.source import unique_names
from anypca._data.text.words import rough_word_count
from anypca._io.cell_values import (
    MISSING_AMONG_NUMBERS,
    YES_NO,
    is_like_a_number,
    is_missing,
    is_number_or_missing,
    plain_number,
)
from anypca._io.column_names import is_called_id
from anypca._io.dataset import column_names
from anypca._io.options import ReadOptions

Row = list[str]
NumberedRow = tuple[int, Row]  # the line where it starts, and its fields

_MOST_TITLE_ROWS = 30
_HEADING = re.compile(r"(?i)(please (tell|describe|explain|share)|(text|body|content) of)\b")
_QUALTRICS_ROW = '{"ImportId"'
_NO_NAMES = {"", "response", "open-ended response"}  # in SurveyMonkey's second row


class Header(NamedTuple):
    names: Row  # one for each field
    n_above: int  # the records before the first row of data
    n_rows: int  # of names


def find_header(
    records: list[NumberedRow], options: ReadOptions, notes: list[str], unit: str
) -> Header:
    """From a table's first records."""
    rows = [fields for _, fields in records]
    if start := _n_title_rows(rows, options):
        notes.append(
            f"The table starts on {unit} {records[start][0]}; what is above it is a title."
        )
    first, below = rows[start], [row for row in rows[start + 1 :] if row]
    if not (_is_header(first, below, options) if options.header is None else options.header):
        notes.append("The first row is read as data, and not as names (--header overrides this).")
        return Header(column_names(len(first)), start, 0)
    n_numbers = sum(map(is_number_or_missing, filter(None, first)))
    if options.header is None and 2 * n_numbers > len(first):
        notes.append("The first row is taken as a header of numbers (--no-header overrides this).")
    # R's write.table gives its row names no header field.
    if below and all(len(row) == len(first) + 1 for row in below) and any(row[-1] for row in below):
        first = ["", *first]
    below = rows[start + 1 :]
    n_more = _n_further_headers(first, below, options)
    if n_more:
        notes.append(
            f"The first {n_more + 1} rows are the header, and the data follow them "
            "(--header makes it one row)."
        )
        first = _joined_names(first, below[:n_more])
    return Header(first, start + 1 + n_more, 1 + n_more)


def usual_width(rows: list[Row]) -> int:
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _has_model_columns(row: Row, options: ReadOptions) -> bool:
    wanted = options.model_columns
    return bool(wanted) and wanted <= {field.casefold() for field in row}


def _n_title_rows(rows: list[Row], options: ReadOptions) -> int:
    """A title fills one cell, or is too short to be the header, or has a fuller header below it."""
    width = usual_width(rows)
    for place, row in enumerate(rows[:_MOST_TITLE_ROWS]):
        n_filled = sum(map(bool, row))
        if all(map(is_number_or_missing, row)) or _has_model_columns(row, options):
            return place
        if (n_filled == 1 and row[0] and width > 1) or len(row) < width - 1:
            continue
        is_padded = n_filled < width and all(row[:n_filled])
        fuller = (
            k for k, fields in enumerate(rows) if k > place and sum(map(bool, fields)) > n_filled
        )
        if not is_padded or (k := next(fuller, 0)) not in range(1, _MOST_TITLE_ROWS):
            return place
        # Unlike a second row of names, which leaves the first columns to the row above.
        if not all(rows[k][1:n_filled]) or not _is_like_names(rows[k], rows[k + 1 :]):
            return place
    return 0


def _is_like_names(row: Row, below: list[Row]) -> bool:
    return _is_an_axis(row, below) or _is_unlike(row, below, ReadOptions(), [])


def _cells_at(rows: list[Row], place: int) -> Row:
    return [row[place] for row in rows if place < len(row)]


def _is_header(fields: Row, below: list[Row], options: ReadOptions) -> bool:
    if _has_model_columns(fields, options):
        return True
    wanted = options.model_columns
    if wanted and all(re.fullmatch(r"column_\d+", name) for name in wanted):
        return False
    words = [place for place, field in enumerate(fields) if not is_number_or_missing(field)]
    named = {options.text, options.label, options.id, options.fitted and options.fitted.text}
    others = [row for row in below if row != fields]  # a header may be repeated
    votes = {k: _likeness(fields, others, k) for k in words[:200]}
    if any(fields[k] in _cells_at(others, k) for k in votes if votes[k] > 0) or _has_like_numbers(
        fields, others
    ):
        # Among names that never come again, the first is unlike the rest whether or not it is data.
        votes |= {k: max(votes[k], 0) for k in votes if _is_a_name(fields[k], _cells_at(others, k))}
    if sum(votes.values()) > 0 and named.isdisjoint(fields):
        return False
    if len(fields) == len(words) or any(vote < 0 for k, vote in votes.items() if k):
        return True
    names = _cells_at(below, 0)
    named_rows = below and len(set(names)) == len(below) and all(names)
    if named_rows and is_called_id(fields[0], is_first=True) and len(fields) > 1:
        counted = names in ([str(n + k) for n in range(len(below))] for k in (0, 1))
        if fields[0] or counted or not all(map(is_number_or_missing, names)):
            return True
    return _is_an_axis(fields, below)


def _is_a_name(field: str, column: Row) -> bool:
    """Whether it could be one more of a column of words that are mostly distinct."""
    are_names = 2 * len(set(column)) > len(column) and not any(map(is_like_a_number, column))
    return are_names and not is_called_id(field, is_first=True)


def _has_like_numbers(fields: Row, below: list[Row]) -> bool:
    """Whether most of its numbers lie within their columns' ranges, and they are no axis."""
    places = [k for k, field in enumerate(fields[:200]) if _numbers([field])]
    own, *others = ([row[k] for k in places if k < len(row)] for row in [fields, *below])
    columns = (_numbers(_cells_at(below, k)) or [np.nan] for k in places)
    n_within = sum(min(c) <= x <= max(c) for x, c in zip(_numbers(own), columns, strict=True))
    return 2 * n_within > len(places) and not (len(own) > 1 and _is_an_axis(own, others))


def _likeness(row: Row, below: list[Row], place: int) -> int:
    """Positive if the field is like the cells below it, and negative if it is like a name."""
    field, column = row[place], _cells_at(below, place)
    cells = [cell for cell in column if not is_missing(cell)]
    if is_answer_word(field) and any(map(is_answer_word, cells)):
        return 1
    is_lettered = len(row) > 2 and "".join(row).upper() == ascii_uppercase[: len(row)]
    if field in cells:
        # A ticked box may hold its column's name. The boxes then share their word for no tick.
        unticked = set(cells) - {field}
        is_box = len(unticked) < 2 and all(
            field in cell or cell.lower() in YES_NO or any(own.count(cell) > 1 for own in below)
            for cell in unticked
        )
        return int((not is_box or row.count(field) > 1) and not is_lettered)
    if is_like_a_number(field):
        return 0
    # Above its answers, a question ends as few of them do.
    asks = field[-1] in "?:" and 5 * sum(cell[-1] == field[-1] for cell in cells) < len(cells)
    asks = asks or (len(row) == 1 and _HEADING.match(field) is not None)
    is_sentence = rough_word_count(field) >= (2 if field[-1] in ".!" else 4) and not asks
    is_of_text = not column or 2 * sum(rough_word_count(own) > 3 for own in {*cells}) > len(cells)
    is_numbered = re.sub(r"\d+", "0", field) in {re.sub(r"\d+", "0", cell) for cell in cells}
    return 1 if is_sentence and is_of_text else 0 if is_numbered else -1


def _numbers(row: Row) -> list[float]:
    """Those after any name of the row."""
    found = (plain_number(field.replace(",", "."), ".") for field in row)
    return [number for number in found if number is not None]


def _is_monotonic(numbers: list[float]) -> bool:
    return len({np.sign(b - a) for a, b in pairwise(numbers)} - {0}) == 1 and (
        len(set(numbers)) == len(numbers)
    )


@np.errstate(all="ignore")  # numbers near the largest overflow
def _is_an_axis(fields: Row, below: list[Row]) -> bool:
    """Whether a row of numbers names its columns, as years, wavelengths or 0, 1, 2 do."""
    numbers = _numbers(fields)
    if len(numbers) < len(fields) - 1 or not _is_monotonic(numbers) or np.isinf(numbers).any():
        return False
    steps, others = np.diff(numbers), [_numbers(row) for row in below]
    if len(fields) > 2 and (steps == 1).all() and all(map(str.isdecimal, fields[1:])):
        return True
    values = np.array([number for row in others for number in row])
    if not len(values):
        return False
    if all(1800 <= number <= 2100 and number % 1 == 0 for number in numbers):
        return bool(np.mean((values >= 1800) & (values <= 2100)) < 0.5)
    if len(numbers) >= 8 and 2 * sum(map(_is_monotonic, others)) < len(others):
        return True
    ratios = np.divide(numbers[1:], numbers[:-1]) if min(numbers) > 0 else [0, 1]
    if len(numbers) >= 4 and np.allclose(ratios, ratios[0], 0.1) and not 0.6 < ratios[0] < 1.5:
        return True  # such as doses
    is_even = len(numbers) >= 3 and np.allclose(steps, steps[0], 0.05)
    return bool(
        is_even and len(others) > 1 and not values.min() <= np.median(numbers) <= values.max()
    )


def _n_further_headers(names: Row, below: list[Row], options: ReadOptions) -> int:
    """Such as a form's questions, units, or the second level of pandas' names."""
    for place, row in enumerate(below[:2]):
        if any(field.startswith(_QUALTRICS_ROW) for field in row):
            return place + 1
    had_one = options.fitted is not None and options.fitted.header_rows == 1
    if options.header or options.transpose or had_one or len(below) < 2 or not below[0]:
        return 0
    second, rest = below[0], [row for row in below[1:] if row]
    # A few new rows are too few to tell by, but the model knows its columns.
    is_new = options.model_columns and not _has_model_columns(names, options)
    if is_new and _has_model_columns(_joined_names(names, [second]), options) and any(below[1][1:]):
        return 1
    if options.label is not None and second[0].casefold() == options.label.casefold():
        return 0  # the labels of a table on its side
    filled = [name for name in names[1:] if name]
    completes = len(set(filled)) < len(filled) or any(
        lower and not name for name, lower in zip(names[1:], second[1:], strict=False)
    )
    if completes and not second[0] and all(row[0] for row in rest):
        return 1 + (len(rest) > 1 and not any(rest[0][1:]))  # pandas adds its index's name
    if second[0] and len(set(second[1:]) - {""}) == 1 and second[0] not in names[:1] + second[1:]:
        return 0  # a named row with one word throughout, such as "ND" for not detected
    # Beside no name and no number, even one word is a unit.
    is_of_units = not second[0] and all(row[0] for row in rest) and _are_units(second, rest)
    return int(is_of_units or second[0] == "ResponseID" or _is_unlike(second, rest, options, names))


def _are_units(row: Row, below: list[Row]) -> bool:
    return not any(map(is_like_a_number, row)) and any(
        not is_missing(field) and all(map(is_number_or_missing, _cells_at(below, place)))
        for place, field in enumerate(row[:200])
    )


def _is_unlike(row: Row, below: list[Row], options: ReadOptions, names: Row) -> bool:
    """Whether it has words where the rows below have numbers, or other labels again and again."""
    if any(map(is_like_a_number, row)):
        return False
    codes = {
        plain_label(code) for declared in options.missing for code in re.split("[,=]", declared)
    }
    levels = options.fitted.levels if options.fitted else {}
    verdicts = []
    for place, field in enumerate(row[:200]):
        if (key := plain_label(field)) in MISSING_AMONG_NUMBERS | codes or is_no_answer(field):
            continue
        cells = [cell for cell in _cells_at(below, place) if not is_missing(cell)]
        known = levels.get(names[place] if place < len(names) else "", [])
        seen = set(map(plain_label, [*cells, *known]))
        if cells and 2 * sum(map(is_like_a_number, cells)) > len(cells):
            verdicts.append(key not in YES_NO and key not in seen)
        elif seen and "" in names[max(place, 1) : place + 2]:
            # Under a title over several columns. A ticked box may hold its column's name.
            verdicts.append(not is_answer_word(field) and (key not in seen or len(seen) == 1))
        elif known or (seen and seen <= YES_NO.keys()) or len(cells) >= max(8, 3 * len(seen)):
            # A rare label is short, or a usual answer. A question is neither.
            is_filler = row.count(field) > 1 and not any(field in other for other in below)
            is_question = (rough_word_count(field) >= 3 or is_filler) and not is_answer_word(field)
            verdicts += [key not in seen] * (key in seen or is_question)
    # One such word is more likely a mistake, or a rare label.
    return sum(verdicts) >= 2 and 3 * sum(verdicts) >= 2 * len(verdicts)


def _joined_names(first: Row, further: list[Row]) -> Row:
    """The first row's if they tell the columns apart. A blank there continues the name before."""
    second, *others = [row[: len(first)] + [""] * (len(first) - len(row)) for row in further]
    filled = [name for name in first if name]
    has_repeats = len(set(filled)) < len(filled)
    is_blank = [not name and bool(lower) for name, lower in zip(first, second, strict=True)]
    if second[0] == "ResponseID":  # an older Qualtrics file calls its own columns V1, V2, ...
        pairs = zip(first, second, strict=True)
        return [lower if re.fullmatch(r"V\d+", name) else name for name, lower in pairs]
    if not has_repeats and not any(is_blank[1:]):
        return first
    counts, names, above = Counter(first + second), [], ""
    for place, (name, lower) in enumerate(zip(first, second, strict=True)):
        above = name or above
        if lower.casefold() in _NO_NAMES:
            names.append(name)
        elif counts[lower] == 1 and not has_repeats:
            names.append(lower if not name or any(is_blank[place + 1 : place + 2]) else name)
        else:
            names.append(f"{above}_{lower}" if above else lower)
    if others and not any(others[0][1:]):
        names[0] = others[0][0]
    return [lower and unique for lower, unique in zip(names, unique_names(names), strict=True)]
