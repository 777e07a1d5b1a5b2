"""Opening a text file, gzipped or not."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from anypca._io.limits import MOST_TABLE_CELLS, check_text_size

BEST_GZIP_RATIO = 1032


def format_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def naming(source: Path | str) -> Iterator[None]:
    """Begin an error with the file that it is about, which the readers call "it"."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None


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
    opener: Any = partial(open, buffering=1 << 16, closefd=False)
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
        raise wrong_encoding(encoding) from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"it is a damaged gzip file: {error}") from None


def wrong_encoding(encoding: str) -> ValueError:
    return ValueError(
        f"it is not {encoding} text. "
        "Name its encoding, as in --encoding cp1252 or --encoding utf-16."
    )


def count_lines(path: Path) -> int:
    """Refuses too much text before any is held. 0 for a file that is too small to reach a limit."""
    size, is_packed = path.stat().st_size, path.suffix.lower() == ".gz"
    check_text_size(size)
    n_bytes = n_lines = 0
    if size * (BEST_GZIP_RATIO if is_packed else 1) > MOST_TABLE_CELLS:
        with open_text(path, "latin-1") as stream:  # a gzip file does not tell its length
            while part := stream.buffer.read(1 << 20):
                check_text_size(n_bytes := n_bytes + len(part))
                n_lines += part.count(b"\n")
    return n_lines


def read_lines(path: Path, encoding: str) -> list[str]:
    count_lines(path)
    with open_text(path, encoding) as stream:
        return stream.readlines()
