import json
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import anypca
from anypca._base.registry import all_methods

THEMES = {
    "fruit": ["apple", "pear", "plum", "melon", "grape"],
    "tools": ["hammer", "nail", "saw", "drill", "chisel"],
    "birds": ["robin", "wren", "crow", "heron", "finch"],
}


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def table(counts):
    frame = pd.DataFrame(counts.astype(int)).add_prefix("gene").add_prefix("cell", axis=0)
    frame.to_csv("table.csv")
    return frame


def scores_in(path):
    return pd.read_csv(path, index_col=0)


def test_fit_writes_what_the_library_computes(command, table, tmp_path):
    status, output, _ = command(
        "fit",
        "table.csv",
        "-k",
        2,
        "--set",
        "alpha=0.5",
        "--family",
        "negative_binomial:4",
        "-o",
        "out",
    )
    model = anypca.ExponentialPCA(
        2, family=anypca.families.NegativeBinomial(4), alpha=0.5, random_state=0
    )
    assert (status, len(output.splitlines())) == (0, 2)
    assert_allclose(
        scores_in("out/scores.csv").loc[table.index], model.fit_transform(table), atol=1e-6
    )
    assert_allclose(
        scores_in("out/loadings.csv").loc[table.columns], model.components_.T, atol=1e-6
    )
    page = (tmp_path / "out/report.html").read_text()
    assert all(source.startswith("#") for source in re.findall(r'(?:src|href)="([^"]*)', page))


def test_transform_matches_columns_by_name(command, table):
    command("fit", "table.csv", "-k", 2, "-o", "out")
    table.iloc[:, ::-1].rename(columns=str.upper).assign(extra=1).to_csv("new.csv", sep=";")
    assert command("transform", "out/model.anypca", "new.csv", "-o", "new_scores.csv")[0] == 0
    assert_allclose(scores_in("new_scores.csv"), scores_in("out/scores.csv"), atol=1e-6)
    table.drop(columns="gene7").to_csv("new.csv")
    status, _, errors = command("transform", "out/model.anypca", "new.csv")
    assert status == 1
    assert "lacks the model's column(s) 'gene7'" in errors


def test_a_bare_matrix_fits_and_transforms(command, counts):
    sparse.save_npz("counts.npz", sparse.csr_array(counts))
    command("fit", "counts.npz", "-k", 2, "-o", "out")
    assert command("transform", "out", "counts.npz", "-o", "again.csv")[0] == 0
    assert_allclose(scores_in("again.csv"), scores_in("out/scores.csv"), atol=1e-6)


def test_a_text_model_scores_raw_text(command, tmp_path):
    random, names = np.random.default_rng(0), list(THEMES) * 30
    texts = [" ".join(random.choice(THEMES[name], 12)) for name in names]
    lines = [
        json.dumps({"story": text, "label": name}) for text, name in zip(texts, names, strict=True)
    ]
    (tmp_path / "docs.jsonl").write_text("\n".join(lines))
    assert command("fit", "docs.jsonl", "-k", 2, "--label", "label", "-o", "out")[0] == 0
    (tmp_path / "new").mkdir()
    (tmp_path / "new/one.txt").write_text(texts[0].upper() + " unheard")
    _, _, errors = command("transform", "out/model.anypca", "new", "-o", "new.csv")
    assert "1 new word" in errors
    assert_allclose(
        scores_in("new.csv").loc["one.txt"], scores_in("out/scores.csv").iloc[0], atol=1e-6
    )


def test_users_text_stays_text(command, counts, tmp_path):
    names = ["=1+1", "<script>", "[bold]", "$x^$", "\x1b[2Jwipe"]
    frame = pd.DataFrame(counts[:, :5], columns=names).assign(label=names * 12)
    frame.set_axis([f"=A{row}" for row in range(60)]).to_csv("odd.csv")
    status, output, _ = command("fit", "odd.csv", "-k", 2, "--label", "label", "-o", "out")
    assert status == 0
    assert "[bold]" in output
    assert "\x1b" not in output
    page = (tmp_path / "out/report.html").read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    assert "$x^$" in page
    assert scores_in("out/loadings.csv").index[0] == "'=1+1"
    assert scores_in("out/scores.csv").index[0] == "'=A0"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit absent.csv -o out", "does not exist"),
        ("fit table.csv", "--output"),
        ("fit table.csv -k many -o out", "--components"),
        ("fit table.csv -k 99 -o out", "limit of 20"),
        ("fit table.csv --label kind -o out", "no column 'kind'"),
        ("fit table.csv --method magic -o out", "Unknown method"),
        ("fit table.csv --family bernoulli -o out", "line 2, column 'gene"),
        ("fit table.csv --set speed=9 -o out", "name=value"),
        ("fit table.csv --set alpha=lots -o out", "alpha must be"),
        ("fit table.csv -o table.csv", "needs a folder"),
        ("transform table.csv table.csv", "not an anypca model"),
        ("fit table.csv --method exponential-cca -o out", "needs --second"),
        ("flit", "No such command"),
    ],
)
def test_a_mistake_is_one_line(command, table, tmp_path, arguments, message):
    status, output, errors = command(*arguments.split())
    assert status != 0
    assert not output
    assert message in errors.splitlines()[-1]
    assert errors.splitlines()[-1].startswith("Error: ")
    assert not (tmp_path / "out").exists()


def test_methods_lists_the_registry(command):
    assert "exponential (anypca.ExponentialPCA)" in command("methods")[1]


def test_the_demo_finds_the_packages_themes(command, tmp_path):
    status, output, _ = command("demo")
    assert status == 0
    assert "logger" in output
    assert "coroutine" in output
    assert (tmp_path / "anypca-demo/report.html").exists()


@pytest.mark.parametrize("method", [[], ["--method", "sparse-logistic"]])
def test_nonzero_lists_exactly_that_many_words(command, tmp_path, method):
    random = np.random.default_rng(0)
    themes = [
        [a + b for a in pair for b in "aeiouy"] for pair in (("zb", "zc", "zd"), ("qf", "qg", "qh"))
    ]
    texts = [" ".join(random.choice(themes[row % 2], 12)) for row in range(80)]
    pd.DataFrame({"text": texts}).to_csv(tmp_path / "texts.csv", index=False)
    arguments = tmp_path / "texts.csv", "-k", 1, "--nonzero", 12, "-o", tmp_path, *method
    status, output, _ = command("fit", *arguments)
    assert (status, len(output.split(","))) == (0, 12)
    assert np.count_nonzero(pd.read_csv(tmp_path / "loadings.csv")["component_1"]) == 12


def test_nonzero_names_the_methods_that_take_it(command, tmp_path):
    status, _, errors = command(
        "fit", "x.csv", "--method", "binary", "--nonzero", 3, "-o", tmp_path
    )
    assert status != 0
    assert "sparse-logistic" in errors


@pytest.mark.parametrize(
    "name", [name for name, one in all_methods().items() if not hasattr(one, "partial_fit")]
)
def test_every_batch_method_fits_and_transforms_a_file(command, tmp_path, counts, name):
    table = pd.DataFrame(
        1 * (counts > 2) if "yes/no answers, or" in all_methods()[name]._accepts else counts
    )
    table = table.add_prefix("x").assign(kind=["a", "b", ""] * 20)
    table.to_csv(tmp_path / "rows.csv", index=False)
    arguments = "-k", 2, "--method", name, "--label", "kind", "-o", tmp_path
    if name == "exponential-cca":
        table.iloc[:, :5].to_csv(tmp_path / "more.csv", index=False)
        arguments += "--second", tmp_path / "more.csv"
    elif name == "bayesian-exponential":
        arguments += "--set", "n_warmup=5", "--set", "n_draws=4", "--set", "n_chains=2"
    if "max_iter" in all_methods()[name]().get_params():
        arguments += "--set", "max_iter=5"
    assert command("fit", tmp_path / "rows.csv", *arguments)[0] == 0
    assert (
        command("transform", tmp_path, tmp_path / "rows.csv", "-o", tmp_path / "again.csv")[0] == 0
    )
    fitted, again = (pd.read_csv(tmp_path / file) for file in ("scores.csv", "again.csv"))
    pd.testing.assert_frame_equal(fitted, again, atol=1e-5)
    if "supervised" in name:
        output = command("transform", tmp_path, tmp_path / "rows.csv", "--predict")[1]
        assert {line.split(",")[1] for line in output.splitlines()[1:]} <= {"a", "b"}
    if name == "bayesian-exponential":
        assert (scores_in(tmp_path / "lower.csv") < scores_in(tmp_path / "upper.csv")).all(
            axis=None
        )


def test_a_second_file_is_matched_by_its_row_names(command, table):
    first, second = table.iloc[:, :12], table.iloc[:, 12:]
    first.to_csv("first.csv")
    second[::-1].to_csv("second.csv", sep=";")
    status, output, _ = command("fit", "first.csv", "--second", "second.csv", "-k", 1, "-o", "out")
    model = anypca.ExponentialCCA(1, random_state=0).fit(first, second)
    assert status == 0
    assert f"Canonical correlations: {model.correlations_[0]:.2f}" in output
    command("transform", "out", "second.csv", "--second", "-o", "again.csv")
    for name in ("out/second_scores.csv", "again.csv"):
        assert_allclose(
            scores_in(name).loc[table.index], model.second_view_.transform(second), atol=1e-6
        )
    second[1:].to_csv("second.csv")
    assert (
        "'cell0' are in only one"
        in command("fit", "first.csv", "--second", "second.csv", "-o", "x")[2]
    )


def test_clusters_are_written_and_counted_from_one(command, table):
    command("fit", "table.csv", "-k", 2, "--method", "semiparametric", "-o", "out")
    expected = anypca.load("out/model.anypca").predict(table) + 1
    assert scores_in("out/clusters.csv")["cluster"].tolist() == expected.tolist()


def test_a_predicted_label_stays_text(command, table):
    table.assign(kind=["=1+1", "@x\x1b[2J"] * 30).to_csv("odd.csv")
    command("fit", "odd.csv", "--method", "supervised-mixture", "--label", "kind", "-o", "out")
    output = command("transform", "out", "odd.csv", "--predict")[1]
    assert ",'=1+1" in output
    assert "\x1b" not in output


def test_predictions_come_beside_the_kept_columns(command, table):
    table.assign(kind=["a", "b"] * 30).to_csv("fitted.csv")
    table.assign(site=["north", "south"] * 30).to_csv("new.csv")
    command("fit", "fitted.csv", "--method", "supervised-mixture", "--label", "kind", "-o", "out")
    command("transform", "out", "new.csv", "--predict", "--keep", "site", "-o", "p.csv")
    assert pd.read_csv("p.csv")["site"].tolist() == ["north", "south"] * 30


def test_classes_that_look_like_numbers_keep_their_spelling(command, table):
    table.assign(kind=["007", "010"] * 30).to_csv("codes.csv")
    command(
        "fit", "codes.csv", "--method", "supervised-exponential", "--label", "kind", "-o", "out"
    )
    assert ",007" in command("transform", "out", "codes.csv", "--predict")[1]
