"""Bare matrices: NumPy's .npy, SciPy's and NumPy's .npz, and Matrix Market."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from scipy import io, sparse

from anypca._io.dataset import Dataset, numbered
from anypca._io.limits import check_shape
from anypca._io.options import ReadOptions
from anypca._io.text_stream import BEST_GZIP_RATIO


@contextmanager
def blaming_the_file(kind: str) -> Iterator[None]:
    """Restate what a library raises on a damaged file. Its errors have no common class."""
    try:
        yield
    except Exception as error:
        raise ValueError(f"it cannot be read as {kind}: {error}") from None


def mapped_npy(path: Path) -> Any:
    with blaming_the_file("a NumPy array"), np.errstate(over="ignore"):
        # Mapping it checks the header against the file's length, before any memory is taken.
        return np.lib.format.open_memmap(path, mode="r")


def read_npy(path: Path, options: ReadOptions) -> Dataset:
    check_shape((mapped := mapped_npy(path)).shape, 0 if options.backed else None)
    return bare_dataset(mapped if options.backed else np.array(mapped), options)


def read_npz(path: Path, options: ReadOptions) -> Dataset:
    if not zipfile.is_zipfile(path):
        raise ValueError("it is damaged, or is not an .npz archive.")
    with blaming_the_file("a matrix"), np.load(path, allow_pickle=False) as arrays:
        if "format" in arrays and "shape" in arrays:
            check_shape(arrays["shape"], 0)
            matrices = {"sparse": sparse.load_npz(path)}
            check_shape(arrays["shape"], max(1, matrices["sparse"].nnz))
        else:
            matrices = {name: array for name, array in arrays.items() if np.ndim(array) == 2}
    if len(matrices) != 1:
        raise ValueError(
            f"it must hold exactly one matrix, and holds {len(matrices)}: {list(matrices)}."
        )
    (matrix,) = matrices.values()
    return bare_dataset(matrix, options)


def read_matrix_market(path: Path, options: ReadOptions) -> Dataset:
    return bare_dataset(matrix_market(path), options)


def matrix_market(path: Path) -> Any:
    with blaming_the_file("Matrix Market"):
        n_rows, n_columns, n_entries, *_ = io.mminfo(path)
        check_shape((n_rows, n_columns), max(1, n_entries))
        if n_entries > path.stat().st_size * (BEST_GZIP_RATIO if path.suffix == ".gz" else 1):
            raise ValueError(
                f"its header claims {n_entries:,} entries, more than the file can hold."
            )
        return io.mmread(path)


def checked_matrix(matrix: Any, transpose: bool) -> Any:
    """An array, or sparse rows."""
    check_shape(matrix.shape, 0)
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"it holds values of type {matrix.dtype}, not real numbers.")
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)  # SciPy's conversions trust the indices
    matrix = matrix.T if transpose else matrix
    return sparse.csr_array(matrix) if sparse.issparse(matrix) else matrix


def bare_dataset(matrix: Any, options: ReadOptions) -> Dataset:
    turns, fitted = bool(options.transpose), options.fitted
    if options.transpose is None and fitted and fitted.transposed and not options.backed:
        turns = matrix.shape[0] == fitted.n_features
    matrix = checked_matrix(matrix, turns)
    side = "columns" if turns else "rows"
    note = f"The matrix's {matrix.shape[0]:,} {side} are the observations"
    note += "." if turns else " (--transpose overrides this)."
    reading = {"transposed": True} if turns else {}
    return Dataset(matrix, numbered(matrix.shape[0]), notes=[note], _reading=reading)
