"""Least-squares effects of covariates on shares, with intervals that allow for clusters."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from anypca._data.dates import are_dates, parse_dates
from anypca._data.frames import as_pandas
from anypca._data.levels import are_codes, find_levels, level_codes
from anypca._notice import notify, some
from anypca._types import Array

_MOST_TERMS = 250  # the degrees of freedom cost documents x terms³
_YEAR = pd.Timedelta(days=365.25)


def adjusted_effects(shares: Array, covariates: Any, cluster: Any = None) -> pd.DataFrame:
    """How each column of ``shares`` moves with each covariate, given the others.

    ``low`` and ``high`` bound a 95% interval, and are NaN for a term that rests on one cluster.
    ``attrs["references"]`` gives, for each column of labels, the level it is compared with.
    """
    columns, clusters, rows = _complete_rows(shares, covariates, cluster)
    design, terms, owners, references = _code(columns, clusters)
    basis, to_terms = _decompose(design, owners)
    results = _regress(shares, rows, basis, to_terms, clusters)
    table = pd.DataFrame(results.reshape(-1, 3), columns=["estimate", "low", "high"])
    table.insert(0, "component", np.arange(shares.shape[1]).repeat(len(terms)))
    table.insert(1, "term", pd.Series(terms * shares.shape[1], dtype=object))
    table.attrs["references"] = references
    return table


def check_same_order(*given: Any) -> None:
    """Rows are matched by position, which is seldom meant where one index is another shuffled."""
    indexes = [one.index for one in given if isinstance(one, pd.Series | pd.DataFrame)]
    for index in indexes[1:]:
        if not index.equals(indexes[0]) and index.sort_values().equals(indexes[0].sort_values()):
            raise ValueError(
                "The documents, covariates and cluster have one index in different orders. Put "
                "them in one order, or reset the indexes if they already match by position."
            )


def _named_columns(covariates: Any) -> dict[Any, Any]:
    if isinstance(covariates, Mapping):
        return dict(covariates)
    frame = pd.DataFrame(as_pandas(covariates))
    if repeated := frame.columns[frame.columns.duplicated()].tolist():
        raise ValueError(f"covariates has more than one column named {some(repeated)}.")
    return dict(frame.items())


def _by_position(values: Any, name: str, n_rows: int) -> "pd.Series[Any]":
    column = pd.Series(as_pandas(values)).reset_index(drop=True).infer_objects()
    if len(column) != n_rows:
        raise ValueError(f"{name} has {len(column):,} rows, but there are {n_rows:,} documents.")
    return column


def _complete_rows(
    shares: Array, covariates: Any, cluster: Any
) -> tuple[dict[Any, Any], Array, Array]:
    """The columns and the clusters, numbered from 0, of the usable rows; and a mask of those."""
    n_rows, given = len(shares), _named_columns(covariates)
    if cluster is None:
        cluster = np.arange(n_rows)
    elif isinstance(cluster, Hashable) and cluster in given:
        cluster = given.pop(cluster)
    elif not pd.api.types.is_list_like(cluster):
        raise ValueError(
            f"cluster={cluster!r} is not among the covariates ({some(list(given))}). "
            "Name one of them, or give one label per document."
        )
    if not given:
        raise ValueError("covariates needs at least one column, not counting the cluster.")
    columns = {name: _by_position(own, "covariates", n_rows) for name, own in given.items()}
    cluster = _by_position(cluster, "cluster", n_rows)
    has_shares = shares.any(axis=1)
    complete = np.all([own.notna() for own in [cluster, *columns.values()]], axis=0)
    if n_gaps := np.count_nonzero(has_shares & ~complete):
        notify(f"Left out {n_gaps:,} document(s) with a gap in the covariates or the cluster.")
    rows = has_shares & complete
    if rows.sum() < 2:
        raise ValueError("Fewer than two documents have both shares and all the covariates.")
    clusters = pd.factorize(cluster[rows])[0]
    if not clusters.any():
        raise ValueError("All the documents are in one cluster, and intervals need several.")
    return {name: own[rows] for name, own in columns.items()}, clusters, rows


def _as_numbers(column: "pd.Series[Any]") -> Array | None:
    """None for a column of labels, or of their codes."""
    if are_codes(column):
        return None
    held = pd.api.types.infer_dtype(column)
    if held == "period":
        column = column.dt.to_timestamp()
    if held == "string" and are_dates(column.unique().tolist()):
        days = pd.Series(parse_dates(column, column.name))
        column, held = (column, held) if days.hasnans else (days, "date")
    if held in ("datetime64", "datetime", "date", "period"):
        dates = pd.to_datetime(column, utc=True)
        return ((dates - dates.min()) / _YEAR).to_numpy(np.float64)
    if held in ("integer", "floating", "mixed-integer-float", "boolean", "decimal"):
        return column.to_numpy(np.float64)
    return None


def _code(
    columns: dict[Any, Any], clusters: Array
) -> tuple[Array, list[Any], list[Any], dict[Any, Any]]:
    """The design, each term's name, the column that each term comes from, and the references."""
    parts, terms, references = [], [], {}
    owners: list[Any] = []
    for name, column in columns.items():
        if column.nunique() == 1:
            raise ValueError(f"Column {name!r} is constant in the documents used. Drop it.")
        if (numbers := _as_numbers(column)) is not None:
            if not np.isfinite(numbers).all():
                raise ValueError(f"Column {name!r} of the covariates holds an infinite value.")
            parts.append(numbers)
            terms.append(name)
        else:
            levels = find_levels(column, name)
            codes = level_codes(column, levels, name)
            # A reference that lies in one cluster would leave every comparison without an interval.
            support = np.bincount(codes) * (pd.Series(clusters).groupby(codes).nunique() > 1)
            reference = 0 if column.dtype == "category" else int(support.argmax())
            references[name] = levels[reference]
            others = [place for place in range(len(levels)) if place != reference]
            parts += [codes == place for place in others]
            terms += [f"{name}={levels[place]}" for place in others]
        owners += [name] * (len(terms) - len(owners))
        if len(terms) > (most := min(_MOST_TERMS, len(clusters) - 2)):
            raise ValueError(
                f"Column {name!r} brings the terms to {len(terms):,}, and the limit for "
                f"{len(clusters):,} documents is {most}. Drop a column, or give one with many "
                "labels as cluster=."
            )
    return np.array(parts, dtype=np.float64).T, terms, owners, references


def _decompose(design: Array, owners: list[Any]) -> tuple[Array, Array]:
    """An orthonormal basis of the design and an intercept, and the map from it to the terms."""
    design -= design.mean(axis=0)
    scales = np.linalg.norm(design, axis=0)
    design /= scales
    basis, singular, axes = np.linalg.svd(design, full_matrices=False)
    tied = np.flatnonzero(np.linalg.norm(axes[singular < 1e-7], axis=0) > 1e-5)
    if tied.size:
        raise ValueError(
            f"The effects of {some(list(dict.fromkeys(owners[j] for j in tied)))} cannot be told "
            "apart, because these columns are collinear. Drop one, or, if it groups the documents "
            "as an author does, give it as cluster= instead."
        )
    intercept = np.full(len(basis), len(basis) ** -0.5)
    to_terms = np.vstack([np.zeros(len(owners)), axes / singular[:, None] / scales])
    return np.column_stack([intercept, basis]), to_terms


def _corrected_weights(basis: Array, to_terms: Array, clusters: Array) -> tuple[Array, Array]:
    """Each document's weight in each term, enlarged for its cluster's leverage (CR2).

    Also says which terms have a part that one cluster fits exactly, leaving no residual to show
    its error. Thin SVDs stand in for the inverse root of a matrix of cluster size squared.
    """
    weights, unseen = np.empty((len(basis), to_terms.shape[1])), np.zeros(to_terms.shape[1])
    sizes = np.bincount(clusters)[clusters]
    order = np.lexsort((clusters, sizes))
    for rows in np.split(order, np.flatnonzero(np.diff(sizes[order])) + 1):
        rows = rows.reshape(-1, sizes[rows[0]])
        left, singular, axes = np.linalg.svd(basis[rows], full_matrices=False)
        loads, slack = axes @ to_terms, 1 - singular**2
        exact = slack < 1e-6
        unseen += (loads[exact] ** 2).sum(axis=0)
        gains = singular / np.sqrt(np.where(exact, np.inf, slack))
        weights[rows] = left @ (gains[..., None] * loads)
    return weights, unseen > 1e-10 * (to_terms**2).sum(axis=0)


def _degrees_of_freedom(weights: Array, basis: Array, members: Any) -> float:
    """Bell and McCaffrey's, from the traces of a clusters x clusters matrix that is not formed."""
    own, fitted = members @ weights**2, members.multiply(weights) @ basis
    shared = np.einsum("gp,gp->g", fitted, fitted)
    squares = own @ (own - 2 * shared) + ((fitted.T @ fitted) ** 2).sum()
    return (own - shared).sum() ** 2 / squares


def _regress(shares: Array, rows: Array, basis: Array, to_terms: Array, clusters: Array) -> Array:
    """Themes x terms x (estimate, low, high).

    A small group usually lacks a theme's few large shares, so its mean and its spread are low
    together, and a symmetric interval misses up to one time in four. As in Wilson's interval for
    a proportion, the variance is instead taken at each candidate effect: it grows with the effect
    at the rate of the estimate's third cumulant over its second.
    """
    members = sparse.csr_array((np.ones(len(clusters)), (clusters, np.arange(len(clusters)))))
    sizes = np.bincount(clusters)
    weights, unseen = _corrected_weights(basis, to_terms, clusters)
    freedom = np.full(len(unseen), np.nan)
    for term in np.flatnonzero(~unseen):
        freedom[term] = _degrees_of_freedom(weights[:, term], basis, members)
    critical = special.stdtrit(freedom, 0.975)
    plain_weights = basis @ to_terms
    within, between = _power_sums(plain_weights), _power_sums(members @ plain_weights)
    results = np.empty((shares.shape[1], len(unseen), 3))
    for theme in range(shares.shape[1]):  # in turn, so that the shares are never copied whole
        values = shares[:, theme][rows].astype(np.float64)
        values -= values[0]  # a constant share then has an effect of exactly 0
        coordinates = values @ basis
        estimate, residuals = coordinates @ to_terms, values - basis @ coordinates
        totals = members @ (weights * residuals[:, None])
        variance = np.einsum("gt,gt->t", totals, totals)
        # The moments are pooled, because a small group cannot show its own skew.
        means = members @ residuals / sizes
        second, third = between * _power_sums(means[:, None]) / len(means) + within * _power_sums(
            (residuals - means[clusters])[:, None]
        ) / len(residuals)
        growth = np.divide(third, second, out=np.zeros_like(third), where=second > 0)
        shift = special.ndtri(0.975) ** 2 * growth / 2
        reach = np.sqrt(shift**2 + critical**2 * variance)
        results[theme] = np.transpose(
            [estimate, estimate + shift - reach, estimate + shift + reach]
        )
    return results


def _power_sums(values: Array) -> Array:
    """Each column's sum of squares, above its sum of cubes."""
    squares = values**2
    return np.array([squares.sum(axis=0), np.einsum("ij,ij->j", squares, values)])
