"""Loadings on the scale of correlations, whatever the columns' families, and their rotation."""

from dataclasses import dataclass, replace

import numpy as np

from anypca._data.design import Design
from anypca._data.family_parameters import column_moments
from anypca._data.table import Table
from anypca._factors.null_model import Solution
from anypca._numerics.eigen import symmetric_power
from anypca._numerics.principal_axes import majority_signs
from anypca._numerics.simple_structure import simple_structure
from anypca._saved import Saved
from anypca._types import Array


@dataclass(frozen=True)
class FactorScales(Saved):
    """A column's link and its noise make a latent response, whose variance standardises it."""

    covariance: Array  # of the true scores; zero for a zero component
    noise: Array  # each of the model's columns' variance, on its link's scale
    determinacy: Array | None  # None under a ridge, which takes the scores to be exact

    @classmethod
    def of(cls, solution: Solution, design: Design, table: Table, weights: Array) -> "FactorScales":
        means, seen = design.column_means, solution.score_moments
        assert seen is not None
        noise = design.columns.per_column(lambda family, own: family._link_noise(means[own]))
        noise[~design.free_columns] = 1
        if solution.scoring.is_uncertain:
            covariance = solution.scoring.axes.T @ solution.scoring.axes
            shares = seen.diagonal() / np.maximum(covariance.diagonal(), 1e-300)
            # Weak components lie within the noise, and must not shrink the others' loadings.
            rows = _weighted(solution.loadings * np.sqrt(covariance.diagonal()), design)
            live = np.flatnonzero(solution.loadings.any(axis=0))
            weak = (rows[:, live[len(live) - solution.scoring.n_weak :]] ** 2).sum(axis=1)
            return cls(covariance, np.maximum(noise - weak, 0), np.sqrt(np.minimum(shares, 1)))
        # A ridge fit does not learn a Gaussian noise: it is the variance that the factors leave.
        common = (solution.loadings @ seen * solution.loadings).sum(axis=1)
        for block in table.blocks:
            if block.family._quadratic:
                total = np.nan_to_num(column_moments(block.cells, weights)[1])
                noise[block.columns] = np.maximum(total - common[block.columns], 0)
        return cls(seen, noise, None)

    @property
    def deviations(self) -> Array:
        return np.sqrt(self.covariance.diagonal())

    @property
    def correlations(self) -> Array:
        scales = np.where(self.deviations > 0, self.deviations, 1)
        return self.covariance / np.outer(scales, scales) + np.diag(self.deviations == 0)

    def first(self, rank: int, loadings: Array, design: Design) -> "FactorScales":
        """What the later factors accounted for becomes noise, so the others' loadings stay."""
        determinacy = None if self.determinacy is None else self.determinacy[:rank]
        dropped = (_weighted(loadings * self.deviations, design)[:, rank:] ** 2).sum(axis=1)
        return FactorScales(self.covariance[:rank, :rank], self.noise + dropped, determinacy)

    def by_level(self, loadings: Array, design: Design) -> Array:
        """Returns the model's columns x factors. Levels share one column's weight."""
        rows, inputs = _weighted(loadings * self.deviations, design), design.columns.inputs
        totals = np.bincount(inputs, self._common(rows) + self.noise)
        return rows / np.sqrt(np.maximum(totals, 1e-300))[inputs, None]

    def _common(self, rows: Array) -> Array:
        return (rows @ self.correlations * rows).sum(axis=1)

    def communalities(self, loadings: Array, design: Design) -> Array:
        return np.bincount(design.columns.inputs, self._common(self.by_level(loadings, design)))

    def by_column(self, loadings: Array, design: Design) -> Array:
        """Returns the input's columns x factors.

        A categorical column gets the spread of its levels' loadings, with the signs of their main
        contrast, in which the last level is positive.
        """
        rows, inputs = self.by_level(loadings, design), design.columns.inputs
        result = rows[np.searchsorted(inputs, np.arange(inputs[-1] + 1))]
        for levels in _levels(design):
            contrast = np.linalg.svd(rows[levels], full_matrices=False)[0][:, 0]
            signs = np.sign(np.copysign(1, contrast[-1]) * contrast @ rows[levels])
            result[inputs[levels[0]]] = signs * np.linalg.norm(rows[levels], axis=0)
        return result + 0.0  # never minus zero


def _levels(design: Design) -> list[Array]:
    return [np.flatnonzero(design.columns.inputs == place) for place in design.columns.levels]


def _weighted(rows: Array, design: Design) -> Array:
    """Centres each label's levels in place, and weights them by their frequencies."""
    for levels in _levels(design):
        shares = design.column_means[levels]
        rows[levels] = np.sqrt(shares)[:, None] * (rows[levels] - shares @ rows[levels])
    return rows


def rotated(solution: Solution, scales: FactorScales, design: Design, *, oblique: bool) -> Solution:
    """Returns the same links from factors of unit variance, with simple loadings, by strength."""
    rank, live = len(scales.covariance), np.flatnonzero(solution.loadings.any(axis=0))
    if not len(live):
        return solution
    correlations = scales.correlations[np.ix_(live, live)]
    loadings = scales.by_level(solution.loadings, design)[:, live] @ symmetric_power(
        correlations, 0.5
    )
    turn = simple_structure(loadings, oblique=oblique)
    loadings = np.linalg.solve(turn, loadings.T).T
    strengths = (turn.T @ turn * (loadings.T @ loadings)).sum(axis=1).clip(1e-300)
    order = np.argsort(-strengths, kind="stable")
    turn = (turn * majority_signs(loadings))[:, order]

    whole = np.eye(rank)
    whole[np.ix_(live, live)] = (
        symmetric_power(correlations, -0.5) / scales.deviations[live, None] @ turn
    )
    explained = solution.explained_deviance.copy()
    explained[live] = explained.sum() * strengths[order] / strengths.sum()
    return _turned(solution, whole, explained)


def by_shares_of_columns(solution: Solution, scales: FactorScales, design: Design) -> Solution:
    """Returns the same components, in the order of the mean share of a column that they explain.

    The deviances of different families have no common unit.
    """
    shares = (scales.by_column(solution.loadings, design) ** 2).mean(axis=0)
    order = np.argsort(-shares, kind="stable")
    return _turned(solution, np.eye(len(order))[:, order], shares[order])


def with_majority_signs(solution: Solution, scales: FactorScales, design: Design) -> Solution:
    signs = majority_signs(scales.by_level(solution.loadings, design))
    return _turned(solution, np.diag(signs), solution.explained_deviance)


def _turned(solution: Solution, turn: Array, explained: Array) -> Solution:
    parameters = solution.row_parameters.copy()
    parameters[:, : len(turn)] = parameters[:, : len(turn)] @ turn
    assert solution.score_moments is not None
    return replace(
        solution,
        row_parameters=parameters,
        score_moments=turn.T @ solution.score_moments @ turn,
        loadings=solution.loadings @ np.linalg.inv(turn).T + 0.0,
        explained_deviance=explained,
        scoring=replace(solution.scoring, axes=solution.scoring.axes @ turn),
    )
