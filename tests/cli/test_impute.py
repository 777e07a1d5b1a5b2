"""``anypca impute`` changes a table's empty cells, and no other character."""

import re

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from support import planted_link

import anypca

GAP = "\0"


def rows():
    link = planted_link((60, 4), 1, 2) + np.random.default_rng(1).normal(0, 0.3, (60, 4))
    cells = [
        [
            f"p{number}",
            f"{70 + a:.1f}",
            f"{b:.3f}",
            "Yes" if c > 0 else "No",
            '"big, old"' if d > 0 else "small",
        ]
        for number, (a, b, c, d) in enumerate(link)
    ]
    for number in range(0, 60, 3):
        cells[number][1 + number % 4] = GAP
    return [["name", "kg", "score", "smokes", "kind"], *cells]


def text(separator=",", ending="\n", decimal="."):
    return "".join(separator.join(row).replace(".", decimal) + ending for row in rows())


def filled_cells(command, tmp_path, template, gap="", *flags, encoding="utf-8"):
    (tmp_path / "in.csv").write_bytes(template.replace(GAP, gap).encode(encoding))
    (tmp_path / "out.csv").unlink(missing_ok=True)
    status, _, errors = command("impute", tmp_path / "in.csv", *flags, "-o", tmp_path / "out.csv")
    assert (status, "Filled 20 cell(s) in 4 column(s)" in errors) == (0, True), errors
    pattern = '("[^"]*"|[^\\t\\r\\n;]+)'.join(map(re.escape, template.split(GAP)))
    found = re.fullmatch(pattern, (tmp_path / "out.csv").read_bytes().decode(encoding))
    return [cell.strip('"') for cell in found.groups()]


@pytest.mark.parametrize(
    ("template", "gap"),
    [
        (text(), "NA"),
        ("\ufeff" + text(ending="\r\n"), ""),
        ("A title\n\n" + text("\t") + "\n\n", " "),
        (text(ending=",\n"), '""'),
        (text().replace("p3,", '"p\n3",').replace("p6,", '"p""6",').rstrip(), "?"),
    ],
)
def test_any_spelling_of_a_file_gets_the_same_cells(command, tmp_path, template, gap):
    plain = filled_cells(command, tmp_path, text())
    assert filled_cells(command, tmp_path, template, gap) == plain


def test_cells_are_the_librarys_in_the_columns_own_spelling(command, tmp_path):
    cells = filled_cells(command, tmp_path, text())
    X = anypca.read(tmp_path / "in.csv").X
    expected = anypca.ExponentialPCA(3, random_state=0).fit(X).impute(X)
    assert cells[0::4] == [f"{value:.1f}" for value in expected["kg"][::12]]
    assert cells[1::4] == expected["kind"][3::12].tolist()
    assert cells[2::4] == [("No", "Yes")[int(value)] for value in expected["smokes"][6::12]]
    german = filled_cells(
        command,
        tmp_path,
        text(";", decimal=","),
        "",
        "--decimal",
        ",",
        "--encoding",
        "utf-16",
        encoding="utf-16",
    )
    assert german == [cell.replace(".", ",") for cell in cells]


def test_draws_go_to_numbered_files(command, tmp_path):
    (tmp_path / "in.csv").write_text(text().replace(GAP, ""))
    assert command("impute", tmp_path / "in.csv", "--draws", 2, "-o", tmp_path / "f.csv")[0] == 0
    given, first, second = (
        pd.read_csv(tmp_path / name) for name in ("in.csv", "f_1.csv", "f_2.csv")
    )
    assert first.notna().all().all()
    assert not first.equals(second)
    pd.testing.assert_frame_equal(second.mask(given.isna()), given)


@pytest.mark.parametrize("kind", ["xlsx", "parquet", "transposed", "npy"])
def test_other_files_become_csv(command, tmp_path, kind):
    (tmp_path / "in.csv").write_text(text().replace(GAP, ""))
    table = pd.read_csv(tmp_path / "in.csv", index_col=0)[["kg", "score"]].assign(
        one=np.arange(60) % 7
    )
    path, flags = tmp_path / f"x.{kind}", ["--transpose"] * (kind == "transposed")
    if kind == "npy":
        np.save(path, table.to_numpy())
    elif flags:
        table.T.to_csv(path := tmp_path / "x.csv")
    else:
        table.to_excel(path) if kind == "xlsx" else table.to_parquet(path)
    assert command("impute", path, *flags, "-o", tmp_path / "out.csv")[0] == 0
    found = pd.read_csv(tmp_path / "out.csv", index_col=0).to_numpy()
    found = found.T if flags else found
    assert np.isfinite(found).all()
    np.testing.assert_array_equal(np.where(table.isna(), np.nan, found), table)


def test_what_cannot_be_filled_stays_and_the_input_is_safe(command, tmp_path):
    path, content = tmp_path / "in.csv", "a,b,notes,id\n1.5,2,,r1\n2.5,,,r2\n3.5,6,,r3\n4.5,8,,r4\n"
    path.write_text(content)
    assert "would overwrite the input" in command("impute", path, "-o", path)[2]
    assert "cannot end in .xlsx" in command("impute", path, "-o", tmp_path / "f.xlsx")[2]
    assert "'notes', so they stay empty" in command("impute", path, "-o", tmp_path / "f.csv")[2]
    assert re.fullmatch(content.replace(",,,", r",\d,,"), (tmp_path / "f.csv").read_text())


@pytest.mark.parametrize("gap", ["", "?", "NaN", None])
def test_a_region_called_na_stays_however_the_gaps_are_spelt(command, tmp_path, gap):
    table = pd.DataFrame(planted_link((60, 3), 1, 2).round(2), columns=list("abc")).astype(str)
    table["region"] = ["NA", "EU", "AS"] * 20
    if gap is not None:
        table.loc[[4, 9], "a"] = gap
    table.to_csv(tmp_path / "in.csv", index=False)
    for _ in range(2):  # the second run knows the first one's file
        assert command("impute", tmp_path / "in.csv", "-o", tmp_path / "out.csv")[0] == 0
    filled = pd.read_csv(tmp_path / "out.csv", keep_default_na=False)
    assert (filled["region"].tolist(), filled["a"].dtype) == (table["region"].tolist(), float)


@pytest.mark.parametrize(("yes", "no"), [(1, 2), (0, 1)])
@pytest.mark.parametrize("flags", [[], ["--use", "smokes"]])
def test_transform_reads_labelled_answers_as_the_fit_did(command, tmp_path, yes, no, flags):
    link = planted_link((80, 4), 1, 2) + np.random.default_rng(1).normal(0, 0.3, (80, 4))
    table = pd.DataFrame(link[:, 1:], columns=list("abc")).assign(
        smokes=np.where(link[:, 0] > 0, yes, no)
    )
    labels, path = {"smokes": {yes: "Yes", no: "No"}}, tmp_path / "in.sav"
    pyreadstat.write_sav(table, path, variable_value_labels=labels)
    assert command("fit", path, "-k", 1, *flags, "-o", tmp_path / "out")[0] == 0
    assert command("transform", tmp_path / "out", path, "-o", tmp_path / "new.csv")[0] == 0
    new, fitted = (pd.read_csv(tmp_path / name) for name in ("new.csv", "out/scores.csv"))
    pd.testing.assert_frame_equal(new, fitted, atol=1e-4)


def test_a_filled_tick_box_holds_its_mark_or_a_blank(command, tmp_path):
    link = planted_link((90, 4), 1, 2) + np.random.default_rng(1).normal(0, 0.3, (90, 4))
    ticks = np.where(np.arange(90) % 5 == 0, 9, np.where(link[:, 0] > 0, 1, np.nan))
    pyreadstat.write_sav(
        pd.DataFrame(link[:, 1:], columns=list("abc")).assign(tick=ticks),
        tmp_path / "in.sav",
        variable_value_labels={"tick": {1: "Selected"}},
        missing_ranges={"tick": [9]},
    )
    assert command("impute", tmp_path / "in.sav", "-o", tmp_path / "out.csv")[0] == 0
    filled = pd.read_csv(tmp_path / "out.csv", keep_default_na=False)["tick"]
    assert set(filled) == set(filled[::5]) == {"Selected", ""}
