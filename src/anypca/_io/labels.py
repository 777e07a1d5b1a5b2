"""Labels as they were typed, and labels and names that come in files of their own."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from anypca._data.source import unique_names
from anypca._data.target import coded_target
from anypca._io.cell_values import plain_number
from anypca._io.column import Column
from anypca._io.dataset import Dataset
from anypca._io.options import ReadOptions
from anypca._io.text_stream import naming, read_lines


def typed_labels(texts: list[str], target: str = "auto") -> "pd.Series[Any]":
    """Missing where empty. Classes keep their spelling, even if they look like numbers."""
    labels = pd.Series(texts)
    labels = labels.where(labels != "")
    for decimal in ".," * (target != "classes"):
        numbers = labels.map(partial(plain_number, decimal=decimal), na_action="ignore")
        numbers = numbers.astype(float)
        if (
            numbers.count() == labels.count()
            and coded_target(numbers, target, len(numbers))[1] is None
        ):
            return numbers
    return labels


def with_listed_names(dataset: Dataset, options: ReadOptions) -> Dataset:
    if options.label_file is not None:
        if options.label is not None:
            raise ValueError("Give --label or --label-file, not both.")
        labels = _listed(options.label_file, options.encoding, len(dataset.row_names), "rows")
        dataset = replace(dataset, labels=Column.of(labels).without_gaps())
    if options.feature_file is not None:
        if dataset._is_text or isinstance(dataset.X, pd.DataFrame):
            raise ValueError("--feature-file is for a matrix, not for a table or documents.")
        names = _listed(options.feature_file, options.encoding, dataset.X.shape[1], "columns")
        dataset = replace(dataset, feature_names=unique_names(names))
    return dataset


def _listed(path: Path, encoding: str, length: int, what: str) -> list[str]:
    with naming(path):
        lines = [line.strip() for line in read_lines(path, encoding)]
    if len(lines) < length or any(lines[length:]):
        raise ValueError(
            f"{path} has {len(lines):,} lines, for {length:,} {what}. "
            "It needs one line for each, and no header."
        )
    return lines[:length]
