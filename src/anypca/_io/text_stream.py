"""Opening a text file, gzipped or not."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from anypca._io.limits import MOST_TEXT_BYTES, check_text_size


def format_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def open_text(
    source: Path | int, encoding: str, errors: str = "strict", *, verbatim: bool = False
) -> Iterator[TextIO]:
    """``source`` is a path, or a file descriptor, which is left open.

    ``verbatim`` keeps the line endings and any byte order mark.
    """
    try:
        codec = codecs.lookup(encoding).name
    except LookupError:
        raise ValueError(f"Unknown encoding {encoding!r}. Try cp1252, latin-1 or utf-16.") from None
    opener: Any = partial(open, closefd=False)
    if isinstance(source, Path):
        opener = gzip.open if source.suffix.lower() == ".gz" else open
    try:
        with opener(
            source,
            "rt",
            encoding="utf-8-sig" if codec == "utf-8" and not verbatim else codec,
            errors=errors,
            newline="" if verbatim else None,
        ) as stream:
            yield stream
    except UnicodeError:
        raise ValueError(
            f"it is not {encoding} text. "
            "Name its encoding, as in --encoding cp1252 or --encoding utf-16."
        ) from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"it is a damaged gzip file: {error}") from None


def read_lines(path: Path, encoding: str) -> list[str]:
    check_text_size(path.stat().st_size)
    with open_text(path, encoding) as stream:
        lines = stream.readlines(MOST_TEXT_BYTES)  # a gzip file does not tell its length
    check_text_size(sum(map(len, lines)))
    return lines
