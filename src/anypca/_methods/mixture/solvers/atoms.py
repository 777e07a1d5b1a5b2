"""The likelihood of a mixture whose components' links lie in one low-dimensional plane.

Its gradient is that of EM's M-step, a ridge fit with one row per atom. That fit's Hessians
precondition L-BFGS, which needs far fewer steps than EM where atoms overlap.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, logsumexp

from anypca._factors.factors import Factors
from anypca._factors.likelihood import Likelihood
from anypca._factors.objective import Objective
from anypca._methods.mixture.solvers.atom_losses import AtomLosses, Losses
from anypca._numerics.quasi_newton import Minimisable, Point, Symmetry, pack, unpack
from anypca._sweep.request import NO_PRODUCTS, LinkVariance, Products, Swept
from anypca._types import Array

LEAST_VARIANCE = 1e-6  # of the null model's, since atoms can close in on single rows


@dataclass
class _MStep(Likelihood):
    """Takes the slopes and curvatures from the E-step, in place of a sweep's."""

    tiles: Array = field(default_factory=lambda: np.empty(0))

    def swept(
        self,
        factors: Factors,
        gradient: Products = NO_PRODUCTS,
        curvature: Products = NO_PRODUCTS,
        variance: LinkVariance | None = None,
    ) -> Swept:
        sums = [
            Products(tile[:, :0], tile.T[:, :0])
            if for_rows is None
            else Products(tile @ for_rows, tile.T @ for_columns)
            for tile, (for_rows, for_columns) in zip(self.tiles, (gradient, curvature), strict=True)
        ]
        sums[1].for_columns[:] *= self.link.units[:, None] ** 2
        return Swept(np.zeros(len(self.weights)), sums[0], sums[1])


@dataclass(frozen=True)
class Mixture:
    factors: Factors  # with an atom in each row's place. Their free intercepts change nothing.
    logits: Array
    log_variance: Array

    @property
    def vector(self) -> Array:
        return pack(self.factors.rows, self.factors.columns, self.logits, self.log_variance)


class Expectation(NamedTuple):
    value: float  # without the ridge
    links: Array
    losses: Losses
    logs: Array  # rows x atoms: the joint log-likelihoods
    responsibilities: Array


class Atoms(Minimisable[Array]):
    """Its vector is a packed `Mixture`."""

    def __init__(
        self, ridged: Objective, losses: AtomLosses, like: Mixture, null_variance: float
    ) -> None:
        rows, self._prior, self._rank = ridged.likelihood, ridged.prior, like.factors.rank
        self._losses, self._weights, self._null_variance = losses, rows.weights, null_variance
        self._constant, places = rows.constant, np.zeros(len(like.logits), int)
        link = rows.link.take_rows(places)
        self._m_step = _MStep(
            sweep=rows.sweep,
            table=rows.table.take_rows(places),
            link=replace(link, offset_rows=0 * link.offset_rows),
            weights=np.ones(len(places)),
            free_columns=rows.free_columns,
        )
        self._shapes = like.factors.rows.shape, like.factors.columns.shape, places.shape, (1,)

    def split(self, vector: Array) -> Mixture:
        """Views."""
        atoms, columns, logits, log_variance = unpack(vector, *self._shapes)
        return Mixture(Factors(atoms, columns, self._rank), logits, log_variance)

    def mapped(self, vector: Array, function: Callable[[Factors], Factors]) -> Array:
        """With a function applied to the factors alone."""
        mixture = self.split(vector)
        return replace(mixture, factors=function(mixture.factors)).vector

    def variance(self, parameters: Array) -> float:
        return float(self._null_variance * (LEAST_VARIANCE + np.exp(parameters[-1])))

    @np.errstate(all="ignore")
    def expect(self, parameters: Array) -> Expectation:
        mixture, link = self.split(parameters), self._m_step.link
        logits = mixture.logits
        links = link.left(mixture.factors.rows) @ link.right(mixture.factors.columns).T
        losses = self._losses(links)
        logs = log_softmax(logits) + self._losses.log_likelihoods(losses, self.variance(parameters))
        totals = logsumexp(logs, axis=1)
        value = self._constant - float(self._weights @ totals)
        return Expectation(value, links, losses, logs, np.exp(logs - totals[:, None]))

    @np.errstate(all="ignore")  # a line search rejects the steps that overflow
    def evaluate(self, parameters: Array, *, curvature: bool) -> Point[Array]:
        mixture, found = self.split(parameters), self.expect(parameters)
        logits, log_variance = mixture.logits, mixture.log_variance
        members = self._weights[:, None] * found.responsibilities
        variance = self.variance(parameters)
        tiles = self._losses.derivatives(members, found.losses, variance)
        m_step = Objective(replace(self._m_step, tiles=tiles), self._prior)
        point = m_step.evaluate(mixture.factors, curvature=curvature)
        expected, sizes = self._weights.sum() * np.exp(log_softmax(logits)), members.sum(axis=0)
        half_cells = self._weights @ self._losses.n_gaussian / 2
        squares = (members * found.losses.gaussian).sum() / variance
        by_variance = (half_cells - squares) * self._null_variance * np.exp(log_variance) / variance
        gradient = Mixture(point.gradient, expected - sizes, by_variance).vector
        value, noise = found.value + point.value, 1e-15 * (abs(found.value) + abs(self._constant))
        if (inner := point.preconditioner) is None:
            return Point(parameters, value, gradient, noise)
        curvatures = np.r_[np.maximum(expected, sizes), max(half_cells, squares)] + 1e-9

        def precondition(vector: Array) -> Array:
            steps = self.mapped(vector, inner)
            steps[-len(curvatures) :] /= curvatures
            return steps

        return Point(parameters, value, gradient, noise, precondition)

    def limit_step(self, parameters: Array, step: Array) -> Array:
        change = self.split(step)
        self._m_step.limit_step(self.split(parameters).factors, change.factors)
        for part in (change.logits, change.log_variance):
            np.clip(part, -2, 2, out=part)
        return step

    def best_symmetry(self, parameters: Array) -> "_OfFactors | None":
        symmetry = self._prior.best_symmetry(self._m_step, self.split(parameters).factors)
        return None if symmetry is None else _OfFactors(symmetry, self)


@dataclass(frozen=True)
class _OfFactors:
    """A symmetry that leaves the weights and the variance as they are."""

    symmetry: Symmetry[Factors]
    atoms: Atoms

    def parameters(self, parameters: Array) -> Array:
        return self.atoms.mapped(parameters, self.symmetry.parameters)

    def step(self, step: Array) -> Array:
        return self.atoms.mapped(step, self.symmetry.step)

    def gradient_change(self, change: Array) -> Array:
        return self.atoms.mapped(change, self.symmetry.gradient_change)

    def gradient(self, point: Point[Array]) -> Array:
        factors = self.atoms.split(point.parameters).factors
        return self.atoms.mapped(
            point.gradient, lambda gradient: self.symmetry.gradient(Point(factors, 0, gradient, 0))
        )
