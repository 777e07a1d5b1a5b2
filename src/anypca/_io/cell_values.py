"""From a column of strings to numbers, yes/no answers or labels."""

import json
import re
import unicodedata
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from anypca._data.errors import CellError

Column: TypeAlias = "pd.Series[Any]"  # indexed by line number

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "<na>", ".", "-", "?"}
_MISSING_AMONG_NUMBERS = _MISSING | {"none"}  # among labels, "none" is an answer
YES_NO = {"yes": 1, "y": 1, "true": 1, "no": 0, "n": 0, "false": 0}
_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?|inf)", re.IGNORECASE)
# Digits with grouping marks, a currency or a per cent sign: meant as a number, but not plainly one.
_DRESSED_NUMBER = re.compile(r"[-+(<>\u2212]?[$€£¥]?\s?-?\d[\d.,'\s]*[%$€£¥)-]?")
_DATE = re.compile(
    r"(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}[- ][^\W\d]{3,9}\.?[- ]\d{2,4}"
    r"|[^\W\d]{3,9}\.? \d{1,2},? \d{4})"
    r"([T ,]+\d{1,2}:\d\d.*)?"
)
_THOUSANDS_OR_DECIMALS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def as_cell(value: Any) -> str:
    """A typed value as a CSV would hold it."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, bool | list | dict):
        # Without spaces, so that a list of numbers does not pass for a document.
        return json.dumps(value, ensure_ascii=False, default=str, separators=(",", ":"))
    return "" if pd.isna(value) is True else str(value).removesuffix(".0")


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def is_number_or_missing(cell: str) -> bool:
    return is_missing(cell) or _NUMBER.fullmatch(cell) is not None


def present(column: Column) -> list[str]:
    """The distinct values that are not missing."""
    missing = _missing_among(distinct := column.unique())
    return [cell for cell in distinct if cell.lower() not in missing]


def _missing_among(distinct: Any) -> set[str]:
    return _MISSING - {"-"} if "+" in distinct else _MISSING  # a test's result


def is_dates(values: list[str]) -> bool:
    return bool(values) and all(map(_DATE.fullmatch, values))


def is_mostly_numbers(column: Column) -> bool:
    if column.dtype.kind == "f":
        return True
    sample = [
        cell for cell in column.iloc[:1000].tolist() if cell.lower() not in _MISSING_AMONG_NUMBERS
    ]
    numeric = {
        cell for cell in set(sample) if _NUMBER.fullmatch(cell) or _DRESSED_NUMBER.fullmatch(cell)
    }
    return 2 * sum(cell in numeric for cell in sample) > len(sample) or not (
        sample or present(column)
    )


def find_decimal_mark(cells: pd.DataFrame) -> str:
    """For a file whose separator leaves the comma free to be one."""
    marked = [
        cell
        for cell in pd.unique(cells.to_numpy().ravel())
        if "," in cell and _NUMBER.fullmatch(cell)
    ]
    if marked and all(map(_THOUSANDS_OR_DECIMALS.fullmatch, marked)):
        raise ValueError(
            f"{marked[0]!r} could have a decimal comma or a thousands separator. "
            "Pass --decimal , or remove the separators."
        )
    return "," if marked else "."


def parse_column(column: Column, decimal: str, levels: Sequence[str] | None = None) -> Column:
    """Numbers as floats, yes/no answers as 1 and 0, and anything else as labels.

    ``levels`` are a model's labels for the column, which then holds labels whatever they look like.
    """
    as_labels = levels is not None
    codes, distinct = pd.factorize(column.to_numpy())
    lowered = [cell.lower() for cell in distinct]
    known = set(lowered) - (missing := _missing_among(lowered))
    values: list[Any]
    if not as_labels and known and known <= YES_NO.keys():
        values = [YES_NO.get(cell, np.nan) for cell in lowered]
    elif as_labels or not is_mostly_numbers(column):
        spelling = _usual_spellings(column, levels or ())
        labels = [
            None if low in missing else spelling[_label_key(cell)]
            for cell, low in zip(distinct, lowered, strict=True)
        ]
        return pd.Series(np.array(labels, dtype=object)[codes], column.index, dtype=object)
    else:
        values = [_number(cell, decimal, column) for cell in distinct]
    return pd.Series(np.array(values, dtype=np.float64)[codes], column.index)


def one_spelling(column: Column) -> list[str]:
    spelling = _usual_spellings(column, ())
    return column.map({cell: spelling[_label_key(cell)] for cell in column.unique()}).tolist()


def _label_key(label: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")


def _usual_spellings(column: Column, levels: Sequence[str]) -> dict[str, str]:
    """Labels that differ only in how they were typed take the model's or the commonest spelling."""
    return {_label_key(label): label for label in [*reversed(column.value_counts().index), *levels]}


def plain_number(cell: str, decimal: str) -> float | None:
    plain, other_mark = cell.replace("\u2212", "-"), "," if decimal == "." else "."
    is_plain = _NUMBER.fullmatch(plain) and other_mark not in plain
    return float(plain.replace(",", ".")) if is_plain else None


def _number(cell: str, decimal: str, column: Column) -> float:
    if cell.lower() in _MISSING_AMONG_NUMBERS:
        return np.nan
    if (number := plain_number(cell, decimal)) is not None:
        return number
    advice = "Correct it or empty it"
    if _NUMBER.fullmatch(cell):
        advice = (
            f"The decimal mark is taken to be {decimal!r}: change that with --decimal, "
            "or remove thousands separators"
        )
    raise _StrayWord(advice, int((column == cell).argmax()), 0, column.name, repr(cell[:40]))


class _StrayWord(CellError):
    def describe(self, place: str) -> str:
        return (
            f"{place}: {self.args[-1]} is not a plain number, in a column of numbers. "
            f"{self.rule}, or leave the column out with --ignore."
        )
