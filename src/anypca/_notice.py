"""Warnings that point at the caller's line, however deep they are raised."""

import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType


def notify(message: str, category: type[Warning] = UserWarning) -> None:
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith(("anypca.", "sklearn.utils")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def recorded(category: type[Warning] = UserWarning) -> Iterator[list[str]]:
    """Shows no warning, and at the end lists the distinct ones of this category."""
    messages: list[str] = []
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield messages
    messages.extend(
        dict.fromkeys(
            str(warning.message) for warning in caught if issubclass(warning.category, category)
        )
    )


def plain(text: str) -> str:
    """Spell out control characters, so that a name in the data cannot steer the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def shortened(name: object, length: int = 40) -> str:
    shown = plain(" ".join(str(name)[: 3 * length].split()))
    return shown if len(shown) <= length else shown[: length - 1].rstrip() + "…"


def some(names: Sequence[object], most: int = 5) -> str:
    """A list for a message, cut short."""
    shown = ", ".join(repr(name) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")


def listed(numbers: Iterable[float], style: str = ".2f") -> str:
    return ", ".join(format(number, style) for number in numbers)
