"""Zou, Hastie and Tibshirani's alternation between sparse loadings and an orthonormal decoder."""

import time

import numpy as np

from anypca._solvers.loop import Limits, Trace, iterate
from anypca._solvers.scatter.eigen import polar, principal_directions, unit_columns
from anypca._solvers.scatter.lasso import lasso
from anypca._types import Array

# The choice of supports ends as in the authors' package.
_MOST_CHOICES = 200
_SETTLED = 1e-3


class ElasticNet:
    """Minimises tr C - 2 tr A'CB + tr B'CB + ridge |B|^2 + sum weight_k |b_k|_1, with A'A = I."""

    def __init__(self, covariance: Array, rank: int, ridge: float) -> None:
        self._covariance, self._total = covariance, float(np.trace(covariance))
        # Duplicate columns would leave the system singular.
        self._ridge = max(ridge, 1e-12 * self._total)
        self._gram = covariance + self._ridge * np.eye(len(covariance))
        start = principal_directions(covariance, rank)
        self._live = np.flatnonzero(start.any(axis=0))
        self._pulls = covariance @ start
        self.loadings, self.weights = np.zeros(start.shape), np.zeros(rank)
        self._supports: list[Array] | None = None
        self.value = self._total

    def fit(self, weights: Array, limits: Limits) -> Trace:
        self.weights = weights
        return iterate(self, limits, lambda value: self._total - value)

    def fit_counts(self, counts: Array, limits: Limits) -> Trace:
        """The lasso picks the supports, and the fit is redone on them."""
        for _ in range(_MOST_CHOICES):
            before = unit_columns(self.loadings)
            for k in self._live:
                found = lasso(self._gram, self._pulls[:, k], self.loadings[:, k], 0, counts[k])
                self.loadings[:, k], self.weights[k] = found.solution, 2 * found.weight
            # Tied columns can leave a place at zero, which goes to the strongest pull.
            strength = np.abs(self._pulls) + 1e30 * self._total * (self.loadings != 0)
            self._decode()
            settled = np.abs(unit_columns(self.loadings) - before).max() < _SETTLED
            if settled or time.monotonic() >= limits.deadline:
                break
        self._supports = [
            np.argsort(-own, kind="stable")[:n] for own, n in zip(strength.T, counts, strict=True)
        ]
        return iterate(self, limits, lambda value: self._total - value)

    def step(self) -> float:
        for k in self._live:
            pull, own = self._pulls[:, k], self.loadings[:, k]
            if self._supports is None:
                own[:] = lasso(self._gram, pull, own, self.weights[k] / 2, None).solution
            else:
                held = self._supports[k]
                own[held] = np.linalg.solve(self._gram[np.ix_(held, held)], pull[held])
        before = self.value
        self._decode()
        return max(before - self.value, 0.0)

    def _decode(self) -> None:
        loadings, used = self.loadings, np.flatnonzero(self.loadings.any(axis=1))
        live = np.flatnonzero(loadings.any(axis=0))
        product = (loadings[used].T @ self._covariance[used]).T
        decoder = np.zeros(loadings.shape)
        decoder[:, live] = polar(product[:, live])
        self._pulls = self._covariance @ decoder
        self.value = self._total + float(((loadings - 2 * decoder) * product).sum())
        self.value += self._ridge * float((loadings**2).sum())
        if self._supports is None:
            self.value += float(self.weights @ np.abs(loadings).sum(axis=0))
