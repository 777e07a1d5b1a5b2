"""Every command reads an export as it reads the export's clean twin."""

import io
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from exports import AMOUNTS, EXPORTS, GAPPY, GENES, SURVEY, TICKS

import anypca
from anypca._io.options import ReadOptions
from anypca._io.stream_open import open_stream

BY_NAME = {export.name: export for export in EXPORTS}


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(text):
    return pd.read_csv(io.StringIO(text), index_col=0)


def results(command, path, flags, out):
    def run(*words):
        status, output, errors = command(*words)
        assert status == 0, errors
        return output, errors

    said = run("fit", path, *flags, "-k", 1, "--set", "n_init=1", "-o", out)[1]
    # The comparison itself is slow, so it is stopped once it has its data.
    with patch("anypca._selection.compare.compare", side_effect=ValueError) as comparison:
        command("compare", path, *flags, "-o", out / "compared")
    run("impute", path, *flags, "-k", 1, "-o", out / "filled.csv")
    columns = [line.split() for line in run("inspect", path, *flags)[0].splitlines()]
    return said, {
        "inspect": pd.DataFrame(own[:4] for own in columns if own[1:2] == ["data"]),
        "fit": table((out / "loadings.csv").read_text()),
        "scores": table((out / "scores.csv").read_text()),
        "transform": table(run("transform", out, path)[0]),
        "compare": comparison.call_args.args[0],
        "impute": anypca.read(out / "filled.csv").X,
        "stream": table(run("stream", path, *flags, "-k", 1, "--family", "gaussian")[0]),
    }


@pytest.fixture(scope="module")
def twins_results():
    """By the twin's text. Several exports have the same twin."""
    return {}


@pytest.mark.parametrize("export", EXPORTS, ids=lambda export: export.name)
def test_each_command_gives_the_twins_result(command, tmp_path, export, twins_results):
    export.twin.rename_axis("id").to_csv(twin := tmp_path / "twin.csv")
    if (text := twin.read_text()) not in twins_results:
        twins_results[text] = results(command, twin, (), tmp_path / "expected")[1]
    said, found = results(command, export.write(tmp_path), export.flags, tmp_path / "found")
    assert export.note in said
    for name, expected in twins_results[text].items():
        assert len(expected)
        pd.testing.assert_frame_equal(found[name], expected, obj=name)


def scored(command, tmp_path, content):
    (tmp_path / "new.csv").write_text(content)
    status, output, errors = command("transform", "out", "new.csv")
    assert status == 0, errors
    return table(output).to_numpy()


@pytest.mark.parametrize(
    ("name", "content", "row"),
    [
        (
            "codes.csv",
            "q0,q1,q2,q3,q4,q5,q6,q7\n99,1,2,3,4,5,-9,1\n",
            [None, 1, 2, 3, 4, 5, None, 1],
        ),
        (
            "survey_monkey.csv",
            "id,q0,q1,q2,q3,q4,q5,q6,q7\n7,q0,,,,,,,\n",
            [1, 0, 0, 0, 0, 0, 0, 0],
        ),
        ("years.csv", "x;1990;2000;2005;2020\nPeru;30;1,250;2.500;0\n", [30, 1.25, 2500, 0]),
        ("htseq.tsv", GENES[:1].to_csv(), GENES.iloc[0]),
        ("htseq.tsv", GENES[:1].T.to_csv(), GENES.iloc[0]),
    ],
    ids=["codes", "ticks", "decimal mark", "upright", "on its side"],
)
def test_one_new_row_is_read_as_the_fit_decided(command, tmp_path, name, content, row):
    export = BY_NAME[name]
    command("fit", export.write(tmp_path), *export.flags, "-k", 1, "-o", "out")
    expected = pd.DataFrame([list(row)], columns=export.twin.columns, dtype=float)
    expected = anypca.load("out/model.anypca").transform(expected)
    assert scored(command, tmp_path, content) == pytest.approx(expected, abs=1e-6)


def test_a_row_that_counts_up_is_data_if_the_fit_had_no_header(command, tmp_path):
    AMOUNTS.to_csv("bare.csv", index=False, header=False)
    command("fit", "bare.csv", "-k", 1, "-o", "out")
    assert len(scored(command, tmp_path, "1,2,3,4\n5,2,2,1\n")) == 2


def test_a_resumed_stream_keeps_its_codes(command):
    GAPPY.fillna(99).to_csv("all.csv")
    GAPPY.to_csv("twin.csv")
    GAPPY[:30].fillna(99).to_csv("first.csv")
    GAPPY[:30].to_csv("first_twin.csv")
    usual = "-k", 1, "--family", "gaussian", "--checkpoint"
    command("stream", "first.csv", "--missing", 99, *usual, "coded")
    command("stream", "first_twin.csv", *usual, "plain")
    found = command("stream", "all.csv", *usual, "coded")[1]
    assert len(table(found)) == 30
    assert found == command("stream", "twin.csv", *usual, "plain")[1]


def test_a_stream_ranks_an_answer_that_its_first_rows_lack(command, monkeypatch):
    answers = ["Disagree", "Agree"] * 4 + ["Neutral", "Strongly agree"]
    pd.DataFrame({"a": answers, "b": answers[::-1][2:] + answers[-2:]}).to_csv("words.csv")
    ranks = {"Disagree": 1, "Neutral": 1.5, "Agree": 2, "Strongly agree": 3}
    pd.read_csv("words.csv", index_col=0).map(ranks.get).to_csv("ranks.csv")
    monkeypatch.setattr("anypca._io.formats.delimited._SAMPLED_CHARACTERS", 1)
    assert command("stream", "words.csv")[:2] == command("stream", "ranks.csv")[:2]


def test_a_stream_names_a_wrong_encoding(command):
    SURVEY.to_csv("wide.csv", encoding="utf-16")
    assert "--encoding utf-16" in command("stream", "wide.csv")[2]
    assert command("stream", "wide.csv", "--encoding", "utf-16")[0] == 0


def test_inspect_shows_each_column_and_writes_nothing(command, tmp_path):
    frame = GAPPY.assign(q1=SURVEY["q1"].mask(SURVEY.index < "1004", 99), day="2024-01-02")
    frame.assign(bus=TICKS["q0"].map({1: "bus", 0: ""})).to_csv("a.csv")
    lines = {
        own[0]: own[1:] for own in map(str.split, command("inspect", "a.csv")[1].split("\n")) if own
    }
    assert lines["id"] == ["row", "names"]
    assert lines["q0"] == ["data", "ordinal", str(GAPPY["q0"].isna().sum()), "1", "to", "5"]
    assert "99 may stand for a gap (--missing)" in " ".join(lines["q1"])
    assert (lines["day"], lines["bus"][:3]) == (
        ["left", "out:", "dates"],
        ["data", "ordinal", "0"],
    )
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


def test_escape_codes_reach_no_file_and_no_terminal(command, tmp_path):
    frame = GAPPY.rename(index="\x1b[2J{}".format, columns="\x1b]0;{}\x07".format)
    frame.assign(**{"\x1bgroup": "\x9b31m"}).to_csv("in.csv")
    said = [
        command("fit", "in.csv", "-k", 1, "--keep", "\x1bgroup", "-o", "out"),
        command("transform", "out", "in.csv", "--keep", "\x1bgroup"),
        command("transform", "out", "in.csv", "-o", "out/new.csv"),
        command("impute", "in.csv", "-o", "out/filled.csv"),
        command("inspect", "in.csv"),
        command("stream", "in.csv", "--family", "gaussian"),
    ]
    assert [status for status, *_ in said] == [0] * 6
    texts = [path.read_text() for path in (tmp_path / "out").glob("*.csv")]
    assert not any("\x1b" in text for text in texts + [own for one in said for own in one[1:]])
    assert r"\x1b[2J1001" in (tmp_path / "out/scores.csv").read_text()


def test_a_bare_matrix_is_matched_by_position_to_a_fit_without_a_header(command, tmp_path):
    AMOUNTS.rename(index="r{}".format).to_csv("bare.csv", header=False)
    command("fit", "bare.csv", "-k", 1, "-o", "out")
    np.save("same.npy", AMOUNTS)
    np.save("wider.npy", np.tile(AMOUNTS, 2))
    found = table(command("transform", "out", "same.npy")[1]).to_numpy()
    assert found == pytest.approx(
        table((tmp_path / "out/scores.csv").read_text()).to_numpy(), abs=1e-4
    )
    assert "has 8 columns, but the model has 4" in command("transform", "out", "wider.npy")[2]


SENTENCES = ["Rain fell all day, then sun", "A late goal won the cup", "Prices rose again in May"]
QUERIES = ["shoes", "red shoes", "cheap flights", "weather"]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", "\n".join(SENTENCES), SENTENCES),
        ("a.txt", "\n".join(QUERIES), QUERIES),
        ("a.txt", "\n".join(["Hi, all", *SENTENCES]), ["Hi, all", *SENTENCES]),
        ("a.txt", "\n".join(["Great film", *SENTENCES]), ["Great film", *SENTENCES]),
        ("a.txt", "\n".join(["review", *map('"{}"'.format, SENTENCES)]), SENTENCES),
        ("a.txt", "\n".join(["topic\ttext", *map("news\t{}".format, SENTENCES)]), SENTENCES),
        ("a.txt", "depth\n1.5\n2.5\n0.5", [[1.5], [2.5], [0.5]]),
        ("a.jsonl", "[1.5, 2]\n[3, 1]\n[2, 2]", [[1.5, 2], [3, 1], [2, 2]]),
    ],
)
def test_a_file_and_a_stream_have_the_same_rows(tmp_path, name, content, expected):
    (path := tmp_path / name).write_text(content)
    assert np.asarray(anypca.read(path).X).tolist() == expected
    records, columns, _ = open_stream(path, None, ReadOptions(), None)
    assert list(map(columns.value, records)) == expected
