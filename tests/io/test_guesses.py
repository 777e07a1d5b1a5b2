"""Each guess about a table's columns, what is like it and must be left alone, and its override."""

import numpy as np
import pandas as pd
import pytest
from exports import AMOUNTS, COMMENTS, GENES, IN_WORDS, SURVEY, TICKS
from numpy.testing import assert_array_equal

import anypca

ITEMS, ROWS = list(SURVEY), np.arange(60)


@pytest.fixture
def reading(tmp_path):
    def write_and_read(frame, **options):
        frame.to_csv(tmp_path / "a.csv")
        return anypca.read(tmp_path / "a.csv", **options)

    return write_and_read


def warnings_in(dataset):
    return " ".join(note for note in dataset.notes if note.startswith("Warning"))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("participant", ROWS * 7919 % 1000),
        ("household_id", 500 + ROWS // 3),
        ("day", 20231201 + ROWS % 31),
        ("other", np.where(ROWS % 9, "", COMMENTS)),
        ("other", np.where(ROWS % 2, "No", COMMENTS)),
        ("uses", np.array(["1,3,4", "2", "1,2"])[ROWS % 3]),
    ],
)
def test_what_is_no_data_is_left_out(reading, name, values):
    dataset = reading(SURVEY.assign(**{name: values}))
    assert dataset.feature_names == ITEMS
    assert f"Left out {name!r}" in dataset.notes[-1]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("party_id", 1 + ROWS % 7),
        ("dose", ROWS),
        ("NO", ROWS * 7),
        ("index", ROWS * 7 % 40),
        ("income", 20_000_000 + ROWS * 7919),
        ("duration", ROWS * 7 % 40),
        ("body", np.array(["saloon", "estate", "van"])[ROWS % 3]),
    ],
)
def test_data_that_look_a_little_like_those_stay(reading, name, values):
    assert reading(SURVEY.assign(**{name: values})).feature_names == [*ITEMS, name]


def test_use_overrides_each_guess(reading):
    frame = SURVEY.rename_axis("n").assign(day=20240101, bus=np.where(ROWS % 2, "bus", ""))
    X = reading(frame, use=["n", "day", "bus"]).X
    assert list(X) == ["n", *ITEMS, "day", "bus"]
    assert X["bus"].isna().sum() == 30


@pytest.mark.parametrize(
    ("frame", "is_text"),
    [
        (SURVEY.assign(why=COMMENTS), False),
        (IN_WORDS.assign(why=COMMENTS), False),
        (AMOUNTS.assign(why=np.where(ROWS % 3, COMMENTS, "")), False),
        (AMOUNTS.assign(review=COMMENTS), True),
        (SURVEY.assign(text=COMMENTS), True),
    ],
)
def test_a_form_is_a_table_and_reviews_are_documents(reading, frame, is_text):
    assert isinstance(reading(frame).X, list) == is_text
    assert reading(frame, text=frame.columns[-1]).X[1] == COMMENTS[1]


@pytest.mark.parametrize("mark", ["x", "Yes", "1", "I go by bus on most days"])
def test_a_mark_or_a_blank_is_one_or_zero(reading, mark):
    assert_array_equal(reading(TICKS.map(lambda own: mark * own)).X, TICKS)


@pytest.mark.parametrize("votes", [("0", "1"), ("no", "yes")])
def test_a_blank_beside_a_unanimous_vote_is_a_gap(reading, votes):
    unanimous = np.where(ROWS % 10, votes[1], "")
    X = reading(TICKS.map(votes.__getitem__).assign(a=unanimous, b=unanimous)).X
    assert X["a"].isna().sum() == 6


@pytest.mark.parametrize(
    ("table", "code"), [(SURVEY, 99), (SURVEY, 9), (SURVEY, -1), (AMOUNTS, -999)]
)
def test_a_code_for_a_gap_is_pointed_out_until_it_is_declared(reading, table, code):
    coded, name = table.copy(), table.columns[1]
    coded.iloc[:4, 1] = code
    assert not warnings_in(reading(table))
    warned = warnings_in(reading(coded))
    assert (repr(name) in warned, f"--missing {code}." in warned) == (True, True)
    for missing in (code, [code, 77], {name: [code]}):
        dataset = reading(coded, missing=missing)
        assert_array_equal(dataset.X, table.mask(coded != table))
        assert not warnings_in(dataset)


def test_a_code_for_one_column_leaves_the_others_and_a_word_may_be_one(reading):
    frame = pd.DataFrame({"age": [99, 40, 31], "q": [1, 99, 2], "r": ["skipped", 4, 5]})
    X = reading(frame, missing={"Q": 99, "r": "Skipped"}).X
    assert_array_equal(X, [[99, 1, np.nan], [40, np.nan, 4], [31, 2, 5]])


def test_a_sum_of_the_items_is_pointed_out(reading):
    assert "'total' is the sum" in warnings_in(reading(SURVEY.assign(total=SURVEY.sum(axis=1))))


def test_a_last_row_of_means_is_pointed_out(reading):
    table = pd.concat([AMOUNTS, AMOUNTS.agg(["mean", "std"])])
    assert "the row 'mean' is the sum or the mean" in warnings_in(reading(table))


def test_a_first_respondent_with_rare_answers_is_no_header(reading):
    table = IN_WORDS.replace({"Strongly disagree": "Disagree", "Strongly agree": "Agree"})
    table.iloc[0] = ["Strongly disagree", "Strongly agree"] * 4
    assert len(reading(table).X) == 60


def test_genotypes_keep_their_case_and_other_labels_are_merged(reading):
    dataset = reading(
        AMOUNTS.assign(locus=["AA", "Aa", "aa"] * 20, side=["Left", "Left", "LEFT"] * 20)
    )
    assert dataset.X[["locus", "side"]].nunique().tolist() == [3, 1]
    assert "'LEFT' and 'Left' are one label" in dataset.notes[-1]


def test_a_last_label_called_total_stays(reading):
    frame = AMOUNTS.set_axis(pd.Index(["Partial", "Total"] * 30, name="kind"))
    assert len(reading(frame).X) == 60


@pytest.mark.parametrize(
    "genes",
    [
        GENES.T.rename_axis("gene_id"),
        GENES.T.rename(index=lambda name: f"ENSG{name[1:]:0>11}"),
        np.log(GENES.T.rename(index={"g3": "Actb", "g9": "Gapdh"})),
    ],
    ids=["heading", "names", "symbols"],
)
def test_a_gene_table_is_turned_once_unless_its_rows_are_named_as_observations(reading, genes):
    for options in ({}, {"transpose": True}):
        assert_array_equal(reading(genes, **options).X, genes.T)
    assert_array_equal(reading(genes, id=genes.index.name or "").X, genes)


def test_samples_named_like_positions_and_shares_named_by_symbol_stay(reading):
    genes = GENES.T.iloc[:, :4].set_axis(["Start", "GC", "Memory", "End"], axis="columns")
    assert reading(genes, transpose=True).row_names == list(genes)
    assert reading(genes.rename_axis("Symbol")).X.shape == genes.shape


def test_results_for_each_gene_are_not_turned(reading):
    dataset = reading(AMOUNTS.rename(index="g{}".format).rename_axis("gene"))
    assert (dataset.X.shape, "--transpose" in warnings_in(dataset)) == ((60, 4), True)


@pytest.mark.parametrize(
    ("name", "twin", "options"),
    [
        ("three_headers_numbers.csv", "survey_clean.csv", {}),
        ("three_headers_words.csv", "likert_words.csv", {}),
        ("code_99.csv", "code_clean.csv", {"missing": [99, -9]}),
        ("tick_boxes.csv", "tick_boxes_clean.csv", {}),
        ("survey_with_comments.csv", "survey_clean.csv", {}),
        ("survey_with_long_feedback.csv", "survey_clean.csv", {}),
        ("numeric_id.csv", "survey_clean.csv", {}),
        ("compact_date.csv", "survey_clean.csv", {}),
        ("survey.dta", "survey_clean.csv", {}),
        ("genes_in_rows.txt", "genes_clean.csv", {}),
        ("otu_table.txt", "genes_clean.csv", {}),
        ("htseq_summary_rows.tsv", "genes_clean.csv", {"transpose": True}),
    ],
)
def test_the_sample_files_hold_their_twins_values(public, name, twin, options):
    expected = pd.read_csv(public / "inputs" / twin, index_col=0)
    assert_array_equal(anypca.read(public / "inputs" / name, **options).X, expected)


def test_a_float32_column_of_rounding_noise_gets_no_loading():
    X = AMOUNTS.to_numpy(np.float32) / AMOUNTS.std().to_numpy(np.float32)
    flat = (np.float32(0.7) + X[:, 0] / 30) - X[:, 0] / 30
    assert np.ptp(flat) > 0
    with_it, without = (
        anypca.ExponentialPCA(1, random_state=0).fit(own).components_
        for own in (np.column_stack([X, flat]), X)
    )
    np.testing.assert_allclose(with_it, np.append(without, 0)[None], atol=1e-2 * abs(without).max())
    assert with_it[0, -1] == 0
