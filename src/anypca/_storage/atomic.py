"""Writes that never leave half a file, or new files beside old ones."""

import os
import secrets
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

# A file's bytes, or what writes them.
Content = bytes | Callable[[BinaryIO], object]

_DRAFTS = "." + "[0-9a-f]" * 16 + ".part"


def write_files(contents: Mapping[Path, Content], leaving: Mapping[Path, Path | None] = {}) -> None:
    """Replace all of these files or none. Each keeps its permissions, and a link stays a link.

    Every file is first written beside its target as a draft. An error names the file at fault.
    The ``leaving`` files go with the old ones: each to its new place, or for good if it has none.
    """
    drafts: dict[Path, Path] = {}
    with ExitStack() as cleanup:
        for folder in {path.resolve().parent for path in contents}:
            cleanup.enter_context(_working_in(folder))
        for path, content in contents.items():
            with _naming(path):
                if path.exists() and not path.is_file():
                    with path.open("wb") as stream:  # a pipe or a device must not be replaced
                        _fill(stream, content)
                    continue
                target = path.resolve()
                if not target.parent.is_dir():
                    raise FileNotFoundError("its folder does not exist")
                drafts[target] = draft = _draft_beside(target)
                cleanup.callback(draft.unlink, missing_ok=True)
                with draft.open("xb") as stream:
                    if target.exists():
                        _copy_permissions(target, draft)
                    _fill(stream, content)
                    os.fsync(stream.fileno())
        _put_in_place(drafts, leaving)


def _fill(stream: BinaryIO, content: Content) -> None:
    if isinstance(content, bytes):
        stream.write(content)
    else:
        content(stream)
    stream.flush()


def _put_in_place(drafts: dict[Path, Path], leaving: Mapping[Path, Path | None]) -> None:
    """The old files all leave before a new one comes, so not even a kill can mix the two."""
    several = len(drafts) + len(leaving) > 1  # a single rename is atomic by itself
    places = dict.fromkeys(drafts) | {
        path.parent.resolve() / path.name: place for path, place in leaving.items()
    }
    old = {
        path: place or _draft_beside(path)
        for path, place in places.items()
        if several and path.exists()
    }
    with ExitStack() as undo:
        for source, destination in [*old.items(), *((new, to) for to, new in drafts.items())]:
            with _naming(source if source in old else destination):
                destination.parent.mkdir(exist_ok=True)
                source.replace(destination)
            if several:
                undo.callback(destination.replace, source)
        undo.pop_all()
    for path, aside in old.items():
        if places[path] is None:
            aside.unlink()


def _draft_beside(target: Path) -> Path:
    return target.with_name(f".{secrets.token_hex(8)}.part")


def _copy_permissions(source: Path, destination: Path) -> None:
    with suppress(OSError):  # some file systems have none
        shutil.copymode(source, destination)
        if sys.platform != "win32":
            os.chown(destination, -1, source.stat().st_gid)
            os.chown(destination, source.stat().st_uid, -1)  # only root may


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        named = type(error)(f"Cannot write {path}: {error.strerror or error}.")
        named.errno = error.errno
        raise named from error


@contextmanager
def _working_in(folder: Path) -> Iterator[None]:
    """Clear the drafts of killed processes. A live writer holds a shared lock on the folder."""
    with ExitStack() as held:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):  # without locks, no draft is known to be stale
                handle = os.open(folder, os.O_RDONLY)
                held.callback(os.close, handle)
                with suppress(OSError):
                    fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    for draft in folder.glob(_DRAFTS):
                        draft.unlink()
                # Another writer's clearing is brief. A user's own lock might never be released.
                for _ in range(200):
                    with suppress(BlockingIOError):
                        fcntl.flock(handle, fcntl.LOCK_SH | fcntl.LOCK_NB)
                        break
                    time.sleep(0.005)
        yield
