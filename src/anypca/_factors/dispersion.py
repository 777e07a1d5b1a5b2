"""Maximum-likelihood dispersions, alternated with the steps on the factors."""

from dataclasses import replace

import numpy as np
from scipy.special import digamma, gammaln, polygamma

from anypca._data.table import Table
from anypca._factors.likelihood import RidgeFactors
from anypca._numerics.quasi_newton import Point
from anypca._sweep.request import Products
from anypca._types import Array
from anypca.families._negative_binomial import DispersionDerivatives, NegativeBinomial

# Data that are no more variable than Poisson counts would send the estimate to infinity.
_LOG_BOUNDS = np.log(1e-3), np.log(1e4)
_MOST_HALVINGS = 3


class DispersionFit:
    """Estimates the dispersions of some blocks: one shared number, or one per column."""

    def __init__(self, table: Table, weights: Array, blocks: list[int]) -> None:
        self._tallies = {place: table.blocks[place].cells.tally(weights) for place in blocks}

    def improve(self, likelihood: RidgeFactors, point: Point) -> Point:
        """Take a Newton step in log(dispersion), and leave it in the problem if it gains."""
        table, constant = likelihood.table, likelihood.constant
        steps = {place: self._step(likelihood, point, place) for place in self._tallies}
        for halving in range(_MOST_HALVINGS):
            if max(np.abs(step).max() for step in steps.values()) < 1e-7:
                break
            blocks, change = list(table.blocks), 0.0
            for place, step in steps.items():
                old = _dispersion(table, place)
                new = old * np.exp(step / 2**halving)
                blocks[place] = replace(
                    blocks[place], family=blocks[place].family._with(dispersion=new)
                )
                change += self._constant(place, new) - self._constant(place, old)
            likelihood.table, likelihood.constant = replace(table, blocks=blocks), constant + change
            trial = likelihood.evaluate(point.parameters, curvature=False)
            if trial.value < point.value - point.noise:
                return trial
        likelihood.table, likelihood.constant = table, constant
        return point

    def _constant(self, place: int, dispersion: Array) -> float:
        """The terms of the likelihood that hold the dispersion and not the link."""
        columns, values, weights = self._tallies[place]
        own = dispersion[columns] if dispersion.ndim else dispersion
        return float(weights @ (gammaln(own) - gammaln(values + own)))

    def _step(self, likelihood: RidgeFactors, point: Point, place: int) -> Array:
        table, block = likelihood.table, likelihood.table.blocks[place]
        dispersion, n_columns = _dispersion(table, place), len(block.columns)
        rows, columns = likelihood.split(point.parameters)
        alone = replace(
            block, family=DispersionDerivatives(dispersion), columns=np.arange(n_columns)
        )
        offset = table.cell_offset
        if offset is not None and len(table.blocks) > 1:
            offset = offset[:, block.columns]
        sums = Products(for_columns=likelihood.weights[:, None])
        swept = likelihood.sweep(
            Table([alone], offset),
            likelihood.link.left(rows),
            likelihood.link.right(columns)[block.columns],
            gradient=sums,
            curvature=sums,
            dtype=likelihood.dtype,
        )
        tallied, values, weights = self._tallies[place]
        own = dispersion[tallied] if dispersion.ndim else dispersion
        first = own * (digamma(own) - digamma(values + own))
        second = first + own**2 * (polygamma(1, own) - polygamma(1, values + own))
        slope, curvature = (
            np.asarray(sums.for_columns[:, 0]) + np.bincount(tallied, weights * rest, n_columns)
            for sums, rest in ((swept.gradient, first), (swept.curvature, second))
        )
        free = likelihood.free_columns[block.columns]
        slope, curvature = (
            (slope * free, curvature * free)
            if dispersion.ndim
            else (slope @ free, curvature @ free)
        )
        # Dividing by at least |slope| limits the step to 1, and copes with negative curvature.
        step = -slope / np.maximum(np.maximum(curvature, np.abs(slope)), 1e-12)
        return np.clip(np.log(dispersion) + step, *_LOG_BOUNDS) - np.log(dispersion)


def _dispersion(table: Table, place: int) -> Array:
    family = table.blocks[place].family
    assert isinstance(family, NegativeBinomial)
    return np.asarray(family.dispersion, dtype=np.float64)
