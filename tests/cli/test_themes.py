"""``anypca themes``: its files, and its groups."""

from pathlib import Path

import numpy as np
import pandas as pd
import planted
import pytest
from numpy.testing import assert_allclose
from statsmodels.stats.proportion import proportion_confint

import anypca
from anypca._methods.exponential.solvers.theme_names import name_from
from anypca._report.groups import Grouping, group_by
from anypca._report.themes.charts import mean_shares
from anypca._report.themes.payload import longest_text
from anypca._report.themes.theme import excerpt

COUNTS, SHARES = planted.themed_counts(3, 150)
TEXTS = planted.spelt_out(COUNTS)


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The map has its own tests, and t-SNE would take most of these ones' time.
    monkeypatch.setattr("anypca._report.themes.layout._FEWEST_FOR_TSNE", 1000)
    party = np.array(["red", "=green", "blue"])[SHARES.argmax(axis=1)]
    columns = {"year": 2000 + np.arange(150) % 5, "party": party, "note": "@x", "speech": TEXTS}
    frame = pd.DataFrame(columns).rename(index="d{}".format).rename_axis("id")
    frame.to_csv("speeches.csv")
    return frame


def test_the_files_hold_the_librarys_shares_with_ids_and_chosen_columns(command, table):
    words = "themes speeches.csv -k 3 --by YEAR,party --keep note -o out"
    status, output, _ = command(*words.split())
    model, written = (
        anypca.ThemeModel(3, random_state=0),
        pd.read_csv("out/scores.csv", index_col=0),
    )
    assert_allclose(written.filter(like="theme_"), model.fit_transform(TEXTS), atol=1e-6)
    assert list(written) == [
        "year",
        "party",
        "note",
        "main_theme",
        "main_name",
        "unusual",
        "theme_1",
        "theme_2",
        "theme_3",
    ]
    assert (status, list(written.index), set(written["note"])) == (0, list(table.index), {"'@x"})
    listed = model.top_features(10).groupby("component")["feature"].agg(", ".join)
    assert [line.split("%")[1].strip() for line in output.splitlines()] == listed.tolist()
    groups = (
        pd.read_csv("out/groups.csv").query("by == 'party'").pivot(index="group", columns="theme")
    )
    assert_allclose(
        groups["share"],
        written.groupby("party").mean(numeric_only=True).filter(like="theme_"),
        atol=1e-5,
    )
    command("transform", "out", "speeches.csv", "-o", "again.csv")
    pd.testing.assert_frame_equal(
        pd.read_csv("again.csv", index_col=0), written.iloc[:, 3:], atol=1e-5
    )


def test_a_fit_in_the_same_folder_takes_the_themes_files_away(command):
    command("themes", "speeches.csv", "-k", 2, "--by", "year", "-o", "out")
    command("themes", "speeches.csv", "-k", "auto", "-o", "out")
    assert (len(pd.read_csv("out/themes.csv")), Path("out/groups.csv").exists()) == (3, False)
    command("fit", "speeches.csv", "-k", 2, "--method", "pca", "-o", "out")
    assert not Path("out/themes.csv").exists()


def test_a_table_of_word_counts_gives_the_same_themes_as_its_text(command, table):
    counts = pd.DataFrame(COUNTS, table.index).add_prefix("w").assign(year=table["year"])
    counts.to_csv("counts.csv")
    lists = [
        command("themes", name, "-k", 3, "--by", "year", "-o", "out")[1].splitlines()
        for name in ("speeches.csv", "counts.csv")
    ]
    assert len({frozenset(line.split("%")[1].split(",")[0] for line in own) for own in lists}) == 1


def test_a_folders_subfolders_are_its_groups(command, table):
    for name, row in table.iterrows():
        Path("texts", row["party"]).mkdir(parents=True, exist_ok=True)
        Path("texts", row["party"], f"{name}.txt").write_text(row["speech"])
    assert command("themes", "texts", "-k", 3, "-o", "out")[0] == 0
    assert set(pd.read_csv("out/groups.csv")["group"]) == {"red", "'=green", "blue"}


@pytest.mark.parametrize("content", ["w0\nW20\n", "\ufeffw0, w20\r\n\r\n", '# w40\n"w0" w20 # w40'])
def test_a_file_of_stop_words_as_people_write_it(command, content):
    Path("stop.txt").write_text(content)
    words = "fit speeches.csv -k 2 --method pca --stop-word-file stop.txt -o out"
    assert command(*words.split())[0] == 0
    assert {"w0", "w20", "w40"} & set(anypca.load("out/model.anypca").feature_names_in_) == {"w40"}


def test_chinese_needs_no_option(command):
    random, words = (
        np.random.default_rng(0),
        ["银行 利率 市场 股票 经济", "足球 比赛 球队 教练 冠军"],
    )
    texts = ["的".join(random.choice(words[row % 2].split(), 8)) + "。" for row in range(60)]
    pd.DataFrame({"新闻": texts}).to_csv("news.csv", index=False)
    output = command("themes", "news.csv", "-k", 2, "-o", "out")[1]
    found = {
        frozenset(line.split("%")[1].replace(",", "").split()) - {"的"}
        for line in output.splitlines()
    }
    assert found == {frozenset(own.split()) for own in words}


def test_fit_gives_text_nonnegative_components(command):
    command("fit", "speeches.csv", "-k", 3, "--nonzero", 8, "-o", "out")
    loadings = pd.read_csv("out/loadings.csv", index_col=0)
    assert (loadings.min(axis=None), (loadings > 0).sum().tolist()) == (0, [8, 8, 8])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--by decade", "no column 'decade'"),
        ("--ignore speech", "Name the column of documents with --text"),
        ("--language elvish", "no stop words for the language"),
        ("--stop-word-file absent.txt", "absent.txt"),
        ("-k 151", "limit of 150"),
    ],
)
def test_a_mistake_is_one_line(command, arguments, message):
    status, _, errors = command("themes", "speeches.csv", *arguments.split(), "-o", "out")
    assert (status, Path("out").exists()) == (1, False)
    assert message in errors.splitlines()[-1]


def test_shares_of_0_or_1_get_wilsons_interval():
    shares = np.eye(2)[1 * (np.arange(2000) % 40 == 0)]
    table = mean_shares(Grouping("all", ["all"], np.zeros(2000, int)), shares)
    expected = proportion_confint([1950, 50], 2000, method="wilson")
    assert_allclose(table[["lower", "upper"]].T, expected, atol=1e-5)


@pytest.mark.parametrize(("concentration", "size"), [(0.1, 5), (0.1, 60), (20, 5), (2, 20)])
def test_the_intervals_cover_the_true_means(concentration, size):
    random = np.random.default_rng(0)
    means = random.dirichlet(np.ones(6), 300)
    shares = np.vstack([random.dirichlet(concentration * own, size) for own in means])
    table = mean_shares(
        Grouping("g", list(map(str, range(300))), np.arange(300).repeat(size)), shares
    )
    covered = (table["lower"] <= means.ravel()) & (means.ravel() <= table["upper"])
    assert 0.93 < covered.mean() < 0.975


DAYS = pd.date_range("2021-01-03", periods=120, freq="3D")


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%b %d, %Y", "%Y-%m", "%Y-%m-%dT10:00:00Z"],
)
def test_dates_fall_into_months_however_they_are_spelt(spelling):
    grouping = group_by("date", [*DAYS.strftime(spelling), ""], notes := [])
    assert grouping.groups == [f"2021-{month:02}" for month in range(1, 13)]
    assert grouping.codes.tolist() == [*(DAYS.month - 1), -1]
    assert notes == ["1 document(s) have no usable 'date', and are in no group."]


def test_years_fall_into_round_periods_and_labels_into_one_spelling():
    grouping = group_by("year", [*map(str, range(1795, 2021)), "unknown"], [])
    assert grouping.groups[:2] == ["1790 to 1799", "1800 to 1809"]
    assert grouping.codes.tolist() == [*(np.arange(1795, 2021) // 10 - 179), -1]
    grouping = group_by("party", ["Whig", "whig ", "Whig", "Tory"], [])
    assert (grouping.groups, grouping.positions) == (["Tory", "Whig"], None)
    with pytest.raises(ValueError, match="with the day or with the month"):
        group_by("date", ["01/02/2020", "03/04/2020"], [])


@pytest.mark.parametrize(
    ("cells", "groups"),
    [
        (["1,000", "2,500", "12,000", "500"], ["500", "1000", "2500", "12000"]),
        (["1/5/68", "1/25/75"], ["1968-01-05", "1975-01-25"]),
        (
            ["2020-01-31T23:30:00-05:00", "Wed, 02 Oct 2002 13:00:00 GMT"],
            ["2002-10-02", "2020-01-31"],
        ),
        ([*["1990", "1991", "1992", "1993"] * 10, "0", "9999"], ["1990", "1991", "1992", "1993"]),
    ],
)
def test_values_as_exports_spell_them(cells, groups):
    assert group_by("when", cells, []).groups == groups


def test_codes_are_no_trend_and_periods_say_what_they_are():
    assert group_by("region", list("123451"), []).positions is None
    assert group_by("year", list(map(str, range(1900, 2020))), []).period == "1900 to 1904"
    assert group_by("year", list(map(str, range(2000, 2006))), []).period == ""


def test_a_text_file_of_sentences_has_one_document_a_line(command):
    texts = [f"Well, here is a {text}" for text in TEXTS]
    Path("lines.txt").write_text("\n\n".join(texts))
    assert texts == anypca.read("lines.txt").X


def test_a_name_does_not_repeat_a_word():
    assert (
        name_from(["film", "films", "tax", "taxes", "film star", "awards", "oscar"])
        == "film, tax, awards"
    )


def test_an_excerpt_is_where_the_words_are_and_marks_them_whole():
    passage = (
        "Nothing here at all. " * 40
        + "Blair's interest-rates rose, not interesting. "
        + "Dull. " * 90
    )
    runs = excerpt(passage, ["interest", "interest rates", "blair"])
    assert [run.text for run in runs if run.is_marked] == ["Blair's", "interest-rates"]
    assert "".join(run.text for run in runs).strip("\u2026 ") in passage


def test_texts_are_cut_to_fill_the_budget(monkeypatch):
    monkeypatch.setattr("anypca._report.themes.payload._MOST_CHARACTERS", 100)
    assert longest_text(["x" * length for length in (10, 20, 500, 90)]) == 35
    assert longest_text(["x" * 10, "x" * 90]) == 90
