"""From the ``family`` argument, and its "auto", to groups of columns with a family each."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from anypca._data.columns import Group
from anypca._data.source import Source
from anypca._factors.plan import sizes
from anypca._factors.plan.column_values import (
    MOST_ITEMS,
    ColumnValues,
    bounded_family,
    has_like_spreads,
    has_zeros_or_a_tail,
    ordered_columns,
)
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

_ROWS_FOR_A_CONSTANT = 4
_SHARE_OF_ANSWERS = 0.9


class Choice(NamedTuple):
    groups: list[Group]  # a family's parameters may still be words, such as "max"
    constant: Array  # the columns that a guess sets aside
    reason: str = ""
    is_pca: bool = False


NO_GUESS = Choice([], np.zeros(0, bool))


def choose_families(
    choice: Any,
    source: Source,
    weights: Array,
    *,
    learns_prior: bool = False,
    may_disperse: bool = False,
    allows_pca: bool = False,
    presumes_counts: bool = False,
) -> Choice:
    """``presumes_counts`` takes whole numbers for counts, as for rows that are given a size."""
    n_columns = source.cells.shape[1]
    if is_auto(choice):
        with np.errstate(all="ignore"):  # infinity gets its error once there is a family to name
            values = ColumnValues.of(source, weights)
            return _guess(source, values, learns_prior, may_disperse, allows_pca, presumes_counts)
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


def _guess(
    source: Source,
    values: ColumnValues,
    learns_prior: bool,
    may_disperse: bool,
    allows_pca: bool,
    presumes_counts: bool,
) -> Choice:
    """Gives one family to a matrix of one kind, and else one per column (docs/default.md)."""
    cells, (n_rows, n_columns) = source.cells, source.cells.shape
    labelled = np.isin(np.arange(n_columns), list(source.labels))
    # With so few rows, a column may be constant by chance.
    constant = (values.lowest == values.highest) & (learns_prior and n_rows >= _ROWS_FOR_A_CONSTANT)
    judged = (values.lowest <= values.highest) & ~constant

    def of_one_family(family: Family, reason: str) -> Choice:
        is_odd = constant & (family != "ordinal" and ~family.in_support(values.lowest))
        return Choice(_groups((family, ~is_odd), (Gaussian(), is_odd)), constant, reason)

    bounded, has_yes_no = bounded_family(values, judged)
    bounded = None if source.labels else bounded
    ordered = np.zeros(n_columns, bool)
    if learns_prior and bounded not in (Bernoulli(), Binomial(2)):  # such as genotypes
        ordered, sure = ordered_columns(source, values, isinstance(bounded, Binomial))
        if ordered[judged | labelled].all() and ordered.any():
            return of_one_family(Ordinal(), "Factor analysis, as all columns are ordered answers.")
    if bounded is not None:
        return of_one_family(bounded, f"A {bounded} model, as the values have a clear ceiling.")

    # Weights of words and estimates of genes' counts have fractions, but also many zeros.
    is_wide = n_columns > min(n_rows, MOST_ITEMS)
    is_scaled = is_wide and values.fractions.mean() < np.count_nonzero(values.weights) / 2
    counts = judged & (values.lowest >= 0) & (values.whole | is_scaled) & ~ordered
    if has_yes_no or source.labels:
        counts &= ~values.binary
    evidence, places = None, np.flatnonzero(counts)
    if len(places) and np.isfinite(values.highest[places]).all():
        evidence = CountEvidence.of(cells.take_columns(places), values.weights)
    # Whoever asks for a ridge or another method by name is likelier to have counts.
    behave = presumes_counts or evidence is None or evidence.are_counts(wins_ties=not learns_prior)
    are_counts = len(places) > 0 and behave
    if are_counts and counts[judged | labelled].all():
        is_loose = (learns_prior or may_disperse) and bool(evidence and evidence.is_overdispersed)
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
        counts &= has_zeros_or_a_tail(cells, values, learns_prior)
    measured = ~(labelled | binary | counts | ordered)
    if measured.all() and not learns_prior and has_like_spreads(cells, values):
        return Choice([(Gaussian(), np.arange(n_columns))], constant)
    groups = _groups(
        (Gaussian("per_column"), measured),
        (Bernoulli(), binary),
        (NegativeBinomial("per_column"), counts),
        (Categorical(), labelled & ~ordered),
        (Ordinal(), ordered),
    )
    if has_factors:
        why = ", as most columns are answers, labels or counts"
    elif allows_pca:
        why = ", as the table is too wide for PCA with its gaps or labels"
    return Choice(groups, constant, f"Factor analysis{why}.")


def _groups(*masks: Group) -> list[Group]:
    return [(family, np.flatnonzero(chosen)) for family, chosen in masks if chosen.any()]


def _why(evidence: CountEvidence | None, with_poisson: bool = False) -> str:
    return "" if evidence is None else f": {evidence.described(with_poisson=with_poisson)}"


def _has_closed_form(source: Source, values: ColumnValues) -> bool:
    """A wide table's covariance is too large to fill more than a few gaps with."""
    n_levels = sum(max(labels.nunique(), 1) - 1 for labels in source.labels.values())
    if source.cells.shape[1] + n_levels <= sizes.MAX_COVARIANCE_COLUMNS:
        return True
    return not source.labels and values.observed.mean() >= 0.99 * values.weights.sum()
