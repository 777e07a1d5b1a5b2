"""Tables with one line for each cell. The expected table is pandas' pivot."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse

import anypca

RANDOM = np.random.default_rng(0)
SITES, BIRDS = [f"site{row}" for row in range(30)], [f"bird{column}" for column in range(8)]
COUNTS = pd.DataFrame(RANDOM.poisson(np.exp(RANDOM.normal(0.5, 1.2, (30, 8)))), SITES, BIRDS)
COUNTS.iloc[0] += 1  # so that the columns first occur in their order
LINES = COUNTS.stack().rename_axis(["site", "species"]).reset_index(name="seen")
SEEN = LINES[LINES["seen"] > 0]
WORDS = np.array(["Never", "Rarely", "Sometimes", "Often", "Always"])


@pytest.fixture
def read(tmp_path):
    def read(table, **options):
        table.to_csv(tmp_path / "long.csv", index=False)
        return anypca.read(tmp_path / "long.csv", **options)

    return read


@pytest.mark.parametrize(
    "order", [["site", "species", "seen"], ["species", "site", "seen"], ["seen", "site", "species"]]
)
def test_counts_are_spread_with_zeros_whatever_the_order(read, order):
    data = read(SEEN[order])
    assert_frame_equal(data.X, COUNTS.astype(float), check_index_type=False)
    assert f"{len(LINES) - len(SEEN)} pair(s) have no line, and each is taken as a zero" in repr(
        data
    )
    assert_array_equal(read(SEEN[order], absent="gap").X.isna(), COUNTS == 0)


def test_a_file_that_writes_its_zeros_has_gaps_where_it_is_silent(read):
    assert read(LINES.drop([20, 30])).X.isna().sum().sum() == 2


def test_ratings_have_gaps_and_a_lone_rating_is_no_tick(read):
    ratings = pd.DataFrame({"userId": SEEN.index // 8 + 1, "movieId": SEEN.index % 8 + 101})
    ratings = ratings.assign(rating=RANDOM.choice([3, 4, 4, 5, 2], len(ratings)))
    ratings.loc[len(ratings)] = [30, 999, 1]
    ratings["timestamp"] = 1_600_000_000 + 977 * np.arange(len(ratings))
    expected = ratings.pivot(index="userId", columns="movieId", values="rating")
    assert_array_equal(read(ratings).X, expected)


def test_answers_in_words_and_numbers_are_read_as_in_the_wide_table(read, tmp_path):
    wide = pd.DataFrame(WORDS[RANDOM.integers(0, 5, (30, 3))], SITES, ["a", "b", "c"])
    wide = wide.assign(age=RANDOM.integers(18, 80, 30), pet=RANDOM.choice(["cat", "dog"], 30))
    wide.to_csv(tmp_path / "wide.csv")
    long = wide.rename_axis("person").reset_index().melt("person")
    assert_frame_equal(read(long).X, anypca.read(tmp_path / "wide.csv").X)


def test_several_columns_name_a_row_and_others_go_with_it(read):
    both = pd.concat([SEEN.assign(year=year) for year in (2020, 2021)])
    both["habitat"] = np.where(both["site"] < "site2", "wet", "dry")
    data = read(both, long=("site", "year", "species", "seen"), label="habitat")
    assert_array_equal(data.X, np.vstack([COUNTS, COUNTS]))
    assert (data.row_names[31], data.labels[:3]) == ("site1 2021", ["wet", "wet", "dry"])
    with pytest.raises(ValueError, match="'year' differs between the lines of one row"):
        read(
            both.drop_duplicates(["site", "species"]).assign(year=range(len(SEEN))),
            long=("site", "species", "seen"),
            label="year",
        )


def test_a_large_table_of_counts_stays_sparse(read, monkeypatch):
    monkeypatch.setattr("anypca._io.table._LEAST_SPARSE_CELLS", 0)
    few = SEEN[SEEN["seen"] > 5].rename(columns={"seen": "count"})
    data = read(few, long=("site", "species", "count"))
    assert sparse.issparse(data.X)
    assert_array_equal(
        data.X.toarray(), COUNTS.where(COUNTS > 5, 0).loc[data.row_names, data.feature_names]
    )


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (
            pd.concat([SEEN, SEEN.iloc[[1]]]),
            f"lines 3 and {len(SEEN) + 2} both give 'bird1' of 'site0'",
        ),
        (
            SEEN.assign(site=SEEN["site"].mask(SEEN.index == 3)),
            "line 5 has nothing in column 'site'",
        ),
        (SEEN.assign(seen=SEEN["seen"].mask(SEEN.index == 3, "many")), "line 5, 'bird3': 'many'"),
    ],
)
def test_a_fault_is_named_with_its_line(read, table, message):
    with pytest.raises(ValueError, match=message):
        read(table)


def test_an_experiment_stays_as_it_is_and_a_doubtful_table_gets_advice(read):
    replicated = pd.concat([SEEN] * 3)
    assert read(replicated).X.shape == replicated.shape
    assert read(SEEN, use="species").X.shape == SEEN.shape
    panel = read(SEEN.assign(species=2000 + SEEN.index % 8).rename(columns={"species": "year"}))
    assert (panel.X.shape, "--long site,year,seen" in repr(panel)) == (SEEN.shape, True)


def test_the_commands_agree_with_the_wide_table(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    COUNTS.to_csv("wide.csv", index_label="site")
    SEEN.assign(side=SEEN["site"].str[-1]).to_csv("long.csv", index=False, sep=";")
    assert command("fit", "wide.csv", "-o", "wide")[0] == 0
    assert command("fit", "long.csv", "--keep", "side", "-o", "long")[0] == 0
    expected = pd.read_csv("wide/scores.csv", index_col=0)
    assert_allclose(pd.read_csv("long/scores.csv", index_col=[0, 1]), expected)
    poorest = (COUNTS > 0).sum(axis="columns").idxmin()  # its file lacks some of the species
    SEEN[SEEN["site"] == poorest].to_csv("new.csv", index=False)
    assert command("transform", "long", "new.csv", "-o", "new_scores.csv")[0] == 0
    assert_allclose(pd.read_csv("new_scores.csv", index_col=0), expected.loc[[poorest]], atol=1e-4)
    assert command("impute", "long.csv", "--absent", "gap", "-o", "filled.csv")[0] == 0
    filled = pd.read_csv("filled.csv", index_col=0)
    assert_frame_equal(filled.where(COUNTS > 0, 0), COUNTS, check_names=False)
    status, output, _ = command("stream", "long.csv", "-k", 2)
    assert (status, "site29" in output) == (0, True)


def test_a_melted_table_is_seen_however_many_its_rows(read):
    wide = pd.DataFrame(RANDOM.normal(size=(21_000, 2)).round(2), columns=["height", "weight"])
    assert_array_equal(read(wide.reset_index(names="id").melt("id")).X, wide)


def test_labels_that_meet_by_chance_are_no_keys(read):
    for _ in range(10):
        people = pd.DataFrame(RANDOM.choice(SITES[:25], (80, 2)), columns=["city", "job"])
        assert read(people.assign(salary=RANDOM.normal(size=80))).X.shape == (80, 3)


def test_skipped_answers_are_gaps_even_where_most_are_the_lowest(read):
    answers = SEEN.assign(seen=SEEN["seen"].clip(upper=2)).set_axis(
        ["respondent", "item", "response"], axis="columns"
    )
    assert_array_equal(read(answers).X.isna(), COUNTS == 0)


def test_options_name_the_files_columns_or_the_tables(read, tmp_path):
    expected = COUNTS.mask(COUNTS == 1).drop(columns="bird2")
    assert_array_equal(read(SEEN, id="site", missing={"seen": 1}, ignore="bird2").X, expected)
    SEEN.set_index(["site", "species"]).to_parquet(tmp_path / "grouped.parquet")
    assert_array_equal(anypca.read(tmp_path / "grouped.parquet").X, COUNTS)
    assert_array_equal(read(SEEN.assign(seen=1)).X, COUNTS > 0)


@pytest.mark.parametrize(
    ("words", "zero", "options"),
    [
        (["Never", "Rarely", "Often"], "Never", {}),
        (["rare", "common", "abundant"], "0", {"order": ["rare,common,abundant"]}),
        (["heard", "seen"], "0", {}),
        (["no", "yes"], "no", {}),
    ],
)
def test_among_words_an_absent_pair_is_the_lowest_answer(read, words, zero, options):
    lines = SEEN.assign(seen=np.array(words)[SEEN.index // 8 % len(words)])
    wanted = lines.pivot(index="site", columns="species", values="seen").loc[SITES].fillna(zero)
    X = read(lines, long=list(lines), absent="zero", **options).X
    assert_array_equal(X, wanted == "yes" if zero == "no" else wanted)
    for _, column in X.select_dtypes("category").items():
        assert column.cat.categories[0] == zero
