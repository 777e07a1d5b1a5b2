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
_USUAL = [*_NEGATIVE, 97, 98, 99, 997, 998, 999, 999.9, 9997, 9998, 9999, 99999]
CODES = [*_USUAL, 8, 9, 66, 77, 88, 96]  # the last only beside a rating scale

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
            low = np.full(n_columns, -int(_has_minus_one_as_value(cells, weights)))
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
        low = _least_values(values, rest, is_count, is_rating & (top > 1), are_counts)
        high = np.where(is_rating, top + 1, most + 2 * np.maximum(most - least, most / 4))
        # A count's tail may reach 99 once.
        is_once = np.isin(values, (97, 98, 99)).sum(axis=0) < 2
        high = np.where(is_count & ~is_rating & (most > 1) & is_once, high.clip(99), high)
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


def _least_values(
    values: Array, rest: Array, is_count: Array, is_rating: Array, are_whole: bool
) -> Array:
    """Returns the bounds below which a code is a gap. ``rest`` is the values without any codes."""
    lowest, least, most = np.fmin.reduce(values), np.fmin.reduce(rest), np.fmax.reduce(rest)
    low = np.where(least < 0, least - 2 * (most - least), 0)
    # Next to 0, -1 may be a value, unless the table's other columns say that they count. Beside
    # 0 and 1 alone, it takes a column with more steps that has it too, or else it must be a slip.
    is_slip_or_code = (values == -1).sum() < 2 or ((lowest == -1) & (most > 1)).any()
    are_counts = are_whole and is_count.mean() > 0.5
    is_shared = is_count & (is_rating | (are_counts & ((most > 1) | is_slip_or_code)))
    is_shared &= (most > 1).any()
    low[is_count & (~is_shared | _is_lowest_step(values[:, is_shared]))] = -1
    # So may one or two negative numbers just below a long scale, such as of temperatures.
    is_near = (least - lowest < (most - least) / 10) & ((values < 0).sum(axis=0) < 3)
    return np.where(is_near & ~is_count, np.minimum(low, lowest), low)


def _has_minus_one_as_value(cells: Cells, weights: Array) -> bool:
    """Judges a wide table of whole numbers by the first columns that have it."""
    lowest, highest = cells.extremes()
    if highest.max() <= 1 or not len(places := np.flatnonzero(lowest == -1)[:_MOST_COLUMNS]):
        return bool(highest.max() <= 1)
    sample = sample_of(cells.take_columns(places), _SAMPLED_CELLS / len(places), weights)
    return _is_lowest_step(sample.toarray())


def _is_lowest_step(values: Array) -> bool:
    """Whether -1 stands where the rest of its row predicts low values, as a gap would not."""
    if (is_lowest := values == -1).sum() < _LEAST_VALUES:
        return False
    rest = np.ma.masked_invalid(np.where(np.isin(values, _USUAL), np.nan, values))
    standard = ((rest - rest.mean(axis=0)) / rest.std(axis=0)).filled(0)
    products = standard.T @ standard
    predicted = standard @ (products - np.diag(products.diagonal()))
    at_lowest = (predicted / (predicted.std(axis=0) + 1e-300))[is_lowest]
    return bool(at_lowest.mean() < -max(0.3, 3 / np.sqrt(len(at_lowest))))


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
    on_scale &= 2 * np.isin(values, CODES).sum(axis=0) < np.isfinite(values).sum(axis=0)
    if on_scale.sum() < 3:
        return on_scale & False, top
    # Counts would thin out towards their highest, and some would pass it by one.
    is_ceiling = (values[:, on_scale] == top).mean() >= 0.02 > (values == top + 1).mean() * 20
    return on_scale & bool(low < top and is_ceiling), top


def _strays(values: Array, cells: Cells) -> Array:
    """Returns each column's lone value that is far out even on a logarithmic scale, or NaN.

    Its distance from the median is as many times the next one's, as that is the typical one's. So
    the largest of a long tail stays.
    """
    middles = np.ma.median(np.ma.masked_invalid(values), axis=0).filled(np.nan)
    distances = np.ma.masked_invalid(np.abs(values - middles))
    typical, second = np.ma.median(distances, axis=0), -np.sort(-distances.filled(0), axis=0)[1]
    # Among few values, the largest is often far from the next.
    caution = np.maximum(1, 100 / distances.count(axis=0).clip(1))
    bounds = (caution * second * np.ma.maximum(3, second / typical)).filled(np.inf)
    farthest = values[distances.argmax(axis=0), np.arange(values.shape[1])]
    # A sparse matrix could not hold a gap in the place of a zero.
    found = (np.abs(farthest - middles) > bounds) & (distances.count(axis=0) >= 2 * _LEAST_VALUES)
    if (found := found & (farthest != 0)).any():
        found &= cells.column_sums(partial(_is_beyond, middles, bounds)) == 1
    return np.where(found, farthest, np.nan)


def _is_beyond(middles: Array, bounds: Array, values: Array, columns: Array) -> Array:
    is_far = np.abs(values - gathered(middles, columns)) > gathered(bounds, columns)
    return is_far & ~np.isin(values, _USUAL)
