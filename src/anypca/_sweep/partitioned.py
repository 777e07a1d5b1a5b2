"""A pass over a block whose cells are on disk or on a cluster."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from anypca._data.cells import LocalCells
from anypca._data.partitioned import PartitionedCells
from anypca._data.table import Block
from anypca._sweep.compiled_pass import walker
from anypca._sweep.request import BlockRequest, RowResults
from anypca._types import Array
from anypca.families import Family


def over_parts(block: Block, request: BlockRequest, results: RowResults) -> Iterator[list[Array]]:
    """Add to the rows' results, and yield each part's share of the columns' sums."""
    assert isinstance(block.cells, PartitionedCells)
    # The compiled pass would narrow these anyway, and doing it first halves what is sent.
    dtype = np.float64 if type(block.family)._formula is None else request.dtype
    right, *for_rows = (np.asarray(one, dtype) for one in (request.right, *request.for_rows))
    by_row = [request.left, *request.for_columns]
    if block.cells.store.is_remote:
        by_row = [np.asarray(one, dtype) for one in by_row]
    offset = request.offset
    if offset is not None and offset.shape[1] != len(block.columns):
        offset = offset[:, block.columns]
    common = BlockRequest(right[:0], right, tuple(for_rows), (), None, request.dtype)
    work = partial(_on_part, block.family, common)
    for rows, (own, column_sums) in block.cells.map(work, offset, *by_row):
        for total, share in zip((results.loss, *results.sums), (own.loss, *own.sums), strict=True):
            total[rows] += share
        yield column_sums


def _on_part(
    family: Family,
    common: BlockRequest,
    cells: LocalCells,
    offset: Array | None,
    left: Array,
    *for_columns: Array,
) -> tuple[RowResults, list[Array]]:
    request = common._replace(left=left, for_columns=for_columns, offset=offset)
    results = RowResults.zeros(left, request.for_rows, request.dtype)
    block = Block(family, cells, np.arange(cells.shape[1]))
    with np.errstate(all="ignore"):  # a line search rejects the steps that overflow
        return results, walker(block, request).walk(slice(0, len(left)), results)
