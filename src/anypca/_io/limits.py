"""The sizes beyond which a file is refused before it is read. docs/files.md states them."""

import math
from collections.abc import Sequence

# A header alone can claim any shape, and the fit needs memory for every row and column.
MOST_ROWS_OR_COLUMNS = 50_000_000
# Beyond this many rows or columns, a sparse matrix must store something in one of every thousand.
MOST_EMPTY_LINES, _LINES_PER_NUMBER = 2**20, 1000
MOST_TABLE_CELLS = 100_000_000
MOST_TEXT_BYTES = 2_000_000_000
MOST_STORED_NUMBERS = 2_000_000_000
_ADVICE = "Use 'anypca stream', or save the numbers as .npz, .npy or .h5ad."


def check_shape(shape: Sequence[int], n_stored: int | None = None) -> None:
    """``n_stored`` is how many numbers are to be loaded, if that is not one per cell."""
    shape = tuple(map(int, shape))
    if len(shape) != 2 or min(shape) < 1:
        raise ValueError(f"it needs rows and columns, and has the shape {shape}.")
    if max(shape) > MOST_ROWS_OR_COLUMNS:
        raise ValueError(
            f"it claims the shape {shape}; the limit is {MOST_ROWS_OR_COLUMNS:,} a side."
        )
    if n_stored and max(shape) > MOST_EMPTY_LINES + _LINES_PER_NUMBER * n_stored:
        raise ValueError(
            f"it claims the shape {shape} for {n_stored:,} number(s). Beyond "
            f"{MOST_EMPTY_LINES:,} rows or columns, the limit is {_LINES_PER_NUMBER:,} a number."
        )
    if (size := math.prod(shape) if n_stored is None else n_stored) > MOST_STORED_NUMBERS:
        raise ValueError(f"it claims {size:,} numbers; the limit is {MOST_STORED_NUMBERS:,}.")


def check_table_size(n_cells: int) -> None:
    if n_cells > MOST_TABLE_CELLS:
        raise ValueError(
            f"it spans {n_cells:,} cells; the limit for a table is {MOST_TABLE_CELLS:,}. {_ADVICE}"
        )


def check_text_size(n_bytes: int) -> None:
    if n_bytes > MOST_TEXT_BYTES:
        raise ValueError(f"it holds over {MOST_TEXT_BYTES:,} bytes of text, the limit. {_ADVICE}")
