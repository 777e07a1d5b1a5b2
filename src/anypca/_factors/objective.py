"""The one objective of the link model: minus the ELBO of normal posteriors on both sides.

With point masses on both it is minus the log posterior, and its minimum the ridge fit. The
lognormal fit has uncertain rows and certain columns, and the learnt prior has both uncertain.
"""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from anypca._factors.covariance import POINT_MASSES, CovarianceForm, Forms
from anypca._factors.factors import Factors
from anypca._factors.likelihood import Likelihood
from anypca._factors.memory import ColumnMemory, times
from anypca._factors.priors import FactorPrior
from anypca._factors.side import Side
from anypca._numerics.block_curvature import Blocks, ExactBlocks, Solver
from anypca._numerics.quasi_newton import Point, Preconditioner, Symmetry
from anypca._sweep.request import NO_PRODUCTS, Products
from anypca._types import Array

Precisions = tuple[Array, Array]  # of the rows' posteriors, and of the columns'


@dataclass(frozen=True, kw_only=True)
class Posterior(Point[Factors]):
    """The parameters are the means, and the gradient is in them alone."""

    rows: Side
    columns: Side
    precisions: Precisions
    implied: Precisions  # those that would be best if the curvature stayed as it is
    ridges: tuple[Array, Array]  # by component: the prior's precision plus the other side's
    prior_precisions: Array  # of the loadings

    def towards_implied(self, share: float) -> Precisions:
        of_rows, of_columns = (
            now + share * (implied - now)
            for now, implied in zip(self.precisions, self.implied, strict=True)
        )
        return of_rows, of_columns


class _InverseHessians(ExactBlocks):
    """Full covariances are the inverse Hessians, so only the columns' masses are measured."""

    def __init__(self, rows: Side, design: Array) -> None:
        self._rows, self.thin = rows, np.ones((len(design), 1))

    def solver(self, sums: Array, ridge: Array, _weights: Array, _other_sums: Array) -> Solver:
        inverses = self._rows.form.symmetric(self._rows.covariances)
        return partial(times, inverses)


@dataclass(frozen=True)
class Objective:
    likelihood: Likelihood
    prior: FactorPrior
    forms: Forms = POINT_MASSES
    memory: ColumnMemory | None = None  # of a stream's earlier rows
    noise_terms: float = 0.0  # what learnt Gaussian variances add to the likelihood's constant

    def _forms_of_rank(self, rank: int) -> tuple[CovarianceForm, CovarianceForm]:
        return self.forms[0].of_rank(rank), self.forms[1].of_rank(rank)

    def first_precisions(self, factors: Factors, prior: Array | None = None) -> Precisions:
        """Returns Laplace's, but never so low that an exponential's mean could overflow.

        ``prior`` holds the loadings' precisions, which by default are those that fit them best.
        """
        likelihood, scores, loadings = self.likelihood, factors.scores, factors.loadings
        forms, units = self._forms_of_rank(factors.rank), likelihood.link.units[:, None]
        if prior is None:
            prior = likelihood.free_columns.sum() / ((loadings**2).sum(axis=0) + 1e-12)
        thin = Products(forms[0].outer(loadings * units), forms[1].outer(scores))
        can_overflow = not likelihood.table.is_quadratic
        of_rows, of_columns = (
            sums + form.of_diagonal(np.asarray(least + np.max(others**2, axis=0) * can_overflow))
            for form, sums, least, others in zip(
                forms,
                likelihood.curvature(factors, thin),
                (1, prior),
                (loadings, scores),
                strict=True,
            )
        )
        return of_rows, of_columns

    @np.errstate(all="ignore")  # a line search rejects the steps that overflow
    def evaluate(
        self, factors: Factors, precisions: Precisions | None = None, *, curvature: bool = False
    ) -> Posterior:
        """Point masses need no ``precisions``. ``curvature`` asks for a preconditioner too."""
        likelihood, (row_form, column_form) = self.likelihood, self._forms_of_rank(factors.rank)
        precisions = precisions or (factors.rows[:, :0], factors.columns[:, :0])
        of_scores, row_entropies = row_form.inverted(precisions[0])
        of_loadings, column_entropies = column_form.inverted(precisions[1])
        rows = Side(factors.rows, row_form, of_scores)
        columns = Side(factors.columns, column_form, of_loadings * likelihood.free_columns[:, None])

        blocks = self._blocks(factors, rows) if curvature else None
        thin = Products(blocks[0].thin, blocks[1].thin) if blocks else NO_PRODUCTS
        loss, by_row, by_column = likelihood.expected(rows, columns, thin)
        prior = self.prior.terms(likelihood, rows, columns)
        entropy = likelihood.weights @ row_entropies + likelihood.free_columns @ column_entropies
        value, gradient = loss.value + prior.value - entropy + self.noise_terms, loss.gradient
        gradient += prior.gradient
        implied_for_columns = by_column.precisions + column_form.of_diagonal(prior.on_loadings)
        if self.memory is not None:
            remembered, slopes, earlier_precisions = self.memory.terms(columns)
            value += remembered
            gradient.columns += slopes
            implied_for_columns += earlier_precisions

        ridges = (
            np.diagonal(prior.on_scores, 0, -2, -1)
            + column_form.diagonal(by_row.precisions_from_other_side),
            prior.on_loadings + row_form.diagonal(by_column.precisions_from_other_side),
        )
        sums = Products(by_row.extra_sums, by_column.extra_sums)
        return Posterior(
            parameters=factors,
            value=float(value),
            gradient=gradient,
            noise=loss.noise + 1e-15 * (abs(prior.value) + abs(entropy)),
            preconditioner=blocks and self._preconditioner(blocks, sums, ridges),
            rows=rows,
            columns=columns,
            precisions=precisions,
            implied=(by_row.precisions + row_form.entries(prior.on_scores), implied_for_columns),
            ridges=ridges,
            prior_precisions=prior.on_loadings,
        )

    def _blocks(self, factors: Factors, rows: Side) -> tuple[Blocks, Blocks]:
        """Returns the forms in which the rows' and the columns' Hessians are measured."""
        likelihood, (for_rows, for_columns) = self.likelihood, self.likelihood.designs(factors)
        return (
            _InverseHessians(rows, for_rows)
            if rows.form.follows_turns and not factors.intercepts.size
            else likelihood.blocks(for_rows, factors.rank),
            likelihood.blocks(for_columns, factors.rank)
            if self.memory is None
            else ExactBlocks(for_columns, self.memory.precisions),
        )

    def _preconditioner(
        self, blocks: tuple[Blocks, Blocks], sums: Products, ridges: tuple[Array, Array]
    ) -> Preconditioner[Factors]:
        del blocks[0].thin, blocks[1].thin  # the largest arrays of a long table's fit

        @cache  # built on first use, so that a rejected point does not pay for it
        def solvers() -> tuple[Solver, Solver]:
            return (
                self.likelihood.row_solver(blocks[0], sums, ridges[0]),
                self.likelihood.column_solver(blocks[1], sums, ridges[1]),
            )

        return lambda vector: solved(vector, *solvers())

    def limit_step(self, factors: Factors, step: Factors) -> Factors:
        return self.prior.limit_step(factors, self.likelihood.limit_step(factors, step))

    def best_symmetry(self, factors: Factors) -> Symmetry[Factors] | None:
        # The earlier rows' quadratics are tied to their axes.
        return None if self.memory else self.prior.best_symmetry(self.likelihood, factors)

    def raise_precision(self) -> bool:
        return self.likelihood.raise_precision()


def solved(vector: Factors, for_rows: Solver, for_columns: Solver) -> Factors:
    """Preconditions a vector, ignoring how the rows and the columns pull on each other."""
    steps = Factors(for_rows(vector.rows), for_columns(vector.columns), vector.rank)
    return steps.astype(np.float64)
