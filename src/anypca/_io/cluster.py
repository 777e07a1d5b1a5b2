"""Giving a file's matrix to a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from anypca._data.disk import NUMBERS_IN_A_PART, is_on_disk, part_edges
from anypca._data.source import as_source
from anypca._io.dataset import Dataset
from anypca._io.options import ReadOptions
from anypca._io.read import backed_if_possible, backed_matrix, read_dataset


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Without a client of ours, "local" gets the embedded cluster."""
    if address is not None and find_spec("distributed") is None:
        raise ImportError("--scheduler needs anypca's 'dask' extra: pip install \".[dask]\".")
    if address in (None, "local"):
        yield
        return
    from distributed import Client

    with Client(address) as client:
        if not client.nthreads():
            raise ValueError(f"The scheduler at {address} has no workers.")
        yield


def _read_rows(path: Path, layer: str | None, start: int, stop: int) -> Any:
    return backed_matrix(path, layer)[start:stop]


def read_for(address: str | None, path: Path, options: ReadOptions) -> Dataset:
    """Workers read a backed file themselves, by the same path. Any other is sent to them once."""
    if address is None:
        return read_dataset(path, options)
    dataset = read_dataset(path, backed_if_possible(path, options))
    import dask
    from dask import array

    matrix, backed = dataset.X, is_on_disk(dataset.X)
    if not backed:
        if dataset._is_text or (source := as_source(matrix)).labels:
            raise ValueError("--scheduler takes numbers, not documents or columns of labels.")
        matrix = source.cells.matrix
    blocks = []
    for start, stop in pairwise(part_edges(matrix, 4 * NUMBERS_IN_A_PART).tolist()):
        rows = (
            dask.delayed(_read_rows)(path.resolve(), options.layer, start, stop)
            if backed
            else dask.delayed(matrix[start:stop], traverse=False)
        )
        blocks.append(array.from_delayed(rows, (stop - start, matrix.shape[1]), np.float64))
    return replace(dataset, X=array.concatenate(blocks))
