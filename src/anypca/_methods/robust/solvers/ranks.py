"""Kendall's tau-a, in n log n for each pair of columns."""

import numpy as np
from scipy.stats import rankdata

from anypca._compiled.jit import kernel
from anypca._compiled.lanes import lane_access, store
from anypca._sweep.sweep import Sweep
from anypca._types import Array

_BITS = 3
_WIDTH = 1 << _BITS
# Row d holds the sign of each digit less d.
_SIGNS = np.sign(np.arange(_WIDTH) - np.arange(_WIDTH)[:, None]).astype(np.float64)


_load, _fill = lane_access(8 * _WIDTH)


@kernel
def _concordance(
    order: Array,
    ends: Array,
    ranks: Array,
    firsts: Array,
    weights: Array,
    signs: Array,
    tree: Array,
) -> float:
    """The weighted sum over pairs of rows of the product of the two columns' signs.

    Rows come in the first column's order, a run of ties at a time. An 8-way tree over the second
    column's ranks holds the weight of the earlier rows below each rank, less that above it. Its
    updates have no branches, which makes it several times quicker than a merge sort.
    ``firsts`` holds each level's first node, from the leaves up, and then the number of nodes.
    """
    total, start = 0.0, 0
    tree[: firsts[-1]] = 0
    for end in ends:
        for place in range(start, end):
            key, balance = np.int64(ranks[order[place]]), 0.0
            for level in range(len(firsts) - 1):
                balance += tree[np.uint64(firsts[level] + (key >> _BITS)), key & (_WIDTH - 1)]
                key >>= _BITS
            total += weights[place] * balance
        for place in range(start, end):
            key, weight = np.int64(ranks[order[place]]), _fill(weights[place])
            for level in range(len(firsts) - 1):
                node, change = firsts[level] + (key >> _BITS), _load(signs, key & (_WIDTH - 1), 0)
                store(tree, node, 0, _load(tree, node, 0) + weight * change)
                key >>= _BITS
        start = end
    return total


def kendall_matrix(sweep: Sweep, rows: Array, weights: Array) -> Array:
    """A weight counts as that many copies of the row. The diagonal is left at 0."""
    ranks = np.array([rankdata(column, "dense") - 1 for column in rows.T], np.int32)
    size = len(ranks)
    levels = [_first_nodes(int(top)) for top in ranks.max(axis=1)]
    sums = np.zeros((size, size))
    # Column j has j partners, so each thread takes long and short jobs in turn.
    jobs = np.column_stack([np.arange(size), np.arange(size)[::-1]]).ravel()[:size]

    def work(part: slice) -> None:
        spare = np.empty(_WIDTH * (max(firsts[-1] for firsts in levels) + 1))
        skip = -spare.ctypes.data // 8 % _WIDTH  # so that each node fills one cache line
        tree = spare[skip : len(spare) - _WIDTH + skip].reshape(-1, _WIDTH)
        for j in jobs[part]:
            order = np.argsort(ranks[j]).astype(np.uint32)
            ends, own = np.cumsum(np.bincount(ranks[j])), weights[order]
            for k in range(j):
                sums[j, k] = _concordance(order, ends, ranks[k], levels[k], own, _SIGNS, tree)

    sweep.share_out(work, size, len(rows) * size**2)
    return (sums + sums.T) / (pair_weight(weights) or 1)


def _first_nodes(top_rank: int) -> Array:
    shifts = range(_BITS, max(top_rank.bit_length(), 1) + _BITS, _BITS)
    return np.cumsum([0, *((top_rank >> shift) + 1 for shift in shifts)])


def pair_weight(weights: Array) -> float:
    """That of all pairs of rows. Copies of one row are pairs too, as far as it has whole ones."""
    return float(weights.sum() ** 2 - weights @ np.minimum(weights, 1)) / 2
