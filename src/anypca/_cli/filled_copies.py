"""Telling an earlier result of ``anypca impute``, which has the form of the user's own table."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

from anypca._base.gaps import find_gaps
from anypca._data.source import any_source
from anypca._io.dataset import Dataset, column_names
from anypca._io.formats.delimited import read_delimited
from anypca._io.options import ReadOptions


def filled_copies(dataset: Dataset, reading: ReadOptions) -> Callable[[Path], bool]:
    """Returns a test of whether a file is this table with its gaps filled.

    The table may have changed since then, so most of its columns will do.
    """
    names = set(_names(dataset))

    def is_filled_copy(path: Path, options: ReadOptions) -> bool:
        try:
            copy = read_delimited(path, replace(options, missing=(), wants_text=False))
        except ValueError:
            return False
        if 2 * len(names.intersection(copy.feature_names or ())) <= len(names):
            return False
        left = {(row, name) for row, name in _gaps(copy) if name in names}
        return not left or left < _gaps(dataset)  # a column with no values stays empty

    plain_csv = ReadOptions(transpose=False)  # which is what a matrix becomes
    return cache(lambda path: is_filled_copy(path, reading) or is_filled_copy(path, plain_csv))


def _names(dataset: Dataset) -> list[str]:
    return dataset.feature_names or column_names(dataset.X.shape[1])


def _gaps(dataset: Dataset) -> set[tuple[int, str]]:
    (rows, columns), names = find_gaps(any_source(dataset.X)), _names(dataset)
    return {(row, names[column]) for row, column in zip(rows, columns, strict=True)}
