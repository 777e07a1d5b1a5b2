"""Neighbouring 0/1 columns that stand for one label, so that each row has exactly one 1."""

import numpy as np

from anypca._types import Array

_LEAST_ROWS = 10
_MOST_COLUMNS = 1000


def dummy_runs(values: Array, can_be_one: Array) -> list[slice]:
    is_binary = can_be_one & (np.isin(values, (0, 1)) | np.isnan(values)).all(axis=0)
    runs, start = [], 0
    while start < len(is_binary) <= _MOST_COLUMNS:
        stop = start + int(np.cumprod(is_binary[start:]).sum())
        sums = values[:, start:stop].cumsum(axis=1)
        is_whole = ((sums == 1) | np.isnan(sums)).all(axis=0) & ((sums == 1).sum(0) >= _LEAST_ROWS)
        if width := 1 + int(is_whole.argmax()) if is_whole[1:].any() and not is_whole[0] else 0:
            runs.append(slice(start, start + width))
        start += max(width, 1)
    return runs


def with_one_of_each(cells: Array, values: Array, runs: list[slice]) -> Array:
    """Returns the predicted ``cells`` with each run's likeliest 1 that the ``values`` allow."""
    cells = cells.copy() if runs else cells
    for run in runs:
        known = np.where(values[:, run] == 1, np.inf, -np.inf)
        likeliest = np.where(np.isnan(values[:, run]), cells[:, run], known).argmax(axis=1)
        cells[:, run] = likeliest[:, None] == np.arange(run.stop - run.start)
    return cells
