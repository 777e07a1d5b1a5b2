"""A matrix on disk, read a part at a time: HDF5, Zarr, AnnData's sparse rows, or a memory map."""

import mmap
from typing import Any

import numpy as np
from scipy import sparse

from anypca._data.cells import LocalCells, SparseCells, checked_cells
from anypca._data.partitioned import Store
from anypca._data.workers import Call, Workers
from anypca._threads import thread_count
from anypca._types import Array

NUMBERS_IN_A_PART = 1 << 21
# A smaller map is used as the array that it is: joblib maps what it gives to its workers.
LEAST_MAPPED_BYTES = 1 << 26


def _maps(matrix: Any) -> list[Any]:
    """The outermost memory maps under an array or under sparse rows."""
    found: list[Any] = []
    for array in (matrix.data, matrix.indices) if _is_csr(matrix) else (matrix,):
        while isinstance(getattr(array, "base", None), np.ndarray):
            array = array.base
        if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap):
            found.append(array)
    return found


def _is_csr(matrix: Any) -> bool:
    return sparse.issparse(matrix) and matrix.format == "csr"


def is_on_disk(X: Any) -> bool:
    # AnnData also has views of arrays that are in memory.
    if not (isinstance(X, np.ndarray) or sparse.issparse(X)):
        return type(X).__module__.partition(".")[0] in ("anndata", "h5py", "zarr")
    return sum(own.nbytes for own in _maps(X)) >= LEAST_MAPPED_BYTES


def part_edges(matrix: Any, size: int) -> Array:
    """Cuts into runs of rows with about ``size`` stored numbers each."""
    if len(getattr(matrix, "shape", ())) != 2 or not min(matrix.shape):
        raise ValueError(f"X must be a matrix with rows and columns; got {matrix!r}.")
    n_rows, n_columns = matrix.shape
    if not hasattr(matrix, "format"):
        height = max(1, size // n_columns)
        # A stored chunk is unpacked whole, so a part should not end within one.
        step = (getattr(matrix, "chunks", None) or [1])[0]
        return np.r_[0 : n_rows : height // step * step or height, n_rows]
    if matrix.format != "csr":
        raise ValueError(
            "X is stored by columns (CSC), so its rows cannot be read. Save it as CSR."
        )
    pointers = matrix.indptr if _is_csr(matrix) else matrix.group["indptr"][:]
    cuts = np.searchsorted(pointers, np.arange(size, pointers[-1], size))
    return np.unique(np.r_[0, cuts, n_rows].clip(0, n_rows))


class DiskStore(Store):
    place = "on disk"

    def __init__(self, matrix: Any, n_jobs: int | None) -> None:
        self._matrix, self.workers = matrix, Workers(thread_count(n_jobs))
        self.edges, self.n_columns = part_edges(matrix, NUMBERS_IN_A_PART), int(matrix.shape[1])
        # Checking sparse rows takes as long as reading them, so a part that passed is trusted.
        self._canonical: set[int] = set()
        self._stored = None
        if hasattr(matrix, "group"):
            self._stored = [
                matrix.group["data"],
                matrix.group["indices"],
                matrix.group["indptr"][:],
            ]
        self._maps = [own.base for own in _maps(matrix) if own.mode == "r"]

    def _rows(self, start: int, stop: int) -> Any:
        if self._stored is None:
            return self._matrix[start:stop]
        # AnnData's own slicing copies the numbers twice more.
        pointers = self._stored[2][start : stop + 1]
        values, columns = (one[int(pointers[0]) : int(pointers[-1])] for one in self._stored[:2])
        pointers = (pointers - pointers[0]).astype(np.int32)  # or SciPy would widen the columns
        return sparse.csr_array((values, columns, pointers), (stop - start, self.n_columns))

    def _load(self, part: int) -> LocalCells:
        for own in self._maps if hasattr(mmap, "MADV_DONTNEED") else ():
            own.madvise(mmap.MADV_DONTNEED)  # pages that were read would count as ours
        rows = self._rows(int(self.edges[part]), int(self.edges[part + 1]))
        if part in self._canonical:
            rows.has_canonical_format = True
            return SparseCells(rows)
        cells = checked_cells(rows)
        if sparse.issparse(rows) and rows.has_canonical_format and rows.dtype.kind != "b":
            self._canonical.add(part)
        return cells

    def part(self, number: int) -> Call:
        return Call(self._load, number)
