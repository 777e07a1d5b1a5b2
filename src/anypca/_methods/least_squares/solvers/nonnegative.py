"""Zass and Shashua's coordinate ascent for nonnegative sparse PCA."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from anypca._compiled.jit import kernel, part_of_kernels
from anypca._numerics.eigen import unit_columns
from anypca._numerics.loop import Limits, Trace, best_of, iterate
from anypca._numerics.narrowing import narrow_support, places
from anypca._numerics.scatter import DataCovariance, Scatter
from anypca._types import Array

_SWEEPS_PER_SUPPORT = 10
_MOST_EXCHANGES = 9
_MOST_YIELDS = 7


def _laid_out(scatter: Scatter) -> tuple[Array, ...]:
    """The whole matrix; or else, as sparse columns, the Y and the m for which it is Y'Y - mm'."""
    size, whole = len(scatter.diagonal), np.empty((0, 0))
    if isinstance(scatter, DataCovariance):
        rows, root = scatter.data.rows, np.sqrt(scatter.data.unbiasing)
        columns = sparse.csc_array(rows.matrix * (root * scatter.data.roots))
        mean = np.zeros(size) if rows.shift is None else root * rows.shift
        state = np.empty(columns.shape[0] + 1)
    else:
        whole, columns = scatter.rows(np.arange(size)), sparse.csc_array((0, 0))
        mean, state = np.zeros(0), np.empty(size)
    places = (own.astype(np.int64) for own in (columns.indptr, columns.indices))
    return whole, *places, columns.data, mean, state, scatter.diagonal.copy()


@part_of_kernels
def _add(scatter: Any, column: int, amount: float) -> None:
    """To a loading of u. The state is the product with u, or else Yu and then m'u."""
    whole, ends, rows, values, mean, state, _ = scatter
    if len(whole):
        for i in range(len(state)):
            state[i] += amount * whole[column, i]
    else:
        for cell in range(ends[column], ends[column + 1]):
            state[rows[cell]] += amount * values[cell]
        state[-1] += amount * mean[column]


@part_of_kernels
def _product(scatter: Any, column: int) -> float:
    whole, ends, rows, values, mean, state, _ = scatter
    if len(whole):
        return state[column]
    total = -mean[column] * state[-1]
    for cell in range(ends[column], ends[column + 1]):
        total += values[cell] * state[rows[cell]]
    return total


@kernel
def _sweep(
    scatter: Any, loadings: Array, stiffness: float, weights: Array, support: Array, pulls: Array
) -> None:
    """Sets each loading in turn to the best u >= 0 of -a u^4 / 4 + c2 u^2 / 2 + c1 u.

    Loadings are components x columns. ``pulls`` gets each c1 before the penalty.
    """
    (rank, size), diagonal = loadings.shape, scatter[-1]
    gram = np.zeros((rank, rank))
    for j in range(size):
        for k in range(rank):
            for other in range(rank):
                gram[k, other] += loadings[k, j] * loadings[other, j]
    for k in range(rank):
        scatter[-2][:] = 0
        for j in range(size):
            if loadings[k, j]:
                _add(scatter, j, loadings[k, j])
        for j in range(size):
            old = loadings[k, j]
            linear, lengths = _product(scatter, j) - diagonal[j] * old, gram[k, k] - old * old
            for other in range(rank):
                if other != k:
                    shared = loadings[other, j]
                    linear -= stiffness * shared * (gram[k, other] - old * shared)
                    lengths += shared * shared
            pulls[k, j] = linear
            # The largest root of u^3 - 3 third u - 2 half, by Cardano's or Viete's formula.
            third = (diagonal[j] / stiffness + 1 - lengths) / 3
            half = (linear - weights[k]) / (2 * stiffness)
            if half * half >= third**3:
                root = math.sqrt(half * half - third**3)
                new = np.cbrt(half + root) + np.cbrt(half - root)
            else:
                new = 2 * math.sqrt(third) * math.cos(math.acos(half / third**1.5) / 3)
            if not support[k, j] or new <= 0 or 1.5 * third * new + 2 * half <= new**3 / 4:
                new = 0.0
            if new != old:
                for other in range(rank):
                    if other != k:
                        gram[k, other] += (new - old) * loadings[other, j]
                        gram[other, k] = gram[k, other]
                gram[k, k] += new * new - old * old
                loadings[k, j] = new
                _add(scatter, j, new - old)


class Ascent:
    """Minimises -tr(U'CU) / 2 + stiffness |I - U'U|^2 / 4 + sum weight_k u_k, over U >= 0."""

    def __init__(self, scatter: Scatter, start: Array, stiffness: float, weights: Array) -> None:
        self._scatter, self._stiffness, self.weights = scatter, stiffness, weights
        self._laid_out = _laid_out(scatter)
        self._loadings, self._pulls = np.ascontiguousarray(start.T), np.zeros(start.T.shape)
        self._usable = scatter.diagonal > 0
        self._support = np.tile(self._usable, (len(weights), 1))
        self._penalised, self._earlier, self._run = True, self._loadings, 0

    @property
    def directions(self) -> Array:
        return unit_columns(self._loadings.T)

    @property
    def value(self) -> float:
        own = self._loadings
        overlap = ((np.eye(len(own)) - own @ own.T) ** 2).sum()
        penalty = self._penalised * self.weights @ own.sum(axis=1)
        return float(
            self._stiffness * overlap / 4 - (self._scatter.times(own.T) * own.T).sum() / 2 + penalty
        )

    def step(self) -> float:
        """A sweep from further along the last move, or from here if that would not gain."""
        before, weights, now = self.value, self.weights * self._penalised, self._loadings
        for run in (self._run, 0) if self._run else (0,):
            self._loadings = np.maximum(now + run / (run + 3) * (now - self._earlier), 0)
            _sweep(
                self._laid_out, self._loadings, self._stiffness, weights, self._support, self._pulls
            )
            if (gain := before - self.value) > 0:
                break
        self._earlier, self._run = now, run + 1
        return max(gain, 0.0)

    def descend(self, limits: Limits) -> Trace:
        self._run = 0
        return iterate(self, limits, abs)

    def fit_counts(self, counts: Array, limits: Limits) -> Trace:
        """The penalty narrows the supports by halves, and the fit is redone on them."""
        brief = Limits(_SWEEPS_PER_SUPPORT, limits.tol, limits.deadline)
        self.descend(brief)
        narrow_support(
            lambda sizes, _: self._choose(sizes),
            lambda: self.descend(brief),
            sizes=np.full(len(counts), self._usable.sum()),
            counts=counts,
            deadline=limits.deadline,
            most_exchanges=_MOST_EXCHANGES,
        )
        self._penalised = False
        trace = self.descend(limits)
        for _ in range(_MOST_YIELDS):
            if np.array_equal(np.count_nonzero(self._loadings, axis=1), counts):
                break
            # A place stays empty where another component holds it. Orthogonality yields.
            self._stiffness /= 2
            self.descend(brief)
            self._choose(counts)
            trace = self.descend(limits)
        return trace

    def _choose(self, sizes: Array) -> Array:
        pulls = np.where(self._usable, self._pulls, -np.inf)
        pulls[np.arange(len(sizes)), self._loadings.argmax(axis=1)] = np.inf
        self._support = (places(pulls.T) < sizes).T.copy()
        if self._penalised:
            self.weights = np.where(self._support, 0, np.maximum(pulls, 0)).max(axis=1)
        return self._support


def best_ascent(
    scatter: Scatter,
    orthogonality: float,
    weights: Array,
    n_starts: int,
    limits: Limits,
    random: np.random.RandomState,
) -> tuple[Ascent, Trace]:
    """The first start is the heavier side of each principal axis, and the others are random."""
    values, axes = scatter.leading(len(weights))
    axes = axes * np.where((axes * np.abs(axes)).sum(axis=0) < 0, -1, 1)
    starts = (
        random.exponential(size=axes.shape) ** 2 if number else np.maximum(axes, 0)
        for number in range(n_starts)
    )
    stiffness = orthogonality * (values[0] or 1)
    ascents = (Ascent(scatter, unit_columns(start), stiffness, weights) for start in starts)
    return best_of(ascents, limits, abs, finishes_all=True)
