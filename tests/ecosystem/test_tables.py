"""Whichever library holds a table or a column, the result is that of pandas'."""

import anndata
import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import anypca
from anypca._data.source import as_source

TEXTS = ["cats purr and chase mice", "stocks fall as banks fail", "mice fear cats", None] * 8
TEXTS += ["banks sell stocks"] * 8
COLUMNS = {
    "strings": lambda values: pd.array(values, "string"),
    "index": pd.Index,
    "polars": pl.Series,
    "arrow": pa.array,
    "chunked": lambda values: pa.chunked_array([values]),
}
TABLES = {
    "polars": lambda frame: pl.from_pandas(frame).cast({"size": pl.Enum(["S", "M", "L"])}),
    "arrow": pa.table,
    "batch": pa.RecordBatch.from_pandas,
}


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    values = random.normal(size=(60, 1)) + random.normal(0, 0.5, (60, 5))
    frame = pd.DataFrame(
        {
            "weight": values[:, 0],
            "visits": pd.array(np.exp(values[:, 1]).astype(int), "Int64"),
            "size": pd.cut(values[:, 2], [-9, -0.5, 0.5, 9], labels=["S", "M", "L"]),
            "side": np.where(values[:, 3] > 0, "left", "right"),
            "smokes": pd.array(values[:, 4] > 0, "boolean"),
        }
    )
    return frame.mask(np.eye(60, 5, dtype=bool))


@pytest.fixture(scope="module")
def model(frame):
    return anypca.ExponentialPCA(1, random_state=0).fit(frame)


@pytest.fixture(scope="module")
def themes():
    return anypca.ThemeModel(2, random_state=0).fit(TEXTS)


@pytest.mark.parametrize("kind", COLUMNS.values(), ids=COLUMNS)
def test_columns_of_documents_labels_and_covariates(kind, themes, counts):
    assert_allclose(
        anypca.PCA(2).fit(kind(TEXTS)).components_, anypca.PCA(2).fit(TEXTS).components_
    )
    assert_allclose(themes.transform(kind(TEXTS)), themes.transform(TEXTS))
    groups, authors = list("aabbb" * 8), list("pqrstuvwxy" * 4)
    assert_frame_equal(
        themes.effects(kind(TEXTS), {"group": kind(groups)}, cluster=kind(authors)),
        themes.effects(TEXTS, {"group": groups}, cluster=authors),
    )
    labels = ["a", "b", None] * 20
    supervised = anypca.SupervisedProbabilisticPCA(1).fit(counts, kind(labels))
    assert supervised.classes_.tolist() == ["a", "b"]
    adjusted = anypca.ExponentialPCA(1, random_state=0).fit_transform
    assert_allclose(*(adjusted(counts, covariates=own(["a", "b"] * 30)) for own in (kind, list)))


@pytest.mark.parametrize("kind", TABLES.values(), ids=TABLES)
def test_tables_are_fitted_and_filled_with_their_types(kind, frame, model):
    table = kind(frame)
    assert as_source(table).labels[2].dtype == pd.CategoricalDtype(["S", "M", "L"], ordered=True)
    own = anypca.ExponentialPCA(1, random_state=0).fit(table)
    assert_frame_equal(own.top_features(), model.top_features())
    assert_allclose(model.transform(table), model.transform(frame))
    filled = model.impute(table)
    assert (type(filled), filled.schema) == (type(table), table.schema)
    assert filled.to_pandas().to_dict("list") == model.impute(frame).to_dict("list")
    assert model.impute(filled).equals(filled)


@pytest.mark.parametrize("kind", [pl.DataFrame, pa.table])
def test_a_column_of_nulls_gets_the_type_of_its_fills(kind, frame, model):
    row = frame.iloc[[9]].to_dict("list") | {"side": [None]}
    assert model.impute(kind(row)).to_pandas()["side"][0] in ("left", "right")


@pytest.mark.parametrize("kind", [pl.DataFrame, pa.table])
def test_tables_of_documents_and_of_covariates(kind, themes):
    about = {"group": list("aabbb" * 8), "author": list("pqrstuvwxy" * 4)}
    assert_frame_equal(
        themes.effects(kind({"text": TEXTS}), kind(about), cluster="author"),
        themes.effects(TEXTS, about, cluster="author"),
    )


@pytest.mark.parametrize("kind", TABLES.values(), ids=TABLES)
def test_compare_takes_them(kind, frame):
    def compared(X, labels):
        return anypca.compare(X, ["scaled-pca"], labels=labels, n_components=1, random_state=0)

    labels = ["a", "b"] * 30
    own, usual = compared(kind(frame), pa.array(labels)), compared(frame, labels)
    assert_frame_equal(own.table.drop(columns="seconds"), usual.table.drop(columns="seconds"))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_compare_under_the_multiprocessing_backend(counts):
    with joblib.parallel_config("multiprocessing", n_jobs=2):
        result = anypca.compare(counts, ["pca", "log-pca"], n_components=1, random_state=0)
    assert result.table["held_out_gain"].notna().all()


def test_a_batch_is_one_column(counts):
    adata = anndata.AnnData(counts)
    adata.obs["donor"], adata.obs["day"] = ["a", "b"] * 30, ["x", "y", "z"] * 20
    model = anypca.fit_anndata(adata, anypca.PCA(2), batch=["donor"])
    assert_allclose(adata.obsm["X_pca"], anypca.transform_anndata(adata, model, batch=["donor"]))
    for batch in (["donor", "day"], adata.obs["donor"]):
        with pytest.raises(ValueError, match="one column of adata"):
            anypca.fit_anndata(adata, batch=batch)
