"""Results go to standard output and all else to standard error, always as plain text."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


def plain(text: str) -> str:
    """Spell out control characters, so that a name in the data cannot steer the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def say(text: str) -> None:
    print(plain(text))


def note(text: str) -> None:
    print(plain(text), file=sys.stderr)


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """Prints the library's warnings as single lines at the end, and lists them."""
    messages: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield messages
    messages.extend(
        dict.fromkeys(str(one.message) for one in caught if issubclass(one.category, UserWarning))
    )
    for message in messages:
        note(f"Warning: {message}")
