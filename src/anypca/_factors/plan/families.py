"""From the ``family`` argument, and its "auto", to groups of columns with a family each."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import pdtrc

from anypca._data.answers import MOST_SPAN, order_of
from anypca._data.cells import CellFunction, Cells, gathered, whole_tally
from anypca._data.columns import Group
from anypca._data.family_parameters import column_moments
from anypca._data.source import Source
from anypca._factors.plan import sizes
from anypca._factors.plan.count_evidence import CountEvidence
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
_SHARE_OF_ANSWERS = 0.9
_ROWS_FOR_A_CONSTANT, _ROWS_FOR_A_STRAY = 4, 20
_MOST_ITEMS = 1000  # a wider table is no questionnaire
# Counts would thin out towards their largest. From 0, or over 7 steps, needs more evidence.
_LEAST_AT_THE_TOP, _LEAST_IF_UNUSUAL, _LEAST_SHARE_AT_THE_TOP = 4, 10, 0.02


class Choice(NamedTuple):
    groups: list[Group]  # a family's parameters may still be words, such as "max"
    constant: Array  # the columns that a guess sets aside
    reason: str = ""
    is_pca: bool = False


def choose_families(
    choice: Any,
    source: Source,
    weights: Array,
    *,
    learns_prior: bool = False,
    allows_pca: bool = False,
    presumes_counts: bool = False,
) -> Choice:
    """``presumes_counts`` takes whole numbers for counts, as for rows that are given a size."""
    n_columns = source.cells.shape[1]
    if is_auto(choice):
        with np.errstate(all="ignore"):  # infinity gets its error once there is a family to name
            return _guess(
                source, _Values.of(source, weights), learns_prior, allows_pca, presumes_counts
            )
    constant = np.zeros(n_columns, bool)
    if not isinstance(choice, Mapping):
        return Choice([(as_family(choice), np.arange(n_columns))], constant)
    groups: list[tuple[Family, list[int]]] = []
    asked = in_column_order(choice, source)
    if len(left := np.flatnonzero(list(map(is_auto, asked)))):
        rest = source.take_columns(left)
        guess = choose_families(
            "auto", rest, weights, learns_prior=learns_prior, presumes_counts=presumes_counts
        )
        for family, chosen in guess.groups:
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
    return Choice([(family, np.array(places)) for family, places in groups], constant)


def is_auto(choice: Any) -> bool:
    return isinstance(choice, str) and choice.lower() == "auto"


def in_column_order(choice: Mapping[Any, Any], source: Source) -> list[Any]:
    n_columns = source.cells.shape[1]
    names = [source.name(place) for place in range(n_columns)]
    # A key is a column's name or, failing that, its position.
    places = {**{place: place for place in range(n_columns)}, **{n: i for i, n in enumerate(names)}}
    if unknown := [key for key in choice if key not in places]:
        raise ValueError(f"family names columns that X does not have: {some(unknown)}.")
    by_place = {places[key]: family for key, family in choice.items()}
    return [by_place.get(place, "auto") for place in range(n_columns)]


class _Values(NamedTuple):
    """What each column holds. A column of labels holds no numbers."""

    weights: Array
    observed: Array
    means: Array
    lowest: Array
    highest: Array
    fractions: Array  # how many

    @classmethod
    def of(cls, source: Source, weights: Array) -> "_Values":
        cells, n_columns = source.cells, source.cells.shape[1]

        def sums(function: CellFunction, row_weights: Array = weights) -> Array:
            return cells.column_sums(function, row_weights)

        observed, fractions = np.full(n_columns, weights.sum()), np.zeros(n_columns)
        if not cells.census:
            observed = sums(lambda x, _: np.ones_like(x))
            fractions = sums(lambda x, _: x != np.floor(x), np.sign(weights))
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


def _guess(
    source: Source, values: _Values, learns_prior: bool, allows_pca: bool, presumes_counts: bool
) -> Choice:
    """Gives one family to a matrix of one kind, and else one per column (docs/families.md)."""
    cells, (n_rows, n_columns) = source.cells, source.cells.shape
    labelled = np.isin(np.arange(n_columns), list(source.labels))
    # With so few rows, a column may be constant by chance.
    constant = (values.lowest == values.highest) & (learns_prior and n_rows >= _ROWS_FOR_A_CONSTANT)
    judged = (values.lowest <= values.highest) & ~constant

    def of_one_family(family: Family, reason: str) -> Choice:
        is_odd = constant & (family != "ordinal" and ~family.in_support(values.lowest))
        return Choice(_groups((family, ~is_odd), (Gaussian(), is_odd)), constant, reason)

    bounded, has_yes_no = _bounded_family(values, judged)
    bounded = None if source.labels else bounded
    ordered = np.zeros(n_columns, bool)
    if learns_prior and bounded not in (Bernoulli(), Binomial(2)):  # such as genotypes
        ordered, sure = _ordered_columns(source, values, isinstance(bounded, Binomial))
        if ordered[judged | labelled].all() and ordered.any():
            return of_one_family(Ordinal(), "Factor analysis, as all columns are ordered answers.")
    if bounded is not None:
        return of_one_family(bounded, f"A {bounded} model, as the values have a clear ceiling.")

    # Weights of words and estimates of genes' counts have fractions, but also many zeros.
    is_wide = n_columns > min(n_rows, _MOST_ITEMS)
    is_scaled = (
        is_wide and 2 * values.fractions.sum() < np.count_nonzero(values.weights) * n_columns
    )
    counts = judged & (values.lowest >= 0) & (values.whole | is_scaled) & ~ordered
    if has_yes_no or source.labels:
        counts &= ~values.binary
    evidence, places = None, np.flatnonzero(counts)
    if len(places) and np.isfinite(values.highest[places]).all():
        evidence = CountEvidence.of(cells.take_columns(places), values.weights)
    are_counts = len(places) > 0 and (presumes_counts or evidence is None or evidence.are_counts)
    if are_counts and counts[judged | labelled].all():
        is_loose = learns_prior and evidence is not None and evidence.is_overdispersed
        family, why = NegativeBinomial() if is_loose else Poisson(), _why(evidence, is_loose)
        return of_one_family(family, f"A {family.name.replace('_', ' ')} model of counts{why}.")

    if learns_prior:
        ordered |= sure
    binary, ordered = values.binary, ordered & ~values.binary
    # Beside more than a few measurements, the link model gives PCA's axes no better, and slowly.
    n_judged, n_answers = (judged | labelled).sum(), (binary | ordered | labelled).sum()
    n_alike = max(ordered.sum(), are_counts * len(places))
    has_factors = 2 * n_alike > n_judged or n_answers > _SHARE_OF_ANSWERS * n_judged
    why = _why(evidence) * bool(counts[judged].all() and not source.labels)
    if allows_pca and not has_factors and _has_closed_form(source, values):
        groups = _groups((Gaussian("per_column"), ~labelled), (Categorical(), labelled))
        reason = f"PCA of the standardised columns, as the table holds measurements{why}."
        return Choice(groups, constant, reason, is_pca=True)
    counts = values.whole & (values.lowest >= 0) & (values.means > 0) & ~ordered & ~binary
    if counts.any():
        counts &= _has_zeros_or_a_tail(cells, values, learns_prior)
    measured = ~(labelled | binary | counts | ordered)
    if measured.all() and not learns_prior and _has_like_spreads(cells, values):
        return Choice([(Gaussian(), np.arange(n_columns))], constant)
    groups = _groups(
        (Gaussian("per_column"), measured),
        (Bernoulli(), binary),
        (NegativeBinomial("per_column"), counts),
        (Categorical(), labelled & ~ordered),
        (Ordinal(), ordered),
    )
    why = ", as most columns are answers, labels or counts" if has_factors else why
    return Choice(groups, constant, f"Factor analysis{why}.")


def _groups(*masks: Group) -> list[Group]:
    return [(family, np.flatnonzero(chosen)) for family, chosen in masks if chosen.any()]


def _why(evidence: CountEvidence | None, with_poisson: bool = False) -> str:
    return "" if evidence is None else f": {evidence.described(with_poisson=with_poisson)}"


def _bounded_family(values: _Values, judged: Array) -> tuple[Family | None, bool]:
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
    is_capped = largest <= _MOST_GUESSED_TRIALS and observed @ pdtrc(largest, means) >= 10
    if is_capped and (largest == 2 or not has_yes_no):
        return Binomial(int(np.ceil(largest))), has_yes_no
    return None, has_yes_no


def _has_closed_form(source: Source, values: _Values) -> bool:
    """A wide table's covariance is too large to fill more than a few gaps with."""
    n_levels = sum(max(labels.nunique(), 1) - 1 for labels in source.labels.values())
    if source.cells.shape[1] + n_levels <= sizes.MAX_COVARIANCE_COLUMNS:
        return True
    return not source.labels and values.observed.mean() >= 0.99 * values.weights.sum()


def _has_zeros_or_a_tail(cells: Cells, values: _Values, learns_prior: bool) -> Array:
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


def _has_like_spreads(cells: Cells, values: _Values) -> bool:
    """Unit variance is plain PCA, but a ridge would erase tiny columns and huge ones rule."""
    spreads = np.sqrt(column_moments(cells, values.weights)[1])
    spreads = spreads[spreads > 1e-12 * np.abs(values.means)]
    return not len(spreads) or spreads.min() >= max(0.1, spreads.max() / 100)


def _ordered_columns(source: Source, values: _Values, is_capped: bool) -> tuple[Array, Array]:
    """Returns the columns that are ordered answers, and the ratings that are unless all count."""
    ordered, (sure, few) = np.zeros(source.cells.shape[1], bool), _rating_scales(source, values)
    for place, labels in source.labels.items():
        ordered[place] = 1 < len(order_of(labels) or ()) <= MOST_LEVELS
    if is_capped and few.any():
        return ~ordered, sure
    if 2 * (sure | ordered).sum() > len(ordered):  # a questionnaire, with its lopsided items
        return ordered | few, sure
    return ordered, sure


def _rating_scales(source: Source, values: _Values) -> tuple[Array, Array]:
    """Returns the columns that surely are ratings, and all of whole numbers in a short range."""
    cells, lowest, highest, n_columns = source.cells, values.lowest, values.highest, source.shape[1]
    if n_columns > _MOST_ITEMS or cells.is_on_gpu:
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
