"""Minus the log posterior of Bayesian exponential-family PCA, and its gradient."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anypca._data.centred import dense
from anypca._factors.factors import Factors
from anypca._factors.likelihood import Likelihood
from anypca._numerics.block_curvature import ExactBlocks, hessians_from_pairs
from anypca._numerics.quasi_newton import pack, unpack
from anypca._sweep.request import Products
from anypca._types import Array
from anypca.families import Family, Gaussian, Poisson

# Each score's variance is inverse gamma. The scale keeps it from the neck of the funnel at 0.
VARIANCE_SHAPE = 1.0
VARIANCE_SCALE = 0.2
# Of the intercepts and coefficients about the null model's, in the link's units.
COEFFICIENT_PRECISION = 1 / 25
# The same model as a conjugate prior 100 times as strong, with scores 10 times as large. A weak one
# is lopsided for counts: each way of turning the factors is then a mode, and traps a chain.
_SHARE = 0.1
# Up to here, NumPy is done before a sweep has been laid out.
_MOST_DENSE_CELLS = 20_000


class _LoadingPrior:
    """The family's conjugate prior on a share of the loading, with mode 0 and curvature 1."""

    def __init__(self, family: Family, n_columns: int) -> None:
        family = Poisson() if family._takes_labels else family
        zeros = np.zeros(n_columns)
        # A loss that is not defined at a mean has no conjugate, and gets the normal one.
        conjugate = not (family._quadratic or family._takes_order)
        conjugate = conjugate and bool(family.in_support(family.mean(zeros)).all())
        self._family = family if conjugate else Gaussian()
        self._centre = self._family.mean(zeros)
        self._strength = 1 / (_SHARE**2 * self._family.derivatives(self._centre, zeros)[1])

    def __call__(self, loadings: Array) -> tuple[float, Array]:
        loss, slope, _ = self._family._evaluate(self._centre, _SHARE * loadings.T)
        return float((loss * self._strength).sum()), (_SHARE * slope * self._strength).T


@dataclass
class Energy:
    """Its vector holds the factors and the scores' log variances. The rows' weights are 1."""

    likelihood: Likelihood
    rank: int
    centres: Factors  # of the rows' intercepts and of the columns' coefficients

    def __post_init__(self) -> None:
        table = self.likelihood.table
        self._places = [b.columns if len(table.blocks) > 1 else slice(None) for b in table.blocks]
        self._priors = [_LoadingPrior(block.family, len(block.columns)) for block in table.blocks]
        self._free, self._cells = self.likelihood.free_columns[:, None], []
        if np.prod(table.shape) <= _MOST_DENSE_CELLS:
            cells = (dense(block.cells.matrix).astype(np.float64) for block in table.blocks)
            self._cells = [(x, np.nonzero(np.isnan(x))) for x in cells]

    def split(self, vector: Array) -> tuple[Factors, Array]:
        """Views of the factors and of the log variances."""
        sides = (self.centres.rows.shape, self.centres.columns.shape)
        rows, columns, logs = unpack(vector, *((n, self.rank + k) for n, k in sides), (self.rank,))
        return Factors(rows, columns, self.rank), logs

    def loss(self, factors: Factors) -> tuple[float, Factors]:
        """With its gradient. A small table is quicker whole than through the sweep."""
        likelihood, link = self.likelihood, self.likelihood.link
        if not self._cells:
            point = likelihood.measure(factors)[0]
            return point.value - likelihood.constant, point.gradient
        left, right, value = link.left(factors.rows), link.right(factors.columns), 0.0
        tile = left @ right.T
        if likelihood.table.cell_offset is not None:
            tile += likelihood.table.cell_offset
        for block, own, (x, gaps) in zip(
            likelihood.table.blocks, self._places, self._cells, strict=True
        ):
            loss, slope, _ = block.family._evaluate(x, tile[:, own])
            loss[gaps] = slope[gaps] = 0
            value, tile[:, own] = value + loss.sum(), slope
        by_row = tile @ right[:, : factors.rows.shape[1]]
        by_column = link.units[:, None] * (tile.T @ np.hstack([factors.scores, link.covariates]))
        return value, Factors(by_row, by_column, self.rank)

    def __call__(self, parameters: Array) -> tuple[Array, float]:
        rank, (factors, log_variances) = self.rank, self.split(parameters)
        value, slopes = self.loss(factors)
        rows = factors.rows
        columns = factors.columns
        by_row = slopes.rows
        by_column = slopes.columns
        for own, prior in zip(self._places, self._priors, strict=True):
            cost, slope = prior(columns[own, :rank])
            value += cost
            by_column[own, :rank] += slope
        for side, gradient, centre in zip(
            (rows, columns),
            (by_row, by_column),
            (self.centres.rows, self.centres.columns),
            strict=True,
        ):
            deviations = side[:, rank:] - centre
            value += COEFFICIENT_PRECISION * np.vdot(deviations, deviations) / 2
            gradient[:, rank:] += COEFFICIENT_PRECISION * deviations
        scores, precisions = rows[:, :rank], np.exp(-log_variances)
        by_row[:, :rank] += scores * precisions
        shape = len(rows) / 2 + VARIANCE_SHAPE  # with the logarithm's Jacobian
        scales = (np.einsum("ik,ik->k", scores, scores) / 2 + VARIANCE_SCALE) * precisions
        value += shape * log_variances.sum() + scales.sum()
        return pack(by_row, by_column * self._free, shape - scales), float(value)

    def roots(self, draws: Sequence[Array]) -> list[Array]:
        """For the rows, the columns and the variances: matrices C with C C' the inverse Hessian.

        It is the mean over the draws, since that of counts varies much from one to the next.
        """
        likelihood, curvatures, precisions = self.likelihood, [], []
        for factors, log_variances in map(self.split, draws):
            thin = Products(*(ExactBlocks(design).thin for design in likelihood.designs(factors)))
            curvatures.append(likelihood.curvature(factors, thin))
            precisions.append(np.exp(-log_variances))
        means = [np.sum(side, axis=0) / len(draws) for side in zip(*curvatures, strict=True)]
        priors, roots = (np.mean(precisions, axis=0), np.ones(self.rank)), []
        for sums, side, own in zip(means, (factors.rows, factors.columns), priors, strict=True):
            precision = np.diag(np.r_[own, [COEFFICIENT_PRECISION] * (side.shape[1] - len(own))])
            roots.append(
                np.linalg.inv(
                    np.linalg.cholesky(hessians_from_pairs(sums, side.shape[1], precision))
                ).mT
            )
        variances = np.eye(self.rank)[None] / np.sqrt(len(factors.rows) / 2 + VARIANCE_SHAPE)
        return [roots[0], roots[1] * self._free[..., None], variances]
