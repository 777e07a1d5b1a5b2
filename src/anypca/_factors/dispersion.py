"""Maximum-likelihood estimates of the families' own parameters, between steps on the factors."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from anypca._data.cells import add_up, whole_tally
from anypca._data.table import Block, Table
from anypca._factors.factors import Factors
from anypca._factors.likelihood import Likelihood
from anypca._numerics.quasi_newton import Point
from anypca._sweep.request import LinkVariance
from anypca._types import Array
from anypca.families import Family
from anypca.families._base import Tally

_MOST_HALVINGS = 3


def _tally(block: Block, weights: Array, free: Array) -> Tally:
    """Under one dispersion, equal values count together, as if one free column held them all."""
    columns, values, totals = whole_tally(block.cells, weights)
    if any(map(np.ndim, block.family._parameters().values())):
        return Tally(columns, values, totals)
    is_free = free[block.columns]
    return Tally(*add_up(np.where(is_free[columns], is_free.argmax(), columns), values, totals))


class DispersionFit:
    """Each family proposes a step in its parameters, whatever their shape, and this tries them."""

    def __init__(self, table: Table, weights: Array, blocks: list[int], free: Array) -> None:
        self._tallies = {place: _tally(table.blocks[place], weights, free) for place in blocks}

    def improve(
        self, likelihood: Likelihood, point: Point[Factors], measure: Callable[[], Point[Factors]]
    ) -> Point[Factors]:
        """Leave better families in the likelihood, if there are any. ``measure`` judges them."""
        table, constant = likelihood.table, likelihood.constant
        steps = self.steps(likelihood, point.parameters)
        if all(np.abs(step).max(initial=0) < 1e-7 for step in steps.values()):
            return point
        for halving in range(_MOST_HALVINGS):
            self.move(likelihood, {place: step / 2**halving for place, step in steps.items()})
            if (trial := measure()).value < point.value - point.noise:
                return trial
            likelihood.table, likelihood.constant = table, constant
        return point

    def move(self, likelihood: Likelihood, steps: dict[int, Array]) -> None:
        families, change = likelihood.table.families, 0.0
        for place, step in steps.items():
            old, tally = families[place], self._tallies[place]
            families[place] = old._moved(step)
            change += families[place]._total_constant(tally) - old._total_constant(tally)
        likelihood.table = likelihood.table.with_families(families)
        likelihood.constant += change

    def steps(
        self, likelihood: Likelihood, factors: Factors, variance: LinkVariance | None = None
    ) -> dict[int, Array]:
        """For each block whose family is estimated."""
        return {place: self._step(likelihood, factors, place, variance) for place in self._tallies}

    def _step(
        self, likelihood: Likelihood, factors: Factors, place: int, variance: LinkVariance | None
    ) -> Array:
        block = likelihood.table.blocks[place]

        def column_sums(family: Family) -> tuple[Array, Array]:
            first, second = likelihood.column_sums(factors, replace(block, family=family), variance)
            # Only a threshold's stand-in is a loss of the link, whose curvature can be averaged.
            if variance is not None and not family._takes_order:
                second = likelihood.column_sums(factors, replace(block, family=family))[1]
            return first, second

        free = likelihood.free_columns[block.columns]
        return block.family._newton_step(self._tallies[place], column_sums, free)
