"""Gathering what the report of a fit shows, beyond the model itself."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from anypca._base.summary import Summary
from anypca._cli.factor_results import has_factors, is_narrow, is_questionnaire
from anypca._cli.row_columns import RowColumns
from anypca._data.source import Source
from anypca._interface.data import Input
from anypca._interface.diagnostics import Diagnosis
from anypca._interface.model import Model
from anypca._interface.reliability import reliability
from anypca._io.labels import typed_labels
from anypca._numerics.parallel_analysis import ParallelAnalysis
from anypca._report.fit.columns import ColumnStatistics
from anypca._report.fit.page import Columns, Evidence, FittedRows
from anypca._report.fit.values import Values
from anypca._report.groups import Grouping, group_by, group_by_labels
from anypca._report.page import mapped_rows
from anypca._types import Array


def columns_beside(dataset: Input, by_row: RowColumns, summary: Summary) -> Columns:
    """Returns what describes the rows, and is no feature: each column's cells and its groups."""
    names = [*by_row.kept, *([] if by_row.covariates is None else by_row.covariates)]
    names += [] if by_row.batches is None else [str(by_row.batches.name)]
    columns = [
        (dataset.columns[name], _grouping(name, dataset.columns[name]))
        for name in dict.fromkeys(names)
    ]
    if (labels := dataset.labels) is not None and all(labels != cells for cells, _ in columns):
        columns.insert(0, (labels, label_grouping(by_row.label, labels)))
    if "clusters" in summary.tables:
        clusters = [str(cluster) for cluster in summary.tables["clusters"].values]
        columns.append((clusters, group_by_labels("cluster", clusters)))
    return columns


def fitted_rows(
    model: Model,
    dataset: Input,
    columns: Columns,
    weights: Array | None,
    source: Source,
    scores: Array,
    diagnosis: Diagnosis,
) -> FittedRows:
    worst = diagnosis.worst
    mapped = mapped_rows(len(scores), worst.index)
    relevance = np.abs(model.relevance())
    relevance = relevance / np.maximum(relevance.max(axis=1, keepdims=True), 1e-300)
    priorities = np.bincount(model.inputs(), relevance.max(axis=0))
    priorities[worst["column"][worst["column"] >= 0]] = np.inf
    texts, values = dataset.X if dataset.is_text else None, Values.of(source, mapped, priorities)
    return FittedRows(dataset.row_names, texts, scores, weights, columns, diagnosis, mapped, values)


def label_grouping(name: str, labels: list[str]) -> Grouping:
    are_numbers = typed_labels(labels).dtype.kind == "f"
    return _grouping(name, labels) if are_numbers else group_by_labels(name, labels)


def _grouping(name: str, cells: list[str]) -> Grouping:
    with suppress(ValueError):  # a column that is only carried along may be empty, or unclear
        return group_by(name, cells, [])
    return group_by_labels(name, cells)


def gather_evidence(
    model: Model,
    dataset: Input,
    source: Source,
    by_row: RowColumns,
    rows: FittedRows,
    selection: Any,
    analyse: Callable[[], ParallelAnalysis | None],
) -> Evidence:
    if not is_narrow(dataset) or model.has_themes:
        return Evidence(selection)
    if not has_factors(model, dataset):
        columns = ColumnStatistics.of_scores(model, rows.values, rows.scores[rows.mapped])
        return Evidence(selection, dataset.X, columns)
    arguments = model, source, by_row.weights, by_row.covariates
    return Evidence(
        selection,
        dataset.X,
        ColumnStatistics.of_factors(model),
        True,
        analyse(),
        reliability(*arguments) if is_questionnaire(model, dataset) else None,
    )
