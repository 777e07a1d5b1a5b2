"""Output into a file or a pipe, under the conditions that Windows sets."""

import errno
import io
import sys

import numpy as np
import pytest

from anypca._cli import main


def test_redirected_output_is_utf_8(monkeypatch, tmp_path):
    (tmp_path / "a.csv").write_text("größe,вес\n1,2\n3,5\n4,4\n", "utf-8")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1252"))
    monkeypatch.setattr(sys, "argv", ["anypca", "inspect", str(tmp_path / "a.csv")])
    for name in ("set_threshold", "freeze"):
        monkeypatch.setattr(main.gc, name, lambda *_: None)
    with pytest.raises(SystemExit, match="0"):
        main.main()
    sys.stdout.flush()
    assert {"größe", "вес"} <= set(written.getvalue().decode().split())


def test_a_stream_ends_cleanly_at_windows_closed_pipe(monkeypatch, tmp_path, counts):
    class Closed(io.TextIOWrapper):
        def write(self, text):
            raise OSError(errno.EINVAL, "Invalid argument")

    np.save(tmp_path / "a.npy", counts)
    with Closed((tmp_path / "pipe").open("wb")) as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        assert main.run(["stream", str(tmp_path / "a.npy"), "-k", "2"]) == 0
