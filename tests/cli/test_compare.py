import re
import shlex

import numpy as np
import pandas as pd
import planted
import pytest
from pages import Page
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By

import anypca

SCRIPT = "<script>document.title='run'</script>"


@pytest.fixture
def table(tmp_path):
    frame = pd.DataFrame(planted.low_rank("poisson", 2, 0)[:200]).add_prefix(SCRIPT)
    frame["kind"] = ["<b>a</b>", "b"] * 100
    frame.rename(index="r{}".format).T.to_csv(path := tmp_path / "it's $genes.csv")
    return path, "--transpose", "--label", "kind"


def test_the_recommended_command_fits_the_recommended_method(command, table, tmp_path):
    methods = "exponential:negative_binomial, convex-supervised-not"
    assert "Unknown method" in command("compare", *table, "--methods", methods, "-o", tmp_path)[2]
    methods = "exponential:negative_binomial,exponential-cca"
    status, output, _ = command("compare", *table, "-k", 2, "--methods", methods, "-o", tmp_path)
    assert status == 0
    assert pd.read_csv(tmp_path / "comparison.csv")["error"].isna().tolist() == [True, False]
    assert command(*shlex.split(output.splitlines()[-1])[1:])[0] == 0
    model = anypca.load(tmp_path / "fit" / "model.anypca")
    assert (model.family_, model.components_.shape) == ("negative_binomial", (2, 100))


def test_a_setting_may_hold_a_list(command, table, tmp_path):
    methods = "pca,elastic-net:n_nonzero=[3,4]"
    assert command("compare", *table, "-k", 2, "--methods", methods, "-o", tmp_path)[0] == 0
    assert pd.read_csv(tmp_path / "comparison.csv")["sparsity"].max() == pytest.approx(1 - 7 / 200)


def test_the_rank_can_be_left_to_the_command(command, table, tmp_path):
    assert "-k auto chose 2" in command("fit", *table, "-k", "auto", "-o", tmp_path)[2]
    assert pd.read_csv(tmp_path / "scores.csv", index_col=0).shape == (200, 2)


def test_the_report_in_a_browser(command, table, tmp_path, browser):
    command(
        "compare",
        *table,
        "-k",
        2,
        "--methods",
        "exponential,log-pca,exponential-cca",
        "-o",
        tmp_path,
    )
    page = Page(browser, tmp_path)
    first, second = page.all("canvas")
    assert first.location["y"] == second.location["y"]
    second.send_keys(Keys.ARROW_UP)
    assert page(".tip").text
    page.assert_is_readable()
    assert first.location["y"] < second.location["y"]
    text = browser.find_element(By.TAG_NAME, "body").text
    assert browser.title == "anypca: it's $genes.csv"
    assert SCRIPT in text
    assert "<b>a</b>" in text
    assert len(browser.find_elements(By.CSS_SELECTOR, "#ranking td.failed")) == 1
    heading, advice, _, to_fit = text.splitlines()[1:5]
    assert (heading, advice[:4], to_fit[:11]) == ("Recommendation", "Use ", "anypca fit ")


def test_the_page_and_the_terminal_give_the_figures_of_the_table(command, tmp_path):
    random = np.random.default_rng(0)
    X = random.normal(random.normal(size=(200, 1)) * np.ones(12), 0.5)
    pd.DataFrame(X).add_prefix("x").to_csv(path := tmp_path / "one.csv", index=False)
    output = command("compare", path, "-k", 3, "--methods", "bayesian,pca", "-o", tmp_path)[1]
    table = pd.read_csv(tmp_path / "comparison.csv", index_col="method")
    assert table["components"].to_dict() == {"bayesian": 1, "pca": 3}  # one factor was planted
    gap, error = 100 * np.ptp(table["held_out_gain"].to_numpy()), 100 * table["paired_error"].max()
    advice, page = output.splitlines()[0], (tmp_path / "report.html").read_text()
    assert f"{gap:.2f} points ahead of pca, with a paired standard error of {error:.2f}." in advice
    assert page.index(advice.replace("± ", "±\u00a0")) < page.index("<table")
    cells = " ".join(re.sub("<.*?>", " ", page).split())
    assert re.search(rf"bayesian \S+ ± \S+ - 1 .* pca \S+ ± \S+ {gap:.2f} ± {error:.2f} 3 ", cells)
