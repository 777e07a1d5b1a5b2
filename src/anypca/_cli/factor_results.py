"""What ``anypca fit`` does for a table of few columns, as a factor analyst expects it."""

from typing import Any

import numpy as np
import pandas as pd

from anypca._base.summary import ExtraTable
from anypca._data.answers import order_of
from anypca._data.columns import with_ranks
from anypca._data.source import Source, any_source
from anypca._interface.data import Input
from anypca._interface.model import Model
from anypca._io.write import component_names
from anypca._numerics.parallel_analysis import ParallelAnalysis, parallel_analysis
from anypca._report.fit.columns import ColumnStatistics

_MOST_COVARIANCES = 50_000_000


def count_factors(dataset: Input, covariates: pd.DataFrame | None) -> ParallelAnalysis | None:
    """Returns the parallel analysis of the columns that have an order, if there are three."""
    source = any_source(dataset.X)
    orders = {j: order for j, labels in source.labels.items() if (order := order_of(labels))}
    values = with_ranks(source, orders).cells.matrix
    if (np.fmin.reduce(values) < np.fmax.reduce(values)).sum() < 3:
        return None
    effects = None if covariates is None else pd.get_dummies(covariates).to_numpy(float)
    return parallel_analysis(values, effects)


def contributions(model: Model, columns: ColumnStatistics) -> ExtraTable:
    rank = columns.loadings.shape[1]
    headings = [*component_names(rank, "contribution"), *component_names(rank, "quality")]
    values = np.hstack([columns.contributions, columns.qualities])
    return ExtraTable(values, headings, model.column_names())


def factor_tables(
    model: Model, source: Source, covariates: dict[str, Any]
) -> dict[str, ExtraTable]:
    fit, names = model.estimator, model.column_names()
    factors = component_names(len(fit.components_))
    loadings = np.column_stack([fit.standardized_loadings_.T, fit.communalities_])
    tables = {
        "standardized_loadings": ExtraTable(loadings, [*factors, "communality"], names),
        "factor_correlations": ExtraTable(fit.factor_correlations_, factors, factors),
    }
    if source.shape[0] * len(factors) ** 2 <= _MOST_COVARIANCES:
        tables["standard_errors"] = ExtraTable(fit.standard_errors(source, **covariates), factors)
    if thresholds := model.thresholds():
        table = pd.DataFrame(thresholds.values()).replace(np.inf, np.nan).to_numpy(float)
        headings = component_names(table.shape[1], "threshold")
        tables["thresholds"] = ExtraTable(table, headings, list(thresholds))
    return tables
