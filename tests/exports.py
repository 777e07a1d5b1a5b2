"""Files as survey tools, spreadsheets and sequencing tools save them, with their clean twins."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyreadstat
from support import planted_counts, planted_link

WORDS = np.array(["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"])
_RANDOM = np.random.default_rng(0)
_LINK = planted_link((60, 8), 1, 2) + _RANDOM.normal(0, 0.7, (60, 8))
_IDS = pd.Index([str(1001 + row) for row in range(60)], name="id")
SURVEY = pd.DataFrame(np.digitize(_LINK, [-9e9, -1.2, -0.4, 0.4, 1.2]), _IDS).add_prefix("q")
IN_WORDS = SURVEY.map(lambda answer: WORDS[answer - 1])
GAPPY = SURVEY.mask(_RANDOM.random(SURVEY.shape) < 0.06)
TICKS = (SURVEY > 3).astype(int)
AMOUNTS = pd.DataFrame((_LINK[:, :4] * [4, 9, 700, 1] + [30, 2, 2500, 0]).round(2), _IDS)
AMOUNTS.columns = ["share", "profit", "sales", "trend"]
GENES = pd.DataFrame(planted_counts((12, 40)) + 1).add_prefix("g").rename(index="s{}".format)
COMMENTS = [" ".join(_RANDOM.choice(WORDS, 25)).lower() for _ in range(60)]


class Export(NamedTuple):
    name: str
    content: object  # the text, or what writes the file
    twin: pd.DataFrame
    note: str  # a part of what must be said
    flags: tuple[str, ...] = ()

    def write(self, folder):
        path = folder / self.name
        if isinstance(self.content, str):
            path.write_text(self.content, "utf-8")
        else:
            self.content(path)
        return path


def _under(headers, table):
    return pd.DataFrame(headers).to_csv(index=False, header=False) + table.to_csv(
        index=False, header=False
    )


def _qualtrics(answers):
    records = {
        "StartDate": [f"2024-03-01 10:{row:02}:00" for row in range(60)],
        "Status": 0,
        "IPAddress": [f"192.0.2.{row}" for row in range(60)],
        "Progress": 100 - np.arange(60) % 3,
        "Duration (in seconds)": 90 + np.arange(60) * 37 % 200,
        "Finished": "True",
        "ResponseId": _IDS,
    }
    table = pd.DataFrame(records, _IDS).join(answers)
    names = list(table)
    return _under(
        [names, [f"Tell us, about {n}" for n in names], [f'{{"ImportId":"{n}"}}' for n in names]],
        table,
    )


def _survey_monkey():
    first = ["Respondent ID", "Collector ID", "Which do you use?", *[""] * 7]
    ticks = TICKS.apply(lambda own: own.map({1: own.name, 0: ""})).reset_index()
    ticks.insert(1, "collector", 77)
    return _under([first, ["", "", *TICKS]], ticks)


def _spss(path):
    labels = dict.fromkeys(SURVEY, dict(enumerate(WORDS.tolist(), 1)) | {9: "Refused"})
    frame, codes = GAPPY.fillna(9).reset_index(), {name: [9] for name in SURVEY}
    pyreadstat.write_sav(frame, path, variable_value_labels=labels, missing_ranges=codes)


def _shown():
    styles = {
        "share": "{:.2f}%".format,
        "profit": lambda x: f"(${-x:.2f})" if x < 0 else f"${x:.2f}",
        "sales": "{:,.2f}".format,
    }
    table = AMOUNTS.assign(**{name: AMOUNTS[name].map(own) for name, own in styles.items()})
    return "Sales, by shop,,,\n,,,,\n" + table.to_csv() + 'Total,99%,$80.00,"150,000.00",0\n'


_SIDEWAYS = GENES.T
_POSITIONS = pd.DataFrame(
    {"Chr": 1, "Start": 5, "End": 9, "Strand": "+", "Length": 4}, GENES.columns
)
_YEARS = AMOUNTS.set_axis(["1990", "2000", "2005", "2020"], axis="columns").rename(
    index="c{}".format
)
_LEVELS = pd.MultiIndex.from_product([["before", "after"], ["x", "y"]])
EXPORTS = [
    Export("qualtrics.csv", _qualtrics(SURVEY), SURVEY, "'Progress', 'Duration"),
    Export("qualtrics_words.csv", _qualtrics(IN_WORDS), IN_WORDS, "first 3 rows are the header"),
    Export("answers.txt", IN_WORDS.to_csv(sep="\t"), IN_WORDS, "tabs"),
    Export("survey_monkey.csv", _survey_monkey(), TICKS, "counts as 1 or 0"),
    Export(
        "codes.csv",
        GAPPY.fillna({"q0": -9}).fillna(99).to_csv(float_format="%g"),
        GAPPY,
        "a code of --missing",
        ("--missing", "99,-9"),
    ),
    Export(
        "remarks.csv",
        SURVEY.assign(visit=20240101 + np.arange(60) % 28, feedback=COMMENTS)
        .rename_axis("respondent")
        .to_csv(),
        SURVEY,
        "'feedback': free text (--text",
    ),
    Export("survey.sav", _spss, GAPPY.map(lambda x: WORDS[int(x) - 1], "ignore"), "their labels"),
    Export("shown.csv", _shown(), AMOUNTS, "a row of totals"),
    Export(
        "years.csv", _YEARS.rename_axis("country").to_csv(sep=";", decimal=","), _YEARS, "header"
    ),
    Export(
        "levels.csv",
        AMOUNTS.set_axis(_LEVELS, axis="columns").to_csv(),
        AMOUNTS.set_axis(_LEVELS.map("_".join), axis="columns"),
        "rows are the header",
    ),
    Export(
        "feature_counts.txt",
        '# Program:featureCounts; Command:"featureCounts" "-a"\n'
        + _POSITIONS.join(_SIDEWAYS).rename_axis("Geneid").to_csv(sep="\t"),
        GENES,
        "a row for each feature",
    ),
    Export(
        "otus.tsv",
        "# Constructed from biom file\n"
        + _SIDEWAYS.assign(taxonomy="k__Bacteria; p__B").rename_axis("#OTU ID").to_csv(sep="\t"),
        GENES,
        "'taxonomy'",
    ),
    Export(
        "htseq.tsv",
        _SIDEWAYS.rename_axis("gene").to_csv(sep="\t") + "__no_feature" + "\t9000" * 12 + "\n",
        GENES,
        "'__no_feature'",
        ("--transpose",),
    ),
    Export(
        "series_matrix.txt",
        '!Series_title\t"A, b"\n' * 40
        + ("!Sample_title" + '\t"liver"' * 12 + "\n") * 40
        + "!series_matrix_table_begin\n"
        + _SIDEWAYS.rename_axis("ID_REF").to_csv(sep="\t", quoting=2)
        + "!series_matrix_table_end\n",
        GENES,
        "a row for each feature",
    ),
]
