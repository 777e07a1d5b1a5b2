"""Zou, Hastie and Tibshirani's alternation between sparse loadings and an orthonormal decoder."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from anypca._numerics.eigen import polar, unit_columns
from anypca._numerics.loop import Limits, Trace, iterate
from anypca._numerics.scatter import Scatter
from anypca._types import Array

_MOST_GUESSES = 8
# Under given counts the weights move too, so the fit ends as in the authors' package: when no
# loading moves by this much.
_SETTLED = 1e-3
_MOST_CHOICES = 200
# Overlapping supports leave the refit nearly free to rotate, which it does very slowly.
_REFIT_TOL = 1e-7


class Lasso(NamedTuple):
    solution: Array
    weight: float


class Gram(NamedTuple):
    """A covariance with a ridge."""

    scatter: Scatter
    ridge: float

    def rows(self, chosen: Array) -> Array:
        rows = self.scatter.rows(chosen)
        rows[np.arange(len(chosen)), chosen] += self.ridge
        return rows


class _Segment:
    """On a given support and signs, the solution and the pulls are linear in the weight."""

    def __init__(self, gram: Gram, pull: Array, active: Array, signs: Array) -> None:
        rows, self.active, self.signs = gram.rows(active), active, signs
        solved = np.linalg.solve(rows[:, active], np.column_stack([pull[active], signs]))
        (self.base, self.rate), (used, self.pull_rate) = solved.T, solved.T @ rows
        self.pull = pull - used
        # The weight at which each other column would enter, as the weight falls.
        room = 1 - np.sign(self.pull) * self.pull_rate
        self.entries = np.abs(self.pull) / np.maximum(room, 1e-12)
        self.entries[active] = 0
        self.entries[np.abs(self.pull) <= 1e-13 * np.abs(pull).max()] = 0

    def at(self, weight: float) -> Lasso:
        solution = np.zeros(len(self.pull))
        solution[self.active] = self.base - weight * self.rate
        return Lasso(solution, weight)

    def pulls(self, weight: float) -> Array:
        return self.pull + weight * self.pull_rate


def lasso(gram: Gram, pull: Array, start: Array, weight: float, count: int | None) -> Lasso:
    """The exact minimum of b'Gb / 2 - c'b + weight |b|_1.

    With a ``count``, the weight is instead the one at which a further column would enter.
    """
    if count is None and weight >= np.abs(pull).max():
        return Lasso(np.zeros(len(pull)), weight)
    if count is None or start.any():
        guess = _by_guessing(gram, pull, start, weight, count)
        if guess is not None:
            return guess
    return _by_path(gram, pull, weight, count)


def _by_guessing(
    gram: Gram, pull: Array, solution: Array, weight: float, count: int | None
) -> Lasso | None:
    """The primal-dual active-set method. From a nearby solution it needs a step or two."""
    held, diagonal = np.flatnonzero(solution), gram.scatter.diagonal + gram.ridge
    pulls = pull - solution[held] @ gram.rows(held)
    for _ in range(_MOST_GUESSES):
        wishes = diagonal * solution + pulls
        if count is None:
            active = np.flatnonzero(np.abs(wishes) > weight)
        else:
            active = np.argpartition(-np.abs(wishes), count - 1)[:count]
        segment = _Segment(gram, pull, active, np.sign(wishes[active]))
        if count is not None:
            weight = min(float(segment.entries.max()), float(np.abs(pull).max()))
        solution, pulls = segment.at(weight).solution, segment.pulls(weight)
        slack = 1e-9 * np.abs(pull).max()
        if (solution[active] * segment.signs > 0).all() and np.abs(pulls).max() <= weight + slack:
            return Lasso(solution, weight)
    return None


def _by_path(gram: Gram, pull: Array, least: float, count: int | None) -> Lasso:
    """Follows the solution from zero as the weight falls (Efron et al., 2004)."""
    active = np.array([np.abs(pull).argmax()])
    signs, weight = np.sign(pull[active]), float(np.abs(pull).max())
    for _ in range(10 * len(pull)):
        segment = _Segment(gram, pull, active, signs)
        if len(active) == count:  # a twin of an active column must not end the path at once
            segment.entries[segment.entries >= (1 - 1e-6) * weight] = 0
        entering = int(segment.entries.argmax())
        entry = min(float(segment.entries[entering]), weight)
        shrinking = segment.rate * signs < 0
        exits = np.divide(segment.base, segment.rate, out=np.zeros(len(signs)), where=shrinking)
        if (weight := max(entry, float(exits.max()))) <= least:
            break
        if weight > entry:
            active, signs = np.delete(active, exits.argmax()), np.delete(signs, exits.argmax())
        elif len(active) == count:
            break
        else:
            active = np.append(active, entering)
            signs = np.append(signs, np.sign(segment.pull[entering]))
    return segment.at(max(weight, least))


class ElasticNet:
    """Minimises tr C - 2 tr A'CB + tr B'CB + ridge |B|^2 + sum weight_k |b_k|_1, with A'A = I."""

    def __init__(self, covariance: Scatter, rank: int, ridge: float) -> None:
        self._covariance, self._total = covariance, covariance.trace
        # Duplicate columns would leave the system singular.
        self._ridge = max(ridge, 1e-12 * self._total)
        self._gram = Gram(covariance, self._ridge)
        start = covariance.directions(rank)
        self._live = np.flatnonzero(start.any(axis=0))
        self._pulls = covariance.times(start)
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
                own[held] = np.linalg.solve(self._gram.rows(held)[:, held], pull[held])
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
        loadings = self.loadings
        live = np.flatnonzero(loadings.any(axis=0))
        product = self._covariance.times(loadings)
        decoder = np.zeros(loadings.shape)
        decoder[:, live] = polar(product[:, live])
        self._pulls = self._covariance.times(decoder)
        self._fit_value = self._total + float(((loadings - 2 * decoder) * product).sum())
        self._fit_value += self._ridge * float((loadings**2).sum())
