"""The rows' values, by which the page colours its map and explains a row's scores."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from anypca._data.answers import order_of
from anypca._data.levels import indicators
from anypca._data.source import Source
from anypca._types import Array

MOST_VALUES = 4_000_000  # that are not zero, which take some 15 MB of the page


@dataclass(frozen=True)
class Values:
    """Of the rows on the map, and of as many columns as the page has room for."""

    matrix: Any  # sparse, by column. A label is its level's place, and a gap is NaN.
    columns: Array  # their places in the input
    levels: dict[int, list[str]]  # of the labels, by their places in the matrix
    ordered: list[int]  # the labels whose levels are a scale
    totals: Array  # of the whole rows

    @classmethod
    def of(cls, source: Source, rows: Array, priorities: Array) -> Self:
        """``priorities`` says for each column how much it is needed."""
        source = replace(source, cells=source.cells.on_host())
        source = source if len(rows) == source.shape[0] else source.take_rows(rows)
        sizes = source.cells.column_sums(lambda x, _: x != 0)
        sizes[list(source.labels)] = len(rows)
        order = np.argsort(-priorities, kind="stable")
        columns = np.sort(order[sizes[order].cumsum() <= MOST_VALUES])
        kept = source.take_columns(columns)
        matrix, levels = sparse.csc_array(kept.cells.loaded(), dtype=float, copy=True), {}
        matrix.sort_indices()
        orders = {place: order_of(labels) for place, labels in kept.labels.items()}
        for place, labels in kept.labels.items():
            distinct = list(
                dict.fromkeys([*(orders[place] or ()), *sorted(labels.dropna().unique(), key=str)])
            )
            codes = pd.Index(distinct).get_indexer(pd.Index(labels))
            own = slice(*matrix.indptr[place : place + 2])  # stored whole, being NaN
            matrix.data[own] = np.where(codes < 0, np.nan, codes)
            levels[place] = list(map(str, distinct))
        matrix.eliminate_zeros()
        ordered = [place for place in orders if orders[place]]
        return cls(matrix, columns, levels, ordered, source.cells.row_totals())

    def gaps(self) -> Any:
        """Returns a sparse matrix with a 1 at each."""
        return sparse.csc_array(
            (1.0 * np.isnan(self.matrix.data), self.matrix.indices, self.matrix.indptr),
            self.matrix.shape,
        )

    def terms(self, sizes: Array | None = None) -> tuple[Any, Array, Array]:
        """Returns a column for each number and each level, their means, and whose they are.

        A gap has its term's mean. With the rows' ``sizes``, a value is log(1 + value / size).
        """
        widths = np.ones(self.matrix.shape[1], int)
        widths[list(self.levels)] = [max(len(levels), 1) for levels in self.levels.values()]
        numbers, starts = self.matrix.copy(), widths.cumsum() - widths
        if sizes is not None:
            numbers.data = np.log1p(numbers.data / sizes[numbers.indices])
        parts, done = [], 0
        for place in sorted(self.levels):
            codes = np.nan_to_num(numbers[:, [place]].toarray()[:, 0], nan=-1).astype(int)
            parts += [numbers[:, done:place], indicators(codes, widths[place])]
            done = place + 1
        terms = sparse.hstack([*parts, numbers[:, done:]], format="csc")
        owners = np.arange(terms.shape[1]).repeat(np.diff(terms.indptr))
        is_gap = np.isnan(terms.data)
        terms.data[is_gap] = 0
        n_seen = terms.shape[0] - np.bincount(owners[is_gap], minlength=terms.shape[1])
        means = terms.sum(axis=0) / np.maximum(n_seen, 1)
        terms.data[is_gap] = means[owners[is_gap]]
        return terms, means, np.arange(len(starts)).repeat(widths)
