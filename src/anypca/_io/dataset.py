"""What a reader returns."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from anypca._data.errors import CellError
from anypca._data.source import Source, any_source
from anypca._io.grid import Grid


class Record(NamedTuple):
    """One row of a text format. A file stops at a fault, and a stream skips it."""

    line: int
    cells: dict[str, str]
    fault: str | None = None  # it completes "line 5 ..."
    value: Any = None  # the document or the numbers, if they are parsed already
    is_footer: bool = False  # its fault is then a note, and no error


@dataclass(frozen=True)
class Places:
    """Where a table's cells lie in its file."""

    rows: Any  # each row's line; in a transposed file, its column
    unit: str
    feature_lines: dict[str, int] | None = None  # in a transposed file
    line_of: Callable[[int, str], int] | None = None  # in a file with a line for each cell

    def of(self, row: int, name: str) -> tuple[int, str]:
        """The line, and the file's name for the column."""
        if self.feature_lines is None:
            return int(self.rows[row]), name
        return self.feature_lines[name], self.rows[row]

    def describe(self, row: int, name: str) -> str:
        if self.line_of and name:
            return f"{self.unit} {self.line_of(row, name)}, {name!r}"
        return "{} {}, column {!r}".format(self.unit, *self.of(row, name))


@dataclass(frozen=True)
class Typed:
    """A table as its file has it."""

    in_file: Grid
    upright: Grid  # with a row for each observation
    decimal: str


@dataclass(repr=False)
class Dataset:
    """What `read` found in a file.

    Attributes
    ----------
    X : DataFrame, ndarray, SciPy sparse matrix or list of documents
        Rows are observations. A table is a DataFrame indexed by ``row_names``.
    row_names : list of str
        "1", "2" and so on if the file has none.
    feature_names : list of str or None
        None for documents and for a bare matrix.
    labels : list or None
        Classes as text, or numbers. A missing one is None.
    notes : list of str
        What was assumed.
    """

    X: Any
    row_names: list[str]
    feature_names: list[str] | None = None
    labels: list[Any] | None = None
    notes: list[str] = field(default_factory=list)
    _text_column: str | None = None
    _places: Places | None = None
    _typed: Typed | None = None
    # As typed: the columns that were asked for, or all that lie beside documents.
    _columns: dict[str, list[str]] = field(default_factory=dict)
    _reading: dict[str, Any] = field(default_factory=dict)  # what a model keeps: `FittedReading`
    _roles: dict[str, str] = field(default_factory=dict)  # of each of a table's columns
    _doubts: dict[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        size = (
            f"{len(self.X):,} documents" if self._is_text else "{:,} x {:,}".format(*self.X.shape)
        )
        return "\n".join([f"Dataset: {size}{', with labels' * bool(self.labels)}", *self.notes])

    @property
    def _is_text(self) -> bool:
        return isinstance(self.X, list)

    def _with_names(self) -> Any:
        """X for an estimator, with the names that a matrix cannot hold."""
        if self.feature_names is None or isinstance(self.X, pd.DataFrame):
            return self.X
        return Source(any_source(self.X).cells, self.feature_names)


class LocatedError(ValueError):
    """About one cell, whose place in the file the message gives."""

    def __init__(self, message: str, row: int = 0, column: Any = None) -> None:
        super().__init__(message)
        self.row, self.column = row, column


@contextmanager
def locating_errors(places: Places | None) -> Iterator[None]:
    """Restate an error about one cell with the cell's place in the file."""
    try:
        yield
    except CellError as error:
        place = f"row {error.row + 1}, column {error.column + 1}"
        if places is not None:
            place = places.describe(error.row, error.name)
        raise LocatedError(error.describe(place), error.row, error.name) from None


def column_names(n_columns: int) -> list[str]:
    return [f"column_{number}" for number in range(1, n_columns + 1)]


def numbered(n_rows: int) -> list[str]:
    return [str(number) for number in range(1, n_rows + 1)]
