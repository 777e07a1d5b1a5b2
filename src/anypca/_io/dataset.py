"""What a reader is told, and what it returns."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from anypca._data.errors import CellError


@dataclass(frozen=True)
class ReadOptions:
    label: str | None = None
    text: str | None = None
    id: str | None = None
    ignore: tuple[str, ...] = ()
    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    # Set when reading for a fitted model, which then decides what each column is.
    wants_text: bool | None = None
    model_text_column: str | None = None
    model_columns: tuple[str, ...] = ()
    model_levels: dict[str, list[str]] = field(default_factory=dict)


@dataclass
class Dataset:
    X: Any  # a list of documents, a DataFrame indexed by line number, an array or a sparse matrix
    row_names: list[str]
    feature_names: list[str] | None = None
    labels: list[str] | None = None
    text_column: str | None = None
    notes: list[str] = field(default_factory=list)  # what was assumed

    @property
    def is_text(self) -> bool:
        return isinstance(self.X, list)

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        """Restate an error about one cell with the cell's place in the file."""
        try:
            yield
        except CellError as error:
            if isinstance(self.X, pd.DataFrame):
                place = f"line {self.X.index[error.row]}, column {error.name!r}"
            else:
                place = f"row {error.row + 1}, column {error.column + 1}"
            raise ValueError(error.describe(place)) from None


def numbered(n_rows: int) -> list[str]:
    return [str(number) for number in range(1, n_rows + 1)]
