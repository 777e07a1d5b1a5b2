"""Finding the rows that fit badly, as a group does that the first sample lacks."""

from itertools import pairwise
from operator import add
from typing import Any

import numpy as np

from anypca._data.draw import Draw
from anypca._data.thinned import Sample
from anypca._data.workers import Call, tree
from anypca._factors.sampled.batches import Batch, Batches
from anypca._factors.sampled.further_rows import FittedColumns
from anypca._factors.sampled.rates import row_rates, thinned
from anypca._sweep.sweep import Sweep

_ROWS_AT_ONCE = 10_000
# Beyond the median, in distances from there to the ninth decile. Of normal values it is 6.4 SD.
_FENCE = 5
_MOST_JOINING = 0.1  # as a share of the sample


def rare_rows(
    batches: Batches, columns: Any, sweep: Sweep, sample: Draw, n_sampled: int
) -> list[int]:
    """Returns the worst outside the sample, if they lose enough to pay for a component's loadings.

    ``columns`` are `FittedColumns` that the workers keep.
    """
    edges = np.linspace(0, sample.stop, 2 + sample.stop // _ROWS_AT_ONCE).astype(int).tolist()
    draws = (Draw(start, stop, sample.seed, low=sample.high) for start, stop in pairwise(edges))
    calls = [Call(_misfits, columns, sweep, batches.call(draw), draw) for draw in draws]
    found = sorted(batches.workers.result(tree(calls, add)), reverse=True)
    found = found[: int(_MOST_JOINING * n_sampled)]
    is_enough = sum(loss for loss, _ in found) > batches.table.shape[1]
    return sorted(row for _, row in found) if is_enough else []


def _misfits(
    columns: FittedColumns, sweep: Sweep, batch: Batch, draw: Draw
) -> list[tuple[float, int]]:
    """Returns for each row far beyond the others its extra loss, in nats, and its place."""
    if not batch.size():
        return []
    rows, means = (
        columns.as_fitted(batch.rows),
        columns.posteriors(sweep, batch.rows, roughly=True).means,
    )
    rates = 2 * row_rates(rows.table.row_totals(), columns.means, means[:, : len(columns.ridge)])
    table = thinned(rows.table, Sample(rates, columns.column_rates, columns.phase))
    swept = sweep(
        table, rows.link.left(means), rows.link.right(columns.parameters), dtype=columns.dtype
    )
    losses = rows.table.deviances(swept.row_loss).clip(0) / 2
    # A row's deviance grows with its stored cells, and that of a short row varies more for each.
    sizes = np.diff(batch.matrix.indptr) + 1.0
    excesses = losses - sizes * np.median(losses / sizes)
    middle, high = np.quantile(standardised := excesses / np.sqrt(sizes), [0.5, 0.9])
    is_far = standardised > middle + _FENCE * (high - middle)
    places = draw.rows()[batch.places[is_far]]
    return list(zip((batch.weights * excesses)[is_far].tolist(), places.tolist(), strict=True))
