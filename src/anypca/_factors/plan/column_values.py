"""What each column holds, and which columns are yes/no answers, ratings or counts."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import pdtrc

from anypca._data.answers import MOST_SPAN, order_of
from anypca._data.cells import Cells, gathered, whole_tally
from anypca._data.family_parameters import column_moments
from anypca._data.source import Source
from anypca._factors.plan.sizes import are_rare
from anypca._types import Array
from anypca.families import (
    Bernoulli,
    Binomial,
    Family,
)
from anypca.families._ordinal import MOST_LEVELS

_MOST_GUESSED_TRIALS = 10
_ROWS_FOR_A_STRAY = 20
MOST_ITEMS = 1000  # a wider table is no questionnaire
# Counts would thin out towards their largest. From 0, or over 7 steps, needs more evidence.
_LEAST_AT_THE_TOP, _LEAST_IF_UNUSUAL, _LEAST_SHARE_AT_THE_TOP = 4, 10, 0.02


class ColumnValues(NamedTuple):
    """What each column holds. A column of labels holds no numbers."""

    weights: Array
    observed: Array
    means: Array
    lowest: Array
    highest: Array
    fractions: Array  # how many

    @classmethod
    def of(cls, source: Source, weights: Array) -> "ColumnValues":
        cells, n_columns = source.cells, source.cells.shape[1]
        observed, fractions = np.full(n_columns, weights.sum()), np.zeros(n_columns)
        if not cells.census:
            observed = cells.column_sums(lambda x, _: np.ones_like(x), weights)
            fractions = cells.column_sums(lambda x, _: x != np.floor(x), np.sign(weights))
        means = cells.column_totals(weights) / np.maximum(observed, 1e-300)
        weighted = cells if weights.all() else cells.take_rows(np.flatnonzero(weights))
        return cls(weights, observed, means, *weighted.extremes(), fractions)

    @property
    def whole(self) -> Array:
        """But for one stray cell among many."""
        return self.fractions <= (np.count_nonzero(self.weights) >= _ROWS_FOR_A_STRAY)

    @property
    def binary(self) -> Array:
        return self.whole & (self.lowest == 0) & (self.highest == 1)


def bounded_family(values: ColumnValues, judged: Array) -> tuple[Family | None, bool]:
    """Returns the family of a table with a ceiling, and whether any column is a yes/no answer.

    A ceiling is real where Poisson counts with these means would often have passed it.
    """
    observed, means = values.observed[judged], values.means[judged]
    passes = values.binary[judged] * observed * pdtrc(1, means)
    has_yes_no = bool((passes >= 3 + np.log(len(judged))).any())
    if not judged.any() or not (values.whole & (values.lowest >= 0))[judged].all():
        return None, has_yes_no
    if (largest := values.highest[judged].max()) <= 1:
        return Bernoulli(), has_yes_no
    if are_rare(means):  # a short text seldom repeats a word, but it may
        return None, False
    is_capped = largest <= _MOST_GUESSED_TRIALS and observed @ pdtrc(largest, means) >= 10
    if is_capped and (largest == 2 or not has_yes_no):
        return Binomial(int(np.ceil(largest))), has_yes_no
    return None, has_yes_no


def has_zeros_or_a_tail(cells: Cells, values: ColumnValues, learns_prior: bool) -> Array:
    """Tells a mixed table's counts from its ages and years, as they have no others to go by.

    A negative binomial's skewness is from one to two times its coefficient of variation.
    """
    weights, observed = values.weights, values.observed
    has_zeros = cells.column_sums(lambda x, _: x == 0, weights) >= 0.05 * observed
    means, variances = column_moments(cells, weights)
    cubes = cells.column_sums(lambda x, j: (x - gathered(means, j)) ** 3, weights) / observed
    variation = np.sqrt(variances) / means
    has_tail = (variances > 1.5 * means) & (variation > 0.3) & (cubes / variances**1.5 > variation)
    return has_zeros | (has_tail & learns_prior)


def has_like_spreads(cells: Cells, values: ColumnValues) -> bool:
    """Unit variance is plain PCA, but a ridge would erase tiny columns and huge ones rule."""
    spreads = np.sqrt(column_moments(cells, values.weights)[1])
    spreads = spreads[spreads > 1e-12 * np.abs(values.means)]
    return not len(spreads) or spreads.min() >= max(0.1, spreads.max() / 100)


def ordered_columns(source: Source, values: ColumnValues, is_capped: bool) -> tuple[Array, Array]:
    """Returns the columns that are ordered answers, and the ratings that are unless all count."""
    ordered, (sure, few) = np.zeros(source.cells.shape[1], bool), _rating_scales(source, values)
    for place, labels in source.labels.items():
        ordered[place] = 1 < len(order_of(labels) or ()) <= MOST_LEVELS
    if is_capped and few.any():
        return ~ordered, sure
    if 2 * (sure | ordered).sum() > len(ordered):  # a questionnaire, with its lopsided items
        return ordered | few, sure
    return ordered, sure


def _rating_scales(source: Source, values: ColumnValues) -> tuple[Array, Array]:
    """Returns the columns that surely are ratings, and all of whole numbers in a short range."""
    cells, lowest, highest, n_columns = source.cells, values.lowest, values.highest, source.shape[1]
    if n_columns > MOST_ITEMS or cells.is_on_gpu:
        return np.zeros(n_columns, bool), np.zeros(n_columns, bool)
    few = values.whole & (lowest <= highest) & (highest - lowest <= MOST_SPAN)
    sure = np.zeros(n_columns, bool)
    if few.any():
        places, found, totals = whole_tally(cells.take_columns(np.flatnonzero(few)), values.weights)
        table = pd.DataFrame({"place": places, "value": found, "total": totals})
        by_column = table.sort_values("value").groupby("place")["total"]
        is_usual = ((lowest != 0) & (highest - lowest <= 6))[few][by_column.size().index]
        fewest = np.where(is_usual, _LEAST_AT_THE_TOP, _LEAST_IF_UNUSUAL)
        least = np.maximum(fewest, _LEAST_SHARE_AT_THE_TOP * by_column.sum())
        passes = (by_column.size() >= 3) & (by_column.last() >= least)
        sure[np.flatnonzero(few)[passes.index[passes]]] = True
    return sure, few
