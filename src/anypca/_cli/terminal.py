"""Results go to standard output and all else to standard error, always as plain text."""

import errno
import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from anypca._notice import plain, recorded

_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def without_controls(text: str) -> str:
    """Spell out control characters in a file, which may be printed. Tabs and line ends stay."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def say(*lines: str) -> None:
    for line in lines:
        print(plain(line))


def note(*lines: str) -> None:
    for line in lines:
        print(plain(line), file=sys.stderr)


def ends_output(error: Exception) -> bool:
    """Tells whether the reader has closed the pipe, and if so discards any further output."""
    codes = errno.EPIPE, errno.EINVAL  # the second is Windows'
    if is_closed := isinstance(error, OSError) and error.errno in codes and not error.filename:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit
    return is_closed


@contextmanager
def collecting_warnings(*ignored: type[Warning]) -> Iterator[list[str]]:
    """Prints the library's warnings as single lines at the end, and lists them."""
    with recorded() as messages:
        for category in ignored:
            warnings.simplefilter("ignore", category)
        yield messages
    note(*(f"Warning: {message}" for message in messages))
