"""No command replaces an input, and a folder's results come from one run."""

import os
from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture(autouse=True)
def _table(tmp_path, monkeypatch, counts):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(counts.astype(int)).add_prefix("gene").to_csv("table.csv", index=False)


def held():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("scores.csv", "fit scores.csv -o ."),
        ("scores.csv", "fit table.csv -o new/.."),
        ("loadings.csv", "fit table.csv --second loadings.csv -o ."),
        ("loadings.csv", "fit table.csv --label-file loadings.csv -o ."),
        ("clusters.csv", "fit clusters.csv -k 1 --method bayesian-mixture -o ."),
        ("model.anypca", "fit table.csv --checkpoint out/model.anypca -o out"),
        ("comparison.csv", "compare comparison.csv -o ."),
    ],
)
def test_an_input_is_not_replaced(command, name, words):
    os.link("table.csv", name)
    before = held()
    status, _, errors = command(*words.split())
    assert (status, held()) == (1, before)
    assert "would overwrite the input" in errors
    assert name in errors.splitlines()[-1]


def test_results_may_lie_among_documents_but_not_replace_one(command):
    Path("texts").mkdir()
    for number, text in enumerate(["apple pear plum", "hammer nail saw", "pear nail"] * 4):
        Path(f"texts/{number}.txt").write_text(text)
    for _ in range(2):
        assert command("fit", "texts", "-k", 1, "--method", "pca", "-o", "texts")[0] == 0
    before = held()
    for output in ("texts/3.txt", "texts/model.anypca"):
        assert command("transform", "texts", "texts", "-o", output)[0] == 1
    assert held() == before


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_leaves_the_earlier_run_whole(command):
    command("fit", "table.csv", "-k", 1, "-o", "out")
    Path("out/report.html").unlink()
    Path("out/report.html").symlink_to("/dev/full")
    before = held()
    status, _, errors = command("fit", "table.csv", "-k", 2, "-o", "out")
    assert (status, held()) == (1, before)
    assert "Cannot write out/report.html: No space left" in errors


def test_another_methods_files_go_with_its_model_and_a_users_own_stay(command):
    command("fit", "table.csv", "-k", 1, "--method", "bayesian-mixture", "-o", "out")
    Path("out/lower.csv").write_text("mine")
    errors = command("fit", "table.csv", "-k", 1, "--method", "pca", "-o", "out")[2]
    assert not Path("out/clusters.csv").exists()
    assert Path("out/lower.csv").read_text() == "mine"
    assert "Warning: lower.csv" in errors
