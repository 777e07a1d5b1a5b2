"""What is read as it stands, though it may well mean something else."""

import numpy as np
import pandas as pd

from anypca._data.cells import as_cells
from anypca._data.gap_codes import CODES, GapCodes
from anypca._io.column_names import words_in
from anypca._io.options import ReadOptions
from anypca._notice import some
from anypca._types import Array

_MOST_COLUMNS = 1000  # wider tables hold counts, among which any code occurs by chance
_MOST_CELLS = 200_000
CODES_WARNING = "lie far from the others, and are fitted as they are"


@np.errstate(all="ignore")  # numbers near the largest overflow
def doubts_about(
    table: pd.DataFrame, row_names: list[str], options: ReadOptions, notes: list[str]
) -> dict[str, str]:
    """A few words for each doubtful column. The notes get whole sentences."""
    doubts: dict[str, str] = {}
    names = table.columns.tolist()
    if "id" in map(str.casefold, names) and not (options.fitted or options.use):
        notes.append("The column called id repeats, so it is fitted (--ignore leaves it out).")
    could_be_blank = np.flatnonzero(table.iloc[:, :20].isna().all(axis="columns"))
    gaps = table.iloc[could_be_blank].isna()
    if blank := [row_names[row] for row in could_be_blank[gaps.all(axis="columns")]]:
        notes.append(f"No values in the row(s) {some(blank)}: they are kept, as typical rows.")
    if not 0 < len(names) <= _MOST_COLUMNS:
        return doubts
    numbers = table.iloc[:: 1 + table.size // _MOST_CELLS].select_dtypes(float)
    values = np.nan_to_num(numbers.to_numpy(), nan=np.nan, posinf=np.nan, neginf=np.nan)
    if not values.size:
        return doubts
    codes = _codes_for_gaps(values)
    found = {
        name: suspects for name, suspects in zip(numbers.columns, codes, strict=True) if suspects
    }
    if found:
        every = ",".join(f"{code:g}" for code in sorted(set().union(*found.values()))[::-1])
        notes.append(
            f"Warning: in {some(list(found), 10)}, the value(s) {every} {CODES_WARNING}. "
            f"If they stand for no answer, pass --missing {every}."
        )
        doubts |= {
            name: f"{', '.join(f'{code:g}' for code in suspects)} may stand for a gap (--missing)"
            for name, suspects in found.items()
        }
    if not options.fitted and (summary := _last_summary(table, row_names)) is not None:
        notes.append(
            f"Warning: the row {summary!r} is the sum or the mean of those above it, and is "
            "fitted. Remove it, or call it Total."
        )
    for place, name in enumerate(numbers.columns if not options.fitted else ()):
        if {"total", "sum"} & set(words_in(name)) and _is_a_sum(values, place):
            doubts[name] = "the sum of other columns (--ignore)"
            notes.append(f"Warning: {name!r} is the sum of other columns (--ignore leaves it out).")
    return doubts


def _last_summary(table: pd.DataFrame, row_names: list[str]) -> str | None:
    """The name of one of the last rows, if it sums up all before it, as far as it is rounded."""
    columns = [
        column.to_numpy() for _, column in table.iloc[:, :20].items() if column.dtype.kind == "f"
    ]
    for row in range(max(5, len(table) - 4), len(table)) if len(columns) > 1 else ():
        is_called_mean = row_names[row].casefold() in ("mean", "average", "avg")
        parts = ((column[row], column[:row][~np.isnan(column[:row])]) for column in columns)
        if any(column[row] for column in columns) and all(
            abs(value - (wanted := above.sum() / (len(above) if is_called_mean else 1)))
            <= 0.02 * abs(wanted) + 1e-8 * np.abs(above).max(initial=0)
            for value, above in parts
        ):
            return row_names[row]
    return None


def _is_a_sum(values: Array, place: int) -> bool:
    """Of two or more columns that end just before it."""
    sums = np.nancumsum(values[:200, :place][:, ::-1], axis=1)[:, 1:]
    return bool(np.isclose(sums, values[:200, place, None], 1e-3, 0).all(axis=0).any())


def _codes_for_gaps(values: Array) -> list[list[float]]:
    """By column, values such as 99 that lie well beyond a shared scale or the column's range."""
    rule = GapCodes.learn(as_cells(values), np.ones(len(values)))
    found = rule.is_gap(values, np.arange(values.shape[1])) & np.isin(values, CODES)
    return [np.unique(values[is_found, k]).tolist() for k, is_found in enumerate(found.T)]
