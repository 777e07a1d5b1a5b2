"""Each factor's omega, and how well the factors reproduce a questionnaire's correlations."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from anypca._data.covariates import whitening
from anypca._data.source import Source
from anypca._interface.model import Model
from anypca._numerics.polychoric import latent_correlations
from anypca._types import Array
from anypca.families import Binomial, Ordinal, Probit

SALIENT = 0.3  # a standardised loading that counts
_LEAST_ITEMS = 3  # fewer do not determine one factor
_LEAST_LEFT = 0.05  # of a column's variance: with less, it only repeats a covariate
_N_RESIDUALS = 5
_MOST_CELLS = 10_000_000


@dataclass(frozen=True)
class Reliability:
    omegas: Array  # NaN for a component that is weak or zero, or has too few items
    items: list[list[str]]  # those counted in each component
    rmsr: float  # NaN if no two columns have a correlation
    largest_residuals: list[tuple[str, str, float]]  # observed less fitted, the largest size first


def reliability(
    model: Model, source: Source, weights: Array | None, covariates: pd.DataFrame | None
) -> Reliability:
    """Takes the rows as the fit saw them. docs/guides/surveys.md has the definitions."""
    places, observed = _correlations(model, source, weights, covariates)
    fit, names = model.estimator, np.array(model.column_names(), dtype=object)[places].astype(str)
    # Weak components are only there to be drawn, and take no part in what the model predicts.
    is_strong = np.arange(len(fit.components_)) < model.n_strong
    loadings = fit.standardized_loadings_.T[places] * is_strong
    fitted = loadings @ fit.factor_correlations_ @ loadings.T

    sizes = np.abs(loadings)
    owners = np.where(sizes.max(axis=1) >= SALIENT, sizes.argmax(axis=1), -1)
    scales = [owners == component for component in range(len(is_strong))]
    filled = np.where(np.isnan(observed), fitted, observed)

    first, second = np.nonzero(np.triu(~np.isnan(observed), 1))
    residuals = (observed - fitted)[first, second]
    return Reliability(
        np.array([_omega(filled[np.ix_(own, own)]) for own in scales]),
        [names[own].tolist() for own in scales],
        float(np.sqrt(np.mean(residuals**2))) if len(residuals) else np.nan,
        [
            (str(names[first[pair]]), str(names[second[pair]]), float(residuals[pair]))
            for pair in np.argsort(-np.abs(residuals), kind="stable")[:_N_RESIDUALS]
        ],
    )


def _correlations(
    model: Model, source: Source, weights: Array | None, covariates: pd.DataFrame | None
) -> tuple[Array, Array]:
    """The places of the columns that have an order, and their correlations given the covariates."""
    design, n_rows = model.estimator._design, source.shape[0]
    columns, weights = design.columns, np.ones(n_rows) if weights is None else weights
    table = columns.table(source)
    rows = table.spread_rows(_MOST_CELLS // table.shape[1], weights)
    weights = weights[rows] / weights[rows].mean()
    # Two labels are a yes/no item, for whose loadings the last one is positive. More have no order.
    widths = np.bincount(columns.inputs)
    places = np.flatnonzero(widths <= 2)
    kept = widths.cumsum()[places] - 1
    is_ordered = columns.is_level | (
        columns.per_column(lambda family, _: isinstance(family, Ordinal | Binomial | Probit)) > 0
    )
    terms = design.covariates.terms(covariates, n_rows)[rows]
    terms = terms @ whitening(terms, weights)[:, 1:]
    joint = latent_correlations(
        np.hstack([table.take_rows(rows).dense()[:, kept], terms]),
        np.pad(is_ordered[kept], (0, terms.shape[1])),
        weights,
    )
    # The terms are uncorrelated, so their effects add up.
    effects = np.nan_to_num(joint[: len(kept), len(kept) :])
    partial = joint[: len(kept), : len(kept)] - effects @ effects.T
    deviations = np.sqrt(np.where(partial.diagonal() > _LEAST_LEFT, partial.diagonal(), np.nan))
    return places, (partial / np.outer(deviations, deviations)).clip(-1, 1)


def _omega(correlations: Array) -> float:
    """McDonald's omega total, from one factor fitted to these items by least squares (minres)."""
    if len(correlations) < _LEAST_ITEMS:
        return np.nan
    reduced = correlations.copy()
    for _ in range(1000):
        sizes, axes = np.linalg.eigh(reduced)
        communalities = np.minimum(sizes[-1] * axes[:, -1] ** 2, 1)
        if np.abs(communalities - reduced.diagonal()).max() < 1e-6:
            break
        np.fill_diagonal(reduced, communalities)
    keys = np.where(axes[:, -1] < 0, -1, 1)  # a reversed item is turned round before it is added
    return float(1 - (1 - communalities).sum() / (keys @ correlations @ keys))
