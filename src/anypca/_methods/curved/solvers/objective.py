"""The ridge objective of a curved decoder: in each row's scores alone, and in everything."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import DTypeLike
from scipy.spatial.distance import cdist
from scipy.special import ndtri
from scipy.stats import qmc

from anypca._data.table import Link, Table
from anypca._factors.factors import Factors
from anypca._factors.likelihood import Likelihood
from anypca._factors.objective import solved
from anypca._factors.row_newton import Evaluation, RowPosteriors
from anypca._factors.score_priors import RowPrior
from anypca._factors.side import Side
from anypca._numerics.block_curvature import DAMPING, Solver, inverse_of
from anypca._numerics.quasi_newton import Minimisable, Point
from anypca._saved import Saved
from anypca._sweep.request import Products
from anypca._sweep.sweep import Sweep
from anypca._types import Array

_LANDMARK_SPREAD = 1.4  # in standard deviations of the starting scores
_LEAST_EIGENVALUE = 1e-6
_NUDGE = 1e-5
_STEP_RADIUS = 0.5


@dataclass(frozen=True)
class Features(Saved):
    landmarks: Array
    gamma: float
    whitening: Array  # K^-1/2 of the landmarks, so that a ridge is the kernel's own norm

    @classmethod
    def covering(cls, rank: int, n_landmarks: int, gamma: float) -> "Features":
        if not rank or not n_landmarks:
            return cls(np.empty((0, rank)), gamma, np.empty((0, 0)))
        power = int(np.ceil(np.log2(n_landmarks)))
        uniform = qmc.Sobol(rank, scramble=False).random_base2(power)[:n_landmarks] + 0.5**power / 2
        bare = cls(_LANDMARK_SPREAD * ndtri(uniform), gamma, np.empty(0))
        values, vectors = np.linalg.eigh(bare._bumps(bare.landmarks))
        kept = values > _LEAST_EIGENVALUE * values[-1]
        return replace(bare, whitening=vectors[:, kept] / np.sqrt(values[kept]))

    @property
    def rank(self) -> int:
        return int(self.landmarks.shape[1])

    @property
    def size(self) -> int:
        return int(self.rank + self.whitening.shape[1])

    def _bumps(self, scores: Array) -> Array:
        return np.exp(-self.gamma * cdist(scores, self.landmarks, "sqeuclidean"))

    def __call__(self, rows: Array) -> Array:
        """The rows' parameters with features in place of the scores. Intercepts stay last."""
        scores, intercepts = np.hsplit(rows, [self.rank])
        return np.hstack([scores, self._bumps(scores) @ self.whitening, intercepts])

    def pull_back(self, rows: Array, gradients: Array) -> Array:
        scores = rows[:, : self.rank]
        of_scores, of_bumps, of_intercepts = np.hsplit(gradients, [self.rank, self.size])
        pulls = 2 * self.gamma * self._bumps(scores) * (of_bumps @ self.whitening.T)
        moved = pulls @ self.landmarks - pulls.sum(axis=1, keepdims=True) * scores
        return np.hstack([of_scores + moved, of_intercepts])


@dataclass(frozen=True)
class CurvedRows(RowPosteriors):
    features: Features
    alpha: float

    @classmethod
    def of(
        cls,
        sweep: Sweep,
        table: Table,
        link: Link,
        columns: Array,
        features: Features,
        alpha: float,
    ) -> Self:
        right = Side.certain(link.right(columns), features.rank)
        prior = RowPrior(alpha * np.eye(features.rank))
        return cls(sweep, table, link, right, prior, right.form, features, alpha)

    def evaluate(self, rows: Side, dtype: DTypeLike = np.float64) -> Evaluation:
        mapped, right = self.features(rows.means), self.columns.means
        design = Products(right[:, : mapped.shape[1]])
        swept = self.sweep(self.table, self.link.left(mapped), right, gradient=design)
        gradients = self.features.pull_back(rows.means, swept.gradient.for_rows)
        prior = self.prior.terms(rows, self.link.covariates)
        gradients[:, : self.features.rank] += prior.gradients
        return Evaluation(swept.row_loss + prior.costs, gradients, *[rows.covariances] * 2)

    def hessians(self, rows: Side, found: Evaluation | None = None) -> Array:
        """By differences: one sweep per score, where the exact form costs the features squared."""
        gradients, size = (found or self.evaluate(rows)).gradients, rows.means.shape[1]
        slopes = np.empty((len(gradients), size, size))
        for place, nudge in enumerate(_NUDGE * np.eye(size)):
            nudged = self.evaluate(replace(rows, means=rows.means + nudge))
            slopes[:, place] = (nudged.gradients - gradients) / _NUDGE
        values, vectors = np.linalg.eigh(np.nan_to_num(slopes + slopes.mT) / 2)
        return vectors * (np.abs(values)[:, None] + 0.01 * self.alpha + DAMPING) @ vectors.mT

    def best_anchors(self, intercepts: Array, anchors: Array) -> Array:
        """Each row's best among some starts, whose intercepts are relative to the row's own."""
        at_zero = np.hstack([np.zeros((len(intercepts), self.features.rank)), intercepts])
        mapped = self.features(anchors)
        padded = np.pad(intercepts, ((0, 0), (self.features.size, 0)))
        losses = [
            self.sweep(self.table, self.link.left(padded + anchor), self.columns.means).row_loss
            for anchor in mapped
        ]
        ridges = self.alpha * (anchors[:, : self.features.rank] ** 2).sum(axis=1) / 2
        return (
            at_zero
            + anchors[np.nan_to_num(np.transpose(losses) + ridges, nan=np.inf).argmin(axis=1)]
        )


@dataclass
class Curved(Minimisable[Factors]):
    """A row's parameters start with its scores, and a column's with a loading for each feature."""

    likelihood: Likelihood
    features: Features
    alpha: float

    def mapped(self, parameters: Factors) -> Factors:
        """The linear model whose scores are the features."""
        return Factors(self.features(parameters.rows), parameters.columns, self.features.size)

    def _row_hessians(self, parameters: Factors) -> Array:
        sweep, table, link = self.likelihood.sweep, self.likelihood.table, self.likelihood.link
        problems = CurvedRows.of(sweep, table, link, parameters.columns, self.features, self.alpha)
        return problems.hessians(parameters.point_masses()[0])

    @np.errstate(all="ignore")  # a line search rejects the steps that overflow
    def evaluate(self, parameters: Factors, *, curvature: bool) -> Point[Factors]:
        likelihood, mapped, rows = self.likelihood, self.mapped(parameters), parameters.rows
        design, weights = likelihood.designs(mapped).for_columns, likelihood.weights[:, None]
        blocks = likelihood.blocks(design, mapped.rank) if curvature else None
        thin = Products(np.ones((len(mapped.columns), 1)), blocks.thin) if blocks else Products()
        point, sums = likelihood.measure(mapped, thin)
        gradient = self.alpha * replace(parameters, rows=weights * rows)
        gradient.intercepts[:] = gradient.columns[:, mapped.rank :] = 0
        value = point.value + float(gradient @ parameters) / 2
        gradient.rows += self.features.pull_back(rows, point.gradient.rows)
        gradient.columns += point.gradient.columns
        if blocks is None:
            return Point(parameters, value, gradient, point.noise)

        @cache  # built on first use, so that a rejected step does not pay for it
        def solvers() -> tuple[Solver, Solver]:
            return (
                inverse_of(self._row_hessians(parameters) * weights[..., None]),
                likelihood.column_solver(blocks, sums, np.full(mapped.rank, self.alpha)),
            )

        return Point(
            parameters, value, gradient, point.noise, lambda vector: solved(vector, *solvers())
        )

    def limit_step(self, parameters: Factors, step: Factors) -> Factors:
        limited = [step.rows] if self.likelihood.table.is_quadratic else [step.rows, step.columns]
        for part, radius in zip(limited, (_STEP_RADIUS, 4 * _STEP_RADIUS), strict=False):
            part /= np.maximum(1, np.linalg.norm(part, axis=1, keepdims=True) / radius)
        return step

    def raise_precision(self) -> bool:
        return self.likelihood.raise_precision()
