import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from anypca._storage.atomic import write_files

OLD = {"a": b"old a", "b": b"old b"}
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes and locks")


def held(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def folder(tmp_path):
    write_files({tmp_path / name: content for name, content in OLD.items()})
    return tmp_path


def new(folder):
    return {folder / name: b"new" for name in "abc"}


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_a_failed_write_leaves_every_old_file(folder, error):
    def fail(stream):
        stream.write(b"half")
        raise error

    named = r"Cannot write .*b: No space left" if isinstance(error, OSError) else None
    with pytest.raises(type(error), match=named):
        write_files(new(folder) | {folder / "b": fail})
    assert held(folder) == OLD


@pytest.mark.parametrize("failing", range(5))
def test_a_failed_rename_is_undone_and_none_mixes_old_with_new(folder, monkeypatch, failing):
    real, seen = Path.replace, []

    def replace(source, destination):
        seen.append({content[:3] for name, content in held(folder).items() if name in "abc"})
        if len(seen) == failing + 1:
            raise PermissionError(errno.EACCES, "Permission denied")
        return real(source, destination)

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(PermissionError, match=rf"Cannot write .*{'ababc'[failing]}: Permission"):
        write_files(new(folder))
    assert held(folder) == OLD
    assert {b"old", b"new"} not in seen


@posix
def test_permissions_and_links_are_kept(folder):
    (folder / "a").chmod(0o640)
    (folder / "b").rename(folder / "elsewhere")
    (folder / "b").symlink_to("elsewhere")
    write_files(new(folder))
    assert (folder / "a").stat().st_mode & 0o777 == 0o640
    assert os.readlink(folder / "b") == "elsewhere"
    assert held(folder) == dict.fromkeys(["a", "b", "c", "elsewhere"], b"new")


@posix
def test_a_killed_writers_draft_is_cleared_and_a_live_ones_is_not(folder):
    script = (
        "import pathlib, sys; from anypca._storage.atomic import write_files\n"
        "write_files({pathlib.Path(sys.argv[1]): lambda _: (print(flush=True), input())})"
    )
    (folder / ".download.part").write_bytes(b"not ours")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, folder / "a"], **pipes) as writer:
        writer.stdout.readline()
        write_files({folder / "b": OLD["b"]})
        assert len(held(folder)) == 4
        writer.kill()
    write_files({folder / "b": OLD["b"]})
    assert held(folder) == OLD | {".download.part": b"not ours"}


def test_writers_that_share_a_folder_leave_each_others_drafts_alone(tmp_path):
    def write_often(name):
        for number in range(150):
            write_files({tmp_path / name: b"%d" % number})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_often, "abcd"))
    assert held(tmp_path) == dict.fromkeys("abcd", b"149")
