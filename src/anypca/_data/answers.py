"""The order of a column's labels, and which columns of numbers are rating scales."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from anypca._data.cells import Cells, whole_tally
from anypca._types import Array

_MOST_SPAN = 10  # as from 0 to 10
_MOST_ITEMS = 1000
_LEAST_AT_THE_TOP = 4, 0.02  # answers, and their share: counts would thin out towards their largest


def _two_sided(against: str, towards: str) -> list[str]:
    strong = "completely", "totally", "extremely", "strongly", "very", "mostly", "quite"
    weak = "moderately", "fairly", "rather", "somewhat", "tend to", "mildly", "slightly", "a little"

    def side(word: str) -> list[str]:
        degrees = [*strong, "", *weak]
        return [own.strip() for one in degrees for own in (f"{one} {word}", f"{word} {one}")]

    middle = [f"neither {towards} nor {against}", f"neither {against} nor {towards}"]
    middle += [own.replace(" nor ", " or ") for own in middle]
    middle += ["neither", "neutral", "undecided", "uncertain", "unsure"]
    return [*side(against), *middle, *side(towards)[::-1]]


_SCALES = [
    _two_sided("disagree", "agree"),
    _two_sided("dissatisfied", "satisfied"),
    _two_sided("unsatisfied", "satisfied"),
    _two_sided("unlikely", "likely"),
    _two_sided("unimportant", "important"),
    _two_sided("inaccurate", "accurate"),
    *(
        words.split(", ")
        for words in (
            "never, almost never, hardly ever, very rarely, rarely, seldom, occasionally, "
            "sometimes, about half the time, fairly often, often, frequently, very often, "
            "very frequently, usually, most of the time, almost always, always",
            "none of the time, a little of the time, some of the time, most of the time, "
            "all of the time",
            "not at all, several days, more than half the days, nearly every day",
            "never, yearly, less than monthly, monthly, weekly, daily",
            "not at all, very little, a little, a little bit, slightly, somewhat, moderately, "
            "quite a bit, a lot, very, very much, a great deal, extremely",
            "not at all satisfied, not very satisfied, slightly satisfied, somewhat satisfied, "
            "moderately satisfied, fairly satisfied, satisfied, very satisfied, "
            "extremely satisfied",
            "terrible, very bad, very poor, bad, poor, fair, average, good, very good, excellent",
            "none, very low, low, mild, medium, moderate, high, severe, very high, very severe",
        )
    ),
]
_NO_ANSWERS = {
    *("don't know", "dont know", "do not know", "not sure", "no opinion", "not applicable"),
    *("prefer not to say", "prefer not to answer", "refused", "no answer"),
}
_NUMBERED = re.compile(r"\(?(\d+)(?=$|[\s).:=+-])")


def plain_label(label: object) -> str:
    words = str(label).casefold().replace("\u2019", "'").replace("_", " ").split()
    return " ".join(words).removesuffix(".")


def is_no_answer(label: object) -> bool:
    return plain_label(label) in _NO_ANSWERS


def is_on_scale(labels: Iterable[Any], scale: Iterable[str]) -> bool:
    return set(map(plain_label, labels)) <= set(map(plain_label, scale))


def in_order(labels: Iterable[Any], scales: Iterable[Iterable[str]] = ()) -> list[Any] | None:
    """From the lowest, if one of these scales or of the usual ones has them all.

    Labels such as "1 - Never" and "18-24" go by their numbers. "Don't know" is left out.
    """
    answers = [label for label in labels if not is_no_answer(label)]
    if len(answers) < 2 or not all(isinstance(label, str) for label in answers):
        return None
    for scale in [*(list(map(plain_label, own)) for own in scales), *_SCALES]:
        if is_on_scale(answers, scale):
            return sorted(answers, key=lambda label: (scale.index(plain_label(label)), label))
    numbers = {int(found[1]): label for label in answers if (found := _NUMBERED.match(label))}
    is_numbered = len(numbers) == len(answers) <= _MOST_SPAN + 1
    return [numbers[number] for number in sorted(numbers)] if is_numbered else None


def order_of(column: "pd.Series[Any]") -> list[Any] | None:
    if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered:
        return [label for label in column.cat.categories.tolist() if not is_no_answer(label)]
    return in_order(column.dropna().unique())


def rating_scales(cells: Cells, weights: Array) -> tuple[Array, Array]:
    """The columns that surely are ratings, and all those of whole numbers in a short range."""
    n_columns = cells.shape[1]
    if cells.location != "memory" or n_columns > _MOST_ITEMS:
        return np.zeros(n_columns, bool), np.zeros(n_columns, bool)
    lowest, highest = cells.extremes()
    fractions = cells.margins(lambda x, _: x != np.floor(x), weights)[1]
    few = (fractions == 0) & (lowest <= highest) & (highest - lowest <= _MOST_SPAN)
    sure = np.zeros(n_columns, bool)
    if few.any():
        places, values, totals = whole_tally(cells.take_columns(np.flatnonzero(few)), weights)
        table = pd.DataFrame({"place": places, "value": values, "total": totals})
        by_column = table.sort_values("value").groupby("place")["total"]
        least = np.maximum(_LEAST_AT_THE_TOP[0], _LEAST_AT_THE_TOP[1] * by_column.sum())
        found = (by_column.size() >= 3) & (by_column.last() >= least)
        sure[np.flatnonzero(few)[found.index[found]]] = True
    return sure, few
