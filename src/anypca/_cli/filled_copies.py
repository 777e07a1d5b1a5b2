"""Telling an earlier result of ``anypca impute``, which has the form of the user's own table."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

import pandas as pd

from anypca._base.gaps import find_gaps
from anypca._data.source import any_source
from anypca._io.dataset import Dataset, column_names
from anypca._io.delimited import read_delimited
from anypca._io.options import ReadOptions


def filled_copies(dataset: Dataset, reading: ReadOptions) -> Callable[[Path], bool]:
    """Returns a test of whether a file is this table with its gaps filled.

    The table may have changed since then, so most of its columns will do.
    """
    is_table = isinstance(dataset.X, pd.DataFrame)  # a matrix is written as a plain CSV
    options = replace(reading, missing=()) if is_table else ReadOptions(transpose=False)
    names = set(_names(dataset))

    @cache
    def is_filled_copy(path: Path) -> bool:
        try:
            copy = read_delimited(path, replace(options, wants_text=False))
        except ValueError:
            return False
        if 2 * len(names.intersection(copy.feature_names or ())) <= len(names):
            return False
        left = {(row, name) for row, name in _gaps(copy) if name in names}
        return not left or left < _gaps(dataset)  # a column with no values stays empty

    return is_filled_copy


def _names(dataset: Dataset) -> list[str]:
    return dataset.feature_names or column_names(dataset.X.shape[1])


def _gaps(dataset: Dataset) -> set[tuple[int, str]]:
    (rows, columns), names = find_gaps(any_source(dataset.X)), _names(dataset)
    return {(row, names[column]) for row, column in zip(rows, columns, strict=True)}
