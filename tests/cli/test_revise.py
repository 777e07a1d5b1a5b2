"""Steering themes from the command: ``--seeds``, ``--adjust`` and ``anypca revise``."""

from pathlib import Path

import numpy as np
import pandas as pd
import planted
import pytest
from numpy.testing import assert_allclose

import anypca
from anypca._io.codebook import read_codebook

COUNTS, SHARES = planted.themed_counts(4, 160)
TEXTS = [*planted.spelt_out(COUNTS)[:-1], "w0 flour sugar eggs eggs butter oven whisk bowl cake"]
TABLE = pd.DataFrame(
    {
        "year": 2000 + np.arange(160) % 7,
        "party": np.where(np.arange(160) % 20 < 8, "<red>", "blue"),
        "author": [f"a{row % 20}" for row in range(160)],
        "speech": TEXTS,
    }
)
FIT = "themes t.csv -k 4 --seeds s.txt --by party --adjust YEAR --cluster author -o a"


@pytest.fixture
def run(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("anypca._report.themes.layout._FEWEST_FOR_TSNE", 1000)
    TABLE.to_csv("t.csv", index=False)
    Path("s.txt").write_text("=Tax: w20, w21\nSea: boat, fish\n")
    return lambda words: command(*words.split())


def test_a_run_and_its_revision_agree_with_the_library(run):
    status, output, errors = run(FIT)
    assert (status, "=Tax: w2" in output, "seed 'Sea'" in errors) == (0, True, True)
    assert run("revise a t.csv --name 2=<b>Pair --merge 2,3 --split 4 -o b")[0] == 0
    model = anypca.load("a/model.anypca")
    model = model.revise(TEXTS, names={1: "<b>Pair"}, merge=[[1, 2]], split={3: 2})
    names = np.array(["'=Tax", *model.names_[1:]])
    themes, scores, effects, diagnostics, passages = (
        pd.read_csv(f"b/{name}.csv")
        for name in ("themes", "scores", "effects", "diagnostics", "passages")
    )
    assert themes["name"].tolist() == names.tolist()
    evidence = ["size", "coherence", "stability"]
    assert_allclose(themes[evidence], model.describe(TEXTS)[evidence], atol=1e-5)
    assert themes["merge_with"].fillna(0).tolist() == [0, 0, 4, 3]
    with pytest.warns(UserWarning, match="new word"):
        shares = model.transform(TEXTS)
    assert_allclose(scores.filter(like="theme_"), shares, atol=1e-6)
    assert scores["main_name"].fillna("").tolist() == [*names[shares[:-1].argmax(axis=1)], ""]
    expected = model.effects(
        TEXTS, TABLE.drop(columns="speech")[["party", "year", "author"]], cluster="author"
    )
    assert_allclose(effects.iloc[:, 3:6], expected.iloc[:, 2:], rtol=1e-4)
    assert effects[["term", "against"]][:2].fillna("").values.tolist() == [
        ["party=<red>", "blue"],
        ["year", ""],
    ]
    assert diagnostics.query("unusual")[["row", "feature"]].values.tolist() == [[160, "eggs"]]
    assert passages["passage"].tolist() == [TEXTS[row - 1] for row in passages["row"]]
    page = Path("b/report.html").read_text()
    assert ("&lt;b&gt;Pair" in page, "<b>Pair" in page, "<red>" in page) == (True, False, False)
    assert all(f'id="{section}"' in page for section in ("effects", "unusual"))
    for _ in range(2):  # the second takes the first for its own
        assert run("transform b t.csv --predict -o main.csv")[0] == 0
    columns = ["row", "main_theme", "main_name", "unusual"]
    pd.testing.assert_frame_equal(pd.read_csv("main.csv"), scores[columns])
    assert run("fit t.csv --text speech -k 2 --method pca -o b")[0] == 0
    assert {path.stem for path in Path("b").glob("*.csv")} == {"scores", "loadings", "diagnostics"}
    assert anypca.load("b/earlier-1/model.anypca").names_ == model.names_


def test_a_revision_in_place_keeps_the_earlier_run_and_groups_leave_out_the_dropped(run):
    run("themes t.csv -k 4 --by party -o a")
    assert run("revise a t.csv --name 2=A,3=B --drop 1 -o a")[0] == 0
    before, groups = pd.read_csv("a/earlier-1/scores.csv"), pd.read_csv("a/groups.csv")
    assert groups["name"][:2].tolist() == ["A", "B"]
    assert groups["documents"].sum() == pytest.approx(3 * (before["theme_1"] < 0.92).sum(), abs=6)


def test_mistakes_are_named_with_the_commands_own_numbers(run):
    run("themes t.csv -k 4 -o a")
    for words, cause in {
        "revise a t.csv --drop 5 -o b": "Theme 5 is not among",
        "revise a t.csv --merge 1,2 --split 2 -o b": "Theme 2 is to be",
        "revise a t.csv --name Economy -o b": "1=Economy",
        "themes t.csv --by party --adjust author -o b": "cannot be told apart",
        "themes t.csv --cluster author -o b": "give --by",
        "themes t.csv --seeds t.json -o b": "t.json",
    }.items():
        status, _, errors = run(words)
        assert (status > 0, cause in errors, Path("b").exists()) == (True, True, False), errors


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("typed.txt", "# Mine\nLaw, order: police, crime rate\n\nCode : C#; java,\n"),
        ("wide.csv", '\ufeffTheme,Word 1,Word 2\r\n"Law, order",police,crime rate\r\nCode,C#,java'),
        ("cell.csv", 'name;words\n"Law, order";"police, crime rate"\nCode;C#, java\n;\n'),
        ("long.tsv", '"Law, order"\tpolice\nCode\tC#\n"Law, order"\tcrime rate\nCode\tjava\n'),
        ("seeds.json", '{"Law, order": ["police", "crime rate"], "Code": ["C#", "java"]}'),
    ],
)
def test_a_codebook_as_people_save_it(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    expected = {"Law, order": ["police", "crime rate"], "Code": ["C#", "java"]}
    assert read_codebook(tmp_path / name, "utf-8") == expected


def test_a_codebook_with_spaces_alone(tmp_path):
    (path := tmp_path / "seeds.txt").write_text("Farm: seeds\nLaw = police crime jail\nB: ice age")
    expected = {"Farm": ["seeds"], "Law": ["police", "crime", "jail"], "B": ["ice age"]}
    assert read_codebook(path, "utf-8") == expected


@pytest.mark.parametrize(
    "content", ["Law: police\nCode", "Law,Sport\njail,cup", "word,theme\njail,Law", "\n"]
)
def test_a_codebook_in_another_layout_is_refused(tmp_path, content):
    (path := tmp_path / "seeds.csv").write_text(content)
    with pytest.raises(ValueError, match="Give each theme a line"):
        read_codebook(path, "utf-8")
