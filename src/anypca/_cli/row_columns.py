"""The columns of a file that describe its rows, and are not fitted: weights and covariates."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from anypca._base.batches import batch_labels
from anypca._io.cell_values import decimal_mark
from anypca._io.column import Column
from anypca._io.column_names import find_column, listed_columns
from anypca._io.dataset import Dataset, locating_errors
from anypca._io.roles.column_values import parse_column
from anypca._types import Array


def named_cells(dataset: Dataset, wanted: Iterable[str]) -> dict[str, list[str]]:
    """As they were typed."""
    if (wanted := list(wanted)) and not dataset._columns:
        raise ValueError(
            "--weights, --covariates, --batch and --keep need a table with such a column."
        )
    return {name: dataset._columns[name] for name in listed_columns(list(dataset._columns), wanted)}


def _parsed(
    dataset: Dataset,
    wanted: Iterable[str],
    decimal: str | None,
    levels: Mapping[str, Sequence[str]] | None = None,
) -> pd.DataFrame:
    cells, known = named_cells(dataset, wanted), levels or {}
    distinct = dict.fromkeys(cell for own in cells.values() for cell in own)
    mark = decimal or decimal_mark(distinct, dataset._reading.get("decimal"))
    with locating_errors(dataset._places):
        table = pd.DataFrame(
            {
                name: parse_column(own, name, mark, known.get(name.casefold()))
                for name, own in cells.items()
            }
        )
    for name in table.columns[table.isna().any()]:
        _refuse(dataset, name, table[name].isna(), "a weight or a covariate cannot be empty")
    return table


def _refuse(dataset: Dataset, name: str, is_wrong: "pd.Series[bool]", rule: str) -> None:
    row = int(is_wrong.to_numpy().argmax())
    place = dataset._places.describe(row, name) if dataset._places else f"row {row + 1}"
    raise ValueError(f"{place}: {rule} ({is_wrong.sum():,} such row(s)).")


def row_weights(dataset: Dataset, name: str, decimal: str | None) -> Array:
    """Weights count as rows, so a population's would make any component look certain."""
    table = _parsed(dataset, [name], decimal)
    name, weights = table.columns[0], table.iloc[:, 0]
    if table.shape[1] > 1 or weights.dtype.kind != "f":
        raise ValueError(f"--weights needs one column of numbers, and {name!r} is not that.")
    if (is_wrong := ~weights.between(0, np.inf, "left")).any():
        _refuse(dataset, name, is_wrong, "a weight must be a number of 0 or more")
    if not weights.any():
        raise ValueError(f"Every weight in column {name!r} is 0.")
    dataset.notes.append(
        f"The weights in column {name!r} are scaled to a mean of 1, from {weights.mean():.6g}."
    )
    return (weights / weights.mean()).to_numpy()


def covariates_to_fit(dataset: Dataset, wanted: list[str], decimal: str | None) -> pd.DataFrame:
    table = _parsed(dataset, wanted, decimal)
    forms = (
        f"{name!r} as {'a slope' if own.dtype.kind == 'f' else 'groups'}"
        for name, own in table.items()
    )
    dataset.notes.append(f"The components leave out the effects of {', '.join(forms)}.")
    dataset._reading["covariates"] = "\n".join(table.columns)
    return table


def batches_to_fit(dataset: Dataset, wanted: str) -> "pd.Series[str]":
    (name, cells), *others = named_cells(dataset, [wanted]).items()
    if others:
        raise ValueError("--batch takes one column. Give any others as --covariates.")
    batches = batch_labels(Column.of(cells).without_gaps(), name)
    dataset.notes.append(f"The {batches.nunique():,} batches in column {name!r} are aligned.")
    dataset._reading["batch"] = name
    return batches


def batches_for(model: Any, dataset: Dataset) -> "pd.Series[str] | None":
    wanted = model._reading.get("batch")
    name = None if wanted is None else find_column(list(dataset._columns), wanted)
    return None if name is None else batch_labels(dataset._columns[name], name)


def covariate_names(model: Any) -> list[str]:
    return [name for name in model._reading.get("covariates", "").split("\n") if name]


def covariates_for(model: Any, dataset: Dataset, decimal: str | None) -> dict[str, Any]:
    """The arguments for scoring new rows as the command fitted the model."""
    if not (names := covariate_names(model)):
        return {}
    levels = {
        names[j].casefold(): own
        for j, own in model._design.covariates.levels.items()
        if j < len(names)
    }
    return {"covariates": _parsed(dataset, names, decimal, levels).set_axis(names, axis="columns")}
