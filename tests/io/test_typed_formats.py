"""Parquet, SPSS, Stata and BIOM say what their columns are, and that is kept."""

import biom
import h5py
import numpy as np
import pandas as pd
import pyreadstat
import pytest
from exports import AMOUNTS, COMMENTS, GENES
from numpy.testing import assert_array_equal

import anypca


def through_parquet(tmp_path, frame, **options):
    frame.to_parquet(tmp_path / "a.parquet")
    return anypca.read(tmp_path / "a.parquet", **options)


def test_labels_that_look_like_numbers_or_gaps_stay_labels(tmp_path):
    frame = pd.DataFrame(
        {
            "ward": pd.Categorical(["1", "2", "7", "1"]),
            "bed": pd.Categorical([4, 5, 5, 4]),
            "region": ["NA", "EU", None, "NA"],
            "size": pd.Categorical(["S", "XL", "M", "S"], ["S", "M", "XL"], ordered=True),
            "visits": pd.array([1, None, 3, 3], "Int64"),
        }
    )
    X = through_parquet(tmp_path, frame).X
    assert X.iloc[0].tolist() == ["1", "4", "NA", "S", 1]
    assert X.isna().sum().tolist() == [0, 0, 1, 0, 1]
    assert (X["size"].cat.ordered, X["size"].cat.categories.tolist()) == (True, ["S", "M", "XL"])
    assert through_parquet(tmp_path, frame, label="region").labels == ["NA", "EU", None, "NA"]


def test_lists_of_numbers_are_columns_unless_there_are_documents(tmp_path):
    frame = pd.DataFrame({"vector": list(np.tile(AMOUNTS, 10))})
    assert_array_equal(through_parquet(tmp_path, frame).X, np.tile(AMOUNTS, 10))
    assert through_parquet(tmp_path, frame.assign(review=COMMENTS)).X == COMMENTS


def test_a_folder_of_parts_is_one_table(tmp_path):
    frame = AMOUNTS.reset_index().assign(site=["a"] * 30 + ["b"] * 30)
    frame.to_parquet(tmp_path / "parts", partition_cols=["site"], index=False)
    (tmp_path / "parts/_SUCCESS").touch()
    dataset = anypca.read(tmp_path / "parts", label="site")
    assert_array_equal(dataset.X, AMOUNTS)
    assert (dataset.row_names, dataset.labels) == (frame["id"].tolist(), frame["site"].tolist())


def test_the_levels_of_column_names_are_joined(tmp_path):
    frame = AMOUNTS.set_axis(pd.MultiIndex.from_product([["a", "b"], ["x", "y"]]), axis="columns")
    names = ["a_x", "a_y", "b_x", "b_y"]
    assert through_parquet(tmp_path, frame).feature_names == names
    assert sorted(anypca.PCA(1).fit(frame).top_features(4)["feature"]) == names


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_labels_and_codes_for_gaps(tmp_path, suffix):
    gap = 8 if suffix == "sav" else "a"
    items = {name: [1, 3, 2, gap] for name in "abc"}
    frame = pd.DataFrame({**items, "party": [1, 2, 2, 5], "trust": [0, 4, 10, 99]})
    labels = {name: {1: "nie", 2: "manchmal", 3: "immer"} for name in items}
    labels |= {"party": {1: "Red", 2: "Blue", 5: "Green"}}
    labels |= {"trust": {0: "None at all", 10: "Complete", 99: "Don't know"}}
    gaps = {
        "missing_ranges" if suffix == "sav" else "missing_user_values": {
            name: [gap] for name in items
        }
    }
    path = tmp_path / f"a.{suffix}"
    getattr(pyreadstat, f"write_{suffix}")(frame, path, variable_value_labels=labels, **gaps)
    X = anypca.read(path).X
    assert X["a"].cat.categories.tolist() == ["nie", "manchmal", "immer"]
    assert X["a"].cat.codes.tolist() == [0, 2, 1, -1]
    assert X["party"].tolist() == ["Red", "Blue", "Blue", "Green"]
    assert_array_equal(X["trust"], [0, 4, 10, np.nan])
    assert_array_equal(anypca.read(path, use="party", missing=5).X["party"], [1, 2, 2, np.nan])


@pytest.mark.parametrize("is_json", [False, True])
def test_biom_has_its_samples_as_rows(tmp_path, is_json):
    about = [{"site": site} for site in "abc" * 4]
    table = biom.Table(GENES.T.to_numpy(), GENES.columns, GENES.index, sample_metadata=about)
    if is_json:
        (tmp_path / "a.biom").write_text(table.to_json("a test"))
    else:
        with h5py.File(tmp_path / "a.biom", "w") as file:
            table.to_hdf5(file, "a test")
    for transpose in (False, True):
        dataset = anypca.read(tmp_path / "a.biom", label="site", transpose=transpose)
        assert_array_equal(dataset.X.toarray(), GENES)
    assert (dataset.row_names, dataset.feature_names) == (list(GENES.index), list(GENES))
    assert dataset.labels == list("abc" * 4)
