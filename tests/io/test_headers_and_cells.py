"""Headers, orientation and cells of text tables: what is read, and what is like it and is not."""

from io import StringIO

import numpy as np
import pandas as pd
import pytest
from exports import AMOUNTS, COMMENTS, GENES, IN_WORDS, SURVEY, TICKS
from numpy.testing import assert_allclose, assert_array_equal

import anypca
from anypca._data.answers import in_order

ROWS = np.arange(60)
ANSWERS = IN_WORDS.reset_index(drop=True).assign(gender=np.where(ROWS % 2, "Male", "Female"))
BOXES = TICKS.iloc[:, :3].set_axis(["Hammer", "Saw", "Drill"], axis="columns")
BOXES = BOXES.apply(lambda own: own.map({1: own.name, 0: ""}))
NAMES = pd.DataFrame([[first + second for second in "ou"] for first in map(chr, 0x100 + ROWS)])
SCALES = [
    "Strongly disagree (1)|Disagree (2)|Neutral (3)|Agree (4)|Strongly agree (5)",
    "(1) Not at all|(2)|(3)|(4)|(5) Entirely",
    "1 = Never|2|3|4|5 = Always",
    "[0] Cold|[1]|[2]|[3]|[4] Hot",
    "Cold 1|2|3|4|Hot 5",
    "-2 \u2013 Very bad|-1|0|+1|+2 \u2013 Very good",
    "Not like me = 1|A little like me = 2|Somewhat like me = 3|Like me = 4|Very like me = 5",
    "sehr schlecht (1)|schlecht (2)|mittel (3)|gut (4)|sehr gut (5)",
    "0|1|2|3|4+",
    "0|1|2|3|>3",
    "<1|1|2|3|> 3",
]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(content, name="a.csv"):
    with open(name, "w", encoding="utf-8") as file:
        file.write(content if isinstance(content, str) else content.to_csv())
    return name


def read(content, name="a.csv", **options):
    return anypca.read(saved(content, name), **options)


def on_scale(scale):
    return SURVEY.map(lambda answer: scale.split("|")[answer - 1])


def new_scores(command, fitted, *new):
    assert command("fit", saved(fitted), "-k", 1, "-o", "out")[0] == 0
    results = [command("transform", "out", saved(rows, "new.csv")) for rows in new]
    assert not any(status or "not seen" in errors for status, _, errors in results)
    return [pd.read_csv(StringIO(output))["component_1"].to_numpy() for _, output, _ in results]


@pytest.mark.parametrize("filler", ["Response", "Antwort"])
def test_a_second_row_of_fillers_is_a_header(filler):
    first, rest = ANSWERS.to_csv(index=False).split("\n", 1)
    dataset = read(f"{first}\n{','.join([filler] * 9)}\n{rest}")
    assert dataset.X.equals(read(f"{first}\n{rest}").X)


@pytest.mark.parametrize("corner", ["", "Who"])
def test_titles_over_groups_of_columns(command, corner):
    table = BOXES.join(IN_WORDS).rename_axis("#")
    titles = f"{corner},Which do you own?,,,How do you feel?,,,,,,,\n"
    assert_array_equal(read(titles + table.to_csv()).X, read(table).X)
    assert list(read(titles + table.to_csv()).X) == list(table)
    few, twin = new_scores(command, titles + table.to_csv(), titles + table[:2].to_csv(), table[:2])
    assert_allclose(few, twin)


@pytest.mark.parametrize(
    "table",
    [
        ANSWERS,
        IN_WORDS.rename(index="r{}".format).reset_index().assign(age=20 + ROWS % 31),
        TICKS.map(["nein", "ja"].__getitem__),
        on_scale(SCALES[2]),
        NAMES.assign(a=np.sin(ROWS), b=np.cos(ROWS + 1)),
        NAMES.assign(a=["red", "green", "blue"] * 20),
        NAMES.assign(a=["cat", "dog"] * 30),
        pd.DataFrame({"a": COMMENTS}),
        pd.DataFrame({"a": [f"doc{row}" for row in ROWS], "b": COMMENTS}),
        pd.DataFrame({"a": ROWS % 2, "b": COMMENTS}),
        pd.DataFrame({"a": [f"Where is parcel {row} now?" for row in ROWS]}),
    ],
)
def test_without_a_header_every_row_is_kept(table):
    assert len(read(table.to_csv(index=False, header=False)).X) == 60


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (BOXES, {}),
        (BOXES.replace("", "No"), {}),
        (BOXES.replace("", "Not selected"), {}),
        (
            NAMES.set_axis(["land", "town"], axis=1).assign(
                **{"2001": ROWS * 50, "2002": ROWS * 70}
            ),
            {},
        ),
        (NAMES.set_axis(["land", "town"], axis=1).assign(**{"305": ROWS, "112": ROWS}), {}),
        (NAMES.set_axis(["land", "town"], axis=1).assign(male=["male", "female"] * 30), {}),
        (IN_WORDS.rename(columns=lambda name: f"{name[1]}. I am often very calm"), {}),
        (pd.DataFrame({"What did you think of it?": COMMENTS}), {}),
        (pd.DataFrame({"Tell us about your day": COMMENTS}), {"text": "Tell us about your day"}),
        (pd.DataFrame({"Timestamp": ROWS, "Tell us about your day": COMMENTS}), {}),
    ],
)
def test_names_that_are_a_little_like_their_cells_are_a_header(table, options):
    dataset = read(table.to_csv(index=False), **options)
    assert not any("read as data" in note for note in dataset.notes)


@pytest.mark.parametrize("scale", SCALES)
def test_answers_are_ordered_by_their_own_codes(scale):
    assert in_order([*sorted(scale.split("|")), "Don't know (9)"]) == scale.split("|")
    X = read(on_scale(scale)).X
    assert_array_equal(X.apply(lambda column: column.cat.codes), SURVEY - 1)


@pytest.mark.parametrize(
    "labels",
    [
        "Site 1|Site 2|Site 3",
        "S_1|T_2",
        "Male (1)|Female (2)",
        "1 - Married|2 - Widowed|3 - Divorced|4 - Never married",
    ],
)
def test_numbered_names_have_no_order(labels):
    assert in_order(labels.split("|")) is None


def test_coded_answers_give_the_model_of_their_codes(command):
    codes = SURVEY.assign(q0=SURVEY["q0"].clip(2, 4))
    shown = codes.map(lambda answer: SCALES[1].split("|")[answer - 1])
    assert_allclose(
        new_scores(command, shown, on_scale(SCALES[1])[:9])[0],
        new_scores(command, codes, SURVEY[:9], on_scale(SCALES[0])[:9])[1],
        atol=1e-4,
    )
    mixed = SURVEY.astype(object).mask(SURVEY == 1, "1 = Never")
    fits = (anypca.ExponentialPCA(1, random_state=0).fit_transform(own) for own in (mixed, SURVEY))
    assert_allclose(*fits, atol=1e-4)


@pytest.mark.parametrize("scale", SCALES[:3])
def test_a_stream_counts_coded_answers(command, scale):
    outputs = (command("stream", saved(own), "-k", 1)[1] for own in (on_scale(scale), SURVEY))
    assert next(outputs) == next(outputs) != ""


def test_brackets_without_a_scale_are_an_accountants_minus():
    assert_array_equal(read("a,b\n(20),(2)\n5,(3)\n").X, [[-20, -2], [5, -3]])


@pytest.mark.parametrize("other", ["-oth-", "Other (please specify)"])
def test_other_among_codes_is_a_label(other):
    X = read(SURVEY.assign(lang=["1", "2", "2", other] * 15)).X
    assert (set(X["lang"]), X["lang"].dtype) == ({"1", "2", other}, object)


@pytest.mark.parametrize(
    "stray",
    ["tall", "2.5 high", "3 low", "30 low", "63 high", "Not applicable (100)", "<LOD", "5-May"],
)
def test_other_words_among_numbers_are_refused(stray):
    with pytest.raises(ValueError, match="cannot be read"):
        read(AMOUNTS.assign(size=[stray, *ROWS[1:]]))


def test_the_ends_of_a_long_scale_may_have_words():
    X = read(AMOUNTS.assign(sure=["0 = Not at all", *ROWS[1:-1], "100 Very sure"])).X
    assert X["sure"].tolist() == [*ROWS[:-1], 100]


def test_samples_of_any_depths_are_turned():
    random = np.random.default_rng(0)
    counts = random.poisson(np.outer(random.lognormal(2, 1, 300), np.geomspace(0.2, 300, 12)))
    genes = pd.DataFrame(counts).add_prefix("s").rename(index="g{}".format).rename_axis("gene_id")
    assert_array_equal(read(genes).X, counts.T)


@pytest.mark.parametrize(
    ("heading", "wanted", "others"),
    [
        ("Protein IDs", "LFQ intensity {}", ["Peptides {}", "Intensity {}", "iBAQ {}"]),
        ("Protein", "{} MaxLFQ Intensity", ["{} Spectral Count", "{} Intensity"]),
        ("Majority protein IDs", "Intensity {}", ["Peptides {}"]),
        ("Protein IDs", "Reporter intensity corrected {}", ["Reporter intensity {}"]),
        ("Accession", "Abundance: {}", ["Abundances Count: {}"]),
        ("Protein.Group", "{}.raw", []),
    ],
)
def test_proteins_are_features_and_one_quantity_is_read(heading, wanted, others):
    parts = [GENES.T.rename(columns=form.format) % 3 for form in others]
    table = pd.concat([*parts, GENES.T.rename(columns=wanted.format)], axis="columns")
    table = table.assign(Genes="ZZ", **({"Intensity": 9, "Score": 1} if others else {}))
    dataset = read(table.rename_axis(heading).to_csv(sep="\t"), "a.txt")
    assert dataset.row_names == [wanted.format(name) for name in GENES.index]
    assert_array_equal(dataset.X, GENES)


@pytest.mark.parametrize(
    ("labels", "n_levels"),
    [
        ("GG,TG,GT,TT", 3),
        ("G/G,T/G,G/T,-/-", 3),
        ("0|0,1|0,0|1,1/1", 3),
        ("AL,LA,GA,AK", 4),
        ("AL,LA,AL,LA", 2),
        ("CT,TC,CT,TC", 2),
    ],
)
def test_only_the_order_of_alleles_does_not_count(labels, n_levels):
    assert read(AMOUNTS.assign(a=labels.split(",") * 15)).X["a"].nunique() == n_levels


def test_new_rows_may_have_the_alleles_in_another_order(command):
    calls = SURVEY.map(["", "GG", "GG", "GT", "TT", "TT"].__getitem__)
    assert_allclose(*new_scores(command, calls, calls[:4], calls[:4].replace("GT", "TG")))


@pytest.mark.parametrize(
    ("cell", "value"),
    [("<0.01", 0.005), ("< 0,01", 0.005), ("≤2", 1), ("<=1e-3", 5e-4), (">100", 100), ("<-5", -5)],
)
def test_a_limit_of_detection(cell, value):
    text = f"site;a;b\nx;{cell};{cell}\ny;3;{cell}\nz;4;{cell}\n"
    dataset = read(text)
    assert_array_equal(dataset.X, [[value, value], [3, value], [4, value]])
    assert "half the limit" in dataset.notes[-1]


@pytest.mark.parametrize("labels", ["<18,<18,18-64,>64", "<18,<18,<18,18+", "<=60,>60,>60,>60"])
def test_classes_with_an_open_end_are_labels(labels):
    assert set(read(AMOUNTS.assign(age=labels.split(",") * 15)).X["age"]) == {*labels.split(",")}


def test_impute_keeps_limits_and_quoted_words(command):
    table = AMOUNTS.abs().astype(str)
    table.insert(0, "film", np.where(ROWS % 2, '"Great" film', "Dull"))
    table.iloc[:9, 1], table.iloc[11, 1] = "<0.5", ""
    text = table.to_csv(sep="\t", quoting=3)
    assert set(read(text, "a.tsv").X["film"]) == {"Great film", "Dull"}
    assert command("impute", "a.tsv", "-k", 1, "-o", "filled.tsv")[0] == 0
    filled = pd.read_csv("filled.tsv", sep="\t", quoting=3, dtype=str, index_col=0)
    assert float(filled.iloc[11, 1]) > 0
    assert (filled.to_numpy() != table.to_numpy()).sum() == 1


def test_a_stream_reads_limits_quoted_words_and_cells_of_two_lines(command):
    rows = 'a\tb\tsite\n{}\t2\tYork\n3\t5\t"Main St\nLeeds"\n2\t1\t"Old" Hull\n4\t4\tYork\n'
    found, wanted = (command("stream", saved(rows.format(a), "a.tsv"), "-k", 1) for a in ("<2", 1))
    assert (found[1], found[1].count("\n")) == (wanted[1], 5)


def test_tiny_values_are_no_sum():
    assert not any("Warning" in note for note in read(AMOUNTS * 1e-14).notes)
    summed = pd.concat([AMOUNTS, AMOUNTS.sum().to_frame("all").T]) * 1e-14
    assert "the row 'all' is the sum" in read(summed).notes[-1]


def test_a_point_among_whole_numbers_may_part_thousands(tmp_path):
    (path := tmp_path / "birds.csv").write_text("coot;wren\n4;15\n1.166;2\n32;7\n9;120\n")
    with pytest.raises(ValueError, match="decimal point or a thousands separator"):
        anypca.read(path)
    assert anypca.read(path, decimal=",").X["coot"].tolist() == [4, 1166, 32, 9]
