"""What is a gap, and what only looks like one."""

import io

import numpy as np
import pandas as pd
import pytest
from exports import AMOUNTS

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
