"""SPSS and Stata files, with their labelled values and their codes for gaps."""

import codecs
import re
from collections import Counter
from datetime import date
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from anypca._data.answers import in_order, is_no_answer
from anypca._data.source import unique_names
from anypca._io.cell_values import YES_NO
from anypca._io.column_names import listed_columns
from anypca._io.dataset import Dataset
from anypca._io.formats.matrix import blaming_the_file
from anypca._io.formats.typed_table import frame_dataset
from anypca._io.limits import check_table_size
from anypca._io.options import ReadOptions
from anypca._io.roles.number_reader import MissingCodes
from anypca._notice import some

_LEAST_ITEMS_ON_A_SCALE = 3
# By the start of a display format: the day from which a date counts, and its step in NumPy's units.
_CALENDARS = {
    "DATETIME|YMDHMS": ("1582-10-14", 1, "s"),
    "[AEJS]?DATE(?!TIME)|MOYR|QYR|WKYR": ("1582-10-14", 1 / 86_400, "D"),
    "TIME": ("1582-10-14", 1, "s"),
    "%-?t[cC]": ("1960", 1, "ms"),
    "%-?t?d": ("1960", 1, "D"),
    "%-?tw": ("1960-01-02", 365.25 / 52, "D"),  # a day early in the week, of which a year has 52
    "%-?tm": ("1960", 1, "M"),
    "%-?tq": ("1960", 3, "M"),
    "%-?th": ("1960", 6, "M"),
    "%-?ty": ("0000", 1, "Y"),
}


def read_spss_or_stata(path: Path, options: ReadOptions) -> Dataset:
    import pyreadstat

    is_stata = path.suffix.lower() == ".dta"
    kind = "a Stata file" if is_stata else "an SPSS file"
    reader: Any = pyreadstat.read_dta if is_stata else pyreadstat.read_sav
    with blaming_the_file(kind):
        spelt = codecs.lookup(options.encoding).name.replace("_", "-")  # as iconv knows it
        encoding = None if options.encoding == "utf-8" else spelt  # the file names its own
        # The library converts only some formats of dates, and fails on one that is out of range.
        read = partial(reader, path, encoding=encoding, disable_datetime_conversion=True)
        header = read(metadataonly=True, user_missing=True)[1]
        check_table_size((header.number_rows or 0) * header.number_columns)
        frame, about = read()
    codes = MissingCodes(options.all_missing, frame.columns.tolist(), strict=False)
    notes = _apply_labels(frame, about, codes, options)
    # Only in what could be a tick box does it matter why a cell is empty.
    gappy = frame.columns[frame.isna().any()]
    could_tick = [name for name in gappy if frame[name].nunique() <= 2]
    with blaming_the_file(kind):
        as_stored = read(usecols=could_tick, user_missing=True)[0] if could_tick else {}
    declared_gaps = {}
    for name, stored in as_stored.items():
        labels = about.variable_value_labels.get(name, {})
        # Where a second answer has a code, an empty cell does not stand for it.
        has_no_blank = _n_answers(name, labels, header.missing_ranges.get(name, ()), codes) > 1
        declared_gaps[name] = np.flatnonzero(frame[name].isna() & (stored.notna() | has_no_blank))
    _convert_dates(frame, about.original_variable_types)
    dataset = frame_dataset(frame, options, notes, declared_gaps)
    if used := listed_columns(frame.columns.tolist(), options.use):
        dataset._reading["use"] = used
    return dataset


def _convert_dates(frame: pd.DataFrame, forms: dict[str, str | None]) -> None:
    """In place. One outside the years 1 to 9999, which NumPy gives as a number, becomes a gap."""
    for name, (pattern, (start, step, unit)) in product(forms, _CALENDARS.items()):
        if re.match(pattern, forms[name] or "") and frame[name].dtype != "category":
            steps = np.floor(frame[name].to_numpy(float, na_value=np.nan) * step + 1e-6)
            days = (np.datetime64(start) + steps.clip(-1e15, 1e15).astype(f"m8[{unit}]")).tolist()
            days = [day if isinstance(day, date) else None for day in days]
            frame[name] = [day and day.time() for day in days] if pattern == "TIME" else days


def _n_answers(name: str, labels: dict[Any, str], gap_ranges: Any, codes: MissingCodes) -> int:
    """Count a column's labelled codes that stand for no gap. Stata's letters all do."""
    return sum(
        not (isinstance(code, str) or is_no_answer(label))
        and not (codes.has(name, label) or code in codes.numbers(name))
        and not any(ends["lo"] <= code <= ends["hi"] for ends in gap_ranges)
        for code, label in labels.items()
    )


def _apply_labels(
    frame: pd.DataFrame, about: Any, codes: MissingCodes, options: ReadOptions
) -> list[str]:
    """Turn codes into labels or gaps, in place, and return notes of what was done."""
    fitted = options.fitted
    as_codes = set(listed_columns(frame.columns.tolist(), options.use))
    labelled = {
        name: labels for name, labels in about.variable_value_labels.items() if name in frame
    }
    if fitted:  # the model has yes/no answers and ticks as numbers, though they were read as words
        in_words = [
            name
            for name, labels in labelled.items()
            if YES_NO.keys() & {*map(str.lower, labels.values())}
        ]
        as_codes |= set(fitted.columns) - {*fitted.levels, *fitted.words, *in_words}
        as_codes |= set(fitted.use)
    scales = Counter(tuple(labels.items()) for labels in labelled.values())
    notes, shown, unanswered, apart = [], [], [], dict[float, Any]()
    for name, labels in labelled.items():
        gaps = [code for code, label in labels.items() if codes.has(name, label)]
        column = frame[name].mask(frame[name].isin([*gaps, *codes.numbers(name)]))
        seen = sorted(column.dropna().unique())
        are_numbers = not any(isinstance(code, str) for code in seen)
        if name not in as_codes and (
            set(seen) <= labels.keys() or (fitted and name in fitted.levels)
        ):
            is_ordered = about.variable_measure.get(name) == "ordinal" or (
                scales[tuple(labels.items())] >= _LEAST_ITEMS_ON_A_SCALE and len(labels) > 2
            )
            frame[name] = _as_labels(column, labels, is_ordered)
            shown.append(name)
            if is_ordered and are_numbers and len(seen) >= 3:
                third, second, last = seen[-3:]
                if last - second > 2 * (second - third) and not is_no_answer(labels.get(last, "")):
                    apart[last] = labels.get(last)
        elif are_numbers:  # such as a scale with only its ends labelled
            gaps = [code for code, label in labels.items() if is_no_answer(label)]
            unanswered += [name] * bool(column.isin(gaps).any())
            frame[name] = column.mask(column.isin(gaps))
    if shown:
        notes.append(
            f"In {some(shown)}, the codes are read as their labels (--use keeps the codes)."
        )
    for code, label in apart.items():
        notes.append(
            f"Warning: {label!r} is the highest step of a scale, though its code lies apart. "
            f"If it stands for no answer, pass --missing {code:g}."
        )
    if unanswered:
        notes.append(f"In {some(unanswered)}, a code that is labelled as no answer is a gap.")
    return notes


def _as_labels(column: "pd.Series[Any]", labels: dict[Any, str], is_ordered: bool) -> Any:
    """Return the labels, in their codes' order unless the words have one of their own."""
    codes = sorted(column.dropna().unique())
    words = unique_names(labels.get(code) or code for code in codes)
    coded = pd.Categorical(column, codes, ordered=is_ordered and not in_order(words))
    return coded.rename_categories(dict(zip(codes, words, strict=True)))
