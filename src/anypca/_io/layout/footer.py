"""What may follow a table's last row: its totals, and footnotes."""

import re

from anypca._data.text.words import rough_word_count
from anypca._io.cell_values import is_like_a_number

_TOTALS = re.compile(r"(?i)(grand |sub)?totals?|sum|summe|gesamt|totale|totaal")
_FOOTNOTE = re.compile(r"!|# |\*|[^\W\d][\w ]{2,30}: ")
_LEAST_WIDTH_FOR_PADDING = 4  # in a narrower table, a lone cell may be a document without a label


def first_word(row: list[str]) -> str:
    """The name of a row of totals may stand in the second column."""
    return row[0] or "".join(row[1:2])


def is_footer(row: list[str]) -> bool:
    if _TOTALS.fullmatch(first_word(row).rstrip(": ")):
        return any(map(is_like_a_number, row)) and all(rough_word_count(cell) < 5 for cell in row)
    is_alone = len(row) == 1 or (len(row) >= _LEAST_WIDTH_FOR_PADDING and not any(row[1:]))
    return is_alone and _FOOTNOTE.match(row[0]) is not None


def footer_note(line: int, row: list[str], unit: str) -> str:
    if any(row[1:]):
        called = first_word(row)
        return f"Left out {unit} {line}, a row of totals called {called!r} (rename it to keep it)."
    return f"Left out {unit} {line}, a footnote."
