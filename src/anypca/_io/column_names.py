"""What a column's name says, and finding the column that an option names."""

import re
from collections.abc import Iterable

from anypca._notice import some

ID_NAMES = {"", "id", "index", "unnamed: 0", "row", "name"}
TEXT_NAMES = {"text", "body", "content", "document"}
_FIRST_COLUMN_ID = re.compile(
    r"(?i:.*[_ .]id|(gene|entrez|probe|feature|sample|subject|patient|cell)(id)?)|.*[a-z]I[Dd]"
)
_WORD = re.compile(r"[A-Z]{2,}(?![a-z])|[^\W\d_][^\W\d_A-Z]*")
_ID_WORDS = {
    *("respondent", "participant", "subject", "patient", "person", "sample", "case", "record"),
    *("user", "customer", "student", "serial", "seqn", "obs", "observation", "row", "pid"),
}
_ID_ENDINGS = {"id", "ids", "uid", "uuid"}
_NUMBER_WORDS = {"no", "nr", "num", "number", "key", "index"}
_ENDS_LIKE_AN_ID = re.compile(rf"(?i)(?:{'|'.join(_ID_WORDS | _ID_ENDINGS | _NUMBER_WORDS)})\W*$")


def is_called_id(name: str, is_first: bool) -> bool:
    """If so, any distinct cells name the rows."""
    return name.casefold() in ID_NAMES or bool(is_first and _FIRST_COLUMN_ID.fullmatch(name))


def is_called_serial(name: str) -> bool:
    """As "respondent", "case_no" and "household_id" are. Their values must bear it out."""
    if not _ENDS_LIKE_AN_ID.search(name):
        return False
    *before, last = words_in(name)
    if before:
        return last in _ID_ENDINGS or (last in _NUMBER_WORDS and set(before) <= _ID_WORDS)
    return last in _ID_ENDINGS | _ID_WORDS or last.removesuffix("id") in {*_ID_WORDS, "response"}


def words_in(name: str) -> list[str]:
    """In lower case. "StartDate" and "start_date" both have two."""
    return [word.casefold() for word in _WORD.findall(name)]


def find_column(names: list[str], wanted: str) -> str | None:
    """The exact name, or else the only one that differs in case alone."""
    if wanted in names:
        return wanted
    alike = [name for name in names if name.casefold() == wanted.strip().casefold()]
    return alike[0] if len(alike) == 1 else None


def listed_columns(names: list[str], wanted: Iterable[str]) -> list[str]:
    """Each of ``wanted`` is a name, or several with commas between."""
    parts = (
        part
        for option in wanted
        for part in ([option] if find_column(names, option) else option.split(","))
    )
    return list(dict.fromkeys(str(required_column(names, part)) for part in parts))


def required_column(names: list[str], wanted: str | None) -> str | None:
    """The column that an option names, or None if the option was not given."""
    found = None if wanted is None else find_column(names, wanted)
    if wanted is not None and found is None:
        raise ValueError(f"there is no column {wanted!r}. The columns are {some(names, 12)}.")
    return found
