"""``anypca fit`` on a questionnaire."""

from pathlib import Path

import numpy as np
import pandas as pd
import planted
import pytest
from numpy.testing import assert_allclose
from pages import Page
from selenium.webdriver.common.by import By

import anypca
from anypca._numerics.parallel_analysis import parallel_analysis

ANSWERS, SCORES, *_ = planted.graded_answers(300)
WORDS = np.array(["Never", "Rarely", "Sometimes", "Often", "Always"])


@pytest.fixture(autouse=True)
def survey(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(WORDS[ANSWERS - 1]).add_prefix("q")
    frame["q0"] = np.array(list("edcba"))[ANSWERS[:, 0] - 1]
    frame.loc[:29, "q1"] = None
    frame["weight"], frame["age"] = 500 + 100 * (np.arange(300) % 7), 20 + np.arange(300) % 41
    frame["<b>side"] = np.where(SCORES[:, 0] > 0, "<i>high", "low")
    frame.to_csv("survey.csv", index=False)
    return frame


FIT = "fit", "survey.csv", "--order", "e,d,c,b,a", "-o", "out"


def written(name):
    return pd.read_csv(f"out/{name}.csv", index_col=0)


def test_weights_covariates_and_kept_columns_give_the_librarys_fit(command, survey):
    flags = "--weights", "weight", "--covariates", "Age,<b>side", "--keep", "age"
    status, _, errors = command(*FIT, *flags)
    assert status == 0
    assert "scaled to a mean of 1" in errors
    assert "Parallel analysis finds 3" in errors
    X = np.where(survey.iloc[:, :18].isna(), np.nan, ANSWERS)
    model, by_row = (
        anypca.ExponentialPCA(3, rotation="oblimin", random_state=0),
        survey[["age", "<b>side"]],
    )
    scores = model.fit_transform(
        X, sample_weight=survey["weight"] / survey["weight"].mean(), covariates=by_row
    )
    assert_allclose(written("scores"), np.column_stack([survey["age"], scores]), atol=1e-4)
    assert_allclose(
        written("standard_errors"), model.standard_errors(X, covariates=by_row), atol=1e-4
    )
    assert_allclose(
        written("standardized_loadings").T,
        [*model.standardized_loadings_, model.communalities_],
        atol=1e-4,
    )
    assert_allclose(
        written("thresholds"), model.family_.thresholds - model.intercept_[:, None], atol=1e-4
    )
    survey.iloc[:5, ::-1].to_csv("new.csv", index=False, sep=";")
    assert command("transform", "out", "new.csv", "--keep", "age", "-o", "out/new.csv")[0] == 0
    assert_allclose(written("new"), written("scores")[:5], atol=1e-4)


def test_the_reader_orders_answers_and_impute_fills_in_words(command):
    X = anypca.read("survey.csv", order=[list("edcba")]).X
    assert X["q0"].cat.categories.tolist() == list("edcba")
    assert (X["q2"].cat.ordered, X["q2"].cat.categories.tolist()) == (True, WORDS.tolist())
    command("impute", "survey.csv", "-k", 3, "-o", "filled.csv")
    assert set(pd.read_csv("filled.csv")["q1"][:30]) <= set(WORDS)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--weights q2", "one column of numbers"),
        ("--covariates q1", "line 2, column 'q1': a weight or a covariate cannot be empty"),
        ("--order x,y", "no column has only the answers of --order 'x,y'"),
        ("--covariates age --method pca", "--covariates does not apply"),
        ("--covariates age --method semiparametric", "--covariates does not apply"),
        ("--keep income", "no column 'income'"),
    ],
)
def test_a_mistake_is_one_line(command, flags, message):
    status, _, errors = command(*FIT, *flags.split())
    assert (status, Path("out").exists()) == (1, False)
    assert message in errors.splitlines()[-1]


def test_the_report_sorts_the_loadings_and_shows_the_groups(command, browser, tmp_path):
    command(*FIT, "--keep", "<b>side,weight,age", "--set", "family={'q5': 'ordinal'}")
    page = Page(browser, tmp_path / "out")
    rows = browser.find_elements(By.CSS_SELECTOR, "#loadings tbody tr")[:18]
    factors = np.array([int(row.text.split()[0][1:]) // 6 for row in rows])
    assert np.count_nonzero(np.diff(factors)) == 2
    assert len(browser.find_elements(By.CSS_SELECTOR, "#loadings .dim")) == 36
    assert next(row.text for row in rows if row.text.startswith("q1 ")).endswith("ordinal 10.0%")
    text = browser.find_element(By.TAG_NAME, "body").text
    assert all(part in text for part in ("Scores by <b>side", "Scores by age", "<i>high", "RMSR"))
    name, *omegas = page.cells("#loadings tfoot tr")[-1]
    methods = page("#methods-text").text
    assert (name, f"was {min(omegas)} to {max(omegas)}." in methods) == ("Omega", True)
    assert ("found 3 factors" in methods, "oblimin" in methods, "--" in methods) == (
        True,
        True,
        False,
    )
    page.assert_is_readable()


def test_a_covariate_of_small_codes_is_groups_as_in_the_effects(command, survey):
    site = 1 + np.arange(300) % 3
    answers = pd.DataFrame(np.clip(ANSWERS + (site == 2)[:, None], 1, 5)).add_prefix("q")
    for name, cells in {"codes": site, "labels": np.array(list("abc"))[site - 1]}.items():
        answers.assign(site=cells, age=survey["age"]).to_csv(f"{name}.csv", index=False)
        status, _, errors = command("fit", f"{name}.csv", "--covariates", "site,age", "-o", name)
        assert (status, "Warning" in errors) == (0, False)
        assert "'site' as groups, 'age' as a slope" in errors
    wanted = pd.read_csv("labels/scores.csv", index_col=0)
    assert_allclose(pd.read_csv("codes/scores.csv", index_col=0), wanted, atol=1e-6)
    # New rows may have only one of the codes, and spell it otherwise.
    answers.assign(site=1.0 * site, age=survey["age"])[site == 2].to_csv("new.csv", index=False)
    status, _, errors = command("transform", "codes", "new.csv", "-o", "new_scores.csv")
    assert (status, "Warning" in errors) == (0, False)
    assert_allclose(pd.read_csv("new_scores.csv", index_col=0), wanted[site == 2], atol=1e-3)


def test_parallel_analysis_leaves_out_the_covariates():
    groups = np.arange(300)[:, None] % 2.0
    values = np.random.default_rng(0).normal(2 * groups, size=(300, 8))
    assert [parallel_analysis(values, own).n_factors for own in (None, groups)] == [1, 0]


def test_a_code_is_a_gap_in_every_command(command):
    coded = pd.DataFrame(ANSWERS).add_prefix("q").astype(object)
    coded.iloc[::7, ::3] = 99
    coded.to_csv("coded.csv", index=False)
    coded.mask(coded == 99).to_csv("empty.csv", index=False)
    for name in ("coded", "empty"):
        for arguments in (
            f"fit {name}.csv -o {name}",
            f"impute {name}.csv -o {name}_filled.csv",
            f"transform coded {name}.csv -o {name}_scores.csv",
        ):
            status, _, errors = command(*arguments.split())
            assert (status, errors.count("taken as gaps")) == (0, name == "coded")
            assert "fitted as they are" not in errors
    for file in ("{}/scores.csv", "{}_filled.csv", "{}_scores.csv"):
        assert Path(file.format("coded")).read_text() == Path(file.format("empty")).read_text()
    errors = command("fit", "coded.csv", "--set", "gap_codes=None", "-o", "kept")[2]
    assert "fitted as they are" in errors


def test_a_narrow_table_gets_a_map_whose_weak_axis_is_marked(command):
    sizes = np.random.default_rng(0).normal(SCORES[:, :1], 0.5, (300, 4))
    pd.DataFrame(sizes, columns=list("abcd")).to_csv("sizes.csv", index=False)
    _, output, errors = command("fit", "sizes.csv", "-o", "out")
    assert ["(weak)" in line for line in output.splitlines()] == [False, True]
    assert "PCA of the standardised columns" in errors
    assert "Component 2, weak" in Path("out/report.html").read_text()
