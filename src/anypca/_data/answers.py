"""The order of a column's labels."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import islice
from typing import Any

import pandas as pd

MOST_SPAN = 10  # as from 0 to 10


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
_ANSWER_WORDS = {word for scale in _SCALES for word in scale}
_NO_ANSWERS = {
    *("don't know", "dont know", "do not know", "not sure", "no opinion", "not applicable"),
    *("prefer not to say", "prefer not to answer", "refused", "no answer", "n/a", "missing"),
}
_CODE_FIRST = re.compile(
    r"(?s)(?:[(\[]|[<>≤≥]=? ?)?(?P<code>[-+]?\d{1,18})(?:$|[]\s).:=+\u2013-]+)(?P<words>.*)"
)
_CODE_LAST = re.compile(r"(?P<words>[^\W\d]\D*?)(?: -)?[ (\[=:]+(?P<code>[-+]?\d{1,3})[])]?")
GRADED = re.compile(rf"(?!.*\d).*?\b(?:not|no|little|much|{'|'.join(sorted(_ANSWER_WORDS))})\b")


@lru_cache(maxsize=1 << 12, typed=True)  # a wide table has the same few in every column
def plain_label(label: object) -> str:
    """The same for all the ways in which a label may be typed."""
    plain = unicodedata.normalize("NFKC", str(label)).casefold().replace("\u2019", "'")
    return " ".join(plain.replace("_", " ").split()).removesuffix(".")


def code_and_words(label: object) -> tuple[int | None, str]:
    """Split an answer such as "1 = Never", "(2)" or "Agree (6)". The code of ">2" is 3."""
    found = _CODE_FIRST.fullmatch(plain := plain_label(label)) or _CODE_LAST.fullmatch(plain[:200])
    step = 0 if plain[1:2] == "=" else plain.startswith(">") - plain.startswith("<")
    return (int(found["code"]) + step, found["words"]) if found else (None, plain)


@lru_cache(maxsize=1 << 12, typed=True)
def is_no_answer(label: object) -> bool:
    return code_and_words(label)[1] in _NO_ANSWERS


def is_answer_word(label: object) -> bool:
    return code_and_words(label)[1] in _ANSWER_WORDS


def means_nothing(label: object) -> bool:
    code, words = code_and_words(label)
    return code == 0 or words in {"never", "none", "no", "not at all", "none of the time", "absent"}


def is_on_scale(labels: Iterable[Any], scale: Iterable[str]) -> bool:
    return set(map(plain_label, labels)) <= set(map(plain_label, scale))


def in_order(labels: Iterable[Any], scales: Iterable[Iterable[str]] = ()) -> list[Any] | None:
    """From the lowest, if one of these scales or of the usual ones has them all.

    Each answer has its first spelling. "Don't know" is left out, unless a given scale has it.
    """
    labels = list(labels)
    if not any(isinstance(label, str) for label in labels):
        return None
    spelt = {plain_label(label): label for label in reversed(labels)}
    answers = {plain for plain in spelt if not is_no_answer(plain)}
    if len(answers) < 2:
        return None
    usual = _SCALES if answers <= _ANSWER_WORDS else []
    for scale in [*(list(map(plain_label, own)) for own in scales), *usual]:
        if answers <= set(scale):
            return [spelt[plain] for plain in dict.fromkeys(scale) if plain in spelt]
    ranked = by_codes(answers)
    return [spelt[plain] for plain in ranked] if ranked and _codes_are_ranks(ranked) else None


def by_codes(labels: Collection[Any]) -> list[Any]:
    """From the lowest code. Empty unless they are few, and each has a code of its own."""
    coded = {code_and_words(label)[0]: label for label in islice(labels, MOST_SPAN + 1)}
    codes = sorted(code for code in coded if code is not None)
    return [coded[code] for code in codes] if len(codes) == len(labels) else []


def _codes_are_ranks(labels: list[str]) -> bool:
    """As in "1 - Never" or "18-24 years", and not in "1 - Married" or "2 weeks", "1 month"."""
    words = [code_and_words(label)[1] for label in labels]
    units = {
        re.sub(r"\b(?:to|or|and|more|over|older|above)\b|\Bs\b|[\W\d]", "", own) for own in words
    }
    if len(units) == 1:  # before its number, the same word is a name, as in "Site 2"
        return all(map(_CODE_FIRST.match, labels))
    # In any language, most steps are another with a word more or less, as "gut" and "sehr gut" are.
    nested = {own for a in words for b in words if {*a.split()} < {*b.split()} for own in (a, b)}
    n_graded = max(sum(bool(GRADED.match(own)) for own in words), len(nested) - 1)
    return "" in units or 2 * n_graded > len(labels)


def order_of(column: "pd.Series[Any]") -> list[Any] | None:
    if not (isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered):
        return in_order(column.dropna().unique())
    # Between two answers, "Not sure" is a step of the scale.
    labels = column.cat.categories.tolist()
    places = [place for place, label in enumerate(labels) if not is_no_answer(label)]
    return labels[places[0] : places[-1] + 1] if places else []


def as_known_answers(column: "pd.Series[Any]", order: list[Any]) -> "pd.Series[Any]":
    """In the order's spelling. Another step of its scale becomes the next that it has inwards."""
    known, meant = {plain_label(label): label for label in order}, {}
    known |= {str(code_and_words(label)[0]): label for label in by_codes(order)}
    for label in column.dropna().unique():
        if plain_label(label) in known:
            meant[label] = label if label in order else known[plain_label(label)]
        elif is_no_answer(label):
            meant[label] = None
        elif label in (wider := in_order([*order, label]) or by_codes([*order, label])):
            place = wider.index(label)
            meant[label] = wider[place + (1 if 2 * place < len(order) else -1)]
        else:
            meant[label] = label
    return column.astype(object).map(meant)
