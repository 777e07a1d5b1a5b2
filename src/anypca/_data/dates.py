"""Telling dates and reading them, for the reader, the groups and the effects alike."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache

import numpy as np
import pandas as pd

from anypca._types import Array

_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_FULL_MONTH = re.compile(
    rf"(?<![^\W\d])({_MONTHS})(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)(?![^\W\d])"
)
# All that follows a time is its zone, but for a year at the end.
_CLOCK = re.compile(r"((?<=\d)t|\b)\d\d?:\d\d.*?(?=( (19|20)\d\d)?$)")
_WEEKDAY = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)(s|rs?|[a-z]{0,3}day)?\b")
_ORDINAL = re.compile(r"(?<=\d)(st|nd|rd|th)\b|\b(of|at)\b")
_NUMBER_OR_LIST = re.compile(r"[-+]?\d*\.?\d*|[\d,;\s']*|[^\w\s].*|\d\d?_.*|[A-Z]{4,}\d\d?")
_PART = re.compile(r"\d+|[^\W\d_]+")
_YEAR = r"(1[5-9]|2[01])\d\d"
# Of a cell's parts, with spaces between. Any word may be a month in another language.
_FORMS = re.compile(
    rf"\d{{4}} \d\d? \d\d?|\d\d? \d\d? (\d\d){{1,2}}"
    rf"|\d\d? [^\W\d]{{3,9}} (\d\d){{1,2}}|[^\W\d]{{3,9}} \d\d? {_YEAR}|{_YEAR} ({_MONTHS}) \d\d?"
    rf"|{_YEAR} (0[1-9]|1[0-2])|(0[1-9]|1[0-2]) {_YEAR}"
    rf"|({_MONTHS}) (\d\d){{1,2}}|{_YEAR} ({_MONTHS})"
    rf"|q [1-4] {_YEAR}|{_YEAR} q [1-4]|{_YEAR} m (0?[1-9]|1[0-2])"
)
_CERTAIN = (
    *("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y"),
    *("%Y %m", "%m %Y", "%b %Y", "%Y %b", "%Y m %m", "%b %y"),
)
_ORDERS = {
    "day": ("%d %m %Y", "%d %m %y"),
    "month": ("%m %d %Y", "%m %d %y"),
    "year": ("%y %m %d",),
}
_DATE_WORDS = {"date", "dob", "datum", "timestamp", "datetime", "month", "time"}
_LEAST_DAYS_TO_TELL = 20


@lru_cache(maxsize=1 << 12)
def _parts(cell: str) -> str:
    """Returns a cell's words and numbers without the time, which leaves the writer's own day."""
    text = _ORDINAL.sub("", _WEEKDAY.sub("", _CLOCK.sub("", cell.casefold())))
    return " ".join(_PART.findall(_FULL_MONTH.sub(r"\1", text)))


def is_date(cell: str) -> bool:
    return (
        len(cell) < 70
        and not _NUMBER_OR_LIST.fullmatch(cell)
        and bool(_FORMS.fullmatch(_parts(cell)))
    )


def are_dates(cells: Collection[str]) -> bool:
    """Seasons such as 2010-11 and 2011-12 are none."""
    seasons = (re.fullmatch(r"\d\d(\d\d)[-/](\d\d)", cell) for cell in cells)
    are_seasons = all(own and int(own[2]) == (int(own[1]) + 1) % 100 for own in seasons)
    return not are_seasons and all(map(is_date, cells))


def parse_dates(cells: Iterable[str], name: object) -> pd.DatetimeIndex:
    """Returns each cell's day, or NaT. Raises if the order of the parts is open."""
    codes, distinct = pd.factorize(np.array(list(cells), object))
    by_cell, days = pd.factorize(
        np.array([_parts(cell) * is_date(cell) for cell in distinct], object)
    )
    days = pd.Index(days).str.replace(
        r"q (\d)", lambda found: f"{3 * int(found[1]) - 2:02}", regex=True
    )
    readings = {first: _read(days, (*_CERTAIN, *own)) for first, own in _ORDERS.items()}
    most = max(np.count_nonzero(dates.notna()) for dates in readings.values())
    readings = {
        first: dates for first, dates in readings.items() if np.count_nonzero(dates.notna()) == most
    }
    if any(re.match(r"\d\d?\.\d", cell) for cell in distinct) and "day" in readings:
        readings.pop("month", None)  # wherever dates have points
    first, *others = _likeliest(
        readings, has_dashes=any(re.match(r"\d\d-", cell) for cell in distinct)
    )
    for other in others:
        if (is_open := (readings[first] != readings[other]) & readings[first].notna()).any():
            example = distinct[is_open[by_cell].argmax()]
            raise ValueError(
                f"In the column {name!r}, dates such as {example!r} could begin with the {first} "
                f"or with the {other}. Write them as 2024-03-31."
            )
    return readings[first][by_cell[codes]]


def _read(days: "pd.Index[str]", formats: Iterable[str]) -> pd.DatetimeIndex:
    dates = pd.Series(pd.NaT, range(len(days)), dtype="datetime64[ns]")
    for form in formats:
        left = np.flatnonzero(dates.isna())
        found = pd.Series(pd.to_datetime(days[left], format=form, errors="coerce"), left)
        if "%y" in form:  # a year of two digits lies in the past, or in the next few years
            found = found.mask(
                found > pd.Timestamp.now() + pd.DateOffset(years=5),
                found - pd.DateOffset(years=100),
            )
        dates = dates.fillna(found)
    return pd.DatetimeIndex(dates)


def _likeliest(readings: dict[str, pd.DatetimeIndex], *, has_dashes: bool) -> list[str]:
    """Returns the parts that may come first. Days that are read as years scatter the dates."""
    if "year" not in readings or len(readings) == 1 or readings["year"].isna().all():
        return list(readings)
    spans = {
        first: (dates.max().date() - dates.min().date()).days for first, dates in readings.items()
    }
    year, other = spans.pop("year"), min(spans.values())
    if len(readings["year"]) >= _LEAST_DAYS_TO_TELL and 3 * year < other:
        return ["year"]
    # Between slashes or points a short year nearly always comes last.
    return list(spans) if 3 * other < year or not has_dashes else list(readings)


def numbers_as_dates(values: Array, words: set[str]) -> pd.DatetimeIndex | None:
    """Reads 20240131; or, if the ``words`` of a name say so, what spreadsheets and Unix count.

    The values have no gaps.
    """
    low, high, is_called_so = values.min(), values.max(), bool(words & _DATE_WORDS)
    if low < 10_000:
        return None
    if ("date" in words or ("day" in words and low > 30_000)) and high < 70_000:
        return pd.to_datetime(values, unit="D", origin="1899-12-30")
    earliest = 3e8 if "timestamp" in words else 1e9
    is_in_full = 1.9e11 < low <= high < 2.1e11  # as in 202401311030
    if (is_called_so or "day" in words) and earliest <= low <= high < 2.2e12 and not is_in_full:
        return pd.to_datetime(values / (1000 if high > 5e9 else 1), unit="s")
    n_digits = len(f"{low:.0f}")
    if n_digits not in (6, 8, 12, 14) or not (values % 1 == 0).all():
        return None
    days = values * 100 + 1 if n_digits == 6 else values // 10 ** (n_digits - 8)
    if n_digits == 6 and "date" in words and high > 210_012:  # as in 240131
        days = values + np.where(values < 500_000, 20e6, 19e6)
    is_likely = is_called_so or (n_digits > 6 and len(values) > 3)
    if not (is_likely and 19e6 <= days.min() <= days.max() < 21e6):
        return None
    dates = pd.to_datetime(days.astype(int).astype(str), format="%Y%m%d", errors="coerce")
    return None if dates.hasnans else dates
