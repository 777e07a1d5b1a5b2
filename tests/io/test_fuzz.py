"""Any input is read, or refused with a ValueError. A table that we wrote comes back whole."""

import contextlib
import csv
import io
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from support import planted_counts

import anypca
from anypca._io.options import ReadOptions
from anypca._io.stream_open import open_stream

fuzz = settings(max_examples=300, derandomize=True, deadline=None, database=None)
PIECES = [*',;\t|"\n\r .-\0é²', "\n", "\n", ",", ",", "1", "2.5", "1,5", "1e999", "NA", "yes", "id"]
PIECES += ["text", "Total", "2024-01-02", "\ufeff", "a b c d e f", "column_2", "٣"]
tables = st.lists(st.sampled_from(PIECES), max_size=40).map("".join)
values = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.sampled_from(PIECES),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("a"), inner),
    max_leaves=3,
)
objects = st.lists(
    st.dictionaries(st.sampled_from(PIECES), values, max_size=3) | values, max_size=5
)
json_lines = objects.map(lambda rows: "\n".join(map(json.dumps, rows)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@pytest.mark.parametrize(("name", "contents"), [("a.csv", tables), ("a.jsonl", json_lines)])
@fuzz
@given(data=st.data(), transpose=st.booleans())
def test_any_text_is_read_or_refused(folder, name, contents, data, transpose):
    (path := folder / name).write_text(data.draw(contents), "utf-8")
    with contextlib.suppress(ValueError):
        records, columns, _ = open_stream(path, None, ReadOptions(), None)
        for record in records:
            with contextlib.suppress(ValueError):
                columns.value(record)
    try:
        dataset = anypca.read(path, transpose=transpose)
    except ValueError as error:
        message = str(error)
    else:
        assert len(dataset.X) == len(dataset.row_names) > 0
        return
    assert message.startswith(str(path))


@fuzz
@given(
    rows=st.lists(st.lists(st.floats(allow_infinity=False), min_size=3, max_size=3), min_size=1),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    transpose=st.booleans(),
)
def test_no_row_or_digit_is_lost(folder, rows, separator, quoting, transpose):
    table = [["id", "a", "b", "c"], *([f"r {n}", *row] for n, row in enumerate(rows))]
    with (path := folder / "b.csv").open("w", newline="") as stream:
        writer = csv.writer(stream, delimiter=separator, quoting=quoting)
        writer.writerows(zip(*table, strict=True) if transpose else table)
    assert_array_equal(anypca.read(path, transpose=transpose).X, rows)


def places(node):
    items = node.items() if isinstance(node, dict) else enumerate(node)
    for key, child in items:
        yield node, key
        if isinstance(child, dict | list):
            yield from places(child)


@pytest.fixture(scope="module", params=["ExponentialPCA", "PCA", "OnlinePCA", "DiscretePCA"])
def saved(request, folder):
    getattr(anypca, request.param)(2).fit(planted_counts()).save(folder / "whole.anypca")
    return dict(np.load(folder / "whole.anypca"))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@fuzz
@given(data=st.data(), value=values)
def test_a_model_file_with_any_value_changed_opens_or_is_refused(folder, saved, data, value):
    document, content = json.loads(saved["anypca"].tobytes()), io.BytesIO()
    spots = list(places(document))
    parent, key = spots[data.draw(st.integers(0, len(spots) - 1))]
    parent[key] = value
    np.savez(content, **saved | {"anypca": np.frombuffer(json.dumps(document).encode(), np.uint8)})
    (path := folder / "changed.anypca").write_bytes(content.getvalue())
    try:
        model = anypca.load(path)
    except ValueError as error:
        message = str(error)
    else:
        assert model.components_.shape[1] == 20
        return
    assert "changed.anypca" in message or "family called" in message
