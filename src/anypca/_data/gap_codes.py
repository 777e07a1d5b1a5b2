"""Numbers that stand for no answer, such as 99 on a scale from 1 to 5, and lone wild cells."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from anypca._data.answers import MOST_SPAN
from anypca._data.cells import Cells, gathered
from anypca._data.sample import sample_of
from anypca._data.source import Source
from anypca._notice import some
from anypca._saved import Saved
from anypca._types import Array

_NEGATIVE = [-99999, -9999, -999.9, -999, -99.9, -99, -98, -88, -77, -9, -8, -7, -1]
_USUAL = [*_NEGATIVE, 99, 999, 999.9, 9999, 99999]
CODES = [*_USUAL, 8, 9, 66, 77, 88, 96, 97, 98, 997, 998]  # the last only beside a rating scale

_SAMPLED_CELLS, _LEAST_SAMPLED_ROWS = 200_000, 30
_LEAST_VALUES = 10  # that show a column's scale
_MOST_COLUMNS = 1000  # among more counts than this, any positive code occurs by chance


@dataclass(frozen=True)
class GapCodes(Saved):
    """The rule for each column. It judges a cell alone, so it serves new rows too."""

    low: Array  # a code is a gap below this, or above the next
    high: Array
    is_rating: Array
    stray: Array  # a value that is a gap, though it is no code; or NaN
    _saved = "low", "high", "is_rating", "stray"

    @classmethod
    @np.errstate(all="ignore")  # numbers near the largest overflow
    def learn(cls, cells: Cells, weights: Array) -> Self:
        (lowest, highest), n_columns = cells.extremes(), cells.shape[1]
        stray, is_rating = np.full(n_columns, np.nan), np.zeros(n_columns, bool)
        is_odd = (lowest < 0) & ~np.isin(lowest, _NEGATIVE)
        are_counts = is_odd.sum() <= (n_columns > _LEAST_VALUES) and (
            bool(cells.census) or cells.column_sums(_is_no_count).sum() <= 1
        )
        if are_counts:
            stray[is_odd] = lowest[is_odd]
        if are_counts and n_columns > _MOST_COLUMNS:
            low = np.full(n_columns, 0 if highest.max() > 1 else -1)
            return cls(low, np.full(n_columns, np.inf), is_rating, stray)

        n_rows = max(_LEAST_SAMPLED_ROWS, _SAMPLED_CELLS / n_columns)
        # The extremes are added, so that a scale is that of all the rows.
        values = np.vstack([sample_of(cells, n_rows, weights).toarray(), lowest, highest])
        values[np.isinf(values) | (values == stray)] = np.nan
        values[-2:][(values[:-2, None] == values[-2:]).any(axis=0)] = np.nan
        is_rating, top = _shared_scale(values)
        rest = np.where(np.isin(values, _USUAL), np.nan, values)
        rest[is_rating & np.isin(values, CODES) & (values > top)] = np.nan
        is_count = (np.fmin.reduce(rest) == 0) & ~(rest % 1 > 0).any(axis=0)
        if n_columns <= _MOST_COLUMNS:
            strays = _strays(rest, cells)
            stray = np.where(np.isnan(strays) | (is_count & ~is_rating), stray, strays)
            rest[rest == stray] = np.nan

        least, most = np.fmin.reduce(rest), np.fmax.reduce(rest)
        low = np.where(least < 0, least - 2 * (most - least), 0)
        high = np.where(is_rating, top + 1, most + 2 * (most - least))
        # Next to 0, -1 may be a value, unless the table's other columns say that they count.
        is_shared = (are_counts & (most > 1)) | (is_rating & (top > 1))
        low[is_count & ~is_shared] = -1
        # A count's tail may reach 99 once.
        has_tail = is_count & ~is_rating & (most > 1) & ((values == 99).sum(axis=0) < 2)
        high[has_tail] = np.maximum(high[has_tail], 99)
        is_known = ((least < most) | is_rating) & (np.isfinite(rest).sum(axis=0) >= _LEAST_VALUES)
        low[~is_known], high[~is_known] = -np.inf, np.inf
        return cls(low, high, is_rating, stray)

    def only_in(self, chosen: Array) -> Self:
        """Returns the rule that leaves the other columns as they are."""
        low, high = np.where(chosen, self.low, -np.inf), np.where(chosen, self.high, np.inf)
        return replace(self, low=low, high=high, stray=np.where(chosen, self.stray, np.nan))

    def is_gap(self, values: Array, columns: Array) -> Array:
        columns = np.broadcast_to(columns, values.shape)
        found = (values < self.low[columns]) | (values > self.high[columns])
        far = values[found]
        found[found] = np.isin(far, _USUAL) | (self.is_rating[columns[found]] & np.isin(far, CODES))
        return found | (values == self.stray[columns])

    def applied(self, source: Source) -> tuple[Source, str | None]:
        """Returns the source with gaps in the codes' places, and a sentence if it had any."""
        cells = source.cells.on_host()
        lowest, highest = cells.extremes()
        is_beyond = (lowest < self.low) | (highest > self.high) | ~np.isnan(self.stray)
        if not is_beyond.any() or not (counts := cells.column_sums(self.is_gap)).any():
            return source, None
        places = np.flatnonzero(counts)
        ends = np.r_[lowest[places], highest[places], self.stray[places]]
        found = np.unique(ends[self.is_gap(ends, np.tile(places, 3))])[::-1]
        examples = f" ({', '.join(f'{value:.10g}' for value in found[:5])})" * bool(len(found))
        return replace(source, cells=source.cells.changed(self._with_gaps)), (
            f"{counts.sum():,.0f} value(s){examples} lie far off the scale of "
            f"{some([source.name(place) for place in places.tolist()], 10)}, and are taken as gaps"
        )

    def _with_gaps(self, values: Array, columns: Array) -> Array:
        return np.where(self.is_gap(values, columns), np.nan, values)


def _is_no_count(values: Array, _columns: Array) -> Array:
    return (values != np.floor(values)) | ((values < 0) & ~np.isin(values, _NEGATIVE))


def _shared_scale(values: Array) -> tuple[Array, float]:
    """Returns the columns on a short scale that several share, and its highest step."""
    rest = np.where(np.isin(values, CODES), np.nan, values)
    # The next to highest, so that one stray cell does not take a column off the scale.
    lowest, highest = np.fmin.reduce(rest), -np.sort(-rest, axis=0)[1]
    is_short = (highest - lowest <= MOST_SPAN) & ((rest % 1 > 0).sum(axis=0) <= 1)
    if is_short.sum() < 3:
        return is_short & False, np.inf
    low, top = (np.quantile(ends[is_short], 0.5, method="lower") for ends in (lowest, highest))
    on_scale = is_short & (lowest >= low) & (highest <= top)
    # Counts would thin out towards their highest, and some would pass it by one.
    is_ceiling = (values[:, on_scale] == top).mean() >= 0.02 > (values == top + 1).mean() * 20
    return on_scale & bool(low < top and is_ceiling and on_scale.sum() >= 3), top


def _strays(values: Array, cells: Cells) -> Array:
    """Returns each column's lone value that is far out even on a logarithmic scale, or NaN.

    Its distance from the median is as many times the next one's, as that is the typical one's. So
    the largest of a long tail stays.
    """
    middles = np.ma.median(np.ma.masked_invalid(values), axis=0).filled(np.nan)
    distances = np.ma.masked_invalid(np.abs(values - middles))
    typical, second = np.ma.median(distances, axis=0), -np.sort(-distances.filled(0), axis=0)[1]
    bounds = (second * np.ma.maximum(3, second / typical)).filled(np.inf)
    farthest = values[distances.argmax(axis=0), np.arange(values.shape[1])]
    # A sparse matrix could not hold a gap in the place of a zero.
    found = (np.abs(farthest - middles) > bounds) & (distances.count(axis=0) >= 2 * _LEAST_VALUES)
    if (found := found & (farthest != 0)).any():
        found &= cells.column_sums(partial(_is_beyond, middles, bounds)) == 1
    return np.where(found, farthest, np.nan)


def _is_beyond(middles: Array, bounds: Array, values: Array, columns: Array) -> Array:
    is_far = np.abs(values - gathered(middles, columns)) > gathered(bounds, columns)
    return is_far & ~np.isin(values, _USUAL)
