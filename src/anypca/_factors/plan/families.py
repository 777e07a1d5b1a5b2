"""From the ``family`` argument, and its "auto", to groups of columns with a family each."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import pdtrc

from anypca._data.answers import MOST_SPAN, order_of
from anypca._data.cells import CellFunction, Cells, gathered, whole_tally
from anypca._data.columns import Group
from anypca._data.family_parameters import column_moments
from anypca._data.source import Source
from anypca._notice import some
from anypca._types import Array
from anypca.families import (
    Bernoulli,
    Binomial,
    Categorical,
    Family,
    Gaussian,
    NegativeBinomial,
    Ordinal,
    Poisson,
)
from anypca.families._lookup import as_family
from anypca.families._ordinal import MOST_LEVELS

_MOST_GUESSED_TRIALS = 10
_MOST_ITEMS = 1000  # a wider table is no questionnaire
# Counts would thin out towards their largest. From 0, or over 7 steps, needs more evidence.
_LEAST_AT_THE_TOP, _LEAST_IF_UNUSUAL, _LEAST_SHARE_AT_THE_TOP = 4, 10, 0.02


def choose_families(
    choice: Any, source: Source, weights: Array, *, detect_ordinal_and_overdispersed: bool = False
) -> list[Group]:
    """Returns each family with its columns. Its parameters may still be words, such as "max"."""
    if _is_auto(choice):
        with np.errstate(all="ignore"):  # infinity gets its error once there is a family to name
            return _guess(source, weights, detect_ordinal_and_overdispersed)
    if not isinstance(choice, Mapping):
        return [(as_family(choice), np.arange(source.cells.shape[1]))]
    groups: list[tuple[Family, list[int]]] = []
    asked = _in_column_order(choice, source)
    if len(left := np.flatnonzero(list(map(_is_auto, asked)))):
        for family, chosen in choose_families(
            "auto",
            source.take_columns(left),
            weights,
            detect_ordinal_and_overdispersed=detect_ordinal_and_overdispersed,
        ):
            for place in left[chosen]:
                asked[place] = family.name if family == Gaussian() else family
    for place, named in enumerate(asked):
        family = as_family(named)
        if isinstance(named, str) and family == Gaussian():
            family = Gaussian("per_column")  # a mixed table's columns have unlike units
        for known, places in groups:
            if known == family:
                places.append(place)
                break
        else:
            groups.append((family, [place]))
    return [(family, np.array(places)) for family, places in groups]


def _is_auto(choice: Any) -> bool:
    return isinstance(choice, str) and choice.lower() == "auto"


def _in_column_order(choice: Mapping[Any, Any], source: Source) -> list[Any]:
    n_columns = source.cells.shape[1]
    names = [source.name(place) for place in range(n_columns)]
    # A key is a column's name or, failing that, its position.
    places = {**{place: place for place in range(n_columns)}, **{n: i for i, n in enumerate(names)}}
    if unknown := [key for key in choice if key not in places]:
        raise ValueError(f"family names columns that X does not have: {some(unknown)}.")
    by_place = {places[key]: family for key, family in choice.items()}
    return [by_place.get(place, "auto") for place in range(n_columns)]


def _guess(source: Source, weights: Array, detect_ordinal_and_overdispersed: bool) -> list[Group]:
    """Gives one family to a matrix of one kind, and else one per column (docs/families.md)."""
    cells, n_columns = source.cells, source.cells.shape[1]

    def sums(function: CellFunction) -> Array:
        return cells.column_sums(function, weights)

    if np.ptp(weights) == 0 and (census := cells.census):
        observed, whole = np.full(n_columns, weights.sum()), np.ones(n_columns, bool)
        binary, zeros = census.highest <= 1, observed - weights[0] * census.n_nonzero
    else:
        observed = sums(lambda x, _: np.ones_like(x))
        whole = sums(lambda x, _: (x < 0) | (x != np.floor(x))) == 0
        binary = whole & (sums(lambda x, _: x > 1) == 0)
        zeros = observed - sums(lambda x, _: x != 0)
    means = cells.column_totals(weights) / np.maximum(observed, 1e-300)

    def whole_matrix() -> Family | None:
        if binary.all():
            return Bernoulli()
        largest = cells.largest()
        # A ceiling is real where Poisson counts with these means would often have passed it.
        capped = (
            whole.all()
            and largest <= _MOST_GUESSED_TRIALS
            and observed @ pdtrc(largest, means) >= 10
        )
        has_yes_no = (binary & (observed * pdtrc(1, means) >= 3 + np.log(n_columns))).any()
        if capped and (largest == 2 or not has_yes_no):
            return Binomial(int(largest))
        if has_yes_no or (
            detect_ordinal_and_overdispersed and _has_narrow_column(cells, weights, observed, zeros)
        ):
            return None
        mostly_zero = 2 * zeros.sum() >= observed.sum()
        if whole.all() or (mostly_zero and not cells.first_where(lambda x, _: x < 0)):
            return Poisson()
        return None

    family = None if source.labels else whole_matrix()
    ordered = (
        _ordered_columns(source, weights, family)
        if detect_ordinal_and_overdispersed
        else np.zeros(n_columns, bool)
    )
    if ordered.all():
        return [(Ordinal(), np.arange(n_columns))]
    if family is not None and not ordered.any():
        return [(family, np.arange(n_columns))]
    labelled = np.isin(np.arange(n_columns), list(source.labels)) & ~ordered
    binary &= (means > 0) & (means < 1)
    like_counts = zeros >= 0.05 * observed
    if detect_ordinal_and_overdispersed and whole.any():
        like_counts |= _is_overdispersed(cells, weights, observed)
    ordered &= ~binary
    counts = whole & ~binary & ~ordered & (means > 0) & like_counts
    measured = ~(labelled | binary | counts | ordered)
    if measured.all():
        spreads = np.sqrt(column_moments(cells, weights)[1])
        spreads = spreads[spreads > 1e-12 * np.abs(means)]
        # Unit variance is plain PCA, but the ridge would erase tiny columns and huge ones rule.
        if not len(spreads) or spreads.min() >= max(0.1, spreads.max() / 100):
            return [(Gaussian(), np.arange(n_columns))]
    groups = [
        (Gaussian("per_column"), measured),
        (Bernoulli(), binary),
        (NegativeBinomial("per_column"), counts),
        (Categorical(), labelled),
        (Ordinal(), ordered),
    ]
    return [(family, np.flatnonzero(chosen)) for family, chosen in groups if chosen.any()]


def _ordered_columns(source: Source, weights: Array, of_whole: Family | None) -> Array:
    """``of_whole`` is the family that the table would have as a whole."""
    cells, ordered = source.cells, np.zeros(source.cells.shape[1], bool)
    if not cells.is_in_memory or of_whole in (Bernoulli(), Binomial(2)):  # such as genotypes
        return ordered
    sure, few = _rating_scales(cells, weights)
    for place, labels in source.labels.items():
        ordered[place] = 1 < len(order_of(labels) or ()) <= MOST_LEVELS
    if isinstance(of_whole, Binomial) and few.any():
        return ~ordered
    if 2 * (sure | ordered).sum() > len(ordered):  # a questionnaire, with its lopsided items
        return ordered | few
    return ordered | sure if of_whole is None else ordered


def _is_overdispersed(cells: Cells, weights: Array, observed: Array) -> Array:
    """Wider than Poisson counts, wide beside its mean, and skewed: unlike an age or a rating.

    A negative binomial's skewness is from one to two times its coefficient of variation.
    """
    means, variances = column_moments(cells, weights)
    cubes = cells.column_sums(lambda x, j: (x - gathered(means, j)) ** 3, weights) / observed
    variation = np.sqrt(variances) / means
    return (variances > 1.5 * means) & (variation > 0.3) & (cubes / variances**1.5 > variation)


def _has_narrow_column(cells: Cells, weights: Array, observed: Array, zeros: Array) -> bool:
    """One that varies far less than any counts with its mean would, such as a year."""
    if not (suspect := (zeros < 1e-9 * observed) & (observed >= 20)).any():
        return False
    means, variances = column_moments(cells, weights)
    return bool((suspect & (variances > 1e-9 * means) & (variances < means / 4)).any())


def _rating_scales(cells: Cells, weights: Array) -> tuple[Array, Array]:
    """Returns the columns that surely are ratings, and all of whole numbers in a short range."""
    n_columns = cells.shape[1]
    if n_columns > _MOST_ITEMS:
        return np.zeros(n_columns, bool), np.zeros(n_columns, bool)
    lowest, highest = cells.extremes()
    fractions = cells.margins(lambda x, _: x != np.floor(x), weights)[1]
    few = (fractions == 0) & (lowest <= highest) & (highest - lowest <= MOST_SPAN)
    sure = np.zeros(n_columns, bool)
    if few.any():
        places, values, totals = whole_tally(cells.take_columns(np.flatnonzero(few)), weights)
        table = pd.DataFrame({"place": places, "value": values, "total": totals})
        by_column = table.sort_values("value").groupby("place")["total"]
        is_usual = ((lowest != 0) & (highest - lowest <= 6))[few][by_column.size().index]
        fewest = np.where(is_usual, _LEAST_AT_THE_TOP, _LEAST_IF_UNUSUAL)
        least = np.maximum(fewest, _LEAST_SHARE_AT_THE_TOP * by_column.sum())
        found = (by_column.size() >= 3) & (by_column.last() >= least)
        sure[np.flatnonzero(few)[found.index[found]]] = True
    return sure, few
