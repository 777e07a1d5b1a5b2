"""A pass over a sample of a block's zeros, and over all its stored cells.

Rows of one rate are cut into panels, and the columns are dealt out to those like cards. So each
column is drawn as nearly the expected number of times as it can be, and so is each row.
"""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain, cycle
from operator import iadd
from typing import Any, NamedTuple

import numpy as np

from anypca._compiled.jit import kernel
from anypca._data.table import Block
from anypca._data.thinned import Sample, ThinnedCells
from anypca._sweep.compiled_pass import aligned_zeros, padded, padded_zeros
from anypca._sweep.request import BlockRequest, LinkVariance, RowResults
from anypca._types import Array
from anypca.families._quadrature import least_variance, normal_rule

# Shorter panels spend more on gathering their columns, and taller ones give noisier column sums.
_PANEL_ROWS = 96
_TILE_LINES = 128
GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples are the most evenly spread phases
_CELLS_PER_COLUMN_OF_A_SHARE = 200  # each share has column sums of its own
MOST_SHARES = 16

Each = Callable[..., Iterable[Any]]  # `map`, perhaps in threads


class _Panel(NamedTuple):
    rows: Array
    columns: Array
    rate: float


def _panels(sample: Sample, level: tuple[int, float]) -> list[_Panel]:
    """Those of one of the rows' rates, which comes with its place among them."""
    number, rate = level
    rows = np.flatnonzero(sample.row_rates == rate)
    starts = range(0, len(rows), _PANEL_ROWS)
    if sample.phase is None:
        ends, columns = _deal(sample.column_rates, rate, 1, 0.5)
    else:
        phase = (sample.phase + number * GOLDEN_RATIO) % 1
        ends, columns = _deal(sample.column_rates, rate, len(starts), phase)
    hands = cycle(own[:end] for own, end in zip(columns, ends, strict=True))
    return [_Panel(rows[start : start + _PANEL_ROWS], next(hands), rate) for start in starts]


@kernel
def _deal(column_rates: Array, rate: float, n_hands: int, phase: float) -> tuple[Array, Array]:
    """Systematic samples whose phases are evenly spaced: how many columns each has, and which."""
    total = 0.0
    for column_rate in column_rates:
        total += min(1.0, rate * column_rate)
    ends, columns = np.zeros(n_hands, np.int64), np.empty((n_hands, int(total) + 3), np.int32)
    owed, hand = phase * n_hands % 1, int(phase * n_hands)
    for column in range(len(column_rates)):
        chance = rate * column_rates[column]
        owed += chance * n_hands if chance < 1 else 0
        n_cards = int(owed) if chance < 1 else n_hands
        owed -= int(owed)
        for _ in range(n_cards):
            columns[hand, ends[hand]] = column
            ends[hand] += 1
            hand = hand - 1 if hand else n_hands - 1
    return ends, columns


def planned_shares(each: Each, block: Block) -> tuple[list[list[_Panel]], float]:
    """With their whole cost. They depend on the data alone, and so does the rounding."""
    assert isinstance(block.cells, ThinnedCells)
    sample, n_stored = block.cells.sample, np.diff(block.cells.matrix.indptr)
    levels = enumerate(np.unique(sample.row_rates).tolist())
    panels = list(chain.from_iterable(each(partial(_panels, sample), levels)))
    # In cells of a tile: gathering a column costs about 20, and a stored cell 6.
    costs = [(len(own) + 20) * len(columns) + 6 * n_stored[own].sum() for own, columns, _ in panels]
    wanted = sum(costs) / len(block.columns) / _CELLS_PER_COLUMN_OF_A_SHARE
    loads = np.zeros(2 ** int(np.log2(np.clip(wanted, 2, MOST_SHARES))))
    shares: list[list[_Panel]] = [[] for _ in loads]
    for place in np.argsort(costs, kind="stable")[::-1]:
        shares[loads.argmin()].append(panels[place])
        loads[loads.argmin()] += costs[place]
    return list(filter(None, shares)), float(sum(costs))


def added_in_pairs(shares: Iterable[list[Array]], each: Each = map) -> list[Array]:
    """The shares' sums, as a binary tree. They are added in place."""
    sums = list(shares)
    while len(sums) > 1:
        pairs = zip(chain(*sums[::2]), chain(*sums[1::2]), strict=False)
        list(each(lambda pair: iadd(*pair), pairs))
        sums = sums[::2]
    return sums[0]


class PanelWalker:
    """Lays out a request for `panel_kernel`. All threads share it."""

    def __init__(
        self, each: Each, block: Block, request: BlockRequest, results: RowResults
    ) -> None:
        from anypca._sweep.panel_kernel import panel_kernel  # numba is slow to import

        assert isinstance(block.cells, ThinnedCells)
        kind, matrix, dtype = type(block.family), block.cells.matrix, np.dtype(request.dtype)
        self._kernel = panel_kernel(kind._formula, kind._expected_formula)
        self._sample, self._results, self._dtype = block.cells.sample, results, dtype
        self._each = each
        self._stored = (
            matrix.indptr.astype(np.int64, copy=False),
            matrix.indices.astype(np.int32, copy=False),
            matrix.data.astype(dtype, copy=False),
        )
        variance = request.variance or LinkVariance(request.left[:, :0], request.right[:, :0])
        by_row = request.left, variance.left / 2, *request.for_columns
        by_column = request.right, variance.right, *request.for_rows
        self._depths = np.array([own.shape[1] for own in by_column])
        self._widths = [own.shape[1] for own in request.for_columns]
        # Columns are read from all over, so an array that is given twice stays one for the cache.
        distinct = {id(own): own for own in (*by_row, *by_column)}
        copies = each(partial(padded, dtype=dtype, zeros=aligned_zeros), distinct.values())
        aligned = dict(zip(distinct, copies, strict=True))
        self._by_row, self._by_column = (
            tuple(aligned[id(own)] for own in side) for side in (by_row, by_column)
        )
        given = np.broadcast_arrays(*block.family._formula_parameters(), 0, 0)[:2]
        self._parameters = np.column_stack(given).astype(dtype)  # one row, if all columns share it
        self._rule = (
            np.array(normal_rule(variance.n_nodes), dtype),
            np.array(least_variance(dtype), dtype)[()],
        )

    def _buffers(self) -> tuple[Any, ...]:
        zeros, depths, widths = partial(padded_zeros, dtype=self._dtype), self._depths, self._widths
        transposed = [zeros(depth, _PANEL_ROWS) for depth in depths]
        return (
            (*transposed[:2], *(zeros(_PANEL_ROWS, width) for width in widths)),
            tuple(zeros(_TILE_LINES, depth) for depth in depths),
            tuple(zeros(height, _PANEL_ROWS) for height in (*[_TILE_LINES] * 3, 1)),
            tuple(transposed[2:]),
            zeros(_TILE_LINES, max(widths)),
        )

    def walk(self, shares: list[list[_Panel]]) -> list[Array]:
        """Add to these panels' results, and return their part of the columns' sums."""
        sums = added_in_pairs(self._each(self._walk_share, shares), self._each)
        return [own[:, :width] for own, width in zip(sums, self._widths, strict=True)]

    def _walk_share(self, panels: list[_Panel]) -> list[Array]:
        n_columns, results = len(self._by_column[0]), self._results
        sums = tuple(aligned_zeros(n_columns, width, self._dtype) for width in self._widths)
        rows, columns, rates = zip(*panels, strict=True)
        self._kernel(
            tuple(np.cumsum([0, *map(len, own)]) for own in (rows, columns)),
            np.concatenate(rows),
            np.concatenate(columns),
            (np.array(rates), self._sample.column_rates),
            self._sample.keeps_stored,
            self._stored,
            self._parameters,
            self._by_row,
            self._by_column,
            self._depths,
            self._rule,
            self._buffers(),
            results.loss,
            results.sums,
            sums,
        )
        return list(sums)
