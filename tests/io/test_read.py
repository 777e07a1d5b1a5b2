import gzip
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import io, sparse

from anypca import read

CLEAN = "person,height,smokes,visits\nAda,1.5,1,3\nBo,1.75,0,\nCy,1.8,1,0\n"


@pytest.fixture
def reading(tmp_path):
    def write_and_read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read(tmp_path / name, **options)

    return write_and_read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", ";").replace(".", ","),
        "Survey of 2024\n\n" + CLEAN,
        "Survey of 2024,,,\n,,,\n" + CLEAN + ",,,\n\n",
        "Survey, 2024,,\nSaved,2024-05-01,,\n" + CLEAN,
        "## made by a tool\n" * 300 + CLEAN,
        CLEAN + "Total,5.05,2,3\nSource: our survey\n",
        CLEAN.replace("visits\n", "visits\n,m,yes/no,a year\n"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("0,\n", "0,N/A\n"),
        CLEAN.replace(",1,", ",Yes,").replace(",0,", ",no,"),
        CLEAN.replace("person,", ""),
        CLEAN.replace("person,", "").replace("0,\n", "0,NA\n").replace(",", " "),
        CLEAN.replace("person", '""'),
    ],
)
def test_a_table_as_people_save_it(reading, content):
    dataset = reading(content)
    assert dataset.row_names == ["Ada", "Bo", "Cy"]
    assert dataset.feature_names == ["height", "smokes", "visits"]
    assert_array_equal(dataset.X, [[1.5, 1, 3], [1.75, 0, np.nan], [1.8, 1, 0]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "Di,1.6\n", "line 5 has 2 field.*column 'smokes'"),
        (CLEAN + "Di,1.6,1,2,7\n", "line 5 has 5 field"),
        (CLEAN + "Di,tall,1,2\n", "line 5, column 'height': 'tall'"),
        (CLEAN + 'Di,1.6,1,"1,2"\n', "line 5, column 'visits': '1,2'.*--decimal"),
        ("a,b\n5%,1\n0.07,2\n9%,2\n", "line 3, column 'a': '0.07'.*like '9%'"),
        ("a,b\n$5,1\n€7,2\n", "line 3, column 'a': '€7'"),
        (CLEAN + '"Di,1.6,1,2\nEd,1.6,1,2\n', "line 5 has a misplaced or unclosed quote"),
        (CLEAN + CLEAN, "line 5 repeats the header"),
        ("a;b\n1,234;5\n2,500;6\n", "decimal comma or a thousands separator"),
        ("a,a\n1,2\n", "more than one column called 'a'"),
        ("a,b\n", "no rows"),
        ("", "empty"),
        (CLEAN.replace("Ada", "Zoë").encode("cp1252"), "--encoding"),
    ],
)
def test_what_is_ambiguous_or_broken_is_named(reading, content, message):
    with pytest.raises(ValueError, match=message):
        reading(content)


@pytest.mark.parametrize(
    ("content", "n_rows"),
    [
        ("3,0,1\n2,2,5\n", 2),
        ("0,1,2\n2,2,5\n", 1),
        ("place,2019,2020\nx,2,5\n", 1),
        ("country,2000,2005,2010\nPeru,1900,3100,5000\nChad,200,700,900\n", 2),
        ("400.5,402.5,404.5\n0.2,0.1,0.4\n0.3,0.3,0.1\n", 2),
        ("1,3,5\n2,2,5\n4,1,1\n", 3),
        ("Peru,1900,3100,5000\nChad,200,700,900\n", 2),
        (",7157,1956\nx,2,5\ny,1,1\n", 2),
        ("5.1,3.5,setosa\n4.9,3,setosa\n7,3.2,versicolor\n", 3),
    ],
)
def test_a_first_row_of_numbers_is_data_unless_it_is_an_axis(reading, content, n_rows):
    assert len(reading(content).X) == n_rows


def test_options_override_the_guesses(reading):
    content = gzip.compress(CLEAN.replace("Ada", "Zoë").encode("cp1252"))
    dataset = reading(content, "T.CSV.GZ", encoding="cp1252", label="SMOKES", ignore=("visits",))
    assert (dataset.row_names[0], dataset.labels, dataset.feature_names) == (
        "Zoë",
        ["1", "0", "1"],
        ["height"],
    )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'Text,topic\n"Rain, then\nsun",weather\nA late goal,sport\n'),
        (
            "a.jsonl",
            '{"topic": "weather", "text": "Rain, then\\nsun"}\n\n'
            '{"text": "A late goal", "topic": "sport"}',
        ),
    ],
)
def test_a_column_of_documents(reading, name, content):
    dataset = reading(content, name, label="topic")
    assert (dataset.X, dataset.labels) == (["Rain, then\nsun", "A late goal"], ["weather", "sport"])


def test_a_bad_json_line_is_located(reading):
    with pytest.raises(ValueError, match="line 2 is not a whole JSON object"):
        reading('{"text": "a"}\n{"text": \n', "a.jsonl")


def test_a_folder_is_labelled_by_its_subfolders(tmp_path):
    for name in ("sport/a.txt", "weather/b.TXT", "weather/.hidden.txt", "weather/c.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    dataset = read(tmp_path)
    assert dataset.X == dataset.row_names == ["sport/a.txt", "weather/b.TXT"]
    assert dataset.labels == ["sport", "weather"]


def test_bare_matrices(tmp_path, counts):
    sparse.save_npz(tmp_path / "sparse.npz", sparse.csc_array(counts))
    np.savez(tmp_path / "dense.npz", counts)
    np.save(tmp_path / "plain.npy", counts)
    io.mmwrite(tmp_path / "market.mtx", sparse.coo_array(counts))
    (tmp_path / "market.mtx.gz").write_bytes(gzip.compress((tmp_path / "market.mtx").read_bytes()))
    for path in tmp_path.iterdir():
        assert_array_equal(sparse.csr_array(read(path).X).toarray(), counts)
        assert_array_equal(sparse.csr_array(read(path, transpose=True).X).toarray(), counts.T)


@pytest.mark.parametrize(
    ("size", "message"),
    [("9000000000 5 1", "limit"), ("5 5 9000000000", "claims"), ("49000000 49000000 1", "limit")],
)
def test_an_absurd_header_is_refused(reading, size, message):
    with pytest.raises(ValueError, match=message):
        reading(f"%%MatrixMarket matrix coordinate integer general\n{size}\n1 1 1\n", "a.mtx")


@pytest.mark.parametrize(
    "day", ["2024-01-15", "15/01/2024", "Jan 15 2024", "45306", "20240115", "1705312800"]
)
def test_dates_are_left_out_and_labels_keep_one_spelling(reading, day):
    dataset = reading(
        f"size,date,region\n1,{day},North\n2,{day},NORTH\n3,{day},North\n4,{day},South\n"
    )
    assert dataset.feature_names == ["size", "region"]
    assert dataset.X["region"].tolist() == ["North", "North", "North", "South"]


GENES = "gene,about,s1,s2,s3\ngroup,,a,b,a\nTP53,guardian,1,0,4\nid,a name,2,,5\nTP53,again,3,3,0\n"


def test_features_in_rows(reading):
    dataset = reading(GENES, transpose=True, label="group")
    assert dataset.row_names == dataset.X.index.tolist() == ["s1", "s2", "s3"]
    assert (dataset.feature_names, dataset.labels) == (["TP53", "id", "TP53-1"], ["a", "b", "a"])
    assert_array_equal(dataset.X, [[1, 2, 3], [0, np.nan, 3], [4, 5, 0]])


def test_numeric_gene_ids_and_positions_are_not_samples(reading):
    content = "Geneid,Chr,Start,End,Strand,Length,s1,s2\n7157,17,5,9,-,4,1,2\n672,17,3,9,+,6,0,3\n"
    dataset = reading(content, transpose=True)
    assert (dataset.row_names, dataset.feature_names) == (["s1", "s2"], ["7157", "672"])


def test_minus_is_an_answer_beside_plus(reading):
    assert reading("a,b,test\n1,2,+\n3,1,-\n2,2,\n", label="test").labels == ["+", "-", None]


def test_an_error_in_a_transposed_file_has_the_files_own_place(reading):
    with pytest.raises(ValueError, match="line 3, column 's2': 'low'"):
        reading(GENES.replace("1,0,4", "1,low,4"), transpose=True)


def test_labels_are_classes_or_numbers_with_none_for_a_gap(reading):
    assert reading(CLEAN, label="height").labels == [1.5, 1.75, 1.8]
    assert reading(CLEAN, label="visits").labels == ["3", None, "0"]


def test_a_matrix_takes_names_and_labels_from_files(tmp_path):
    np.save(tmp_path / "x.npy", np.eye(2, 3))
    (labels := tmp_path / "labels.txt").write_text("a\nb\n\n")
    (names := tmp_path / "names.txt").write_text("x\ny\nx")
    dataset = read(tmp_path / "x.npy", label_file=labels, feature_file=names)
    assert (dataset.labels, dataset.feature_names) == (["a", "b"], ["x", "y", "x-1"])
    with pytest.raises(ValueError, match="3 lines, for 2 rows"):
        read(tmp_path / "x.npy", label_file=names)


@pytest.mark.parametrize("shape", [(10**12, 10**6), (10**5, 10**3)])
def test_a_numpy_header_cannot_claim_more_than_the_file_holds(tmp_path, shape):
    with (tmp_path / "x.npy").open("wb") as stream:
        header = {"descr": "<f8", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(stream, header)
    with pytest.raises(ValueError, match="cannot be read as a NumPy array"):
        read(tmp_path / "x.npy")


def test_json_lines_with_ever_new_keys_are_refused(reading):
    with pytest.raises(ValueError, match="limit for a table"):
        reading("".join(f'{{"k{n}": 1}}\n' for n in range(10_001)), "a.jsonl")


def test_a_gzip_file_past_the_limit_is_refused_before_it_is_held(reading, monkeypatch):
    content = gzip.compress(b"1,2\n" * 250_000) * 100
    monkeypatch.setattr("anypca._io.limits.MOST_TEXT_BYTES", 50_000_000)
    tracemalloc.start()
    with pytest.raises(ValueError, match="bytes of text, the limit"):
        reading(content, "a.csv.gz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000_000
