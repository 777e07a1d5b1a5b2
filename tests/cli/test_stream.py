import io
import json
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import step_losses, unit_rows

import anypca

FRAME = pd.DataFrame(unit_rows(300, 6).round(4)).add_prefix("x")
LINES = FRAME.to_csv(index=False).splitlines(keepends=True)
needs_signals = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


@pytest.fixture(autouse=True)
def _rows_in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.csv").write_text("".join(LINES))


def assert_holds(path, rows, **parameters):
    saved, expected = anypca.load(path), anypca.OnlinePCA(2, **parameters).fit(rows)
    assert saved.n_samples_seen_ == len(rows)
    assert saved.cumulative_loss_ == pytest.approx(expected.cumulative_loss_, rel=1e-12)
    assert_allclose(saved.components_, expected.components_, atol=1e-12)


def start(*arguments):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-m", "anypca", "stream", "-", "-k", "2", "--checkpoint", "model"]
    return subprocess.Popen([*command, *arguments], text=True, **pipes)


def send(process, lines):
    """Returns once each line has been answered, with the input still open."""
    process.stdin.writelines(lines)
    process.stdin.flush()
    return [process.stdout.readline() for _ in lines]


def test_each_row_gets_its_loss_and_scores_from_before_it_is_learned(command):
    status, output, _ = command("stream", "rows.csv", "-k", 2, "--set", "block_size=1")
    written, model = (
        pd.read_csv(io.StringIO(output), index_col="row"),
        anypca.OnlinePCA(2, block_size=1),
    )
    assert (status, written.index.tolist()) == (0, list(range(1, 301)))
    assert_allclose(written["loss"], step_losses(model, FRAME.to_numpy()), atol=1e-8)
    assert_allclose(written.iloc[-1:, :2], model.fit(FRAME[:-1]).transform(FRAME[-1:]), atol=1e-8)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "a.csv",
            "Readings\n\n"
            + FRAME.assign(site="A").to_csv(sep=";", decimal=",", lineterminator="\r\n"),
        ),
        ("a.csv", FRAME.to_csv(index=False, header=False)),
        ("a.csv", "".join(LINES).replace("\n", ",\n")),
        ("a.jsonl", FRAME.to_json(orient="records", lines=True)),
        ("a.jsonl", "\n".join(map(json.dumps, FRAME.to_numpy().tolist()))),
    ],
    ids=["spreadsheet", "no header", "trailing commas", "objects", "arrays"],
)
def test_other_spellings_give_the_same_model(command, tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert command("stream", name, "-k", 2, "--checkpoint", "model")[0] == 0
    assert_holds("model", FRAME)


@pytest.mark.parametrize(
    "line",
    [
        b"1,2\n",
        b"1,2,3,4,5,six\n",
        b"1,2,3,4,5,\n",
        b'"1,2,3,4,5,6\n',
        b"1,2,3,4,5,\xff\n",
        b"1,2,3,4,5,1e200\n",
    ],
)
def test_a_bad_line_is_reported_and_loses_nothing(command, tmp_path, line):
    (tmp_path / "bad.csv").write_bytes(
        "".join(LINES[:100]).encode() + line + "".join(LINES[100:]).encode()
    )
    status, output, errors = command("stream", "bad.csv", "-k", 2, "--checkpoint", "model")
    assert (status, len(output.splitlines())) == (1, 301)
    assert "Skipped line 101: " in errors
    assert_holds("model", FRAME)


def test_resuming_checks_its_input_and_its_settings(command, tmp_path):
    (tmp_path / "first.csv").write_text("".join(LINES[:151]))
    (tmp_path / "rest.csv").write_text("".join([LINES[0], *LINES[151:], *LINES[1:9]]))
    command("stream", "first.csv", "-k", 2, "--checkpoint", "model")
    assert (
        "n_components=2, not 3"
        in command("stream", "rows.csv", "-k", 3, "--checkpoint", "model")[2]
    )
    assert "--no-skip" in command("stream", "rest.csv", "--checkpoint", "model")[2]
    assert_holds("model", FRAME[:150])
    assert command("stream", "rest.csv", "--no-skip", "--checkpoint", "model")[0] == 0
    assert_holds("model", pd.concat([FRAME, FRAME[:8]]))


@needs_signals
def test_killed_and_resumed_it_ends_with_the_same_model(command, tmp_path):
    with start("--drift") as process:
        send(process, LINES[:172])
        deadline = time.monotonic() + 60
        while not (tmp_path / "model").exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        send(process, LINES[172:200])
        process.kill()
    held = anypca.load("model").n_samples_seen_
    _, output, _ = command("stream", "rows.csv", "-k", 2, "--drift", "--checkpoint", "model")
    assert output.splitlines()[1].startswith(f"{held + 1},")
    assert_holds("model", FRAME, drift=True)


@needs_signals
def test_ctrl_c_saves_every_row():
    with start() as process:
        send(process, LINES[:101])
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        assert "Traceback" not in process.stderr.read()
    assert_holds("model", FRAME[:100])


@needs_signals
def test_a_closed_pipe_ends_it_cleanly():
    with start() as process:
        send(process, LINES[:11])
        process.stdout.close()
        process.stdin.write(LINES[11])
        process.stdin.flush()
        assert process.wait(60) == 0
        assert "Error" not in process.stderr.read()
    assert_holds("model", FRAME[:11])


def test_raw_text_streams_and_its_checkpoint_scores_text(command, tmp_path):
    texts = ["apples, pears and plums are ripe", "a hammer drives the long nail"] * 40
    (tmp_path / "docs.txt").write_text("\n".join([*texts, "quaggas graze beside zebras"]))
    _, output, _ = command("stream", "docs.txt", "-k", 1, "--checkpoint", "model")
    losses = pd.read_csv(io.StringIO(output))["loss"].to_numpy()
    assert losses[-1] > 1 > 0.1 > losses[20:-1].max()
    (tmp_path / "new.csv").write_text("text\nripe plums\nhammer nail\n")
    scores = pd.read_csv(io.StringIO(command("transform", "model", "new.csv")[1]))["component_1"]
    assert np.prod(scores) < 0


def test_fit_reaches_an_online_method(command, tmp_path):
    assert command("fit", "rows.csv", "-k", 2, "--method", "online", "-o", "out")[0] == 0
    assert_holds("out/model.anypca", FRAME)
    assert "Explained variance" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("content", "arguments", "n_rows"),
    [
        (
            'id,text\n1,"two\nlines"\n2,"never closed\n3,plums\n4,"pears, figs"\n',
            ["--text", "text"],
            3,
        ),
        ("[1, 2]\n[3, 1]\n[2, 2]\n[1, 2, 3]\n[0, 5]\n", [], 4),
        ("a,b\n1,0\n0,1\n3,4\n1,0\n", ["--method", "loss-meg"], 3),
    ],
    ids=["quote", "longer array", "row too long for the rate"],
)
def test_only_the_faulty_line_is_lost(command, tmp_path, content, arguments, n_rows):
    (tmp_path / "input").write_text(content)
    _, output, errors = command("stream", "input", "-k", 1, *arguments)
    assert "Skipped line 4: " in errors
    assert len(output.splitlines()) == 1 + n_rows


def test_a_key_that_appears_late_is_mentioned_once(command, tmp_path):
    rows = [{"a": i % 7, "b": i % 3} | ({"late": i} if i >= 300 else {}) for i in range(305)]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    status, _, errors = command("stream", tmp_path / "rows.jsonl", "-k", "1")
    assert (status, errors.count("Line 301 brings 'late'"), errors.count("brings")) == (0, 1, 1)


@pytest.mark.parametrize(
    ("header", "first", "learned"),
    [
        ("date,id,a,b", "2024-01-{:02},{}", ["a", "b"]),
        ("cell,c,a,b", "{},{}", ["c", "a", "b"]),
    ],
)
def test_dates_and_ids_are_not_learned(command, tmp_path, header, first, learned):
    lines = [f"{first.format(row + 1, 1000 + row)},{row % 3},{row % 5}" for row in range(20)]
    (tmp_path / "rows.csv").write_text("\n".join([header, *lines]))
    command("stream", tmp_path / "rows.csv", "--checkpoint", tmp_path / "model")
    assert list(anypca.load(tmp_path / "model").feature_names_in_) == learned


def test_codes_for_gaps_are_named_once(command):
    answers = np.random.default_rng(0).integers(1, 6, (1000, 6))
    answers[::7, ::2] = 99
    pd.DataFrame(answers).add_prefix("q").to_csv("coded.csv", index=False)
    status, _, errors = command("stream", "coded.csv", "--family", "auto", "-k", 2)
    assert (status, errors.count("taken as gaps")) == (0, 1)
    assert "fitted as they are" not in errors
