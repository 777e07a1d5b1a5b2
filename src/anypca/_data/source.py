"""The user's input, checked and split into numbers and labels."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from anypca._data.cells import Cells, checked_cells, without_rounding_noise
from anypca._data.cluster import ClusterStore
from anypca._data.disk import DiskStore, is_on_disk
from anypca._data.frames import as_pandas
from anypca._data.partitioned import PartitionedCells
from anypca._types import Array, Data

_MOST_OF_A_RARE_ROW = 10  # repeats
_MOST_TALLIED_COLUMNS = 30


@dataclass(frozen=True)
class Source:
    cells: Cells  # a column of labels is all NaN here
    names: list[Any] | None = None
    labels: dict[int, "pd.Series[Any]"] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, int]:
        return self.cells.shape

    def name(self, column: int) -> Any:
        return int(column) if self.names is None else self.names[column]

    def outline(self) -> Array:
        """Zeros of the cells' shape, which take no memory."""
        return np.broadcast_to(0.0, self.cells.shape)

    def take_rows(self, rows: Array | slice) -> "Source":
        labels = {j: own.iloc[rows].reset_index(drop=True) for j, own in self.labels.items()}
        return Source(self.cells.take_rows(rows), self.names, labels)

    def take_columns(self, places: Array) -> "Source":
        kept = places.tolist()
        labels = {new: self.labels[old] for new, old in enumerate(kept) if old in self.labels}
        return Source(
            self.cells.take_columns(places), self.names and [self.names[j] for j in kept], labels
        )

    def column(self, place: int) -> "pd.Series[Any]":
        if place in self.labels:
            return self.labels[place]
        values = self.cells.matrix[:, [place]]
        return pd.Series((values.toarray() if sparse.issparse(values) else values)[:, 0])


def as_source(X: Data, *, input_name: str = "X") -> Source:
    """For what needs the cells in memory."""
    return any_source(X, input_name=input_name, refuser="This function")


def any_source(
    X: Data,
    *,
    least_rows: int = 1,
    input_name: str = "X",
    n_jobs: int | None = -1,
    refuser: str | None = None,
) -> Source:
    """Cells on disk or on a cluster stay there. A ``refuser`` names what cannot take them."""
    names = None
    if hasattr(X, "obsm"):
        if X.isbacked and X.is_view:  # its X would be loaded
            raise ValueError("X is a view of a backed AnnData. Load it, or give the whole.")
        X, names = X.X, unique_names(X.var_names)
    is_dask = is_dask_collection(X)
    partitioned = is_dask or is_on_disk(X)
    if refuser and (partitioned or isinstance(getattr(X, "cells", None), PartitionedCells)):
        raise ValueError(
            f"{refuser} needs {input_name} in memory, and it is on disk or a Dask array. Load it "
            "yourself, or a sample of its rows, or fit ExponentialPCA or PCA on the CPU."
        )
    if partitioned:
        X = Source(PartitionedCells(ClusterStore(X) if is_dask else DiskStore(X, n_jobs)), names)
    if isinstance(X, Source):
        check_array(X.outline(), ensure_all_finite=False, ensure_min_samples=least_rows)
        return X
    labels: dict[int, pd.Series[Any]] = {}
    X = as_pandas(X)
    if isinstance(X, list) or (isinstance(X, np.ndarray) and X.dtype.kind in "OUT"):
        if np.ndim(X) == 2:
            X, labels = _split_frame(pd.DataFrame(X))
    elif isinstance(X, pd.DataFrame):
        names = [_plain(name) for name in X.columns.tolist()]
        X, labels = _split_frame(X)
    elif hasattr(X, "columns"):
        names = list(X.columns)
    return Source(checked_cells(X, least_rows, input_name), names, labels)


def is_dask_collection(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__")  # so is the X of a view of an AnnData


def unique_names(names: Iterable[Any]) -> list[str]:
    """A repeat gets -1, -2 and so on, as in AnnData."""
    given = [str(name) for name in names]
    taken, repeats, unique = set(given), Counter[str](), []
    if len(taken) == len(given):
        return given
    for name in given:
        own = name
        while repeats[name] and (own := f"{name}-{repeats[name]}") in taken:
            repeats[name] += 1
        repeats[name] += 1
        taken.add(own)
        unique.append(own)
    return unique


def flat_name(name: Any) -> str:
    """The levels of a pandas ``MultiIndex`` are joined."""
    if isinstance(name, tuple):
        return "_".join(filter(None, map(str, name)))
    return str(name)


def _plain(value: Any) -> Any:
    """Names and labels of other types, such as dates, become text that a model file can hold."""
    return value if isinstance(value, str | int | float | tuple) else str(value)


def _split_frame(frame: pd.DataFrame) -> tuple[Any, dict[int, "pd.Series[Any]"]]:
    kinds = frame.dtypes
    if len(kinds) and all(
        isinstance(kind, pd.SparseDtype) and kind.fill_value == 0 for kind in kinds
    ):
        return cast(Any, frame.sparse).to_coo(), {}
    if (narrow := np.flatnonzero(kinds == np.float32)).size and kinds.nunique() > 1:
        frame = frame.copy(deep=False)
        frame.isetitem(narrow.tolist(), without_rounding_noise(frame.iloc[:, narrow].to_numpy()))
    if all(isinstance(kind, np.dtype) and kind.kind in "biufc" for kind in kinds):
        return frame.to_numpy(np.float64 if kinds.nunique() > 1 else None), {}
    numbers, labels = np.full(frame.shape, np.nan), {}
    for place, (name, column) in enumerate(frame.items()):
        held = pd.api.types.infer_dtype(column.dropna())
        if held in ("integer", "floating", "mixed-integer-float", "boolean", "decimal", "empty"):
            numbers[:, place] = column.to_numpy(np.float64, na_value=np.nan)
        elif held in ("string", "categorical") or all(
            isinstance(value, str | int | float) for value in column.dropna()
        ):
            own = column.cat.rename_categories(_plain) if held == "categorical" else column
            labels[place] = own.reset_index(drop=True)
        else:
            raise TypeError(
                f"Column {name!r} holds {held} values, but each cell of the argument must be a "
                "string or a number. Convert the column or drop it."
            )
    return numbers, labels


def check_weights(sample_weight: Any, n_rows: int) -> Array:
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    if (weights < 0).any():
        raise ValueError(f"sample_weight is negative in row {np.argmax(weights < 0)}.")
    if not weights.any():
        raise ValueError(
            "sample_weight is zero in every row: at least one weight must be non-zero."
        )
    return np.asarray(weights)


def weight_of_a_row(weights: Array, source: Source) -> float:
    """Frequencies count rows. Other weights add up to the effective number of rows (Kish, 1965)."""
    held = weights[weights > 0]
    # Among counted rows some are always rare, unless nearly every possible row is there.
    has_rare = not len(held) or np.quantile(held, 0.1) <= _MOST_OF_A_RARE_ROW
    if not (held % 1).any() and (has_rare or _is_tally(source)):
        return 1.0
    return float(np.average(held, weights=held / held.max()))


def _is_tally(source: Source) -> bool:
    """Whether the rows all differ, and are a good part of those that their values allow."""
    if not source.cells.is_in_memory or source.shape[1] > _MOST_TALLIED_COLUMNS:
        return False
    table = pd.DataFrame({place: source.column(place) for place in range(source.shape[1])})
    n_possible = math.prod(table.nunique().tolist())
    return n_possible <= 4 * len(table) and not table.duplicated().any()


def check_offset(offset: Any, shape: tuple[int, int]) -> Array:
    """An offset as a matrix that broadcasts to the data's shape."""
    given = np.atleast_1d(offset) if np.isscalar(offset) else offset
    values = check_array(
        given, ensure_2d=False, dtype=[np.float64, np.float32], input_name="offset"
    )
    matrix = values[:, None] if values.ndim == 1 else values
    fits = all(length in (1, wanted) for length, wanted in zip(matrix.shape, shape, strict=True))
    if not fits:
        raise ValueError(
            f"offset has shape {values.shape}. It needs one value per row {shape[:1]}, per column "
            f"{(1, shape[1])} or per cell {shape}."
        )
    return np.asarray(matrix)
