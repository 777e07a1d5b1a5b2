"""Kendall's tau-a between all pairs of columns, in n log n for each pair."""

import numpy as np
from scipy.stats import rankdata

from anypca._compiled.jit import kernel
from anypca._sweep.cpu import Sweep
from anypca._types import Array

_BITS = 4
_WIDTH = 1 << _BITS
# Row d holds the sign of each digit less d.
_SIGNS = np.sign(np.arange(_WIDTH) - np.arange(_WIDTH)[:, None]).astype(np.float64)


@kernel
def _concordance(
    order: Array,
    ends: Array,
    ranks: Array,
    n_levels: int,
    weights: Array,
    signs: Array,
    tree: Array,
) -> float:
    """The weighted sum over pairs of rows of the product of the two columns' signs.

    Rows come in the first column's order, a run of ties at a time. A 16-way tree over the second
    column's ranks holds the weight of the earlier rows below each rank, less that above it. Its
    updates have no branches, which makes it several times quicker than a merge sort.
    """
    total, start, top = 0.0, 0, 1 << (_BITS * n_levels)
    tree[: 2 * top >> _BITS] = 0
    for end in ends:
        for place in range(start, end):
            key, balance = top + ranks[order[place]], 0.0
            for _ in range(n_levels):
                balance += tree[key >> _BITS, key & (_WIDTH - 1)]
                key >>= _BITS
            total += weights[place] * balance
        for place in range(start, end):
            key, weight = top + ranks[order[place]], weights[place]
            for _ in range(n_levels):
                node, digit = np.uint64(key >> _BITS), np.uint64(key & (_WIDTH - 1))
                for lane in range(_WIDTH):
                    tree[node, lane] += weight * signs[digit, lane]
                key >>= _BITS
        start = end
    return total


def kendall_matrix(sweep: Sweep, rows: Array, weights: Array) -> Array:
    """A weight counts as that many copies of the row. The diagonal is left at 0."""
    ranks = np.array([rankdata(column, "dense") - 1 for column in rows.T], np.int32)
    size = len(ranks)
    levels = [max(1, -(-int(top).bit_length() // _BITS)) for top in ranks.max(axis=1)]
    sums = np.zeros((size, size))
    # Column j has j partners, so each thread takes long and short jobs in turn.
    jobs = np.column_stack([np.arange(size), np.arange(size)[::-1]]).ravel()[:size]

    def work(part: slice) -> None:
        tree = np.empty((2 << (_BITS * (max(levels) - 1)), _WIDTH))
        for j in jobs[part]:
            order = np.argsort(ranks[j]).astype(np.int32)
            ends, own = np.cumsum(np.bincount(ranks[j])), weights[order]
            for k in range(j):
                sums[j, k] = _concordance(order, ends, ranks[k], levels[k], own, _SIGNS, tree)

    sweep.share_out(work, size, len(rows) * size**2)
    return (sums + sums.T) / (pair_weight(weights) or 1)


def pair_weight(weights: Array) -> float:
    """That of all pairs of rows. Copies of one row are pairs too, as far as it has whole ones."""
    return float(weights.sum() ** 2 - weights @ np.minimum(weights, 1)) / 2
