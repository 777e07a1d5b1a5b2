"""What ``anypca fit`` does for a table of few columns, as a factor analyst expects it."""

from typing import Any

import numpy as np
import pandas as pd

from anypca._base.summary import ExtraTable
from anypca._data.answers import order_of
from anypca._data.choose_family import choose_families
from anypca._data.columns import with_ranks
from anypca._data.source import any_source
from anypca._io.dataset import Dataset
from anypca._io.write import component_names
from anypca._numerics.parallel_analysis import ParallelAnalysis, parallel_analysis
from anypca._types import Array

MOST_COLUMNS = 200
_MOST_COVARIANCES = 50_000_000


def is_narrow_table(dataset: Dataset) -> bool:
    return (
        dataset._places is not None and not dataset._is_text and dataset.X.shape[1] <= MOST_COLUMNS
    )


def is_questionnaire(dataset: Dataset, family: Any) -> bool:
    """Whether most of its columns are ordered answers."""
    if not is_narrow_table(dataset):
        return False
    source = any_source(dataset.X)
    groups = choose_families(family, source, np.ones(len(dataset.X)), by_shape=True)
    return 2 * sum(len(places) for own, places in groups if own._takes_order) > dataset.X.shape[1]


def count_factors(dataset: Dataset, covariates: pd.DataFrame | None) -> ParallelAnalysis | None:
    """From the columns that have an order, if there are three."""
    source = any_source(dataset.X)
    orders = {place: order for place, own in source.labels.items() if (order := order_of(own))}
    values = with_ranks(source, orders).cells.matrix
    if (np.fmin.reduce(values) < np.fmax.reduce(values)).sum() < 3:
        return None
    effects = None if covariates is None else pd.get_dummies(covariates).to_numpy(float)
    return parallel_analysis(values, effects)


def factor_tables(model: Any, X: Any, covariates: dict[str, Any]) -> dict[str, ExtraTable]:
    names, factors = model._file_names(), component_names(len(model.components_))
    loadings = np.column_stack([model.standardized_loadings_.T, model.communalities_])
    tables = {
        "standardized_loadings": ExtraTable(loadings, [*factors, "communality"], names),
        "factor_correlations": ExtraTable(model.factor_correlations_, factors, factors),
    }
    if len(X) * len(factors) ** 2 <= _MOST_COVARIANCES:
        tables["standard_errors"] = ExtraTable(model.standard_errors(X, **covariates), factors)
    if thresholds := _thresholds(model):
        table = pd.DataFrame(thresholds.values()).replace(np.inf, np.nan).to_numpy(float)
        headings = component_names(table.shape[1], "threshold")
        tables["thresholds"] = ExtraTable(table, headings, list(thresholds))
    return tables


def _thresholds(model: Any) -> dict[str, Array]:
    """With the intercepts taken in, as item response theory gives them."""
    names = model._loading_names(model._file_names())
    found: dict[str, Array] = {}
    for family, places in model._design.columns.placed():
        if family._takes_order and family.thresholds.size:
            own = family.thresholds - model.intercept_[places, None]
            found |= dict(zip((names[place] for place in places), own, strict=True))
    return found
