"""The unusual rows of any method's fit, as a table and in words."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from anypca._base.link_model import LinkModel
from anypca._data.source import Source
from anypca._data.table import Block, Table
from anypca._factors.unusual.impossible import WithGaps
from anypca._factors.unusual.reference import Reference, sample_table, shown
from anypca._interface.model import Model
from anypca._methods.exponential.exponential_pca import ExponentialPCA
from anypca._methods.exponential.solvers.usual_rows import scores_and_misfits
from anypca._notice import recorded
from anypca._types import Array
from anypca.families import Gaussian

_LARGE_SHARE = 0.25  # of a component's variance, for one row
_MOST_LISTED = 15


class Diagnosis(NamedTuple):
    table: pd.DataFrame  # as `diagnose` gives it
    worst: pd.DataFrame  # its most unusual rows, with the ``column`` to blame, or -1, and its value
    notes: list[str]
    warnings: list[str]


def worst_rows(
    table: pd.DataFrame, severities: Any, columns: Array, source: Source
) -> pd.DataFrame:
    rows = severities[table["unusual"]].nlargest(_MOST_LISTED).index.to_numpy()
    values = [_value(source, row, columns[row]) if columns[row] >= 0 else "" for row in rows]
    return table.iloc[rows].assign(column=columns[rows], value=values)


def diagnose_fit(
    model: Model, source: Source, scores: Array, row_names: list[str], covariates: dict[str, Any]
) -> Diagnosis:
    """Takes the rows as the fit saw them. ``misfit`` is NaN for a method without a likelihood."""
    estimator, scores, names = model.estimator, np.asarray(scores), model.column_names()
    with recorded():  # the fit has given these notices
        if isinstance(estimator, ExponentialPCA):
            own = None if model.is_aligned else scores  # the model knows its scores unaligned
            judged = estimator._judged(source, own, **covariates)
        else:
            judged = _judged(estimator, source, scores, covariates)
    table = shown(judged, names)
    worst = worst_rows(table, judged["excess"], judged["feature"].to_numpy(), source)
    if not (n_unusual := table["unusual"].sum()):
        return Diagnosis(table, worst, [], [])

    def named(row: int) -> str:
        if (column := judged["feature"][row]) < 0:
            return f"row {row_names[row]!r}"
        value = _value(source, row, column)
        return f"row {row_names[row]!r}, where {names[column]!r} is {value}"

    note = (
        f"{n_unusual:,} of {len(table):,} rows {'is' if n_unusual == 1 else 'are'} unusual. "
        f"The worst is {named(worst.index[0])}."
    )
    squares = (scores - scores.mean(axis=0)) ** 2
    shares = squares * table[["unusual"]].to_numpy() / (squares.sum(axis=0) + 1e-300)
    warnings = [
        f"{shares[row, place]:.0%} of component {place + 1} is the unusual {named(row)}. "
        "If that is a mistake, correct it and fit again."
        for place, row in enumerate(shares.argmax(axis=0).tolist())
        if shares[row, place] >= _LARGE_SHARE
    ]
    return Diagnosis(table, worst, [note], warnings)


def _judged(
    estimator: Any, source: Source, scores: Array, covariates: dict[str, Any]
) -> pd.DataFrame:
    """Only the main fit keeps a reference, so the others' is learnt here."""
    inputs, row_misfits = np.arange(source.shape[1]), np.full(len(scores), np.nan)
    table = Table([Block(Gaussian(), source.cells, inputs)])
    if hasattr(estimator, "_design"):
        table, inputs = estimator._design.columns.table(source), estimator._design.columns.inputs
    if isinstance(estimator, LinkModel) and len(estimator._fitted.components) == scores.shape[1]:
        rows = estimator._design.rows(table, None, covariates.get("covariates"))
        own = scores if not estimator._alignment else estimator.transform(source, **covariates)
        row_misfits = scores_and_misfits(estimator._fitted, rows, own, estimator.n_jobs)[1]
    sample, places = sample_table(table)
    reference = Reference.learn(sample, inputs, scores[places], row_misfits[places])
    return reference.judge(table, inputs, scores, row_misfits)


def _value(source: Source, row: int, column: int) -> str:
    if column in source.labels:
        return repr(str(source.labels[column].iloc[row]))
    cells = source.given if isinstance(source, WithGaps) else source.cells
    cell = cells.take_rows(np.array([row])).take_columns(np.array([column]))
    return f"{cell.extremes()[0][0]:.10g}"
