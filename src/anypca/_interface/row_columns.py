"""The columns of a file that describe its rows, and are not fitted: weights and covariates."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from anypca._base.batches import batch_labels, covariate_names
from anypca._data.levels import are_codes
from anypca._interface.data import Input
from anypca._interface.model import Model
from anypca._io.cell_values import decimal_mark
from anypca._io.column import Column
from anypca._io.column_names import find_column, listed_columns
from anypca._io.dataset import locating_errors
from anypca._io.roles.column_values import parse_column
from anypca._types import Array


class RowColumns(NamedTuple):
    kept: dict[str, list[str]]  # to go beside the scores
    weights: Array | None
    covariates: pd.DataFrame | None
    batches: "pd.Series[str] | None"
    label: str  # the name under which any labels are shown


def named_cells(dataset: Input, wanted: Iterable[str]) -> dict[str, list[str]]:
    """Returns these columns as they were typed."""
    if (wanted := list(wanted)) and not dataset.columns:
        raise ValueError(
            "--weights, --covariates, --batch and --keep need a table with such a column."
        )
    return {name: dataset.columns[name] for name in listed_columns(list(dataset.columns), wanted)}


def _parsed(
    dataset: Input,
    wanted: Iterable[str],
    decimal: str | None,
    levels: Mapping[str, Sequence[str]] | None = None,
) -> pd.DataFrame:
    cells, known = named_cells(dataset, wanted), levels or {}
    distinct = dict.fromkeys(cell for column in cells.values() for cell in column)
    mark = decimal or decimal_mark(distinct, dataset.reading.get("decimal"))
    with locating_errors(dataset.places):
        table = pd.DataFrame(
            {
                name: parse_column(column, name, mark, known.get(name.casefold()))
                for name, column in cells.items()
            }
        )
    for name in table.columns[table.isna().any()]:
        _refuse(dataset, name, table[name].isna(), "a weight or a covariate cannot be empty")
    return table


def _refuse(dataset: Input, name: str, is_wrong: "pd.Series[bool]", rule: str) -> None:
    row = int(is_wrong.to_numpy().argmax())
    place = dataset.places.describe(row, name) if dataset.places else f"row {row + 1}"
    raise ValueError(f"{place}: {rule} ({is_wrong.sum():,} such row(s)).")


def row_weights(dataset: Input, name: str, decimal: str | None) -> Array:
    """Returns them with a mean of 1, so that even small whole ones are not frequencies."""
    table = _parsed(dataset, [name], decimal)
    name, weights = table.columns[0], table.iloc[:, 0]
    if table.shape[1] > 1 or weights.dtype.kind != "f":
        raise ValueError(f"--weights needs one column of numbers, and {name!r} is not that.")
    if (is_wrong := ~weights.between(0, np.inf, "left")).any():
        _refuse(dataset, name, is_wrong, "a weight must be a number of 0 or more")
    if not weights.any():
        raise ValueError(f"Every weight in column {name!r} is 0.")
    mean = weights[weights > 0].mean()
    dataset.notes.append(
        f"The weights in column {name!r} are scaled to a mean of 1, from {mean:.6g}."
    )
    return (weights / mean).to_numpy()


def slopes_and_groups(covariates: pd.DataFrame) -> str:
    """Returns in words how each column is fitted."""
    return ", ".join(
        f"{name!r} as {'groups' if column.dtype.kind == 'O' or are_codes(column) else 'a slope'}"
        for name, column in covariates.items()
    )


def covariates_to_fit(dataset: Input, wanted: list[str], decimal: str | None) -> pd.DataFrame:
    """Small whole codes are groups, as in the effects on themes."""
    table = _parsed(dataset, wanted, decimal)
    dataset.notes.append(f"The components leave out the effects of {slopes_and_groups(table)}.")
    dataset.reading["covariates"] = "\n".join(table.columns)
    return table.astype({name: "category" for name in table if are_codes(table[name])})


def batches_to_fit(dataset: Input, wanted: str) -> "pd.Series[str]":
    (name, cells), *others = named_cells(dataset, [wanted]).items()
    if others:
        raise ValueError("--batch takes one column. Give any others as --covariates.")
    batches = batch_labels(Column.of(cells).without_gaps(), name)
    dataset.notes.append(f"The {batches.nunique():,} batches in column {name!r} are aligned.")
    dataset.reading["batch"] = name
    return batches


def batches_for(model: Model, dataset: Input) -> "pd.Series[str] | None":
    wanted = model.reading.get("batch")
    name = None if wanted is None else find_column(list(dataset.columns), wanted)
    return None if name is None else batch_labels(dataset.columns[name], name)


def covariates_for(model: Model, dataset: Input, decimal: str | None) -> pd.DataFrame | None:
    """Returns new rows' covariates, read as those of the fit were."""
    if not (names := covariate_names(model.reading)):
        return None
    # Codes are read as numbers again, so that 2 and 2.0 are one group.
    levels = {
        names[place].casefold(): labels
        for place, labels in model.covariate_levels().items()
        if isinstance(labels[0], str)
    }
    return _parsed(dataset, names, decimal, levels).set_axis(names, axis="columns")
