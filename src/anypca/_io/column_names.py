"""What a column's name says, and finding the column that an option names."""

import re
from collections.abc import Iterable

from anypca._notice import some

ID_NAMES = {"", "id", "index", "unnamed: 0", "row", "name"}
_FIRST_COLUMN_ID = re.compile(
    r"(?i:.*[_ .]id|(gene|entrez|probe|feature|sample|subject|patient|cell)(id)?)|.*[a-z]I[Dd]"
)
_WORD = re.compile(r"[A-Z]{2,}(?![a-z])|[^\W\d_][^\W\d_A-Z]*")


def is_called_id(name: str, is_first: bool) -> bool:
    return name.casefold() in ID_NAMES or bool(is_first and _FIRST_COLUMN_ID.fullmatch(name))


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
        part for one in wanted for part in ([one] if find_column(names, one) else one.split(","))
    )
    return list(dict.fromkeys(str(required_column(names, part)) for part in parts))


def required_column(names: list[str], wanted: str | None) -> str | None:
    """The column that an option names, or None if the option was not given."""
    found = None if wanted is None else find_column(names, wanted)
    if wanted is not None and found is None:
        raise ValueError(f"there is no column {wanted!r}. The columns are {some(names, 12)}.")
    return found
