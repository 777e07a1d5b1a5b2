"""A command replaces only what anypca wrote, and a folder's results come from one run."""

import os
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest


@pytest.fixture(autouse=True)
def _table(tmp_path, monkeypatch, counts):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(counts.astype(int)).add_prefix("gene")
    table.to_csv("table.csv", index=False)
    table.mask(np.eye(*table.shape, dtype=bool)).to_csv("gaps.csv", index=False)
    texts = ["apple pear plum apple", "hammer nail saw saw", "pear pear plum nail"] * 4
    pd.DataFrame({"text": texts, "kind": list("abc") * 4}).to_csv("texts.csv", index=False)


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
@pytest.mark.parametrize("words", ["fit table.csv -k 2", "compare table.csv -k 1 --methods pca"])
def test_a_full_disk_leaves_the_earlier_run_whole(command, words):
    command("fit", "table.csv", "-k", 1, "-o", "out")
    Path("out/report.html").unlink()
    Path("out/report.html").symlink_to("/dev/full")
    before = held()
    status, _, errors = command(*words.split(), "-o", "out")
    assert (status, held()) == (1, before)
    assert "Cannot write out/report.html: No space left" in errors


def test_another_methods_files_go_with_its_model_and_a_users_own_stay(command):
    command("fit", "table.csv", "-k", 1, "--method", "bayesian-mixture", "-o", "out")
    Path("out/lower.csv").write_text("mine")
    errors = command("fit", "table.csv", "-k", 1, "--method", "pca", "-o", "out")[2]
    assert not Path("out/clusters.csv").exists()
    assert Path("out/lower.csv").read_text() == "mine"
    assert "Warning: lower.csv" in errors


FIT = "fit table.csv -k 1 --method pca -o out"
COMPARE = "compare table.csv -k 1 --methods pca -o out"
THEMES = "themes texts.csv --text text -k 2 --by kind -o out"


def in_folder(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def assert_refused(command, words, name):
    before = held()
    status, output, errors = command(*words.split())
    assert (status, output, held()) == (1, "", before)
    assert len(errors.splitlines()) == 1  # so no work has begun
    assert name in errors


@pytest.mark.parametrize("beside_a_run", [False, True])
@pytest.mark.parametrize(
    ("name", "words"),
    [
        *((name, FIT) for name in ("scores.csv", "loadings.csv", "report.html", "model.anypca")),
        ("results.h5ad", f"{FIT} --h5ad"),
        ("clusters.csv", "fit table.csv --method bayesian-mixture -o out"),
        ("standard_errors.csv", "fit table.csv -o out"),
        ("themes.csv", THEMES),
        ("groups.csv", THEMES),
        ("report.html", COMPARE),
        ("agreement.csv", COMPARE),
        ("scores.csv", "demo -o out"),
        ("mine.csv", "impute gaps.csv -o out/mine.csv"),
        ("mine_2.csv", "impute gaps.csv --draws 2 -o out/mine.csv"),
    ],
)
def test_a_users_own_file_is_not_replaced(command, name, words, beside_a_run):
    Path("out").mkdir()
    if beside_a_run:
        command(*FIT.split())
    Path("out", name).write_text("row,cluster\nann,1\n" if "cluster" in name else "method,a\nx,1\n")
    assert_refused(command, words, name)


def test_a_users_own_anndata_and_annotated_scores_are_not_replaced(command, counts):
    command(*FIT.split())
    anndata.AnnData(counts).write_h5ad("out/results.h5ad")
    assert_refused(command, f"{FIT} --h5ad", "results.h5ad")
    pd.read_csv("out/scores.csv").assign(remark="odd").to_csv("out/scores.csv", index=False)
    assert_refused(command, FIT, "scores.csv")


@pytest.mark.parametrize(
    ("first", "second"), [(FIT, COMPARE), (COMPARE, FIT), (THEMES, COMPARE), (f"{FIT} --h5ad", FIT)]
)
def test_a_run_that_would_lose_its_main_result_moves_aside_whole(command, first, second):
    command(*second.replace("-o out", "-o alone").split())
    command(*first.split())
    earlier = in_folder("out")
    status, _, errors = command(*second.split())
    assert (status, in_folder("out/earlier-1")) == (0, earlier)
    assert in_folder("out").keys() == in_folder("alone").keys()
    assert "earlier-1" in errors


@pytest.mark.parametrize(
    "words",
    [
        f"{FIT} --h5ad --keep gene0",
        "fit table.csv -k 1 --family ordinal -o out",
        "fit table.csv -k 1 --method bayesian-mixture -o out",
        "fit table.csv -k 1 --second gaps.csv --set max_iter=2 -o out",
        THEMES,
        COMPARE,
        "impute gaps.csv -k 1 --draws 2 -o out/filled",
    ],
)
def test_a_command_runs_again_over_its_own_files(command, words):
    command(*words.split())
    paths = set(Path("out").iterdir())
    status, _, errors = command(*words.split())
    assert (status, set(Path("out").iterdir())) == (0, paths)
    assert "from this run" not in errors


def test_a_comparison_leaves_a_streams_model_and_new_scores_where_they_are(command):
    Path("out").mkdir()
    command("stream", "table.csv", "-k", 1, "--checkpoint", "out/model.anypca")
    command("transform", "out", "table.csv", "-o", "out/scores.csv")
    before = in_folder("out")
    for _ in range(2):
        assert command(*COMPARE.split())[0] == 0
    assert len(before) == 2
    assert before.items() < in_folder("out").items()


def test_transform_replaces_its_own_scores_and_nothing_else(command):
    command("fit", "table.csv", "-k", 1, "--method", "bayesian-mixture", "-o", "out")
    Path("new.csv").touch()
    pd.read_csv("table.csv").assign(site="x").to_csv("more.csv", index=False)
    for flags in ([], ["--predict"], ["--keep", "site"], []):
        assert command("transform", "out", "more.csv", *flags, "-o", "new.csv")[0] == 0
    for name in ("gaps.csv", "out/scores.csv"):
        assert_refused(command, f"transform out table.csv -o {name}", name)


def test_impute_replaces_a_filled_table_and_not_one_with_gaps(command):
    table = pd.read_csv("gaps.csv")
    np.save("gaps.npy", table.to_numpy())
    for _ in range(2):
        assert command("impute", "gaps.npy", "-k", 1, "-o", "matrix.csv")[0] == 0
    for rows in (table[:40], table):
        rows.assign(unknown=np.nan).to_csv("growing.csv", index=False)
        assert command("impute", "growing.csv", "-k", 1, "-o", "filled.csv")[0] == 0
    table[::-1].to_csv("other_wave.csv", index=False)
    assert_refused(command, "impute gaps.csv -o other_wave.csv", "other_wave.csv")
    assert_refused(command, "impute table.csv -o gaps.csv", "gaps.csv")


@pytest.mark.parametrize("change", ["other rows", "more rows", "more columns"])
def test_impute_replaces_no_other_table_of_the_same_columns(command, change):
    table = pd.read_csv("table.csv")
    changed = {
        "other rows": table + 1,
        "more rows": pd.concat([table, table]),
        "more columns": table.assign(income=5),
    }
    changed[change].to_csv("mine.csv", index=False)
    assert_refused(command, "impute gaps.csv -o mine.csv", "mine.csv")


def test_a_fit_replaces_neither_a_lone_model_nor_tables_without_one(command):
    command(*FIT.split())
    model = Path("out/model.anypca").rename("model.anypca")
    assert_refused(command, FIT, "scores.csv")
    Path("alone").mkdir()
    model.rename("alone/model.anypca")
    assert_refused(command, FIT.replace("-o out", "-o alone"), "model.anypca")


def test_a_users_columns_beside_ours_are_not_lost(command):
    command(*FIT.split())
    Path("mine.csv").write_text("row,grade,cluster\nann,3,1\n")
    assert_refused(command, "transform out table.csv -o mine.csv", "mine.csv")
    pd.read_csv("out/loadings.csv").assign(remark="odd").to_csv("out/loadings.csv", index=False)
    assert_refused(command, FIT, "out")


def test_transform_points_to_a_model_that_has_moved(command):
    for words in (FIT, COMPARE):
        command(*words.split())
    status, _, errors = command("transform", "out", "table.csv")
    assert (status != 0, "earlier-1" in errors) == (True, True)


def test_a_stream_replaces_neither_a_runs_model_nor_a_users_file(command):
    command("fit", "table.csv", "-k", 1, "-o", "out")
    for name in ("out/model.anypca", "gaps.csv"):
        assert_refused(command, f"stream table.csv --checkpoint {name}", name)
