"""Parquet, Arrow, SPSS, Stata, workbooks and BIOM say what their columns are, and that is kept."""

import json
from datetime import date, time, timedelta
from zipfile import ZipFile

import anndata
import biom
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
import xlsxwriter
import xlwt
import zarr
from exports import AMOUNTS, COMMENTS, GENES
from numpy.testing import assert_array_equal
from pyarrow import feather, parquet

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


def test_biom_whose_first_sample_has_no_metadata(tmp_path):
    table = json.loads(biom.Table(GENES.T.to_numpy(), GENES.columns, GENES.index).to_json("a test"))
    for sample in table["columns"][1:]:
        sample["metadata"] = {"site": "gut"}
    (tmp_path / "a.biom").write_text(json.dumps(table))
    assert anypca.read(tmp_path / "a.biom", label="site").labels == [None] + ["gut"] * 11


SIZES = {"a": [0.5, 2.5, 1.5, 4.5], "b": [7.5, 1.5, 3.5, 2.0]}
SPSS_DAY = (date(2023, 7, 1) - date(1582, 10, 14)).days * 86_400


@pytest.mark.parametrize(
    ("form", "number", "cell"),
    [
        *((form, SPSS_DAY, "2023-07-01") for form in ("MOYR8", "QYR8", "WKYR10", "EDATE10")),
        ("DATETIME20", SPSS_DAY + 60, "2023-07-01 00:01:00"),
        ("TIME8", 60, "00:01:00"),
        *((form, 23_192, "2023-07-01") for form in ("%td", "%-tdDD/NN/CCYY", "%dM_d,_CY")),
        ("%tcCCYY-NN-DD_HH:MM", 23_192 * 86_400_000, "2023-07-01 00:00:00"),
        ("%tw", 63 * 52, "2023-01-01"),
        ("%tm", 63 * 12 + 6, "2023-07-01"),
        ("%tq", 63 * 4 + 2, "2023-07-01"),
        ("%th", 63 * 2 + 1, "2023-07-01"),
        ("%ty", 2023, "2023-01-01"),
    ],
)
def test_dates_in_any_display_format_are_left_out(tmp_path, form, number, cell):
    suffix = "dta" if "%" in form else "sav"
    frame, path = (
        pd.DataFrame(SIZES | {"c": [number, number, np.nan, 9e17]}),
        tmp_path / f"a.{suffix}",
    )
    getattr(pyreadstat, f"write_{suffix}")(frame, path, variable_format={"c": form})
    dataset = anypca.read(path)
    assert (dataset.feature_names, dataset.notes[0][:19]) == (["a", "b"], "Left out 'c': dates")
    assert anypca.read(path, id="c").row_names[:3] == [cell, cell, ""]


def test_a_declared_gap_beside_one_answer_is_no_tick(tmp_path):
    pyreadstat.write_sav(
        pd.DataFrame(SIZES | {"smoker": [2, 9, 2, 9]}),
        tmp_path / "a.sav",
        variable_value_labels={"smoker": {1: "Yes", 2: "No", 9: "Refused"}},
        missing_ranges={"smoker": [9]},
    )
    assert_array_equal(anypca.read(tmp_path / "a.sav").X["smoker"], [0, np.nan, 0, np.nan])


@pytest.mark.parametrize("kind", [np.int8, np.int16, np.int32])
def test_no_answer_in_statas_integers_is_a_gap(tmp_path, kind):
    frame = pd.DataFrame(SIZES | {"trust": np.array([0, 4, 10, 88], kind)})
    labels = {"trust": {0: "None at all", 88: "Don't know"}}
    frame.to_stata(tmp_path / "a.dta", write_index=False, value_labels=labels)
    assert_array_equal(anypca.read(tmp_path / "a.dta").X["trust"], [0, 4, 10, np.nan])


@pytest.mark.parametrize("encoding", ["latin-1", "latin_1", "cp1252"])
def test_stata_takes_pythons_names_of_encodings(tmp_path, encoding):
    towns = ["Köln", "Liège"] * 2
    pd.DataFrame(SIZES | {"town": towns}).to_stata(tmp_path / "a.dta", write_index=False)
    assert anypca.read(tmp_path / "a.dta", encoding=encoding).X["town"].tolist() == towns


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "feather"])
def test_arrows_types_are_kept_without_pandas_notes(tmp_path, suffix):
    columns = {
        "stage": pa.array(pd.Categorical([10, 2, 30, 2], ordered=True)),
        "took": [timedelta(hours=30), timedelta(seconds=1.5), None, timedelta(0)],
        "woke": [time(7), time(8)] * 2,
        "agreed": [True, None, True, None],
    }
    write = parquet.write_table if suffix == "parquet" else feather.write_feather
    write(pa.table(SIZES | columns), tmp_path / f"a.{suffix}")
    X = anypca.read(tmp_path / f"a.{suffix}").X
    assert (X["stage"].cat.ordered, list(X["stage"].cat.categories)) == (True, ["2", "10", "30"])
    assert_array_equal(X["took"], [108_000, 1.5, np.nan, 0])
    assert_array_equal(X["agreed"], [1, np.nan, 1, np.nan])
    assert "woke" not in X


@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "table", "lines"])
def test_json_as_pandas_writes_it(tmp_path, orient):
    frame = pd.DataFrame(SIZES | {"kind": ["x", None, "y", "x"]})
    layout = {"orient": "records", "lines": True} if orient == "lines" else {"orient": orient}
    frame.to_json(tmp_path / "a.json", **layout)
    X = anypca.read(tmp_path / "a.json").X
    assert (X[["a", "b"]].to_dict("list"), list(X)) == (SIZES, list(frame))
    assert X["kind"].isna().tolist() == [False, True, False, False]


def test_other_layouts_of_json(tmp_path):
    def read(value):
        (tmp_path / "a.json").write_text(json.dumps(value))
        return anypca.read(tmp_path / "a.json")

    frame = pd.DataFrame(SIZES)
    records = frame.to_dict("records")
    for value in (SIZES, frame.to_numpy().tolist(), {"count": 4, "results": records}):
        assert_array_equal(read(value).X, frame)
    assert read(COMMENTS).X == COMMENTS
    with pytest.raises(ValueError, match="several, under 'train', 'test'"):
        read({"train": records, "test": records})
    for value in (3, [], {}, None, "text", {"a": 1}):
        with pytest.raises(ValueError, match=r"a\.json: "):
            read(value)


def workbook_with(path, cells, shown="General", write="write"):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for place, (name, values) in enumerate(SIZES.items()):
            sheet.write_column(1, place + 1, [name, *values])
        sheet.write(1, 3, "c")
        for row, cell in enumerate(cells, 2):
            getattr(sheet, write)(
                row, 3, cell[0], book.add_format({"num_format": shown}), *cell[1:]
            )
    return path


@pytest.mark.filterwarnings("error::DeprecationWarning")
@pytest.mark.parametrize("shown", ["[h]:mm:ss", "mm:ss"])
def test_a_workbooks_durations_are_seconds(tmp_path, shown):
    path = workbook_with(tmp_path / "a.xlsx", [[n / 86_400] for n in (90, 5, 600, 42)], shown)
    assert anypca.read(path).X["c"].tolist() == [90, 5, 600, 42]


def test_formulas_that_were_never_calculated_are_gaps(tmp_path):
    dataset = anypca.read(workbook_with(tmp_path / "a.xlsx", [["=B3*2"], ["=B4*2"], [0], [9]]))
    assert_array_equal(dataset.X["c"], [np.nan, np.nan, 0, 9])
    assert "2 formula(s)" in dataset.notes[0]
    given = [[f"={n}", n] for n in (0, 3, 0, 5)]
    path = workbook_with(tmp_path / "b.xlsx", given, write="write_formula")
    assert anypca.read(path).X["c"].tolist() == [0, 3, 0, 5]


@pytest.mark.parametrize(("old", "new"), [("xl/", "book/"), ("xl/", ""), ("/", "\\")])
def test_a_workbooks_parts_may_lie_elsewhere(tmp_path, old, new):
    path = workbook_with(tmp_path / "a.xlsx", [[3], [1], [4], [1]])
    with ZipFile(path) as usual, ZipFile(tmp_path / "b.xlsx", "w") as moved:
        for name in usual.namelist():
            content = usual.read(name)
            content = content.replace(old.encode(), new.encode()) if old == "xl/" else content
            moved.writestr(name.replace(old, new), content)
    pd.testing.assert_frame_equal(anypca.read(tmp_path / "b.xlsx").X, anypca.read(path).X)


def test_an_opendocument_workbook(tmp_path):
    def row(cells, form):
        return f"<table:table-row>{''.join(map(form.format, cells))}</table:table-row>"

    word = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    number = '<table:table-cell office:value-type="float" office:value="{}"/>'
    rows = [row(SIZES, word), *(row(pair, number) for pair in zip(*SIZES.values(), strict=True))]
    sheets = {"Cover": row(["Sizes"], word), "Data": "".join(rows)}
    content = (
        f'<table:table table:name="{name}">{own}</table:table>' for name, own in sheets.items()
    )
    with ZipFile(tmp_path / "a.ods", "w") as file:
        file.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        file.writestr("META-INF/manifest.xml", "<manifest/>")
        file.writestr("content.xml", f"<office:spreadsheet>{''.join(content)}</office:spreadsheet>")
    assert anypca.read(tmp_path / "a.ods").X.to_dict("list") == SIZES


def test_an_old_excel_workbook(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data")
    for place, (name, values) in enumerate(SIZES.items()):
        for row, cell in enumerate([name, *values]):
            sheet.write(row, place, cell)
    book.save(tmp_path / "a.xls")
    assert anypca.read(tmp_path / "a.xls").X.to_dict("list") == SIZES


def test_the_names_in_an_old_zarr_store_are_text(tmp_path):
    root = zarr.open_group(tmp_path / "a.zarr", mode="w", zarr_format=2)
    root["X"] = np.eye(2)
    root["obs"] = np.array([(b"AAACC", b"T"), (b"AAAGG", b"B")], [("index", "S5"), ("kind", "S1")])
    root["var"] = np.array([(b"CD4",), (b"CD8",)], [("index", "S3")])
    dataset = anypca.read(tmp_path / "a.zarr", label="kind")
    assert (dataset.row_names, dataset.labels) == (["AAACC", "AAAGG"], ["T", "B"])
    assert dataset.feature_names == ["CD4", "CD8"]


def test_an_h5ad_with_nullable_strings_is_written_again(command, counts, tmp_path):
    adata = anndata.AnnData(counts)
    adata.obs["code"] = pd.array([f"cell {row}" for row in range(len(counts))], "string")
    with anndata.settings.override(allow_write_nullable_strings=True):
        adata.write_h5ad(tmp_path / "a.h5ad", convert_strings_to_categoricals=False)
    arguments = "--method", "pca", "-k", 2, "--h5ad", "-o", tmp_path / "out"
    assert command("fit", tmp_path / "a.h5ad", *arguments)[0] == 0
    (written,) = (tmp_path / "out").glob("*.h5ad")
    assert anndata.read_h5ad(written).obs["code"].tolist() == adata.obs["code"].tolist()


def test_json_of_numbered_columns_is_not_turned(tmp_path):
    pd.DataFrame(np.random.default_rng(0).normal(size=(30, 4))).to_json(tmp_path / "plain.json")
    assert anypca.read(tmp_path / "plain.json").X.shape == (30, 4)
