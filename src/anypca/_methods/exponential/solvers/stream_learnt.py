"""Learning a block of rows under the learnt prior: streaming variational Bayes.

The quadratics of `stream_factors` here stand for the past rows' expected loss. No component is
dropped, since later rows may support it. Those that do not yet stand out are only not reported.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from anypca._data.design import Design, Rows
from anypca._factors.factors import Factors
from anypca._factors.learnt.bound import LearntBound, Posterior, Side
from anypca._factors.learnt.fit import NARROW
from anypca._factors.learnt.loadings import LoadingPosteriors
from anypca._factors.learnt.noise import NoiseFit
from anypca._factors.learnt.rank import informed, least_strength
from anypca._factors.learnt.stepper import LearntStepper
from anypca._factors.null_model import likelihood_of
from anypca._factors.row_newton import RowPrior, solve_rows
from anypca._factors.variational.covariance import Diagonal, Full
from anypca._methods.exponential.solvers.stream_factors import BLOCK_LIMITS, Memory, times
from anypca._numerics.block_curvature import ExactBlocks, hessians_from_pairs, inverse_of
from anypca._numerics.eigen import symmetric_power
from anypca._numerics.loop import Trace, iterate
from anypca._sweep.request import Products
from anypca._sweep.sweep import Sweep
from anypca._types import Array

_WIDE_PRIOR = 10.0  # a precision
_DEAD = 1e-2  # a component whose loadings' means hold less of their variance is sown again


@dataclass(frozen=True)
class LearntMemory(Memory):
    """Its scores are standard normal, and ``scores_gram`` is that of their means."""

    covariances: Array | float = 0.0  # the sum of the scores'
    faded_weight: float = 0.0
    prior_precisions: Array = field(default_factory=lambda: np.zeros(0))
    _saved = (*Memory._saved, "covariances", "faded_weight", "prior_precisions")
    _fading = (*Memory._fading, "covariances", "faded_weight")

    @property
    def data_precisions(self) -> Array:
        return np.einsum("jaa->ja", self.precisions[:, :-1, :-1])

    @property
    def variances(self) -> Array:
        """Of the loadings."""
        return 1 / (self.data_precisions + self.prior_precisions)

    def whitened(self) -> Self:
        """With uncorrelated unit scores, on the loadings' principal axes."""
        root = symmetric_power((self.scores_gram + self.covariances) / self.faded_weight, 0.5)
        loadings = self.columns[:, :-1]
        moments = loadings.T @ loadings + np.diag(self.variances.sum(axis=0))
        sizes, axes = np.linalg.eigh(root @ moments @ root)
        matrix = np.linalg.solve(root, axes[:, ::-1])
        return replace(
            self.stretched(matrix),
            covariances=matrix.T @ self.covariances @ matrix,
            prior_precisions=len(loadings) / sizes[::-1],
        )

    def supported(self) -> Array:
        """The components that pass `rank`'s test of strength."""
        if not self.weight:
            return np.flatnonzero(self.columns[:, :-1].any(axis=0))
        removed = 1 - self.variances * self.prior_precisions
        of_columns = (removed * self.columns[:, :-1] ** 2 / self.variances).sum(
            axis=0
        ) / removed.sum(axis=0)
        strength = np.sqrt(of_columns * np.diag(self.scores_gram) / np.diag(self.covariances))
        n_columns = informed(removed, np.ones(len(removed)))[0]
        return np.flatnonzero(strength > least_strength(self.faded_weight, n_columns))

    def reported(self, units: Array) -> tuple[Array, Array, LoadingPosteriors]:
        """As `axes`, and the posteriors of the supported components."""
        kept, columns = self.supported(), self.columns.copy()
        columns[:, np.setdiff1d(np.arange(len(self.scores_gram)), kept)] = 0
        loadings, explained = replace(self, columns=columns).axes(0)
        kept = kept[: loadings.any(axis=0).sum()]
        axes = np.linalg.lstsq(loadings, columns[:, kept], rcond=None)[0].T
        variances = self.variances[:, kept] if len(kept) else columns[:, :0]
        posteriors = LoadingPosteriors(axes, variances * units[:, None] ** 2, len(units) <= NARROW)
        return loadings, explained, posteriors


@dataclass(frozen=True, kw_only=True)
class _Remembering(LearntBound):
    """A block's bound, plus the quadratic that stands for the earlier rows."""

    memory: LearntMemory

    def evaluate(
        self, factors: Factors, rows: Side, columns: Side, *, curvature: bool = False
    ) -> Posterior:
        point = super().evaluate(factors, rows, columns, curvature=curvature)
        remembered, slopes = self.memory.remembered(factors.columns)
        point.gradient.columns += slopes
        earlier, own = self.memory.data_precisions, point.columns
        value = point.value + remembered + float((earlier * own.covariances).sum()) / 2
        point = replace(point, value=value, columns=own._replace(implied=own.implied + earlier))
        if (block_alone := point.preconditioner) is None:
            return point
        hessians = self.hessians(point) + np.diag([*point.prior_precisions, 0])
        solve = inverse_of(hessians + self.memory.precisions)
        return replace(
            point, preconditioner=lambda own: replace(block_alone(own), columns=solve(own.columns))
        )

    def hessians(self, point: Posterior) -> Array:
        """Of the block's expected loss, in each column's parameters."""
        own, factors, rows = self.likelihood, point.parameters, point.rows
        size = factors.rank + 1
        moments = ExactBlocks(own.designs(factors).for_columns).thin
        spreads = np.pad(rows.form.symmetric(rows.covariances), ((0, 0), (0, 1), (0, 1)))
        thin = Products(for_columns=moments + spreads[:, *np.triu_indices(size)])
        variance = self.variance(factors, rows.spread, point.columns.spread)
        sums = own.swept(factors, curvature=thin, variance=variance).curvature.for_columns
        return hessians_from_pairs(sums, size, np.zeros((0, 0)))

    def added(self, point: Posterior, scale: float = 1) -> LearntMemory:
        memory, factors, weights = self.memory, point.parameters, scale * self.likelihood.weights
        hessians, columns, prior = self.hessians(point), factors.columns, point.prior_precisions
        slopes = point.gradient.columns - memory.remembered(columns)[1] - np.r_[prior, 0] * columns
        return replace(
            memory,
            columns=columns,
            precisions=memory.precisions + scale * hessians,
            pulls=memory.pulls + scale * (times(hessians, columns) - slopes),
            scores_gram=memory.scores_gram + (factors.scores.T * weights) @ factors.scores,
            covariances=memory.covariances + point.rows.form.total(point.rows.covariances, weights),
            weight=memory.weight + float(weights.sum()),
            faded_weight=memory.faded_weight + float(weights.sum()),
            prior_precisions=prior,
        )


class _BlockStepper(LearntStepper):
    def revise(self, patience: int) -> None:
        """The rank, the axes and the families are the whole stream's, so a block leaves them."""


def learn_block(
    memory: LearntMemory,
    sweep: Sweep,
    design: Design,
    rows: Rows,
    weights: Array,
    earlier_weight: float,
) -> tuple[Memory, Trace]:
    """``earlier_weight`` is that of a batch fit, whose rows are then taken to be like these."""
    likelihood, rank = likelihood_of(sweep, design, rows, weights), len(memory.scores_gram)
    n_columns, memory = len(memory.columns), _sown(memory.faded(weights.sum()))
    by_row = solve_rows(
        sweep, rows.table, rows.link, memory.columns, RowPrior(np.eye(rank)), rows.start(rank)
    )
    factors = Factors(by_row, memory.columns, rank)

    masses = likelihood.curvature(
        factors, Products(for_columns=np.ones((len(weights), 1)))
    ).for_columns
    masses = masses[:, 0] * (1 + earlier_weight / weights.sum()) + memory.precisions[:, -1, -1]
    most = _most_precision(masses, memory.faded_weight + earlier_weight + weights.sum())
    prior = (
        memory.prior_precisions
        if memory.weight
        else n_columns / ((factors.loadings**2).sum(axis=0) + 1e-12)
    )
    prior = np.minimum(prior, most)

    forms = (Full if n_columns <= NARROW else Diagonal)(rank), Diagonal(rank)
    bound = _Remembering(likelihood, most_precision=most, memory=memory)
    of_rows, of_columns = bound.start(factors, forms, prior)
    if earlier_weight:
        scale = earlier_weight / weights.sum()
        alike = of_columns._replace(precisions=prior + scale * (of_columns.precisions - prior))
        memory = bound.added(bound.evaluate(factors, of_rows, alike), scale)
        held = times(memory.precisions, memory.columns) + np.r_[prior, 0] * memory.columns
        gram = earlier_weight * np.eye(rank) - memory.covariances  # that fit's scores were white
        memory = replace(memory, pulls=held, scores_gram=gram)
        bound = replace(bound, memory=memory.faded(weights.sum()))
    of_columns = of_columns._replace(
        precisions=of_columns.precisions + bound.memory.data_precisions
    )
    stepper = _BlockStepper(bound, (factors, of_rows, of_columns), NoiseFit(likelihood, []), None)
    first = stepper.value
    trace = iterate(stepper, BLOCK_LIMITS, lambda value: first - value)
    memory = bound.added(stepper.point).with_deviances(
        likelihood, design, rows, stepper.point.parameters
    )
    return memory.whitened(), trace


def _most_precision(masses: Array, n_rows: float) -> float:
    """A prior learnt from few rows is too narrow, and the past rows' quadratics would keep it so.

    So it stays weak beside a typical column's data, and never passes the precision at which a
    component grows most readily. ``masses`` are the columns' sums of curvature.
    """
    weak = max(_WIDE_PRIOR, 0.1 * float(np.median(masses)))
    return min(weak, float(np.sqrt((masses**2).sum() / n_rows)))


def _sown(memory: LearntMemory) -> LearntMemory:
    """Zero is a saddle, so a component that has fallen there gets a draw from its posterior."""
    loadings = memory.columns[:, :-1]
    variances = memory.variances if memory.weight else np.full(loadings.shape, _DEAD**2)
    dead = (loadings**2).sum(axis=0) < _DEAD * variances.sum(axis=0)
    noise = np.random.default_rng(int(memory.weight)).normal(size=loadings.shape)
    seeds = np.pad(dead * np.sqrt(variances) * noise / 2, ((0, 0), (0, 1)))
    return replace(
        memory, columns=memory.columns + seeds, pulls=memory.pulls + times(memory.precisions, seeds)
    )
