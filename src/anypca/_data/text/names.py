"""Names that would be lost among the stop words, single letters and numbers, as "WHO" and "C++"."""

import re
from collections.abc import Collection, Iterator

# Stress looks the same as an acronym ("I am NOT happy"), so only these stop words are spared.
_ACRONYMS = "AI EU IT LA MIT OS UN US WHO".split()  # noqa: SIM905
# The vowels, and S, V, W and Z, are words that begin sentences in one language or another.
_LETTERS = "BCDFGHJKLMNPQRTX"
# Nothing in their shape tells these from dates and fractions.
NUMBER_NAMES = frozenset(["7/7", "9/11", "20/20", "24/7", "50/50"])

# Beginning with a set of rare signs, the pattern is tried at few places. So "c++" is found by its
# first plus.
_NAME = re.compile(
    rf"""[A-Z+\#.2579] (?:
      (?<=[cfgj][+\#]) (?<![\w'\u2019&.]..) (?P<lower> (?<=\+)\+ | (?<=\#) ) (?![A-Za-z+\#])
    | (?<![\w'\u2019&.].) (?:
        (?<=[A-Z]) (?: \+\+ | \# ) (?![A-Za-z+\#])
      | (?<=\.) (?i:net) \b
      | (?<![/\d].) (?:{"|".join(f"(?<={name[0]}){name[1:]}" for name in sorted(NUMBER_NAMES))})
        (?![\w/])
      | (?<=[A-Z]) (?P<capitals> [A-Z]{{0,2}} ) (?! [\w&] | \.\w | ['\u2019](?!s\b)\w )
    ))""",
    re.VERBOSE,
)
# A word in capitals comes before it, or comes after it and is not followed by ordinary text.
_SHOUTED = re.compile(r"(?<=[A-ZÀ-Þ]{2} )|\w+(?: [AI])? [A-ZÀ-Þ][A-ZÀ-Þ'\u2019]+\b(?! \w?[a-z])")
# As in "X-ray" and in a list such as "M Owen, J Thomas".
_PREFIX_OR_INITIAL = re.compile(r".-\w|(?<=[,;:] ).\.? [A-Z][a-z']|.\. ?[A-Z]\.")
_MIDDLE_INITIAL = re.compile(r"\b[A-Z][a-z]+ [A-Z]\. [A-Z]$")


def capitals_beside(stop_words: Collection[str]) -> list[str]:
    """The terms that keep their capitals. Other acronyms are terms in lower case too."""
    return [*_LETTERS, *(name for name in _ACRONYMS if name.lower() in stop_words)]


def find_names(text: str, capitals: Collection[str]) -> Iterator[tuple[str, int, int]]:
    """Each one's term, and where it starts and ends."""
    for found in _NAME.finditer(text):
        start, end = found.start() - (found["lower"] is not None), found.end()
        name = text[start:end]
        if found["capitals"] is None:
            yield name.lower(), start, end
        elif name in capitals and not _is_ordinary(text, start, end):
            yield name, start, end


def _is_ordinary(text: str, start: int, end: int) -> bool:
    """Whether these capitals have another cause than being a name."""
    if end - start > 1:
        return bool(_SHOUTED.match(text, start))
    return bool(
        _PREFIX_OR_INITIAL.match(text, start)
        or _MIDDLE_INITIAL.search(text, max(0, start - 20), end + 3)
    )
