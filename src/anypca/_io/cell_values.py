"""What one cell's text stands for: a gap, a number, an answer or a date."""

import json
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "<na>", ".", "..", "-", "?"}
MISSING_AMONG_NUMBERS = MISSING | {"none"}  # among labels, "none" is an answer
YES_NO = {"yes": 1, "y": 1, "true": 1, "no": 0, "n": 0, "false": 0}
_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?|inf)", re.IGNORECASE)
_CURRENCY = "$€£¥₹"
# Meant as a number, even if it cannot be read as one.
_LIKE_A_NUMBER = re.compile(
    rf"[-+(\u2212]?[{_CURRENCY}]?\s?-?\d[\d.,'\u2019\s]*[%{_CURRENCY}]?[)-]?"
)
LIMIT = re.compile(r"(?:(?P<below>[<≤])|[>≥])=?\s*(?=[^\s<>≤≥])")
_AMOUNT = re.compile(
    rf"(?P<sign>[-+(]?)(?P<before>[{_CURRENCY}]?)\s?(?P<minus>-?)"
    rf"(?P<digits>[\d.,'\u2019\s]*\d)\s?(?P<after>[%{_CURRENCY}]?)(?P<end>\)?)"
)
# By decimal mark. Groups of two are India's.
_GROUPED = {
    ".": re.compile(r"[1-9]\d{0,2}(,\d\d)*([,'\u2019\s]\d{3})+(\.\d+)?"),
    ",": re.compile(r"[1-9]\d{0,2}([.'\u2019\s]\d{3})+(,\d+)?"),
}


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
    return cell.lower() in MISSING


def is_number_or_missing(cell: str) -> bool:
    return is_missing(cell) or _NUMBER.fullmatch(cell) is not None


def is_like_a_number(cell: str) -> bool:
    cell = LIMIT.sub("", cell, 1) if LIMIT.match(cell) else cell
    return bool(_NUMBER.fullmatch(cell) or _LIKE_A_NUMBER.fullmatch(cell))


def plain_number(cell: str, decimal: str) -> float | None:
    plain, other_mark = cell.replace("\u2212", "-"), "," if decimal == "." else "."
    is_plain = _NUMBER.fullmatch(plain) and other_mark not in plain
    return float(plain.replace(",", ".")) if is_plain else None


class Amount(NamedTuple):
    number: float
    unit: str  # a currency's sign, "%" or nothing


@lru_cache(maxsize=1 << 14)
def amount(cell: str, decimal: str) -> Amount | None:
    """A number as a spreadsheet may show it, such as 5%, $3.50, 1,158.74 or ($20)."""
    if (number := plain_number(cell, decimal)) is not None:
        return Amount(number, "")
    if (sign := LIMIT.match(cell)) and (limit := amount(cell[sign.end() :], decimal)):
        # What is too little to measure lies between 0 and the limit. Too much has no such middle.
        return limit._replace(number=limit.number / 2) if sign[1] and limit.number > 0 else limit
    found = _AMOUNT.fullmatch(unicodedata.normalize("NFKC", cell).replace("\u2212", "-"))
    if not found or (found["sign"] == "(") != bool(found["end"]):
        return None
    digits = found["digits"]
    if _GROUPED[decimal].fullmatch(digits):
        digits = re.sub(rf"[^\d{decimal}]", "", digits)
    if (number := plain_number(digits, decimal)) is None:
        return None
    is_negative = found["minus"] or found["sign"] in ("-", "(")
    return Amount(-number if is_negative else number, found["before"] + found["after"])


def decimal_mark(cells: Iterable[str], usual: str | None = None) -> str:
    """The one with which these numbers can be read. ``usual`` decides where both would do."""
    has_point, unclear = False, None
    for cell in cells:
        with_point, with_comma = (amount(cell, mark) for mark in ".,")
        if with_comma and not with_point:
            return ","
        if with_point and (not with_comma or with_point.unit in ("$", "£")):
            has_point = True
        elif with_point and "," in cell:
            unclear = unclear or cell
    if unclear and not has_point and not usual:
        raise ValueError(
            f"{unclear!r} could have a decimal comma or a thousands separator. "
            "Pass --decimal , for the first, or --decimal . for the second."
        )
    return "." if has_point else usual or "."
