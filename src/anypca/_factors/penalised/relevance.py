"""Standard normal scores, and loadings whose prior precision is fitted for each component."""

from dataclasses import replace

import numpy as np

from anypca._factors.likelihood import RidgeFactors
from anypca._factors.penalised.objective import Curvature, Measured, SmoothObjective
from anypca._sweep.request import Products
from anypca._types import Array

# At a stable point, a component's sum of curvature x loading^2 is at least the number of columns.
_PRUNING_SHARE = 0.1


class Relevance(SmoothObjective):
    """The loss + |Z|^2 / 2 + p / 2 sum log |w_k|^2, since the best alpha_k is p / |w_k|^2.

    ``corrected`` adds sum log(1 + sum_j curvature_ij w_jk^2) / 2, the price of each score's
    uncertainty, with the curvature held fixed between adjustments. Without ``prune``, the
    loadings' prior is |w_k|^2 / 2 - log |w_k|, under which no component can vanish.
    """

    needs_a_loading = True

    def __init__(self, likelihood: RidgeFactors, corrected: bool, prune: bool) -> None:
        super().__init__(likelihood)
        self._corrected, self._prune = corrected, prune
        self._weights, self._n_columns = likelihood.weights[:, None], likelihood.free_columns.sum()
        # Each score's precision from the data, and what each squared loading costs through them.
        self._precisions = np.zeros((len(likelihood.weights), likelihood.rank))
        self._prices = np.zeros((len(likelihood.free_columns), likelihood.rank))

    def prepared(self, parameters: Array) -> Array:
        """The same link, with about the scale that each component will settle at."""
        rank, parameters = self.likelihood.rank, parameters.copy()
        scores, loadings = (side[:, :rank] for side in self.split(parameters))
        wanted = self._prune * self._n_columns + self._corrected * self._weights.sum()
        scale = np.sqrt(wanted / (self._weights * scores**2).sum(axis=0))
        scores *= scale
        loadings /= scale
        return self.from_factors(*self.split(parameters))

    def on(self, likelihood: RidgeFactors) -> "Relevance":
        return Relevance(likelihood, self._corrected, self._prune)

    def from_factors(self, rows: Array, columns: Array) -> Array:
        parameters = super().from_factors(rows, columns)
        if self._corrected:
            self._measure_uncertainty(parameters)
        return parameters

    def measure(self, parameters: Array, curvature: bool) -> Measured:
        rank, weights, live = self.likelihood.rank, self._weights, self.live
        point, complete = self._likelihood(parameters, curvature)
        scores, loadings = (side[:, :rank] for side in self.split(parameters))
        lengths = np.where(live, (loadings**2).sum(axis=0), 1)
        value = point.value + (weights * scores**2).sum() / 2
        if self._prune:
            value += self._n_columns / 2 * np.log(lengths).sum()
            ridge = stiffness = self._n_columns / lengths
        else:
            value += (lengths - np.log(lengths)).sum() / 2
            ridge, stiffness = 1 - 1 / lengths, 1 + 1 / lengths
        if self._corrected:
            # Every row's precision is taken to grow by the same factor, which is exact for a
            # change of scale, and has the right gradient where the curvature was measured.
            precisions = self._precisions
            price = (weights * precisions / (1 + precisions)).sum(axis=0) + 1e-300
            growth = (self._prices * loadings**2).sum(axis=0) / price
            value += (weights * np.log1p(growth * precisions)).sum() / 2
            discount = (weights * precisions / (1 + growth * precisions)).sum(axis=0) / price
            ridge, stiffness = (part + discount * self._prices for part in (ridge, stiffness))
        by_row, by_column = self.split(point.gradient)
        by_row[:, :rank] += weights * scores
        by_column[:, :rank] += ridge * loadings
        local = None if complete is None else complete(np.ones(rank), stiffness)
        return Measured(replace(point, value=float(value)), point.value, local)

    def limit_step(self, parameters: Array, step: Array) -> Array:
        """The objective has no floor at zero loadings, so a long step could skip a minimum."""
        step = super().limit_step(parameters, step)
        scores, loadings = (side[:, : self.likelihood.rank] for side in self.split(step))
        now = self.loadings(parameters)
        shrinking = -(loadings * now).sum(axis=0) / ((now**2).sum(axis=0) + 1e-300)
        factor = self.live / np.maximum(1, 3 * shrinking)
        scores *= factor
        loadings *= factor
        return step

    def adjust(self, parameters: Array, curvature: Curvature) -> Array | None:
        rank = self.likelihood.rank
        squares = curvature.mass * curvature.mean[:, :rank] ** 2 + curvature.spread[:, :rank]
        loadings = self.loadings(parameters)
        # The spread holds the priors' curvature too.
        evidence = ((squares - self._prices) * loadings**2).sum(axis=0) - self._n_columns
        dying = self._prune & self.live & (evidence < _PRUNING_SHARE * self._n_columns)
        if dying.any():
            self.live, parameters = self.live & ~dying, parameters.copy()
            for side in self.split(parameters):
                side[:, :rank] *= self.live
        if self._corrected:
            self._measure_uncertainty(parameters)
        return parameters if self._corrected or dying.any() else None

    def _measure_uncertainty(self, parameters: Array) -> None:
        likelihood = self.likelihood
        squares = likelihood.designs(parameters)[0][:, : likelihood.rank] ** 2
        self._precisions = likelihood.curvature(parameters, Products(for_rows=squares)).for_rows
        variances = Products(for_columns=1 / (1 + self._precisions))
        self._prices = likelihood.curvature(parameters, variances).for_columns
