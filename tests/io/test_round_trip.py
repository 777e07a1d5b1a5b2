"""Any table, written in any supported way, reads back the same."""

import csv
import json

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import anypca
from anypca._io.options import ReadOptions
from anypca._io.stream_open import open_stream

LABELS = ["north", "a, b", 'say "hi"', "x;y|z", "two\nlines", "été", "東京", '5" disk']
KINDS = {
    "count": st.integers(0, 5000).map(float),
    "size": st.floats(-1e6, 1e6, allow_subnormal=False).map(lambda x: float(f"{x:.15g}")),
    "kind": st.sampled_from(LABELS),
}


@st.composite
def tables(draw):
    """The first two rows are whole and differ, so that each column's type can be told."""
    n_rows, kinds = draw(st.integers(0, 12)), draw(st.lists(st.sampled_from([*KINDS]), max_size=4))
    first = {"count": [7.0, 0.0], "size": [0.5, -2.25], "kind": ["north", "south"] * 7}
    columns = {}
    for place, kind in enumerate(["size", *kinds]):
        cells = st.lists(KINDS[kind] | st.none(), min_size=n_rows, max_size=n_rows)
        values = (first[kind] * 7)[:14] + draw(cells)
        columns[f"{kind}{place}"] = pd.Series(values, dtype=object if kind == "kind" else float)
    return pd.DataFrame(columns).rename(index="r{}".format).rename_axis("id")


@st.composite
def csv_styles(draw):
    separator = draw(st.sampled_from(",;\t|"))
    return {
        "sep": separator,
        "decimal": draw(st.sampled_from("." if separator == "," else ".,")),
        "quoting": draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
        "lineterminator": draw(st.sampled_from(["\n", "\r\n"])),
        "na_rep": draw(st.sampled_from(["", "NA", "NaN", "#N/A"])),
        "encoding": draw(st.sampled_from(["utf-8", "utf-8-sig"])),
    }


def as_json_lines(table, path):
    rows = table.reset_index().astype(object).where(lambda own: own.notna(), None)
    path.write_text("\n".join(map(json.dumps, rows.to_dict("records"))))


WRITERS = {
    "jsonl": as_json_lines,
    "parquet": pd.DataFrame.to_parquet,
    "xlsx": pd.DataFrame.to_excel,
    "sav": lambda table, path: pyreadstat.write_sav(table.reset_index(), path),
    "dta": lambda table, path: pyreadstat.write_dta(table.reset_index(), path),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("round_trip")


def check(path, table, **options):
    found = anypca.read(path, **options).X
    pd.testing.assert_frame_equal(found, table.rename_axis(None), check_exact=True)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(tables(), csv_styles(), st.sampled_from(["a.csv", "a.txt.gz"]), st.integers(1, 400))
def test_as_text(folder, table, style, name, block):
    table.to_csv(path := folder / name, **style)
    with pytest.MonkeyPatch.context() as patch:  # so that blocks end anywhere, within quotes too
        patch.setattr("anypca._io.formats.delimited._CHARACTERS_IN_A_BLOCK", block)
        patch.setattr("anypca._io.formats.delimited._SAMPLED_CHARACTERS", block)
        check(path, table)
    records, columns, _ = open_stream(path, "csv", ReadOptions(), None)
    streamed = [columns.value(record, gaps=True) for record in records]
    np.testing.assert_array_equal(streamed, table.select_dtypes(float))
    table.T.to_csv(path, **style | {"decimal": "."})
    check(path, table, transpose=True)


@pytest.mark.parametrize("suffix", WRITERS)
@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(table=tables())
def test_in_another_format(folder, suffix, table):
    WRITERS[suffix](table, path := folder / f"a.{suffix}")
    check(path, table)
