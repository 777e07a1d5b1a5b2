"""The likelihood of a mixture whose components' links lie in one low-dimensional plane.

Its gradient is that of EM's M-step, a ridge fit with one row per atom. That fit's Hessians
precondition L-BFGS, which needs far fewer steps than EM where atoms overlap.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax, logsumexp

from anypca._factors.balance import Balance
from anypca._factors.likelihood import RidgeFactors
from anypca._methods.mixture.solvers.atom_losses import AtomLosses, Losses
from anypca._numerics.quasi_newton import Point, Unconstrained, pack
from anypca._sweep.request import Products, Swept
from anypca._types import Array

LEAST_VARIANCE = 1e-6  # of the null model's, since atoms can close in on single rows


@dataclass
class _MStep(RidgeFactors):
    """Takes the slopes and curvatures from the E-step, in place of a sweep's."""

    tiles: Array = field(default_factory=lambda: np.empty(0))

    def _swept(self, parameters: Array, gradient: Products, curvature: Products) -> Swept:
        sums = [
            Products(tile[:, :0], tile.T[:, :0])
            if for_rows is None
            else Products(tile @ for_rows, tile.T @ for_columns)
            for tile, (for_rows, for_columns) in zip(self.tiles, (gradient, curvature), strict=True)
        ]
        sums[1].for_columns[:] *= self.link.units[:, None] ** 2
        return Swept(np.zeros(len(self.weights)), *sums)


class Expectation(NamedTuple):
    value: float  # without the ridge
    links: Array
    losses: Losses
    logs: Array  # rows x atoms: the joint log-likelihoods
    responsibilities: Array


class Atoms(Unconstrained):
    """The parameters are those of `factors`, the atoms' log weights and a log variance."""

    def __init__(
        self, rows: RidgeFactors, losses: AtomLosses, n_atoms: int, null_variance: float
    ) -> None:
        self._losses, self._weights, self._null_variance = losses, rows.weights, null_variance
        self._constant, places = rows.constant, np.zeros(n_atoms, int)
        link = rows.link.take_rows(places)
        own: dict[str, Any] = {
            "table": rows.table.take_rows(places),
            "link": replace(link, offset_rows=0 * link.offset_rows),
            "weights": np.ones(n_atoms),
            "constant": 0.0,
            "dtype": np.float64,
        }
        self.likelihood, self._n_own = _MStep(**vars(rows) | own), n_atoms + 1

    def split(self, vector: Array) -> tuple[Array, Array, Array]:
        return vector[: -self._n_own], vector[-self._n_own : -1], vector[-1:]

    def variance(self, parameters: Array) -> float:
        return float(self._null_variance * (LEAST_VARIANCE + np.exp(parameters[-1])))

    @np.errstate(all="ignore")
    def expect(self, parameters: Array) -> Expectation:
        (shared, logits, _), link = self.split(parameters), self.likelihood.link
        atoms, columns = self.likelihood.split(shared)
        links = link.left(atoms) @ link.right(columns).T
        losses = self._losses(links)
        logs = log_softmax(logits) + self._losses.log_likelihoods(losses, self.variance(parameters))
        totals = logsumexp(logs, axis=1)
        value = self._constant - float(self._weights @ totals)
        return Expectation(value, links, losses, logs, np.exp(logs - totals[:, None]))

    @np.errstate(all="ignore")  # a line search rejects the steps that overflow
    def evaluate(self, parameters: Array, *, curvature: bool) -> Point:
        (shared, logits, log_variance), found = self.split(parameters), self.expect(parameters)
        members, variance = (
            self._weights[:, None] * found.responsibilities,
            self.variance(parameters),
        )
        tiles = self._losses.derivatives(members, found.losses, variance)
        point = replace(self.likelihood, tiles=tiles).evaluate(shared, curvature=curvature)
        expected, sizes = self._weights.sum() * np.exp(log_softmax(logits)), members.sum(axis=0)
        half_cells = self._weights @ self._losses.n_gaussian / 2
        squares = (members * found.losses.gaussian).sum() / variance
        by_variance = (half_cells - squares) * self._null_variance * np.exp(log_variance) / variance
        gradient = pack(point.gradient, expected - sizes, by_variance)
        value, noise = found.value + point.value, 1e-15 * (abs(found.value) + abs(self._constant))
        if (inner := point.preconditioner) is None:
            return Point(parameters, value, gradient, noise)
        curvatures = np.r_[np.maximum(expected, sizes), max(half_cells, squares)] + 1e-9

        def precondition(vector: Array) -> Array:
            return pack(inner(vector[: -self._n_own]), vector[-self._n_own :] / curvatures)

        return Point(parameters, value, gradient, noise, precondition)

    def limit_step(self, parameters: Array, step: Array) -> Array:
        self.likelihood.limit_step(parameters[: -self._n_own], step[: -self._n_own])
        np.clip(step[-self._n_own :], -2, 2, out=step[-self._n_own :])
        return step

    def best_symmetry(self, parameters: Array) -> "_PartlyBalanced":
        return _PartlyBalanced(Balance(self.likelihood, parameters[: -self._n_own]), -self._n_own)


@dataclass(frozen=True)
class _PartlyBalanced:
    """Leaves the parameters from ``end`` on as they are."""

    balance: Balance
    end: int

    def parameters(self, parameters: Array) -> Array:
        return pack(self.balance.parameters(parameters[: self.end]), parameters[self.end :])

    def step(self, step: Array) -> Array:
        return pack(self.balance.step(step[: self.end]), step[self.end :])

    def gradient_change(self, change: Array) -> Array:
        return pack(self.balance.gradient_change(change[: self.end]), change[self.end :])

    def gradient(self, point: Point) -> Array:
        own = replace(
            point, parameters=point.parameters[: self.end], gradient=point.gradient[: self.end]
        )
        return pack(self.balance.gradient(own), point.gradient[self.end :])
