"""Learning free factors a block of rows at a time.

Past rows are remembered by a quadratic in each column's parameters, with their loss's slope
and curvature where they were learned. A block's scores are fitted together with the columns against
it, and then forgotten. The oldest quadratics, taken furthest from today's columns, fade.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy.linalg import block_diag

from anypca._data.design import Design, Rows
from anypca._factors.balance import balancing_matrix
from anypca._factors.factors import Factors
from anypca._factors.likelihood import Likelihood
from anypca._factors.null_model import likelihood_of
from anypca._factors.objective import MapObjective, solved
from anypca._factors.priors import Ridge
from anypca._factors.row_newton import RowPrior, solve_rows
from anypca._numerics.block_curvature import ExactBlocks, hessians_from_pairs, inverse_of
from anypca._numerics.eigen import symmetric_power
from anypca._numerics.loop import Limits, Trace, iterate
from anypca._numerics.principal_axes import principal_axes
from anypca._numerics.quasi_newton import Point, QuasiNewton, Unconstrained
from anypca._saved import Saved
from anypca._sweep.request import Products
from anypca._sweep.sweep import Sweep
from anypca._types import Array

# About a dozen steps, and more while a block that is unlike the past still gains.
BLOCK_LIMITS = Limits(100, 0.03)
_FADING = 1.0  # the t-th of n rows ends with the weight (t / n) to this power
_INTERCEPT_PRECISION = 0.1  # keeps a column of zeros finite
_SEED_SIZE = 0.01


@dataclass(frozen=True)
class Memory(Saved):
    """All that is kept of past rows."""

    columns: Array  # loadings, then the intercept, in the columns' units
    precisions: Array  # the quadratic is w' precision w / 2 - pull' w
    pulls: Array
    scores_gram: Array
    weight: float
    deviances: Array  # of the column means, and of the fit
    _saved: ClassVar[tuple[str, ...]] = (
        "columns",
        "precisions",
        "pulls",
        "scores_gram",
        "weight",
        "deviances",
    )
    _fading: ClassVar[tuple[str, ...]] = "precisions", "pulls", "scores_gram", "deviances"

    @classmethod
    def blank(cls, columns: Array) -> Self:
        n_columns, size = columns.shape
        precisions = np.zeros((n_columns, size, size))
        precisions[:, -1, -1] = _INTERCEPT_PRECISION
        gram = np.zeros((size - 1, size - 1))
        return cls(columns, precisions, times(precisions, columns), gram, 0.0, np.zeros(2))

    def faded(self, new_weight: float) -> Self:
        kept = (self.weight / (self.weight + new_weight)) ** _FADING if self.weight else 1
        return replace(self, **{name: kept * getattr(self, name) for name in self._fading})

    def remembered(self, columns: Array) -> tuple[float, Array]:
        """The quadratic and its slopes. The value is about the memory's own columns, so that large
        constants do not swamp the changes."""
        slopes, start = (times(self.precisions, w) - self.pulls for w in (columns, self.columns))
        return float(((slopes + start) * (columns - self.columns)).sum()) / 2, slopes

    def with_deviances(
        self, likelihood: Likelihood, design: Design, rows: Rows, fitted: Factors
    ) -> Self:
        null = Factors(rows.intercepts, mean_links(design)[:, None], 0)
        losses = np.array([likelihood.swept(own).row_loss for own in (null, fitted)])
        return replace(
            self, deviances=self.deviances + rows.table.deviances(losses) @ likelihood.weights
        )

    def stretched(self, matrix: Array) -> Self:
        """The same fit, with the scores multiplied by this matrix."""
        whole = block_diag(matrix, 1)
        return replace(
            self,
            columns=self.columns @ np.linalg.inv(whole).T,
            precisions=whole.T @ self.precisions @ whole,
            pulls=self.pulls @ whole,
            scores_gram=matrix.T @ self.scores_gram @ matrix,
        )

    def axes(self, alpha: float) -> tuple[Array, Array]:
        """The loadings as principal axes, and the share of the deviance that each explains."""
        loadings = self.columns[:, :-1]
        if not self.scores_gram.any():
            return 0 * loadings, np.zeros(len(self.scores_gram))
        root = symmetric_power(self.scores_gram, 0.5)
        turned = principal_axes(root, loadings, np.ones(len(root)), alpha)[1]
        # A component's part is what the quadratics would lose without it.
        bases = np.linalg.pinv(np.linalg.lstsq(loadings, turned, rcond=None)[0])
        curvatures = np.einsum("ka,jab,kb->jk", bases, self.precisions[:, :-1, :-1], bases)
        parts = np.maximum((turned**2 * curvatures).sum(axis=0), 0)
        order, total = np.argsort(-parts, kind="stable"), 1 - self.deviances[1] / self.deviances[0]
        return turned[:, order], parts[order] / (parts.sum() or 1) * np.clip(total, 0, 1)


def times(matrices: Array, vectors: Array) -> Array:
    return np.einsum("nij,nj->ni", matrices, vectors)


@dataclass
class _Remembering(Unconstrained[Factors]):
    """A block's ridge objective, plus the quadratic that stands for the earlier rows."""

    block: MapObjective
    memory: Memory

    def evaluate(self, factors: Factors, *, curvature: bool) -> Point[Factors]:
        likelihood, memory, columns = self.block.likelihood, self.memory, factors.columns
        for_rows, for_columns = map(ExactBlocks, likelihood.designs(factors))
        thin = Products(for_rows.thin, for_columns.thin) if curvature else Products()
        point, sums = self.block.measure(factors, thin)
        remembered, slopes = memory.remembered(columns)
        point.gradient.columns += slopes
        point = replace(point, value=point.value + remembered)
        if not curvature or not np.isfinite(point.value):
            return point
        on_scores, on_loadings = self.block.prior.precisions(likelihood, factors)
        own = hessians_from_pairs(sums.for_columns, factors.rank + 1, np.diag(on_loadings))
        solvers = (
            likelihood.row_solver(for_rows, sums, on_scores),
            inverse_of(own + memory.precisions),
        )
        return replace(point, preconditioner=lambda vector: solved(vector, *solvers))

    def limit_step(self, factors: Factors, step: Factors) -> Factors:
        return self.block.limit_step(factors, step)


class _WarmStepper(QuasiNewton[Factors]):
    _early_steps = 1


def learn_block(
    memory: Memory,
    sweep: Sweep,
    design: Design,
    rows: Rows,
    weights: Array,
    *,
    alpha: float,
    earlier_weight: float = 0,
) -> tuple[Memory, Trace]:
    """``earlier_weight`` is that of a batch fit, whose rows are then taken to be like these."""
    rank, columns = len(memory.scores_gram), memory.columns.copy()
    # Zero is a saddle, which a component could never leave when later rows support it.
    dead = np.flatnonzero(np.abs(columns[:, :rank]).max(axis=0) < _SEED_SIZE)
    random = np.random.default_rng(int(memory.weight))
    columns[:, dead] += random.normal(0, _SEED_SIZE, (len(columns), len(dead)))
    likelihood, prior = likelihood_of(sweep, design, rows, weights), RowPrior(alpha * np.eye(rank))
    by_row = solve_rows(sweep, rows.table, rows.link, columns, prior, rows.start(rank))
    start = Factors(by_row, columns, rank)
    if earlier_weight:
        memory = _added(memory, likelihood, start, earlier_weight / weights.sum())
        held = times(memory.precisions, columns) + alpha * columns * (np.arange(rank + 1) < rank)
        gram = start.loadings.T @ start.loadings  # a batch fit's factors are balanced
        memory = replace(memory, pulls=held, scores_gram=gram)
    memory = replace(memory, columns=columns).faded(weights.sum())
    stepper = _WarmStepper(_Remembering(MapObjective(likelihood, Ridge(alpha)), memory), start)
    first = stepper.value
    trace = iterate(stepper, BLOCK_LIMITS, lambda value: first - value)
    fitted = stepper.point.parameters
    memory = _added(memory, likelihood, fitted, 1).with_deviances(likelihood, design, rows, fitted)
    # The scale with the least ridge moves as the rows add up.
    stretch = balancing_matrix(memory.scores_gram, fitted.loadings.T @ fitted.loadings)
    return memory.stretched(stretch), trace


def _added(memory: Memory, likelihood: Likelihood, factors: Factors, scale: float) -> Memory:
    thin = Products(for_columns=ExactBlocks(likelihood.designs(factors).for_columns).thin)
    point, sums = likelihood.measure(factors, thin)
    hessians = hessians_from_pairs(sums.for_columns, factors.rank + 1, np.zeros((0, 0)))
    scores, columns = factors.scores, factors.columns
    return replace(
        memory,
        columns=columns,
        precisions=memory.precisions + scale * hessians,
        pulls=memory.pulls + scale * (times(hessians, columns) - point.gradient.columns),
        scores_gram=memory.scores_gram + scale * (scores.T * likelihood.weights) @ scores,
        weight=memory.weight + scale * float(likelihood.weights.sum()),
    )


def mean_links(design: Design) -> Array:
    """The intercepts of the model without components, in the columns' units."""
    links, size = np.empty(len(design.column_means)), design.size_factor
    for family, columns in design.columns.placed():
        links[columns] = family._finite_link(design.column_means[columns])
    return (links - size.columns * size.typical_log_total) / design.units
