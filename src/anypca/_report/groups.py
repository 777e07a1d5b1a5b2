"""The groups that a column puts the rows in: its labels, or bins of its numbers or dates."""

import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from anypca._data.answers import in_order
from anypca._data.dates import are_dates, is_date, numbers_as_dates, parse_dates
from anypca._data.levels import are_codes
from anypca._io.cell_values import amount, decimal_mark
from anypca._io.column import Column
from anypca._io.column_names import words_in
from anypca._io.labels import typed_labels
from anypca._types import Array

_MOST_PERIODS = 24
_FEWEST_PERIODS = 4  # fewer values read better as groups
_DOCUMENTS_IN_A_PERIOD = 5  # on average; fewer would give little but intervals
_MOSTLY = 0.9
_N_QUANTILES = 8
_NUMBER = re.compile(r"((?:^-)?\d{1,15}(?:\.\d+)?)")
_PADDED = re.compile(r"0\d{2,}")
_YEAR = re.compile(r"(\b\d{4}\b)")


@dataclass(frozen=True)
class Grouping:
    name: str
    groups: list[str]
    codes: Array  # each row's group, or -1
    positions: Array | None = None  # of the groups along an axis, if they lie on one
    period: str = ""  # the first one, if the groups gather several values

    def for_page(self, rows: Array) -> dict[str, Any]:
        """Returns what the script colours these rows by."""
        codes, is_ordered = self.codes[rows].tolist(), self.positions is not None
        return {"name": self.name, "groups": self.groups, "codes": codes, "isOrdered": is_ordered}


def _typed(name: str, cells: list[str]) -> "pd.Series[Any]":
    """Numbers, dates or labels, for the documents that have a usable value."""
    column = pd.Series(cells, dtype=object)
    column = column[column.isin(values := list(Column.of(cells).present))]
    if column.empty:
        raise ValueError(f"The column {name!r} is empty, so it cannot group the documents.")
    most = _MOSTLY * len(column)
    are_padded = any(map(_PADDED.fullmatch, values))  # as postcodes are
    if not are_padded and len(numbers := _numbers(column, values)) >= most:
        dates = numbers_as_dates(numbers.to_numpy(), set(words_in(name)))
        return _without_codes(numbers) if dates is None else pd.Series(dates, numbers.index)
    dated = column[column.isin(list(filter(is_date, values)))]
    if len(dated) < most or not are_dates(dated.unique().tolist()):
        return _labels(cells)
    if len(days := pd.Series(parse_dates(dated, name), dated.index).dropna()) >= most:
        return days
    if len(years := dated.str.extract(_YEAR)[0].dropna()) >= most:
        return years.astype(float)  # with months in another language, or long ago
    return _labels(cells)


def _labels(cells: list[str]) -> "pd.Series[str]":
    """In one spelling, for the documents that have one."""
    labels = pd.Series(Column.of(cells).as_labels(), dtype=object)
    return labels[labels != ""]


def as_covariate(name: str, cells: list[str]) -> "pd.Series[Any]":
    return _typed(name, cells).reindex(range(len(cells)))


def group_by(name: str, cells: list[str], notes: list[str]) -> Grouping:
    """Dates and numbers lie on an axis, in periods if they are many. Anything else is a label."""
    values = _typed(name, cells)
    most = int(np.clip(len(values) // _DOCUMENTS_IN_A_PERIOD, 8, _MOST_PERIODS))
    if values.dtype.kind == "M":
        grouping = _on_axis(name, len(cells), values, _in_periods(values, most))
    elif values.dtype.kind == "f" and values.nunique() >= _FEWEST_PERIODS and not are_codes(values):
        grouping = _on_axis(name, len(cells), values, _in_bins(values, most))
    else:
        grouping = group_by_labels(name, cells)
    if n_without := int((grouping.codes < 0).sum()):
        notes.append(f"{n_without:,} document(s) have no usable {name!r}, and are in no group.")
    return grouping


def any_grouping(name: str, cells: list[str]) -> Grouping:
    with suppress(ValueError):  # a column that is only carried along may be empty, or unclear
        return group_by(name, cells, [])
    return group_by_labels(name, cells)


def label_grouping(name: str, labels: list[str]) -> Grouping:
    are_numbers = typed_labels(labels).dtype.kind == "f"
    return any_grouping(name, labels) if are_numbers else group_by_labels(name, labels)


def group_by_labels(name: str, cells: list[str]) -> Grouping:
    """Answers come in their scale's order, and the numbers in other labels count as numbers."""
    labels = pd.Index(Column.of(cells).as_labels())
    distinct = sorted(set(labels) - {""}, key=_natural_key)
    groups = list(dict.fromkeys([*(in_order(distinct) or []), *distinct]))
    return Grouping(name, groups, pd.Index(groups).get_indexer(labels))


def _natural_key(label: str) -> tuple[list[Any], str]:
    parts = enumerate(_NUMBER.split(label.casefold()))
    return [float(part) if place % 2 else part for place, part in parts], label


def _on_axis(name: str, n_rows: int, values: "pd.Series[Any]", periods: pd.DataFrame) -> Grouping:
    distinct = periods.drop_duplicates("group").sort_values("position")
    codes = np.full(n_rows, -1)
    codes[periods.index] = pd.Index(distinct["group"]).get_indexer(pd.Index(periods["group"]))
    is_axis = len(distinct) >= _FEWEST_PERIODS
    positions = distinct["position"].to_numpy(float) if is_axis else None
    first = distinct["group"].iloc[0] * (len(distinct) < values.nunique())
    return Grouping(name, distinct["group"].tolist(), codes, positions, first)


def _numbers(column: "pd.Series[str]", values: list[str]) -> "pd.Series[float]":
    mark = decimal_mark(values, usual=".")
    numbers = column.map({cell: found.number for cell in values if (found := amount(cell, mark))})
    return numbers.astype(float).replace([np.inf, -np.inf], np.nan).dropna()


def _without_codes(numbers: "pd.Series[float]") -> "pd.Series[float]":
    """A year of 0 or 9999 stands for an unknown one, and would leave the others one period."""
    low, high = numbers.quantile([0.05, 0.95])
    return numbers[numbers.between(low - 500, high + 500)] if _are_years(numbers) else numbers


def _are_years(numbers: "pd.Series[float]") -> bool:
    low, high = numbers.quantile([0.05, 0.95])
    return bool(1000 < low < high < 2200)


def _in_bins(numbers: "pd.Series[float]", most: int) -> pd.DataFrame:
    if numbers.nunique() <= most:
        return pd.DataFrame({"group": numbers.map("{:.15g}".format), "position": numbers})
    least = int(np.floor(np.log10((numbers.max() - numbers.min()) / most))) - 1
    widths = (digit * 10.0**power for power in count(least) for digit in (1, 2, 5))
    width = next(one for one in widths if np.ptp(np.floor(numbers / one + 1e-9)) < most)
    starts, are_whole = (numbers / width + 1e-9) // 1 * width, not (numbers % 1).any()
    if starts.value_counts().iloc[0] > len(numbers) / 2 and not _are_years(numbers):
        # Skewed numbers, such as incomes, get bins of equal counts.
        quantiles = np.ceil(_N_QUANTILES * numbers.rank(method="min", pct=True))
        lows, highs = (numbers.groupby(quantiles).transform(end) for end in ("min", "max"))
        names = [
            f"{low:.15g}" + f" to {high:.15g}" * (high > low)
            for low, high in zip(lows, highs, strict=True)
        ]
        return pd.DataFrame({"group": names, "position": quantiles})
    names = [f"{start:.14g} to {start + width - are_whole:.14g}" for start in starts]
    return pd.DataFrame({"group": names, "position": starts})


def _in_periods(dates: "pd.Series[pd.Timestamp]", most: int) -> pd.DataFrame:
    # Dates that all begin a month, a quarter or a year stand for those.
    lengths = "MQ" if dates.dt.is_month_start.all() else "DWMQ"
    lengths = "Q" if dates.dt.is_quarter_start.all() else lengths
    lengths = "" if dates.dt.is_year_start.all() else lengths
    for length in lengths:
        if (periods := dates.dt.to_period(length)).nunique() <= most:
            names: Any = periods.dt.start_time.dt.date if length == "W" else periods
            return pd.DataFrame({"group": names.astype(str), "position": periods.astype("int64")})
    return _in_bins(dates.dt.year.astype(float), most)
