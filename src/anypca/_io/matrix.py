"""Bare matrices: SciPy's and NumPy's .npz, and Matrix Market."""

import gzip
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from scipy import io, sparse

from anypca._io.dataset import Dataset, ReadOptions, numbered

# A header alone can claim any shape, and the fit needs memory for every row and column.
MOST_ROWS_OR_COLUMNS = 50_000_000
# No entry of a Matrix Market file takes under 2 bytes, and gzip packs at most this many into one.
_BEST_GZIP_RATIO = 1032
_DAMAGE = (
    EOFError,
    KeyError,
    NotImplementedError,
    OverflowError,
    ValueError,
    gzip.BadGzipFile,
    zipfile.BadZipFile,
    zlib.error,
)


def read_npz(path: Path, _options: ReadOptions) -> Dataset:
    if not zipfile.is_zipfile(path):
        raise ValueError(f"{path} is damaged, or is not an .npz archive.")
    try:
        with np.load(path, allow_pickle=False) as arrays:
            if "format" in arrays and "shape" in arrays:
                matrices = {"sparse": sparse.load_npz(path)}
            else:
                matrices = {name: array for name, array in arrays.items() if np.ndim(array) == 2}
    except _DAMAGE as error:
        raise ValueError(f"{path} cannot be read as a matrix: {error}") from None
    if len(matrices) != 1:
        raise ValueError(
            f"{path} must hold exactly one matrix, and holds {len(matrices)}: {list(matrices)}."
        )
    (matrix,) = matrices.values()
    _check_shape(path, matrix.shape)
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)  # SciPy's conversions trust the indices
    return _dataset(matrix)


def read_matrix_market(path: Path, _options: ReadOptions) -> Dataset:
    try:
        n_rows, n_columns, n_entries, *_ = io.mminfo(path)
        _check_shape(path, (n_rows, n_columns))
        room = path.stat().st_size * (_BEST_GZIP_RATIO if path.suffix == ".gz" else 1)
        if n_entries > room:
            raise ValueError(
                f"its header claims {n_entries:,} entries, more than the file can hold."
            )
        return _dataset(io.mmread(path))
    except _DAMAGE as error:
        raise ValueError(f"{path} cannot be read as Matrix Market: {error}") from None


def _check_shape(path: Path, shape: tuple[int, ...]) -> None:
    if max(shape) > MOST_ROWS_OR_COLUMNS:
        raise ValueError(
            f"{path.name} claims the shape {shape}; the limit is {MOST_ROWS_OR_COLUMNS:,} a side."
        )


def _dataset(matrix: Any) -> Dataset:
    return Dataset(
        matrix, numbered(matrix.shape[0]), notes=["The matrix's rows are the observations."]
    )
