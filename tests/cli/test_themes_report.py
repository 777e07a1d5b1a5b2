"""The report of themes, in a real browser."""

import re

import numpy as np
import pandas as pd
import planted
import pytest
from pages import Page
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from anypca._cli.main import run
from anypca._report.themes.layout import lay_out

SCRIPT = "</script><img src=x onerror=document.title='run'>"
COUNTS, SHARES = planted.themed_counts(3, 90)
TEXTS = [f"{SCRIPT} {text}" for text in planted.spelt_out(COUNTS)]
TEXTS[:3] = (
    text.replace(SCRIPT, f"{SCRIPT} {own}")
    for own, text in zip(["Prime time", "Time prime", "Café"], TEXTS, strict=False)
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    columns = {
        "title": [f"{SCRIPT} no{row}" for row in range(90)],
        "<b>side</b>": ["<i>left</i>", '"right"'] * 45,
        "year": 2000 + np.arange(90) % 6,
        "text": TEXTS,
    }
    pd.DataFrame(columns).to_csv(folder / "texts.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:  # so that the search needs its index
        patch.setattr("anypca._report.themes.payload._MOST_CHARACTERS", 90 * 120)
        words = "themes", folder / "texts.csv", "-k", 3, "--by", "year,<b>side</b>", "-o", folder
        assert run(list(map(str, words))) == 0
    return folder


@pytest.fixture
def page(browser, folder):
    yield Page(browser, folder)
    assert (browser.title, browser.errors()) == ("anypca: Themes in texts.csv", [])


def test_users_text_stays_text_and_the_page_fits_a_phone(page, browser, folder):
    assert not re.findall(r"(?:src|href)=\"(?!#)", (folder / "report.html").read_text())
    assert not browser.find_elements(By.CSS_SELECTOR, "img, b, i")
    assert page(".typical button").text.startswith(SCRIPT)
    assert page(".typical mark").text in page(".words").text.split()
    assert page("#by-2").text == "By <b>side</b>"
    assert len(browser.find_elements(By.CSS_SELECTOR, "[data-chart=overTime] circle")) == 3 * 6
    page("[data-theme='0']").click()
    page("#results li")
    page.assert_is_readable()


@pytest.mark.parametrize(
    ("query", "columns"), [("w39", [39]), ("W159 w158", [159, 158]), ("(*", None)]
)
def test_the_search_finds_every_document_with_the_words(page, query, columns):
    page("#search").send_keys(query, Keys.ENTER)
    n_found = 0 if columns is None else (COUNTS[:, columns] > 0).all(axis=1).sum()
    assert page("#found", query).text.startswith(f"{n_found} document")


@pytest.mark.parametrize(
    ("query", "n_found"),
    [
        ("prime time", 2),
        ('"prime time"', 1),
        ("\u201cprime time\u201d", 1),
        ("cafe?", 1),
        ("left", 0),
    ],
)
def test_the_search_takes_phrases_and_accents_and_no_labels(page, query, n_found):
    page("#search").send_keys(query, Keys.ENTER)
    assert page("#found", query).text.startswith(f"{n_found} document")
    assert not n_found or page("#results mark").text.lower() in ("prime", "prime time", "café")


def test_back_and_a_reload_keep_the_view(page, browser):
    page("[data-theme='0']").click()
    page("#search").send_keys("w1", Keys.ENTER)
    heading = page("#found", "w1").text
    page("#results button").click()
    title = page("#reader-title", SCRIPT).text
    browser.refresh()
    assert page("#reader-title", SCRIPT).text == title
    browser.back()
    assert (page("#found", "theme 1").text, page("#search").get_property("value")) == (
        heading,
        "w1",
    )
    WebDriverWait(browser, 20, 0.02).until_not(
        lambda _: browser.find_element(By.ID, "reader").is_displayed()
    )


def test_the_map_holds_a_document_without_a_clear_theme(browser, tmp_path):
    foreign = " ".join(f"zq{letter}{other}" for letter in "abcdefgh" for other in "abcdefgh")
    texts = [*planted.spelt_out(COUNTS), f"{TEXTS[5].split()[-1]} {foreign}"]
    pd.DataFrame({"text": texts}).to_csv(tmp_path / "odd.csv", index=False)
    assert run(f"themes {tmp_path}/odd.csv -k 3 -o {tmp_path}".split()) == 0
    page = Page(browser, tmp_path)
    page("#search").send_keys("zqaa", Keys.ENTER)
    page("#found", "1 document")
    page("#map").send_keys(Keys.ARROW_UP)
    assert "No clear theme" in page(".tip").text
    assert browser.errors() == []


def test_a_long_document_opens_at_its_typical_passage(browser, tmp_path):
    parts = planted.spelt_out(planted.themed_counts(3, 60, length=200, concentration=0.01)[0])
    texts = [" \U0001f600 " + " ".join(parts[row::3]) for row in range(3)]
    table = pd.DataFrame({"title": "Speech", "code": [1, 2, 3], "text": texts})
    table.to_csv(tmp_path / "long.csv", index=False)
    assert run(f"themes {tmp_path}/long.csv -k 3 --by code -o {tmp_path}".split()) == 0
    page, best = Page(browser, tmp_path), pd.read_csv(tmp_path / "passages.csv").iloc[0]
    page(".typical button").click()
    passage = page(".passage")
    assert passage.get_property("textContent").strip() == best["passage"]
    top = "return arguments[0].getBoundingClientRect().top / innerHeight"
    assert 0 < browser.execute_script(top, passage) < 1
    assert page.text(page("#reader-title")) == f"Speech \u00b7 {best['row']}"


def test_the_keyboard_opens_a_themes_documents_and_reads_one(page, browser, folder):
    shares = pd.read_csv(folder / "scores.csv")["theme_2"]
    page("[data-open-theme='1']").send_keys(Keys.ENTER)
    assert page("#found", "theme 2").text.startswith(f"{(shares.round(2) >= 0.1).sum()} documents")
    ActionChains(browser).send_keys(Keys.TAB, Keys.ENTER).perform()
    row = int(page.text(page("#reader-title", SCRIPT)).rpartition("no")[2])
    assert shares[row] > 0.99
    assert page("#reader-text").text.startswith(SCRIPT)
    ActionChains(browser).send_keys(Keys.ESCAPE).perform()
    page("#more").send_keys(Keys.ENTER)
    assert len(browser.find_elements(By.CSS_SELECTOR, "#results li")) == 20
    assert not browser.find_elements(By.CSS_SELECTOR, "img, b, i")


def test_the_map_names_the_document_under_the_keys_and_the_pointer(page, browser):
    page("#map").send_keys(Keys.ARROW_UP)
    first = page(".tip", SCRIPT).text
    page("#map").send_keys(Keys.SHIFT, Keys.ARROW_LEFT, Keys.ARROW_UP)
    assert page(".tip").text != first
    page("#search").send_keys("no89", Keys.ENTER)
    page("#found", "1 document")
    browser.execute_script(
        """const [box, tip] = [map.getBoundingClientRect(), document.querySelector(".tip")];
        for (let clientX = box.left; clientX < box.right && tip.hidden; clientX += 10)
          for (let clientY = box.top; clientY < box.bottom && tip.hidden; clientY += 10)
            map.dispatchEvent(new PointerEvent("pointermove", {clientX, clientY}));"""
    )
    assert "no89" in page(".tip").text


def test_documents_beyond_the_laid_out_sample_lie_among_their_theme(monkeypatch):
    monkeypatch.setattr("anypca._report.themes.layout._MOST_LANDMARKS", 90)
    themes = np.arange(600) % 3
    places = lay_out(np.eye(3)[themes], np.random.default_rng(0).normal(np.eye(3)[themes], 0.2))
    centres = np.array([places[themes == theme].mean(axis=0) for theme in range(3)])
    assert (np.linalg.norm(places[:, None] - centres, axis=2).argmin(axis=1) == themes).all()
    assert (places.min(), places.max()) == pytest.approx((0, 1))
