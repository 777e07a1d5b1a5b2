"""Dates, for the reader and for the groups. The expected days are those that were spelt out."""

import pandas as pd
import pytest

import anypca
from anypca._data.dates import is_date, parse_dates
from anypca._report.groups import group_by

DAYS = pd.date_range("2023-01-03 10:30", periods=90, freq="4D")
SPELT = {
    **{
        form: DAYS.strftime(form)
        for form in (
            *("%y-%m-%d", "%d-%m-%y", "%d/%m/%y", "%m/%d/%Y %I:%M %p", "%Y/%m/%d", "%Y%m%d"),
            *("%a %b %d %H:%M:%S +0000 %Y", "%A, %B %d, %Y", "%d%b%Y", "%d-%b-%y", "%Y%m%d%H%M"),
            *("%b-%y", "%B %Y", "%m/%Y", "%YM%m", "%Y-%m-%dT%H:%M:%S.000Z", "%d %b %Y %H:%M CET"),
            *(
                "%Y-%m-%d %H:%M:%S+00",
                "%Y/%m/%d %I:%M:%S %p GMT+1",
                "%d.%m.%Y %H:%M Uhr",
                "%y.%m.%d",
                "%y%m%d",
            ),
            *("%a, %d %b %Y %H:%M:%S +0000 (UTC)", "%Y-%m-%d %H:%M Europe/Berlin"),
        )
    },
    "ordinal": [f"{day.day}th {day:%B %Y}" for day in DAYS],
    "unix": [str(int(day.timestamp())) for day in DAYS],
    "spreadsheet": [str((day - pd.Timestamp("1899-12-30")).days) for day in DAYS],
}


@pytest.mark.parametrize("form", SPELT)
def test_a_date_is_grouped_by_its_month_and_is_not_fitted(form, tmp_path):
    name = "timestamp" if form == "unix" else "date"
    grouping = group_by(name, list(SPELT[form]), [])
    assert [grouping.groups[code] for code in grouping.codes] == DAYS.strftime("%Y-%m").tolist()
    table = pd.DataFrame({"a": DAYS.day**2 / 7, "b": DAYS.month / 3, name: SPELT[form]})
    table.to_csv(tmp_path / "dated.csv", index=False)
    assert anypca.read(tmp_path / "dated.csv").feature_names == ["a", "b"]


def test_seasons_are_labels():
    seasons = [f"{year}-{year % 100 + 1:02}" for year in range(2003, 2012)]
    assert group_by("season", seasons, []).groups == seasons


def test_quarters_come_in_their_order():
    grouping = group_by("when", ["Q1 2023", "Q4 2022", "2023 Q2", "2022Q3"], [])
    assert (grouping.groups, grouping.codes.tolist()) == (
        ["2022Q3", "2022Q4", "2023Q1", "2023Q2"],
        [2, 1, 3, 0],
    )


@pytest.mark.parametrize(
    ("cells", "parts"),
    [
        (["01/02/2020", "03/04/2020"], "day or with the month"),
        (["23-01-05", "21-02-20"], "day or with the year"),
    ],
)
def test_an_open_order_is_named(cells, parts):
    with pytest.raises(ValueError, match=parts):
        parse_dates(cells, "when")


@pytest.mark.parametrize(
    "cell",
    [
        "18-24",
        "2020-21",
        "Wave 2023",
        "1.2020",
        "1,3,2020",
        "1.2.3",
        "$1 200 30",
        "Sunday",
        "May",
        "10:30",
        "Marketing 12",
    ],
)
def test_what_only_resembles_a_date_is_none(cell):
    assert not is_date(cell)
