"""Zou, Hastie and Tibshirani's alternation between sparse loadings and an orthonormal decoder."""

from dataclasses import replace

import numpy as np

from anypca._solvers.loop import Limits, Trace, iterate
from anypca._solvers.scatter.eigen import polar, principal_directions, unit_columns
from anypca._solvers.scatter.lasso import lasso
from anypca._types import Array

# Under given counts the weights move too, so the fit ends as in the authors' package: when no
# loading moves by this much.
_SETTLED = 1e-3
_MOST_CHOICES = 200
# Overlapping supports leave the refit nearly free to rotate, which it does very slowly.
_REFIT_TOL = 1e-7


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
        self._counts: Array | None = None
        self._refitting = False
        self.value = self._fit_value = self._total

    def fit(self, weights: Array, limits: Limits) -> Trace:
        self.weights = weights
        return iterate(self, limits, lambda value: self._total - value)

    def fit_counts(self, counts: Array, refit: bool, limits: Limits) -> Trace:
        """Each lasso takes the weight that leaves its count. The jumps in value are no gains."""
        self._counts = counts
        trace = self.fit(
            self.weights, replace(limits, max_iter=min(limits.max_iter, _MOST_CHOICES))
        )
        # The choice can cycle among supports, and then only the refit can settle.
        if not refit and len(trace.gains) < _MOST_CHOICES:
            return trace
        self._counts, self._refitting, self.value = None, True, self._fit_value
        return self.fit(
            self.weights, replace(limits, tol=limits.tol and max(limits.tol, _REFIT_TOL))
        )

    def step(self) -> float:
        before, earlier_fit = self.loadings.copy(), self._fit_value
        for k in self._live:
            pull, own = self._pulls[:, k], self.loadings[:, k]
            if self._refitting:
                held = np.flatnonzero(own)
                own[held] = np.linalg.solve(self._gram[np.ix_(held, held)], pull[held])
            elif self._counts is None:
                own[:] = lasso(self._gram, pull, own, self.weights[k] / 2, None).solution
            else:
                own[:], half = lasso(self._gram, pull, own, 0, self._counts[k])
                self.weights[k] = 2 * half
        self._decode()
        prices = self.weights * (not self._refitting)
        self.value = self._fit_value + float(prices @ np.abs(self.loadings).sum(axis=0))
        moved = np.abs(unit_columns(self.loadings) - unit_columns(before)).max()
        if self._counts is not None and moved < _SETTLED:
            return 0.0
        return max(earlier_fit + float(prices @ np.abs(before).sum(axis=0)) - self.value, 0.0)

    def _decode(self) -> None:
        loadings, used = self.loadings, np.flatnonzero(self.loadings.any(axis=1))
        live = np.flatnonzero(loadings.any(axis=0))
        product = (loadings[used].T @ self._covariance[used]).T
        decoder = np.zeros(loadings.shape)
        decoder[:, live] = polar(product[:, live])
        self._pulls = (decoder.T @ self._covariance).T
        self._fit_value = self._total + float(((loadings - 2 * decoder) * product).sum())
        self._fit_value += self._ridge * float((loadings**2).sum())
