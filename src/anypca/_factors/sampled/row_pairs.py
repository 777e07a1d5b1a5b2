"""L-BFGS for many independent rows at once."""

from collections.abc import Callable

import numpy as np

from anypca._types import Array

_N_PAIRS = 6


class RowPairs:
    """Each row's latest steps, and the changes of its gradient."""

    def __init__(self, n_rows: int, size: int) -> None:
        self._pairs = np.empty((_N_PAIRS, 2, n_rows, size))  # a ring for each row
        self._counts = np.zeros(n_rows, int)

    def remember(self, rows: Array, steps: Array, changes: Array, are_better: Array) -> None:
        """A row whose step failed forgets all its pairs."""
        self._counts[rows[~are_better]] = 0
        curved = are_better & (np.vecdot(steps, changes) > 0)
        rows = rows[curved]
        places = self._counts[rows] % _N_PAIRS
        self._pairs[places, 0, rows], self._pairs[places, 1, rows] = steps[curved], changes[curved]
        self._counts[rows] += 1

    def steps(self, rows: Array, gradients: Array, precondition: Callable[[Array], Array]) -> Array:
        """Returns the result of the two loops. Most rows have few pairs, and pay only for those."""
        direction, counts, met = -gradients, self._counts[rows], []
        for age in range(min(counts.max(), _N_PAIRS)):
            holders = slice(None) if counts.min() > age else np.flatnonzero(counts > age)
            places = (counts[holders] - 1 - age) % _N_PAIRS
            step, change = (self._pairs[places, half, rows[holders]] for half in (0, 1))
            product = np.vecdot(step, change)
            share = np.vecdot(step, direction[holders]) / product
            direction[holders] -= share[:, None] * change
            met.append((holders, step, change, product, share))
        direction = precondition(direction)
        for holders, step, change, product, share in reversed(met):
            back = np.vecdot(change, direction[holders]) / product
            direction[holders] += (share - back)[:, None] * step
        return direction
