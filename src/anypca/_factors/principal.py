"""PCA of the standardised columns, in closed form, as a link model.

A label counts as in the factor analysis of mixed data (Pagès, 2004): each level's indicator is
divided by the root of its share. The axes are exactly PCA's. Each is then shrunk by its share of
noise, which changes only its scale.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from anypca._data.cells import Cells, gathered
from anypca._data.centred import Centred, PartitionedCentred
from anypca._data.design import Design
from anypca._data.family_parameters import column_moments
from anypca._data.table import Table
from anypca._factors.covariance import Diagonal, PointMass
from anypca._factors.learnt.weak import weak_share
from anypca._factors.null_model import Solution
from anypca._factors.plan.sizes import MAX_COVARIANCE_COLUMNS, MAX_NARROW_COLUMNS
from anypca._factors.prepared import Prepared
from anypca._factors.scoring import Projection, Scoring
from anypca._factors.standardised_loadings import FactorScales
from anypca._numerics.gaussian.covariance import Normal, effective_rows
from anypca._numerics.gaussian.noise import noise_edge
from anypca._numerics.loop import Trace
from anypca._numerics.principal_axes import majority_signs
from anypca._numerics.svd import leading_axes
from anypca._types import Array
from anypca.families import Gaussian

_SAMPLED_CELLS = 500_000  # on which a covariance is fitted through gaps, before one pass over all
_ROWS_FOR_EACH_COLUMN, _ROWS_OF_THE_LONGEST = 5, 150
_LEAST_NOISE = 1e-6  # of a variance


class _Spectrum(NamedTuple):
    """Of the standardised columns."""

    variances: Array  # falling, and above zero
    axes: Array
    noises: Array  # the variance of the noise along each
    n_strong: int
    column_variances: Array
    noise: float  # a typical column's


def principal_fit(
    prepared: Prepared, rank: int, random: np.random.RandomState
) -> tuple[Solution, FactorScales]:
    design, table, total = prepared.design, prepared.table, prepared.weights.sum()
    is_level, means = design.columns.is_level, design.column_means
    units, n_rows, normal = _units(design, design.units**2), _effective_rows(prepared), None
    if table.shape[1] <= MAX_COVARIANCE_COLUMNS:
        normal = _normal(prepared, units, n_rows)
        spectrum, means = _of_covariance(normal, n_rows, design), normal.mean
    else:
        spectrum = _of_wide_table(prepared, rank, n_rows, random)

    variances, n_free = spectrum.variances[:rank], design.n_free_inputs
    axes = spectrum.axes[:, :rank] * design.free_columns[:, None]
    axes *= majority_signs(axes)
    n_strong, padding = min(spectrum.n_strong, len(variances)), (0, rank - len(variances))
    signals = (1 - spectrum.noises[:rank] / variances) * (np.arange(len(variances)) < n_strong)
    shares = signals.clip(weak_share(n_free, spectrum.n_strong), 1 - _LEAST_NOISE)
    shares = np.minimum.accumulate(shares)  # so that the scores' variances fall

    # Probabilistic PCA shrinks by these shares if its loadings have these lengths.
    lengths = np.sqrt(spectrum.noise * shares / (1 - shares))
    balanced = np.sqrt(shares * np.sqrt(total * variances))
    link_units = np.where(is_level, 1 / units, units)  # a level's link is a logarithm
    matrix = axes / units[:, None] * shares / lengths
    projection = None if normal is None else Projection(normal, matrix)
    turn = np.pad(np.diag(lengths / balanced), ((0, 0), padding))
    scoring = Scoring.standard(turn, (Diagonal, PointMass))
    families = [
        family if family._takes_labels else Gaussian(spectrum.noise * family._link_unit() ** 2)
        for family in table.families
    ]
    left = spectrum.column_variances.sum() - variances.sum()
    solution = Solution(
        row_parameters=np.empty((0, rank)),
        loadings=np.pad(axes * balanced * link_units[:, None], ((0, 0), padding)) + 0.0,
        coefficients=np.where(is_level, np.log(means.clip(1e-9)), means)[:, None],
        families=families,
        explained_deviance=np.pad(variances / spectrum.column_variances.sum(), padding),
        trace=Trace([0.0], float(max(left, 0) * total / 2), "converged"),
        order=np.arange(rank),
        scoring=replace(scoring, n_weak=len(variances) - n_strong, projection=projection),
    )
    # With these, the standardised loadings are the columns' correlations with the scores.
    unexplained = (spectrum.column_variances - axes**2 @ variances).clip(0)
    return solution, FactorScales(
        np.diag(np.pad(variances / balanced**2, padding)),
        np.where(design.free_columns, unexplained * np.where(is_level, 1, units**2), 1),
        np.pad(np.sqrt(shares), padding),
    )


def likely_ranks(prepared: Prepared) -> tuple[int, int] | None:
    """Returns the rank at which a long table's link model starts, and a bound, from its covariance.

    Surplus components fall the more slowly the longer a table is. So in the longest, the fit
    starts with only those that the covariance shows, and grows.
    """
    design, table, weights = prepared.design, prepared.table, prepared.weights
    if table.shape[1] > MAX_NARROW_COLUMNS:
        return None
    if table.shape[1] > (n_rows := _effective_rows(prepared)) / _ROWS_FOR_EACH_COLUMN:
        return None
    variances = table.per_column(lambda block: column_moments(block.cells, weights)[1])
    normal = _normal(prepared, _units(design, variances), n_rows)
    n_shown = _of_covariance(normal, n_rows, design).n_strong
    # A link model would take the noise that a total shares with its parts for further components.
    most = max(n_shown, 1) if normal.totals(design.columns.inputs) else n_shown * 3 // 2 + 1
    return max(n_shown, 1) if n_rows >= _ROWS_OF_THE_LONGEST * table.shape[1] else most, most


def _units(design: Design, variances: Array) -> Array:
    variances = np.where(design.columns.is_level, design.column_means, variances)
    return np.sqrt(np.where(variances > 1e-24 * design.column_means**2, variances, 1))


def _effective_rows(prepared: Prepared) -> float:
    observed, total = prepared.table.observed(prepared.weights), prepared.weights.sum()
    return effective_rows(total, observed[prepared.design.free_columns].mean() / total)


def _normal(prepared: Prepared, units: Array, n_rows: float) -> Normal:
    table, weights, groups = prepared.table, prepared.weights, prepared.design.columns.inputs
    rows = table.spread_rows(_SAMPLED_CELLS // table.shape[1], weights)
    sample = table.take_rows(rows).dense()
    normal = Normal.fit(sample, weights[rows], prepared.design.column_means, units, groups)
    if len(rows) == np.count_nonzero(weights):
        return normal
    moments = table.sum_dense(normal.for_fitting(n_rows).moments, weights)
    return normal.updated(moments, n_rows, groups)


def _of_covariance(normal: Normal, n_rows: float, design: Design) -> _Spectrum:
    """A column's noise is taken as its error when it is hidden, and predicted from the others.

    That is never below the true noise, so no more components pass than there are (Guttman, 1954).
    It vanishes for a sum of other columns, or among few rows, so they must also pass a second test.
    """
    covariance = normal.covariance * np.outer(design.free_columns, design.free_columns)
    variances, axes = (part[..., ::-1] for part in np.linalg.eigh(covariance))
    is_real = variances > 1e-11 * max(variances[0], 1)
    variances, axes, own = variances[is_real], axes[:, is_real], covariance.diagonal()
    n_columns = max(int((own > 1e-9).sum()), 1)
    noise = replace(normal, covariance=covariance).noise(n_rows, design.columns.inputs)
    noise += _LEAST_NOISE * np.eye(len(own))
    n_above = (eigh(covariance, noise, eigvals_only=True) > noise_edge(n_rows, n_columns)).sum()
    n_strong = int(min(n_above, _n_above_the_rest(variances, n_rows, n_columns)))
    typical = max(noise.trace() / max(own.sum(), 1), _LEAST_NOISE)
    return _Spectrum(variances, axes, (noise @ axes * axes).sum(axis=0), n_strong, own, typical)


def _n_above_the_rest(variances: Array, n_rows: float, n_columns: int) -> int:
    """Returns how many come before the rest could all be one noise."""
    if len(variances) < min(n_rows - 1, n_columns) and 2 * len(variances) <= n_columns:
        return len(variances)  # the table has no noise
    passes, n_dimensions = [], len(variances) if n_rows > n_columns else n_columns
    for place, variance in enumerate(variances):
        # Each component takes a dimension from the rows, and one from the columns.
        rows, columns = max(n_rows - place - 1, 1), n_dimensions - place
        passes.append(variance > noise_edge(rows, columns) * variances[place:].sum() / columns)
    if n_rows < _ROWS_FOR_EACH_COLUMN * n_columns:
        return int(np.cumprod(passes).sum())
    # Among many rows, a later component that passes vouches for the stronger ones.
    return int(np.count_nonzero(np.cumsum(passes[::-1])))


def _of_wide_table(
    prepared: Prepared, rank: int, n_rows: float, random: np.random.RandomState
) -> _Spectrum:
    """Each component is held against what the stronger ones leave of each column."""
    design, cells = prepared.design, _without_gaps(prepared.table, prepared.design.column_means)
    kind, matrix = (PartitionedCentred, cells) if cells.is_in_parts else (Centred, cells.matrix)
    data = kind.of(matrix, prepared.weights).scaled(design.free_columns / design.units)
    variances, axes, _ = leading_axes(data, rank, random, exact=True)
    variances, axes = variances[variances > 0], axes[:, variances > 0]
    left, n_strong = data.variances, 0
    for variance, axis in zip(variances, axes.T, strict=True):
        noise = left.clip(_LEAST_NOISE) * n_rows / max(n_rows - n_strong - 1, 1)
        # Unequal noise acts like fewer columns with more of it (Satterthwaite).
        level, n_columns = noise @ noise / noise.sum(), noise.sum() ** 2 / (noise @ noise)
        if variance <= noise_edge(n_rows, n_columns) * max(level, noise @ axis**2):
            break
        left, n_strong = left - variance * axis**2, n_strong + 1
    typical = max(left.sum() / max(design.free_columns.sum(), 1), _LEAST_NOISE)
    # With few rows, a sample's axes gather noise from all the columns.
    noises = np.full(len(variances), typical * (1 + len(left) / n_rows))
    return _Spectrum(variances, axes, noises, n_strong, data.variances, typical)


def _without_gaps(table: Table, means: Array) -> Cells:
    cells = table.blocks[0].cells.on_host()
    has_gaps = (table.observed() < table.shape[0]).any()
    return cells.changed(partial(_or_mean, means)) if has_gaps else cells


def _or_mean(means: Array, values: Array, columns: Array) -> Array:
    return np.where(np.isnan(values), gathered(means, columns), values)
