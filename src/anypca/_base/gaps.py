"""Finding a table's gaps, and putting values into them and nowhere else."""

from contextlib import suppress
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from anypca._data.frames import as_pandas
from anypca._data.gap_codes import CODES
from anypca._data.source import Source
from anypca._types import Array, Data


def find_gaps(source: Source) -> tuple[Array, Array]:
    """Their rows and columns, row by row."""
    rows, columns = source.cells.missing()
    if source.labels:  # such a column is all NaN among the cells
        is_gap = np.ones(len(rows), bool)
        for place, labels in source.labels.items():
            is_gap[columns == place] = labels.isna().to_numpy()
        rows, columns = rows[is_gap], columns[is_gap]
    return rows, columns


def gaps_to_fill(given: Source, read: Source) -> tuple[Array, Array]:
    """A code for a gap is filled too. A stray value may be true, and stays."""
    rows, columns = find_gaps(read)
    if read.cells is given.cells or not len(rows):
        return rows, columns
    values = np.ravel(given.cells.matrix[rows, columns])
    is_gap = np.isnan(values) | np.isin(values, CODES)
    return rows[is_gap], columns[is_gap]


def filled(X: Data, rows: Array, columns: Array, values: Array) -> Any:
    """A copy of X, of the same type."""
    if isinstance(X, pd.DataFrame):
        return _filled_frame(X, rows, columns, values)
    if isinstance(frame := as_pandas(X), pd.DataFrame):
        changed = _filled_frame(frame, rows, columns, values).iloc[:, np.unique(columns)]
        return _in_own_library(X, changed.rename(columns=str))
    if hasattr(X, "obsm"):  # AnnData
        X = X.copy()
        X.X = filled(X.X, rows, columns, values)
        return X
    if sparse.issparse(X):
        table = X.tocsr(copy=True)
        table.sum_duplicates()
        table[rows, columns] = values
        table.eliminate_zeros()
        return table.asformat(X.format)
    table = X.copy() if isinstance(X, np.ndarray) else np.array(X, dtype=object)
    table[rows, columns] = values
    return table.tolist() if isinstance(X, list) else table


def _by_column(rows: Array, columns: Array, values: Array) -> list[tuple[int, Array, list[Any]]]:
    order = np.argsort(columns, kind="stable")
    places, starts = np.unique(columns[order], return_index=True)
    runs = zip(places.tolist(), np.split(order, starts[1:]), strict=False)
    return [(place, rows[run], values[run].tolist()) for place, run in runs]


def _filled_frame(X: pd.DataFrame, rows: Array, columns: Array, values: Array) -> pd.DataFrame:
    frame = X.copy()
    for place, own_rows, own in _by_column(rows, columns, values):
        column = X.iloc[:, place]
        cells = column.to_numpy(object, copy=True)
        is_yes_no = pd.api.types.infer_dtype(column.dropna()) == "boolean"
        if isinstance(column.dtype, pd.CategoricalDtype):  # a model holds intervals as text
            by_text = {str(label): label for label in column.dtype.categories}
            own[:] = [
                by_text.get(label, label) if isinstance(label, str) else label for label in own
            ]
        cells[own_rows] = [bool(value) for value in own] if is_yes_no else own
        kind: Any = column.dtype
        if isinstance(kind, pd.CategoricalDtype):  # the model may know levels that X lacks
            categories = kind.categories.union(pd.Index(own).unique(), sort=False)
            kind = pd.CategoricalDtype(categories, kind.ordered)
        try:
            frame.isetitem(place, pd.array(cells, dtype=kind))
        except (TypeError, ValueError):  # such as labels, for a column that has only NaN
            frame.isetitem(place, cells)
    return frame


def _in_own_library(X: Any, changed: pd.DataFrame) -> Any:
    """Returns X with these columns in place of its own, and in their types where they fit."""
    if isinstance(X, pa.RecordBatch):
        return _in_own_library(pa.table(X), changed).combine_chunks().to_batches()[0]
    table, arrow = nw.from_native(X, eager_only=True), pa.table(dict(changed.items()))
    for new in nw.from_arrow(arrow, backend=table.implementation).iter_columns():
        if (kind := table.schema[new.name]) not in (new.dtype, nw.Unknown):
            with suppress(ValueError):  # the model may know levels that an Enum lacks
                new = new.cast(kind)
        table = table.with_columns(new)
    return table.to_native()
