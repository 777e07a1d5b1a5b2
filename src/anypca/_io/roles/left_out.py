"""The columns that are no data: dates, serial numbers, free text and a survey tool's records."""

import re

import numpy as np

from anypca._data.dates import are_dates, numbers_as_dates
from anypca._data.text.words import rough_word_count
from anypca._io.column_names import is_called_serial, words_in
from anypca._io.grid import Grid
from anypca._types import Array

# Of Qualtrics, SurveyMonkey and LimeSurvey, in lower case and without spaces or signs. The second
# kind could be data, and count only in a file from such a tool.
_OF_SURVEY_TOOLS = re.compile(
    r"durationinseconds|distributionchannel|userlanguage|recordeddate|collectorid|lastpage"
    r"|startlanguage|recipient(lastname|firstname|email)|external(data)?reference"
    r"|location(latitude|longitude|accuracy)|qrecaptchascore"
)
_BESIDE_THOSE = re.compile(
    r"(start|end|submit)date|status|progress|duration|finished|ipaddress|emailaddress|seed"
    r"|(first|last)?name|customdata\d*|responseset|q(totalduration|relevantid.*|url|language)"
    r"|.+(firstclick|lastclick|pagesubmit|clickcount)"
)
# A table may be sorted by one of these, which then counts up like an id.
_MEASURES = {"age", "dose", "depth", "size", "level", "rank", "score", "temperature", "temp"}
_POSTCODE = re.compile(r"(.+ )?(zip( ?code)?|post(al)? ?code|plz|postleitzahl)")
_SEVERAL_CHOICES = re.compile(r"\d\d?(,\d\d?){2,}")
_LEAST_SERIAL_ROWS = 10
_MOST_LEVELS_OF_AN_ITEM = 12
_SAMPLED_ROWS = 1000


def bookkeeping(names: list[str], is_form: bool) -> dict[str, str]:
    """What a survey tool adds to the answers."""
    if is_mothur(names):
        return dict.fromkeys(["label", "numOtus"], "mothur's own records")
    if len(names) > 2000:  # the words of a count matrix
        return {}
    plain = {name: re.sub(r"[\W_]", "", name).casefold() for name in names}
    found = [name for name, letters in plain.items() if _OF_SURVEY_TOOLS.fullmatch(letters)]
    beside = {"responseid", "respondentid", "progress"} & {*plain.values()}
    if is_form or len(found) + len(beside) > 1:
        found += [name for name, letters in plain.items() if _BESIDE_THOSE.fullmatch(letters)]
        return dict.fromkeys(found, "the survey tool's own records")
    return {}


def is_mothur(names: list[str]) -> bool:
    return names[:3] == ["label", "Group", "numOtus"]


def is_serial_number(grid: Grid, name: str) -> bool:
    """Whole numbers that never repeat, with an id's name, or that count a table's rows off."""
    is_called_so, is_first = is_called_serial(name), name == grid.names[0]
    if name in grid.wordy or not (is_called_so or is_first) or len(grid.names) < 2:
        return False
    values = grid.numbers_in(name)
    first = values[:_SAMPLED_ROWS]
    if not _are_whole(first) or len(np.unique(first)) < len(first):
        return False
    if is_called_so:
        # A few counts of the word "patient" differ by chance.
        is_sure = len(words_in(name)) > 1 or len(values) >= _LEAST_SERIAL_ROWS * (3 - 2 * is_first)
        is_sure = is_sure or name.casefold() == "id" or (is_first and values.min() > 99)
        return is_sure and len(np.unique(values)) == len(values)
    if 1 < values[0] < 100 or _MEASURES.intersection(words_in(name)):
        return False
    steps = np.diff(values)
    return len(values) >= _LEAST_SERIAL_ROWS and steps.min() >= 1 and np.mean(steps == 1) >= 0.7


def _are_whole(values: Array) -> bool:
    return bool(np.isfinite(values).all() and not (values % 1).any())


def reasons_to_leave_out(grid: Grid, names: list[str], turned: bool) -> dict[str, str]:
    """Return why each column that is no data is left out. A ``turned`` table's numbers stay."""
    reasons = {name: _of_words(grid, name) for name in names if name in grid.wordy}
    if not turned:
        lowest = np.fmin.reduce(grid.numbers[:_SAMPLED_ROWS]).tolist()
        for name in (name for name in names if name not in grid.wordy):
            if re.match(r"(?i)unnamed: 0(\.\d+)?$", name):
                reasons[name] = "an old pandas index"
            elif lowest[grid.places[name]] >= 10_000 and _holds_day_numbers(grid, name):
                reasons[name] = "dates"
            elif lowest[grid.places[name]] >= 100 and _POSTCODE.fullmatch(" ".join(words_in(name))):
                reasons[name] = "postcodes"
            elif is_called_serial(name) and _names_rows_or_groups(grid, name):
                reasons[name] = "identifiers"
    reasons |= dict.fromkeys(grid.dates.intersection(names), "dates")
    return {name: why for name, why in reasons.items() if why}


def _names_rows_or_groups(grid: Grid, name: str) -> bool:
    """With few values, "party_id" may be an answer. A name of one word may be a counted word."""
    values = np.unique(grid.numbers_in(name))
    values = values[~np.isnan(values)]
    if is_serial_number(grid, name):
        return True
    is_of_groups = len(words_in(name)) > 1 and len(values) > _MOST_LEVELS_OF_AN_ITEM
    return is_of_groups and _are_whole(values)


def _holds_day_numbers(grid: Grid, name: str) -> bool:
    values = grid.numbers_in(name)[: 10 * _SAMPLED_ROWS]
    return numbers_as_dates(values[~np.isnan(values)], set(words_in(name))) is not None


def _of_words(grid: Grid, name: str) -> str | None:
    column = grid.column(name, _SAMPLED_ROWS)
    if len(grid) > len(column) and len(column.present) < _SAMPLED_ROWS // 2:
        column = grid.column(name)  # a sparse column's first rows say too little
    if not (counts := column.present) or grid.labels.get(name):
        return None
    if are_dates(counts):
        return "dates"
    if column.is_mostly_numbers:
        return "several choices in a cell" if any(map(_SEVERAL_CHOICES.fullmatch, counts)) else None
    once = [cell for cell, count in counts.items() if count == 1]
    words = np.mean([rough_word_count(cell) for cell in once[:_SAMPLED_ROWS]] or [0])
    n_filled = sum(counts.values())
    are_distinct, is_sparse = 2 * len(counts) > n_filled, 4 * n_filled <= len(column)
    if 2 * len(once) > len(counts) and words >= 4 and (len(once) >= 5 or is_sparse):
        return "free text"
    if len(column) < len(grid):  # many labels, which may still come again in later rows
        are_distinct = 2 * grid.distinct_share(name) * len(column) > n_filled
    if are_distinct and len(counts) > (1 if is_sparse and len(once) == len(counts) else 10):
        return "another label in almost every row"
    return None
