"""Input for the methods that take plain numbers."""

from typing import Any

import numpy as np
from scipy import sparse

from anypca._data.errors import CellError
from anypca._data.source import Source

# Sums of squares over any table or stream must stay finite.
_LARGEST_VALUE = 1e100


def plain_numbers(source: Source, method: str, gaps: bool = False) -> Any:
    """The source's matrix, or its partitioned cells. ``gaps`` says whether it may have any."""
    matrix: Any = source.cells
    if not source.cells.is_in_parts:
        matrix = source.cells.matrix
        stored = (matrix.data if sparse.issparse(matrix) else matrix).ravel(order="K")
        with np.errstate(all="ignore"):  # one quick pass settles the usual case
            if stored.dtype.kind != "f" or float(stored @ stored) <= _LARGEST_VALUE:
                return matrix
    if found := source.cells.first_where(lambda x, _: np.abs(x) > _LARGEST_VALUE):
        row, column, value = found
        rule = f"{method} takes finite numbers up to 1e100"
        raise CellError(rule, row, column, source.name(column), f"{value:g}")
    if source.labels:
        column = min(source.labels)
        rule = f"{method} takes no labels (ExponentialPCA does)"
        raise CellError(rule, 0, column, source.name(column), "a label")
    rows, columns = source.cells.missing()
    if len(rows) and not gaps:
        rule = f"{method} takes no missing cells (ProbabilisticPCA and ExponentialPCA do)"
        raise CellError(rule, int(rows[0]), int(columns[0]), source.name(columns[0]), "NaN")
    return matrix


def refuse_beyond(method: str, size: int, limit: int, what: str, alternative: str) -> None:
    if size > limit:
        raise ValueError(
            f"{method} has a limit of {limit:,} {what}, and got {size:,}. {alternative} scales "
            "further."
        )
