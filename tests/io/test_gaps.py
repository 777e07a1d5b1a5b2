"""What is a gap, and what only looks like one."""

import io

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from exports import AMOUNTS, TICKS
from numpy.testing import assert_array_equal

import anypca

ROWS = np.arange(60)
REGIONS = np.array(["EMEA", "NA", "APAC"])[ROWS % 3]
WITH_A_GAP = AMOUNTS.assign(share=AMOUNTS["share"].mask(ROWS == 4))


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def through_csv(frame, gap="", **options):
    frame.to_csv("a.csv", na_rep=gap)
    return anypca.read("a.csv", **options)


def as_typed(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


@pytest.mark.parametrize("word", ["NA", "null", "NaN"])
def test_where_blanks_mark_the_gaps_a_word_among_labels_is_a_label(word):
    regions = np.where(REGIONS == "NA", word, REGIONS).tolist()
    frame = WITH_A_GAP.assign(region=regions)
    dataset = through_csv(frame)
    assert dataset.X["region"].tolist() == regions
    assert f"In 'region', {word!r} is read as a label (--missing makes it a gap)." in dataset.notes
    assert through_csv(frame, label="region").labels == regions
    assert through_csv(frame, missing=[word]).X["region"].isna().sum() == 20


def test_one_other_label_and_a_blank_beside_it_are_no_tick_box():
    regions = [["EMEA", "NA", None][row % 3] for row in ROWS]
    assert through_csv(AMOUNTS.assign(region=regions)).X["region"].tolist() == regions


@pytest.mark.parametrize("word", ["NA", "NaN"])
def test_a_word_that_stands_among_numbers_too_is_a_gap(word):
    frame = WITH_A_GAP.assign(region=np.where(REGIONS == "NA", None, REGIONS))
    frame["trend"] = frame["trend"].astype(object).mask(ROWS == 7, "")
    assert through_csv(frame, word).X["region"].isna().sum() == 20


def test_without_blanks_it_is_a_gap_with_a_note_and_an_override():
    frame = AMOUNTS.assign(region=REGIONS, element=np.array(["K", "Na"])[ROWS % 2])
    dataset = through_csv(frame)
    assert dataset.X[["region", "element"]].isna().sum().tolist() == [20, 0]
    assert "In 'region', 'NA' is read as a gap (--use keeps it as a label)." in dataset.notes
    assert through_csv(frame, use="region").X["region"].tolist() == REGIONS.tolist()


@pytest.mark.parametrize("answers", [["Agree", "NA", "Disagree"], ["yes", "NA", "no"]])
def test_among_answers_it_is_a_gap(answers):
    X = through_csv(WITH_A_GAP.assign(answer=np.array(answers)[ROWS % 3])).X
    assert X["answer"].isna().sum() == 20


def test_impute_changes_only_the_blanks_and_makes_up_no_postcode(command):
    postcodes = np.where(ROWS == 9, "", np.array(["01234", "90210"])[ROWS % 2])
    WITH_A_GAP.assign(region=REGIONS, home_zip=postcodes).to_csv("a.csv")
    assert "Left out 'home_zip': postcodes" in command("impute", "a.csv", "-k", 1, "-o", "b.csv")[2]
    assert np.argwhere(as_typed("a.csv") != as_typed("b.csv")).tolist() == [[4, 1]]


def test_new_rows_without_blanks_keep_the_fits_label(command):
    frame = WITH_A_GAP.assign(region=np.where(AMOUNTS["trend"] > 0, "NA", REGIONS))
    frame.to_csv("a.csv")
    frame[5:].to_csv("new.csv")
    command("fit", "a.csv", "-k", 1, "-o", "out")
    found = pd.read_csv(io.StringIO(command("transform", "out", "new.csv")[1]), index_col=0)
    model = anypca.load("out/model.anypca")
    assert "region=NA" in set(model.top_features(9)["feature"])
    assert found.to_numpy() == pytest.approx(model.transform(frame[5:]), abs=1e-6)


def labelled_file(kind, answers, labels):
    """Writes a column in which "gap" is the format's declared code, and gives the path."""
    gap = "a" if kind == "dta" else 9
    answers = pd.Series([gap if cell == "gap" else cell for cell in answers], AMOUNTS.index)
    frame = AMOUNTS.assign(smoker=answers)
    labels = {"smoker": labels | {gap: "Skipped"}} if labels else None
    if kind == "dta":
        declared = {"missing_user_values": {"smoker": [gap]}}
        pyreadstat.write_dta(frame, "a.dta", variable_value_labels=labels, **declared)
        return "a.dta"
    declared = {"sav": [gap], "range": [{"lo": 7, "hi": 99}], "option": []}[kind]
    ranges = {"smoker": declared} if declared else None
    pyreadstat.write_sav(frame, "a.sav", variable_value_labels=labels, missing_ranges=ranges)
    return "a.sav"


each_declaration = pytest.mark.parametrize("kind", ["sav", "range", "dta", "option"])


def smokers(kind, answers, labels):
    path = labelled_file(kind, answers, labels)
    return anypca.read(path, missing=[9] if kind == "option" else ()).X["smoker"]


@each_declaration
@pytest.mark.parametrize("labels", [{1: "Yes", 2: "No"}, {2: "No"}])
def test_a_declared_code_beside_one_answer_stays_a_gap(kind, labels):
    assert_array_equal(smokers(kind, [2, 2, "gap"] * 20, labels), [0, 0, np.nan] * 20)


@each_declaration
def test_a_box_has_its_blanks_as_zeros_and_its_codes_as_gaps(kind):
    found = smokers(kind, [1, np.nan, "gap"] * 20, {1: "Pipe"})
    assert_array_equal(found, [1, 0, np.nan] * 20)


@each_declaration
def test_a_blank_is_not_the_answer_that_has_another_code(kind):
    found = smokers(kind, [2, np.nan, "gap"] * 20, {1: "Yes", 2: "No"})
    assert_array_equal(found, [0, np.nan, np.nan] * 20)


def test_a_null_is_not_the_other_category():
    AMOUNTS.assign(smoker=pd.Categorical(["No", None] * 30, ["No", "Yes"])).to_parquet("a.parquet")
    assert_array_equal(anypca.read("a.parquet").X["smoker"], [0, np.nan] * 30)


def test_a_declared_code_in_new_rows_is_no_unticked_box(command):
    ticks = np.where(AMOUNTS["trend"] > 0, 1, np.nan)
    command("fit", labelled_file("sav", ticks, {1: "Pipe"}), "-k", 1, "-o", "out")
    path = labelled_file("sav", [1, np.nan, "gap"] * 20, {1: "Pipe"})
    found = pd.read_csv(io.StringIO(command("transform", "out", path)[1]), index_col=0)
    expected = anypca.load("out/model.anypca").transform(AMOUNTS.assign(smoker=[1, 0, np.nan] * 20))
    assert found.to_numpy() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("mark", ["x", "1"])
def test_a_code_of_the_user_in_tick_boxes_is_a_gap(mark):
    is_code = np.broadcast_to(ROWS[:, None] % 7 == 0, TICKS.shape)
    frame = TICKS.map(lambda tick: mark * tick).mask(is_code, "99")
    assert_array_equal(through_csv(frame, missing=99).X, TICKS.mask(is_code))


def test_the_code_zero_is_neither_a_no_nor_a_blank():
    frame = AMOUNTS.assign(smokes=["yes", "no", "0"] * 20, bus=["x", "", "0"] * 20)
    X = through_csv(frame, missing=0).X
    assert_array_equal(X[["smokes", "bus"]].T, [[1, 0, np.nan] * 20] * 2)


def test_a_labelled_no_answer_among_statas_integers_is_a_gap():
    frame = AMOUNTS.assign(trust=np.array([0, 4, 10, 99] * 15, np.int8))
    frame.to_stata("a.dta", value_labels={"trust": {0: "None", 10: "Full", 99: "Don't know"}})
    assert_array_equal(anypca.read("a.dta").X["trust"], [0, 4, 10, np.nan] * 15)


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
def test_both_kinds_of_json_tell_a_label_from_a_gap(name):
    def through_json(frame):
        frame.to_json(name, orient="records", lines=name.endswith("l"))
        return anypca.read(name).X

    frame = AMOUNTS.assign(region=REGIONS)
    assert through_json(frame)["region"].tolist() == REGIONS.tolist()
    X = through_json(frame.assign(answer=["Agree", "NA", "Disagree"] * 20))
    assert X["answer"].cat.codes.tolist() == [1, -1, 0] * 20
