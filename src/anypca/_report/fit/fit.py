"""A model with the rows that it was fitted on, and what the report works out from the two."""

from dataclasses import dataclass

import numpy as np

from anypca._base.summary import Summary
from anypca._data.source import Source
from anypca._interface.data import Input
from anypca._interface.diagnostics import Diagnosis
from anypca._interface.model import Model
from anypca._interface.reliability import reliability
from anypca._interface.row_columns import RowColumns
from anypca._report.fit.columns import ColumnStatistics
from anypca._report.fit.values import Values
from anypca._report.groups import Grouping, any_grouping, group_by_labels, label_grouping
from anypca._report.page import mapped_rows
from anypca._types import Array


@dataclass
class Fit:
    model: Model
    dataset: Input
    by_row: RowColumns
    source: Source  # the values as the fit saw them
    scores: Array
    diagnosis: Diagnosis
    summary: Summary

    def __post_init__(self) -> None:
        model, dataset, by_row = self.model, self.dataset, self.by_row
        self.has_factors, self.columns = dataset.has_factors(model), self._columns()
        # The rows that the page holds, and their values.
        self.mapped = mapped_rows(len(self.scores), self.diagnosis.worst.index)
        self.values = Values.of(self.source, self.mapped, self._priorities())
        # Only some fits have these.
        self.statistics, self.reliability = None, None
        if self.has_factors:
            self.statistics = ColumnStatistics.of_factors(model)
        elif dataset.is_narrow and not model.has_themes:
            scores = self.scores[self.mapped]
            self.statistics = ColumnStatistics.of_scores(model, self.values, scores)
        if dataset.is_questionnaire(model):
            self.reliability = reliability(model, self.source, by_row.weights, by_row.covariates)

    def _columns(self) -> list[tuple[list[str], Grouping]]:
        """Returns what describes the rows, and is no feature: each one's cells and its groups."""
        by_row, typed, labels = self.by_row, self.dataset.columns, self.dataset.labels
        names = [*by_row.kept, *([] if by_row.covariates is None else by_row.covariates)]
        names += [] if by_row.batches is None else [str(by_row.batches.name)]
        columns = [(typed[name], any_grouping(name, typed[name])) for name in dict.fromkeys(names)]
        if labels is not None and all(labels != cells for cells, _ in columns):
            columns.insert(0, (labels, label_grouping(by_row.label, labels)))
        if "clusters" in self.summary.tables:
            clusters = [str(cluster) for cluster in self.summary.tables["clusters"].values]
            columns.append((clusters, group_by_labels("cluster", clusters)))
        return columns

    def _priorities(self) -> Array:
        """Returns how much the page needs each column. It must have any that it blames."""
        relevance, blamed = np.abs(self.model.relevance()), self.diagnosis.worst["column"]
        relevance = relevance / np.maximum(relevance.max(axis=1, keepdims=True), 1e-300)
        priorities = np.bincount(self.model.inputs(), relevance.max(axis=0))
        priorities[blamed[blamed >= 0]] = np.inf
        return priorities
