import datetime
import gzip
from zipfile import ZipFile

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from numpy.testing import assert_array_equal
from scipy import io, sparse

import anypca

TABLE = [
    ["person", "seen", "height", "smokes", "region"],
    ["Ada", datetime.date(2024, 1, 2), 1.5, True, "north"],
    ["Bo", datetime.date(2024, 1, 3), None, False, "south"],
    ["Cy", datetime.date(2024, 1, 4), 2, True, "north"],
]


def check_table(dataset):
    assert (dataset.row_names, dataset.labels) == (["Ada", "Bo", "Cy"], ["north", "south", "north"])
    assert dataset.feature_names == ["height", "smokes"]
    assert_array_equal(dataset.X, [[1.5, 1], [np.nan, 0], [2, 1]])


def workbook(path, **sheets):
    """Each sheet is a dict from a cell to the rows that start there."""
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy"}) as book:
        for name, parts in sheets.items():
            sheet = book.add_worksheet(name)
            for (top, left), rows in parts.items():
                for place, row in enumerate(rows):
                    sheet.write_row(top + place, left, row)
    return path


def test_a_workbook_with_a_cover_a_title_and_a_margin(tmp_path):
    sheets = {"About": {(0, 0): [["a", "b"], [1, 2]]}, "Data": {(1, 1): [["Survey"], [], *TABLE]}}
    path = workbook(tmp_path / "a.xlsx", **sheets)
    check_table(dataset := anypca.read(path, label="region"))
    assert "'Data', is read" in " ".join(dataset.notes)
    assert_array_equal(anypca.read(path, sheet="about").X, [[1, 2]])
    with pytest.raises(ValueError, match="no sheet 'Third'"):
        anypca.read(path, sheet="Third")


def test_two_notes_far_apart_do_not_make_the_fullest_sheet(tmp_path):
    notes = {(0, 0): [["See below"]], (10**6, 16_000): [["Here"]]}
    path = workbook(tmp_path / "a.xlsx", Notes=notes, Data={(0, 0): TABLE})
    check_table(anypca.read(path, label="region"))


def test_a_stray_word_in_a_workbook_is_located(tmp_path):
    path = workbook(tmp_path / "a.xlsx", Data={(2, 0): [*TABLE, ["Di", None, "tall"]]})
    with pytest.raises(ValueError, match="row 7, column 'height': 'tall'"):
        anypca.read(path)


def test_a_workbook_that_spans_too_much_is_refused(tmp_path):
    path = workbook(tmp_path / "a.xlsx", Data={(0, 0): TABLE, (10**6, 16_000): [[1]]})
    with pytest.raises(ValueError, match="limit for a table"):
        anypca.read(path)


@pytest.mark.parametrize("indexed", [False, True])
def test_parquet(tmp_path, indexed):
    frame = pd.DataFrame(TABLE[1:], columns=TABLE[0]).astype({"region": "category"})
    (frame.set_index("person") if indexed else frame).to_parquet(tmp_path / "a.parquet")
    check_table(anypca.read(tmp_path / "a.parquet", label="region"))


def test_a_10x_folder_keeps_the_genes_and_turns_the_matrix(tmp_path):
    io.mmwrite(tmp_path / "GSM1_matrix.mtx", sparse.coo_array([[1, 0], [2, 3], [9, 9]]))
    (tmp_path / "GSM1_barcodes.tsv").write_text("AAC-1\nAAG-1\n")
    features = "e1\tCD4\tGene Expression\ne2\tCD4\tGene Expression\np\tCD4\tAntibody Capture\n"
    (tmp_path / "GSM1_features.tsv.gz").write_bytes(gzip.compress(features.encode()))
    dataset = anypca.read(tmp_path)
    assert (dataset.row_names, dataset.feature_names) == (["AAC-1", "AAG-1"], ["CD4", "CD4-1"])
    assert_array_equal(dataset.X.toarray(), [[1, 2], [0, 3]])
    with pytest.raises(ValueError, match="--transpose does not apply"):
        anypca.read(tmp_path, transpose=True)
    (tmp_path / "GSM1_barcodes.tsv").write_text("AAC-1\n")
    with pytest.raises(ValueError, match="3 features and 1 barcodes"):
        anypca.read(tmp_path)


@pytest.mark.parametrize(
    ("names", "kinds", "note"),
    [
        ("hg19_CD4 hg19_CD8 mm10_Cd4 mm10_Cd8", ["Gene Expression"] * 4, "genomes 'hg19', 'mm10'"),
        ("CD4 CD8 tag1 tag2", ["Antibody Capture", "Custom"] * 2, "'Antibody Capture', 'Custom'"),
    ],
)
def test_a_10x_folder_of_mixed_features_says_so(tmp_path, names, kinds, note):
    io.mmwrite(tmp_path / "matrix.mtx", sparse.coo_array(np.ones((4, 2))))
    (tmp_path / "barcodes.tsv").write_text("AAC-1\nAAG-1\n")
    features = (f"e\t{name}\t{kind}\n" for name, kind in zip(names.split(), kinds, strict=True))
    (tmp_path / "features.tsv").write_text("".join(features))
    assert note in anypca.read(tmp_path).notes[0]


@pytest.fixture
def h5ad(tmp_path, counts):
    obs = pd.DataFrame({"kind": ["a", "b", None] * 20}, [f"cell{n}" for n in range(60)])
    layers = {"counts": sparse.csc_matrix(counts)}
    anndata.AnnData(np.log1p(counts), obs, layers=layers).write_h5ad(tmp_path / "a.h5ad")
    return tmp_path / "a.h5ad"


def test_an_h5ad_says_where_its_counts_are(h5ad, counts):
    assert "not counts. There are counts in 'counts'" in " ".join(anypca.read(h5ad).notes)
    dataset = anypca.read(h5ad, layer="counts", label="kind")
    assert_array_equal(dataset.X.toarray(), counts)
    assert (dataset.row_names[1], dataset.labels[:3]) == ("cell1", ["a", "b", None])


def test_an_h5ad_that_claims_an_absurd_shape_is_refused(h5ad):
    with h5py.File(h5ad, "r+") as file:
        del file["X"]
        file.create_dataset("X", (10**7, 10**7), "f8", chunks=(10, 10))
    with pytest.raises(ValueError, match="limit"):
        anypca.read(h5ad)


@pytest.mark.parametrize(
    "suffix",
    "xlsx xls ods json parquet arrow sav dta biom npy npz mtx h5 h5ad".split(),  # noqa: SIM905
)
def test_a_file_of_another_kind_is_named(tmp_path, suffix):
    (tmp_path / f"a.{suffix}").write_text("a,b\n1,2\n")
    with pytest.raises(ValueError, match=rf"a\.{suffix}: it (cannot be read|is damaged)"):
        anypca.read(tmp_path / f"a.{suffix}")


def test_every_command_takes_an_h5ad(command, h5ad, tmp_path):
    reading, out = ("--layer", "counts"), tmp_path / "out"
    assert command("fit", h5ad, *reading, "-k", 2, "-o", out)[0] == 0
    command("transform", out, h5ad, "-o", tmp_path / "again.csv")
    first, again = (
        pd.read_csv(p, index_col=0) for p in (out / "scores.csv", tmp_path / "again.csv")
    )
    pd.testing.assert_frame_equal(first, again, atol=1e-4)
    lines = command("stream", h5ad, *reading, "-k", 2)[1].splitlines()
    assert [line.split(",")[0] for line in lines[1:]] == first.index.tolist()


@pytest.mark.parametrize(
    ("folder", "others", "shape"),
    [
        ("10x_v3", ["10x_v3.h5", "10x_v3_counts.h5ad"], (1107, 507)),
        ("10x_legacy", ["10x_legacy.h5"], (12, 343)),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_the_public_samples_read_as_in_scanpy(public, folder, others, shape):
    import scanpy

    samples = public / "data" / "format_samples"
    expected = scanpy.read_10x_mtx(samples / folder)
    for name in (folder, *others):
        dataset = anypca.read(samples / name)
        assert dataset.X.shape == shape
        assert (dataset.X != expected.X).nnz == 0
        assert dataset.row_names == expected.obs_names.tolist()
        assert dataset.feature_names == expected.var_names.tolist()


def test_the_scaled_sample_is_not_taken_for_counts(public):
    dataset = anypca.read(public / "data/format_samples/pbmc68k_reduced.h5ad", label="bulk_labels")
    assert (dataset.X.shape, len(set(dataset.labels))) == ((700, 765), 10)
    assert "not counts" in dataset.notes[0]
    assert anypca.ExponentialPCA().fit(dataset.X).family_ == "gaussian"


def test_a_spill_error_in_a_workbook_is_a_gap(tmp_path):
    """python-calamine before 0.11 refuses the whole file."""
    with xlsxwriter.Workbook(tmp_path / "plain.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        for row, values in enumerate([["a", "b"], [1, 2], [4, 3], [0, 9]]):
            sheet.write_row(row, 0, values)
        sheet.write_formula(3, 0, "=1", None, "#N/A")
    with ZipFile(tmp_path / "plain.xlsx") as plain, ZipFile(tmp_path / "spill.xlsx", "w") as spill:
        for name in plain.namelist():
            spill.writestr(name, plain.read(name).replace(b"#N/A", b"#SPILL!"))
    np.testing.assert_array_equal(
        anypca.read(tmp_path / "spill.xlsx").X, [[1, 2], [4, 3], [np.nan, 9]]
    )
