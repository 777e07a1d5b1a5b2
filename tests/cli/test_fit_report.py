"""The report of a fit, in real browsers."""

import io
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from numpy.testing import assert_allclose
from pages import Page
from scipy import sparse, stats
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select
from sklearn.decomposition import PCA

from anypca._cli.main import run
from anypca._report.groups import group_by
from anypca._report.names import without_stems

SCRIPT = "</script><img src=x onerror=document.title='run'>"
STEM = "Please rate how well each statement describes you - "
LONG_WORD = "Donaudampfschifffahrtsgesellschaftskapitänsmützenabzeichenherstellerverband"
COLUMNS = ["酒精浓度", "क्षारीयता", "מגנזיום", LONG_WORD, SCRIPT, *(STEM + end for end in "ABC")]
TYPO = 17


def fitted(folder, table, *flags):
    table.to_csv(folder / "table.csv", index_label="id")
    assert run(["fit", str(folder / "table.csv"), "-o", str(folder), *map(str, flags)]) == 0
    return folder


def written(folder, name):
    return pd.read_csv(folder / f"{name}.csv", index_col=0)


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    factors = random.normal(size=(200, 2))
    loadings = np.array([[1, 1, 1, -1, -1, 0, 0, 0], [0, 0, 0, 0, 0, 1, 1, -1]])
    values = (20 + factors @ loadings + random.normal(0, 0.4, (200, 8))).round(2)
    values[TYPO, 0] += 5
    table = pd.DataFrame(values, [f"wine {row}" for row in range(200)], COLUMNS)
    table["barrel"] = np.where(
        factors[:, 1] > 0.5, "oak", np.where(factors[:, 0] > 0, "clay", "tin")
    )
    table["age"] = pd.Series(random.integers(5, 100, 200), table.index).where(values[:, 1] < 21.5)
    return table.assign(side=np.where(factors[:, 0] > 0, "אדום", "<i>white"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory, table):
    return fitted(
        tmp_path_factory.mktemp("fit"), table, "-k", 3, "--label", "side", "--keep", "age"
    )


@pytest.fixture
def page(browser, folder):
    yield Page(browser, folder)
    assert (browser.title, browser.errors()) == ("anypca: table.csv", [])


def test_any_name_can_be_read_and_stays_text(page, browser):
    page("[data-row]").click()
    assert not page.all("img, i")
    drawn = {label.get_property("textContent") for label in page.all(".map text")}
    for name in ("酒精浓度", "क्षारीयता", "מגנזיום", "…A", "…B", "…C"):
        assert any(label.startswith(f"\u2068{name}\u2069") for label in drawn)
    assert STEM.strip() in page("main").text
    page.assert_is_readable()
    first_figure = page("#loadings tbody td").rect
    assert first_figure["x"] + first_figure["width"] < 375


def test_the_figures_are_those_of_the_files(page, folder, table):
    names = dict(zip(without_stems(COLUMNS)[0], COLUMNS, strict=True))

    def shown(selector):
        rows = {names.get(name, name): cells[:3] for name, *cells in page.cells(selector)}
        return pd.DataFrame(rows).T.map(lambda cell: float(cell.strip("%").split(" ±")[0]))

    loadings, contributions = (
        written(folder, "standardized_loadings"),
        written(folder, "contributions"),
    )
    found = shown("#loadings tbody tr:not(.level)").loc[loadings.index]
    assert_allclose(found, loadings.iloc[:, :3], atol=0.005)
    for id, word in [("contributions", "contribution"), ("qualities", "quality")]:
        found = shown(f"#{id} tbody tr").loc[loadings.index]
        assert_allclose(found, 100 * contributions.filter(like=word), atol=0.05)
    assert_allclose(
        shown("#loadings tfoot tr").loc["Eigenvalue"], (loadings.iloc[:, :3] ** 2).sum(), atol=0.005
    )
    assert {row[0] for row in page.cells("#loadings .level")} == {"oak", "clay", "tin"}

    ages = page.cells("[aria-label='Scores by age'] tbody tr")
    assert [row[0] for row in ages] == [f"{low} to {low + 4}" for low in range(5, 100, 5)] + [
        "(no value)"
    ]
    without = written(folder, "scores")["component_1"][table["age"].isna()]
    low, high = stats.ttest_1samp(without, 0).confidence_interval()
    assert int(ages[-1][1]) == len(without)
    assert_allclose(
        [*map(float, ages[-1][2].split("±"))], [without.mean(), (high - low) / 2], atol=0.005
    )


def test_both_ends_are_listed_in_their_own_colours(page):
    rows = [row[0] for row in page.cells(".card:first-child .ends tr")]
    high, low = rows[1 : rows.index("Low end")], rows[rows.index("Low end") + 1 :]
    assert ({*COLUMNS[:3]} <= {*high}, {*COLUMNS[3:5]} <= {*low}) == (True, True)
    assert any(name.startswith("barrel=") for name in high + low)
    colours = {page(selector).value_of_css_property("color") for selector in (".pull", ".pull.low")}
    assert len(colours) == 2


def test_a_mistyped_cell_is_listed_first_with_its_column(page, folder, table):
    diagnostics = written(folder, "diagnostics")
    row, column, value, misfit, distance = page.cells("#unusual-rows tbody tr")[0]
    assert (row, column, float(value)) == (f"wine {TYPO}", COLUMNS[0], table.iloc[TYPO, 0])
    assert_allclose(
        [float(misfit), float(distance)], diagnostics.loc[row].iloc[:2].astype(float), atol=0.005
    )
    assert diagnostics["unusual"].mean() < 0.03
    page("[data-row]").send_keys(Keys.ENTER)
    assert page("#row-unusual", COLUMNS[0])
    assert page(".chosen")


def test_the_keyboard_finds_a_row_and_the_address_keeps_it(page, browser, folder, table):
    Select(page("#up")).select_by_value("3")
    page("#search").send_keys("WINE 12", Keys.ENTER)
    page("#found", f"{(table.index.str.contains('12') | (table['age'] == 12)).sum()} rows")
    ActionChains(browser).send_keys(Keys.TAB, Keys.ENTER).perform()
    browser.refresh()
    assert page("#row-title").text == "wine 12"
    scores = written(folder, "scores").loc["wine 12", ["component_1", "component_3"]]
    for place, score in enumerate(scores, 1):
        table = f"#row-pulls table:nth-child({place})"
        assert float(page(f"{table} b").text.replace("\u2212", "-")) == pytest.approx(
            score, abs=0.005
        )
        pulls = [float(row[2]) for row in page.cells(f"{table} tr")[1:]]
        assert sum(pulls) == pytest.approx(score, abs=0.03)
    browser.back()
    assert page("#no-row")
    assert page("#search").get_property("value") == "WINE 12"


def test_the_pointer_and_the_keys_name_a_row_and_a_click_explains_it(page, browser):
    page("#map").send_keys(Keys.ARROW_UP)
    first = page("#map ~ .tip", "wine").text
    page("#map").send_keys(Keys.ARROW_LEFT, "+", Keys.ENTER)
    name = page("#row-title").text
    assert name != page.text(page("#map ~ .tip")) != first
    page("#map").send_keys(Keys.TAB)
    ActionChains(browser).move_to_element(page(".chosen")).perform()
    assert page("#map ~ .tip", f"{name}\nside: ")
    browser.back()
    page("#no-row")
    ActionChains(browser).click().perform()
    assert page("#row-title", "wine")


def test_the_map_takes_any_colouring_and_is_saved_with_its_legend(page, browser, folder, table):
    assert page.text(page("#legend")).split("\n") == [
        f"{name} ({n})" for name, n in table["side"].value_counts().sort_index().items()
    ]
    Select(page("#colour")).select_by_visible_text("barrel")
    for format in ("SVG", "PNG"):
        page(f"[aria-label='Save as {format}: Map of the rows']").click()
        file = browser.downloads / f"map-of-the-rows.{format.lower()}"
        page.wait.until(lambda _, file=file: file.exists() and file.stat().st_size)
    svg = ElementTree.parse(browser.downloads / "map-of-the-rows.svg").getroot()
    dots = pd.DataFrame(dot.attrib for dot in svg.find("{*}g[@fill-opacity]"))
    dots = dots.assign(cx=dots["cx"].astype(float)).sort_values("cx")
    scores = written(folder, "scores").join(table["barrel"]).sort_values("component_1")
    assert np.corrcoef(dots["cx"], scores["component_1"])[0, 1] > 0.99999
    assert sorted(dots["fill"].value_counts()) == sorted(scores["barrel"].value_counts())
    assert "oak" in "".join(svg.itertext())
    picture = imread(io.BytesIO((browser.downloads / "map-of-the-rows.png").read_bytes()))
    assert picture.shape[0] == 3 * int(svg.get("height"))
    assert 0.01 < (np.ptp(picture[..., :3], axis=2) > 0.1).mean() < 0.2  # the coloured dots


def test_plain_pca_has_its_exact_pulls_and_contributions(browser, tmp_path, table):
    X = table[COLUMNS[:3]].set_axis(list("abc"), axis="columns") * [1, 2, 3]
    page, peer = (
        Page(browser, fitted(tmp_path, X, "--method", "pca", "-k", 2), "row=4"),
        PCA(2).fit(X),
    )
    sign = np.sign(written(tmp_path, "scores").iloc[3, 0] * peer.transform(X)[3, 0])
    expected = sign * (X.iloc[3] - X.mean()) * peer.components_[0]
    rows = page.cells("#row-pulls table:first-child tr")[1:]
    assert {name: float(pull) for name, _, pull in rows} == pytest.approx(dict(expected), abs=0.05)
    correlations = np.corrcoef(X.T, peer.transform(X).T)[:3, 3:]
    assert_allclose(
        written(tmp_path, "contributions"), np.c_[peer.components_.T**2, correlations**2], atol=1e-6
    )


def test_the_defaults_contributions_are_those_of_the_correlations(tmp_path, table):
    eigenvalues, axes = (part[..., :-3:-1] for part in np.linalg.eigh(table[COLUMNS].corr()))
    fitted(tmp_path, table[COLUMNS], "-k", 2)
    assert_allclose(
        written(tmp_path, "contributions"), np.c_[axes**2, axes**2 * eigenvalues], atol=1e-6
    )


def test_the_loadings_after_k_auto_are_the_correlations_with_the_scores(tmp_path, table):
    scores = written(fitted(tmp_path, table[COLUMNS], "-k", "auto"), "scores")
    expected = table[COLUMNS].corrwith(scores["component_1"])
    assert_allclose(written(tmp_path, "standardized_loadings")["component_1"], expected, atol=1e-6)


def test_counts_beyond_the_pages_room_keep_their_telling_columns(browser, tmp_path, monkeypatch):
    monkeypatch.setattr("anypca._report.fit.values.MOST_VALUES", 3000)
    monkeypatch.setattr("anypca._report.page.MOST_ROWS", 100)
    rates = np.ones((120, 300))
    rates[:60, 290:295], rates[60:, 295:] = 12, 12
    sparse.save_npz(tmp_path / "x.npz", sparse.csr_array(np.random.default_rng(0).poisson(rates)))
    assert run(f"fit {tmp_path}/x.npz -k 1 -o {tmp_path}".split()) == 0
    page = Page(browser, tmp_path, "row=1")
    assert "a random 100 rows" in page("#map-help").text
    assert Select(page("#across")).first_selected_option.text == "Row"
    assert all(int(row[0][7:]) > 290 for row in page.cells("#row-pulls tr")[1:7])
    page("#feature").send_keys("column_300")
    assert page.wait.until(
        lambda _: Select(page("#colour")).first_selected_option.text == "column_300"
    )
    page.assert_is_readable()


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["height", "height_squared"], ["height", "height_squared"]),
        ([f"{STEM}I like {thing}" for thing in ("cats", "cakes")], ["…cats", "…cakes"]),
        (
            [
                f"{STEM}price",
                f"{STEM}speed",
                *(f"How much does this matter to you? {end}" for end in ("price", "speed")),
            ],
            ["[1] price", "[1] speed", "[2] price", "[2] speed"],
        ),
        (
            [
                "请评价以下每一句话在多大程度上符合您平时的情况和感受以及想法\uff1a" + end
                for end in ("开朗", "安静")
            ],
            ["…开朗", "…安静"],
        ),
    ],
)
def test_names_lose_only_a_long_beginning_that_they_share(names, expected):
    assert without_stems(names)[0] == expected


@pytest.mark.parametrize(
    "groups",
    [["-1", "2", "10"], ["Wave 2", "wave 3", "Wave 10"], ["Never", "Sometimes", "Always"]],
)
def test_groups_come_in_their_natural_order(groups):
    assert group_by("g", groups[::-1] * 3, []).groups == groups


def pulls_of(page):
    return {
        name: float(pull) for name, _, pull in page.cells("#row-pulls table:first-child tr")[1:]
    }


def test_columns_that_repeat_each_other_share_their_pull(browser, tmp_path, table):
    X = table[COLUMNS[:3]].set_axis(["asleep", "b", "c"], axis="columns")
    X = X.assign(awake=(48 - X["asleep"]).round(1), b=X["b"].mask(X["c"] > 21))
    pulls = pulls_of(Page(browser, fitted(tmp_path, X, "-k", 2), f"row={X['c'].argmin() + 1}"))
    assert pulls["awake"] == pytest.approx(pulls["asleep"], rel=0.1)


def test_a_columns_gaps_do_not_shrink_its_quality(tmp_path, table):
    X = table[COLUMNS[:5]].set_axis(list("abcde"), axis="columns")
    X.iloc[::2, 1] = np.nan
    scores = written(fitted(tmp_path, X, "--method", "probabilistic", "-k", 1), "scores")
    expected = X.corrwith(scores["component_1"]) ** 2
    assert_allclose(written(tmp_path, "contributions")["quality_1"], expected, atol=1e-6)


@pytest.mark.parametrize(
    "groups", [["1", "2", "3", "4", "5"] * 4 + ["other"], ["01234", "02110", "10001", "90210"]]
)
def test_codes_keep_their_spelling_and_their_other_answers(groups):
    assert set(group_by("g", groups, []).groups) == set(groups)


def test_skewed_numbers_get_bins_of_equal_counts():
    incomes = np.random.default_rng(0).lognormal(10, 1.5, 800).round(2)
    assert np.bincount(group_by("g", list(map(str, incomes)), []).codes).tolist() == [100] * 8


def test_the_methods_keep_the_brackets_of_answers_and_drop_those_of_options(tmp_path):
    scale = np.array(["Bad (-1)", "Fair (0)", "Good (+1)"])
    random = np.random.default_rng(0)
    steps = np.digitize(random.normal(random.normal(size=(150, 1)), 0.7, (150, 5)), [-0.5, 0.5])
    fitted(tmp_path, pd.DataFrame(scale[steps]).add_prefix("q"), "--order", ",".join(scale))
    methods = (tmp_path / "report.html").read_text().partition('id="methods-text"')[2]
    assert "Bad (-1) &lt; Fair (0) &lt; Good (+1)." in methods.partition("</p>")[0]
    assert "--" not in methods.partition("</p>")[0]
