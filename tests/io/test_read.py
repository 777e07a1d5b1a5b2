import gzip

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import io, sparse

from anypca._io.dataset import ReadOptions
from anypca._io.read import read

CLEAN = "person,height,smokes,visits\nAda,1.5,1,3\nBo,1.75,0,\nCy,1.8,1,0\n"


@pytest.fixture
def reading(tmp_path):
    def write_and_read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read(tmp_path / name, ReadOptions(**options))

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
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("0,\n", "0,N/A\n"),
        CLEAN.replace(",1,", ",Yes,").replace(",0,", ",no,"),
        CLEAN.replace("person,", ""),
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
        (CLEAN + "Di,1.6\n", "line 5 has 2 field"),
        (CLEAN + "Di,1.6,1,2,7\n", "line 5 has 5 field"),
        (CLEAN + "Di,tall,1,2\n", "line 5, column 'height': 'tall'"),
        (CLEAN + 'Di,1.6,1,"1,200"\n', "line 5, column 'visits': '1,200'"),
        (CLEAN + '"Di,1.6,1,2\nEd,1.6,1,2\n', "line 5 has a misplaced or unclosed quote"),
        (CLEAN + "Total,5.05,2,3\n", "line 5 looks like a row of totals"),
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
    [("3,0,1\n2,2,5\n", 2), ("0,1,2\n2,2,5\n", 1), ("place,2019,2020\nx,2,5\n", 1)],
)
def test_a_first_row_of_numbers_is_data_unless_it_counts_up(reading, content, n_rows):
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
    dataset = read(tmp_path, ReadOptions())
    assert dataset.X == dataset.row_names == ["sport/a.txt", "weather/b.TXT"]
    assert dataset.labels == ["sport", "weather"]


def test_bare_matrices(tmp_path, counts):
    sparse.save_npz(tmp_path / "sparse.npz", sparse.csc_array(counts))
    np.savez(tmp_path / "dense.npz", counts)
    io.mmwrite(tmp_path / "market.mtx", sparse.coo_array(counts))
    (tmp_path / "market.mtx.gz").write_bytes(gzip.compress((tmp_path / "market.mtx").read_bytes()))
    for path in tmp_path.iterdir():
        assert_array_equal(sparse.csr_array(read(path, ReadOptions()).X).toarray(), counts)


@pytest.mark.parametrize(
    ("size", "message"), [("9000000000 5 1", "limit"), ("5 5 9000000000", "claims")]
)
def test_an_absurd_header_is_refused(reading, size, message):
    with pytest.raises(ValueError, match=message):
        reading(f"%%MatrixMarket matrix coordinate integer general\n{size}\n1 1 1\n", "a.mtx")


@pytest.mark.parametrize("day", ["2024-01-15", "15/01/2024", "Jan 15 2024", "45306"])
def test_dates_are_left_out_and_labels_keep_one_spelling(reading, day):
    dataset = reading(
        f"size,date,region\n1,{day},North\n2,{day},NORTH\n3,{day},North\n4,{day},South\n"
    )
    assert dataset.feature_names == ["size", "region"]
    assert dataset.X["region"].tolist() == ["North", "North", "North", "South"]
