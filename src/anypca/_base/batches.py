"""Scores from which the batches' effects are gone, for the fitted rows and for later ones."""

from collections.abc import Mapping
from dataclasses import replace
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

from anypca._base.link_model import LinkModel
from anypca._base.method import Method
from anypca._data.cells import as_cells
from anypca._data.centred import dense
from anypca._data.source import Source
from anypca._notice import notify, recorded
from anypca._numerics.batch_alignment import Clusters, find_shifts
from anypca._types import Array

_NEW_BATCH = "(new)"
_SAMPLED_CELLS, _NUMBERS_AT_ONCE = 2000, 1 << 24
# A gene is set aside where a new batch has over twice, or under half, of what the model expects.
_MOST_RATIO, _PRIOR_COUNT, _MOST_SHARE_SET_ASIDE = 2.0, 10.0, 0.5
_LEAST_MISFIT = 1.5  # the median gene's chi-square, which is 0.45 by chance


def batch_labels(cells: Any, name: str) -> "pd.Series[Any]":
    """Returns the cells as text, so that 0, 1 and 2 are labels, and the same in any file."""
    labels = pd.Series(np.asarray(cells, object))
    if (is_gap := labels.isna() | (labels == "")).any():
        raise ValueError(f"{is_gap.sum():,} row(s) have no batch in column {name!r}.")
    coded = labels.astype("category")
    spelt = [str(label).removesuffix(".0") for label in coded.cat.categories]
    return pd.Series(np.array(spelt, object)[coded.cat.codes], name=name).astype("category")


def takes_covariates(model: Method) -> bool:
    return model._takes_covariates and "covariates" in signature(model.fit).parameters


def fit_arguments(
    model: Method, covariates: pd.DataFrame | None, batches: "pd.Series[Any] | None" = None
) -> dict[str, Any]:
    """Returns the argument ``covariates``, if there are any.

    The batches join them, so that their effect on each column is left out before any aligning.
    """
    if batches is not None and takes_covariates(model):
        others = pd.DataFrame() if covariates is None else covariates.reset_index(drop=True)
        covariates = others.assign(**{str(batches.name): batches})
    return {} if covariates is None else {"covariates": covariates}


def covariate_names(reading: Mapping[str, Any]) -> list[str]:
    """Returns the columns that a model's reading names as its covariates."""
    return [name for name in reading.get("covariates", "").split("\n") if name]


def align(model: Method, scores: Array, batches: "pd.Series[Any] | None") -> Array:
    """Returns the scores less any batches' effects, and leaves in the model what `placed` needs."""
    codes = np.zeros(len(scores), int) if batches is None else batches.cat.codes.to_numpy(int)
    clusters, shifts = find_shifts(scores, codes, np.random.RandomState(0))
    model._alignment = {
        "column": None if batches is None else batches.name,
        "batches": [] if batches is None else batches.cat.categories.tolist(),
        "clusters": clusters.state(),
        "shifts": shifts,
    }
    aligned = np.empty_like(scores)
    for code, shift in enumerate(shifts):
        aligned[codes == code] = clusters.aligned(scores[codes == code], shift)
    return aligned


def batch_column(model: Method) -> str | None:
    return model._alignment["column"] if model._alignment else None


def placed(
    model: Method,
    source: Source,
    batches: "pd.Series[Any] | None",
    covariates: pd.DataFrame | None,
) -> Array:
    """Scores new rows. A known batch is moved as in the fit, and rows without one are a new one."""
    kept, column = model._alignment, batch_column(model)
    if batches is None:
        if column is not None:
            notify(f"There is no column {column!r}, so all these rows are taken as one new batch.")
        batches = batch_labels([_NEW_BATCH] * source.cells.shape[0], "batch")
    if column is not None:
        covariates = fit_arguments(model, covariates, batches.rename(column)).get("covariates")
    if not kept:
        return _scored(model, source, covariates)
    if isinstance(model, LinkModel):
        with recorded():  # checked before they are parted, so that an error names the right row
            model._rows(source, None, covariates)
    clusters = Clusters(**kept["clusters"])
    scores = np.empty((len(batches), len(model.components_)))
    for batch in batches.unique():
        rows = np.flatnonzero(batches == batch)
        part = source.take_rows(rows) if len(rows) < len(batches) else source
        terms = None if covariates is None else covariates.iloc[rows]
        if batch in kept["batches"]:
            unaligned = _scored(model, part, terms)
            shifts = kept["shifts"][kept["batches"].index(batch)]
        else:
            with recorded() as warnings:
                differs, upset = _changes(model, part, terms)
                unaligned = _scored(model, part, terms, upset)
            for warning in warnings:
                if not warning.startswith(f"Column {column!r}: ignored"):  # it is a new level
                    notify(warning)
            informative = unaligned[unaligned.any(axis=1)] if unaligned.any() else unaligned
            shifts = differs * clusters.shifts_of_new_batch(informative)
        scores[rows] = clusters.aligned(unaligned, shifts)
    return scores


def _arguments(covariates: pd.DataFrame | None, rows: Array) -> dict[str, Any]:
    return {} if covariates is None else {"covariates": covariates.iloc[rows]}


def _changes(model: Method, source: Source, covariates: pd.DataFrame | None) -> tuple[bool, Array]:
    """Whether a batch differs at all, and the counts that it has changed so much as to mislead.

    Cells of one type lie off their clusters' means too, so their scores alone are no evidence.
    """
    n_rows, n_columns = source.cells.shape
    are_counts = getattr(model, "family_", None) in ("poisson", "negative_binomial")
    if not (are_counts and isinstance(model, LinkModel) and model._takes_gaps):
        return True, np.zeros(0, int)
    most = min(_SAMPLED_CELLS, 1 + _NUMBERS_AT_ONCE // n_columns)
    rows = np.arange(0, n_rows, 1 + n_rows // most)
    counts = _dense_rows(source, rows)
    means = model.reconstruct(
        replace(source, cells=as_cells(counts)), **_arguments(covariates, rows)
    )
    found, expected = counts.sum(axis=0) + _PRIOR_COUNT, np.sum(means, axis=0) + _PRIOR_COUNT
    is_telling = np.isfinite(found) & (found + expected > 3 * _PRIOR_COUNT)
    misfits = ((found - expected) ** 2 / (expected - _PRIOR_COUNT + 1))[is_telling]
    if not is_telling.any() or np.median(misfits) < _LEAST_MISFIT:
        return False, np.zeros(0, int)
    distances = np.nan_to_num(np.abs(np.log(found / expected)))
    limit = max(np.log(_MOST_RATIO), np.quantile(distances, 1 - _MOST_SHARE_SET_ASIDE))
    return True, np.flatnonzero(distances > limit)


def _dense_rows(source: Source, rows: Array) -> Array:
    return source.cells.take_rows(rows).map_rows(lambda part: dense(part.matrix).astype(np.float32))


def _scored(
    model: Method, source: Source, covariates: pd.DataFrame | None, unused: Any = ()
) -> Array:
    n_rows = source.cells.shape[0]
    if not len(unused):
        return np.asarray(model.transform(source, **_arguments(covariates, np.arange(n_rows))))

    scores, n_parts = [], 1 + np.prod(source.shape) // _NUMBERS_AT_ONCE
    for rows in np.array_split(np.arange(n_rows), n_parts):
        counts = _dense_rows(source, rows)
        counts[:, unused] = np.nan
        part = replace(source, cells=as_cells(counts))
        scores.append(model.transform(part, **_arguments(covariates, rows)))
    return np.concatenate(scores)
