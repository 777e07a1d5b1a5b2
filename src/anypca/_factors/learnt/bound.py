"""Minus the ELBO of normal posteriors for the rows and for the columns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from anypca._factors.factors import Factors
from anypca._factors.likelihood import Likelihood
from anypca._factors.objective import solved
from anypca._factors.variational import priors
from anypca._factors.variational.covariance import CovarianceForm, Covariances
from anypca._factors.variational.rows import RowBounds
from anypca._numerics.block_curvature import Blocks, ExactBlocks, Solver
from anypca._numerics.quasi_newton import Point, Preconditioner
from anypca._sweep.request import LinkVariance, Products, rounding_error
from anypca._types import Array

N_NODES = 5


class Side(NamedTuple):
    """The posteriors of all rows, or of all columns, but for their means."""

    form: CovarianceForm
    precisions: Array

    def transformed(self, matrix: Array) -> "Side":
        """For parameters that are multiplied by ``matrix.T`` to give the old ones."""
        form = self.form
        return Side(form.of_rank(matrix.shape[1]), form.transformed(self.precisions, matrix))


class Measured(NamedTuple):
    """A side, with what a sweep found there."""

    form: CovarianceForm
    precisions: Array
    covariances: Array
    implied: Array  # the precisions that would be best if the curvature stayed as it is
    ridges: Array  # per component: the prior's precision, and the other side's uncertainty's

    @property
    def spread(self) -> Covariances:
        return Covariances(self.form, self.covariances)

    def moved(self, share: float) -> Side:
        return Side(self.form, self.precisions + share * (self.implied - self.precisions))


@dataclass(frozen=True, kw_only=True)
class Posterior(Point[Factors]):
    """The parameters are the means, and the gradient is in them alone."""

    rows: Measured
    columns: Measured
    prior_precisions: Array  # of each component's loadings


class _KnownBlocks(ExactBlocks):
    """Full covariances are the inverse Hessians, so only the columns' masses are measured."""

    def __init__(self, form: CovarianceForm, covariances: Array, design: Array) -> None:
        self._form, self._covariances = form, covariances
        self.thin = np.ones((len(design), 1))

    def solver(self, sums: Array, ridge: Array, _weights: Array, _other_sums: Array) -> Solver:
        inverses = self._form.symmetric(self._covariances)
        return lambda vectors: np.einsum("nij,nj->ni", inverses, vectors)


@dataclass(frozen=True)
class LearntBound:
    """The prior's precisions are always at their best for the columns' posteriors."""

    likelihood: Likelihood
    noise_terms: float = 0.0  # what the learnt Gaussian variances add to its constant
    most_precision: float = math.inf  # of the prior

    def row_bounds(
        self, factors: Factors, form: CovarianceForm, loadings: Covariances
    ) -> RowBounds:
        own = self.likelihood
        in_link_units = loadings._replace(entries=loadings.entries * own.link.units[:, None] ** 2)
        right = own.link.right(factors.columns)
        return RowBounds(
            own.sweep, own.table, own.link, right, form, priors.normal, in_link_units, N_NODES
        )

    def variance(self, factors: Factors, rows: Covariances, columns: Covariances) -> LinkVariance:
        return self.row_bounds(factors, rows.form, columns).variance(factors.rows, rows.entries)

    def start(
        self, factors: Factors, forms: Sequence[CovarianceForm], prior: Array | None = None
    ) -> list[Side]:
        """Laplace's precisions, but never so low that an exponential's mean could overflow."""
        own, scores, loadings = self.likelihood, factors.scores, factors.loadings
        thin = Products(forms[0].outer(loadings * own.link.units[:, None]), forms[1].outer(scores))
        if prior is None:
            prior = own.free_columns.sum() / ((loadings**2).sum(axis=0) + 1e-12)
        sides = []
        for form, data, own_prior, others in zip(
            forms, own.curvature(factors, thin), (1, prior), (loadings, scores), strict=True
        ):
            floor = own_prior + np.max(others**2, axis=0) * (not own.table.is_quadratic)
            sides.append(Side(form, data + form.on_diagonal * np.asarray(floor)[form.first]))
        return sides

    @np.errstate(all="ignore")  # a line search rejects the steps that overflow
    def evaluate(
        self, factors: Factors, rows: Side, columns: Side, *, curvature: bool = False
    ) -> Posterior:
        own, weights = self.likelihood, self.likelihood.weights[:, None]
        free, units = own.free_columns[:, None], own.link.units[:, None]
        of_scores, score_logs = rows.form.inverted(rows.precisions)
        of_loadings, loading_logs = columns.form.inverted(columns.precisions)
        of_loadings = of_loadings * free

        designs = own.designs(factors)
        blocks = [own.blocks(design, factors.rank) for design in designs] if curvature else []
        if blocks and rows.form.follows_turns and not factors.intercepts.size:
            blocks[0] = _KnownBlocks(rows.form, of_scores, designs.for_rows)
        by_row = [of_scores, columns.form.outer(factors.scores), *(one.thin for one in blocks[1:])]
        terms = self.row_bounds(factors, rows.form, Covariances(columns.form, of_loadings)).terms(
            factors.rows,
            of_scores,
            for_rows=blocks[0].thin if curvature else None,
            for_columns=(weights * designs.for_columns, weights * np.hstack(by_row)),
            dtype=own.dtype,
        )
        edges = [len(rows.form.first), len(rows.form.first) + len(columns.form.first)]
        blur, from_means, column_sums = np.hsplit(terms.column_sums * units**2, edges)

        n_free = int(own.free_columns.sum())
        moments = np.asarray((factors.loadings**2 + columns.form.diagonal(of_loadings)).sum(axis=0))
        prior = np.minimum(n_free / moments, self.most_precision)
        implied = from_means + rows.form.converted(blur, columns.form)
        implied = implied + columns.form.on_diagonal * prior[columns.form.first]
        by_column = terms.column_slopes * units
        by_column[:, : factors.rank] += (
            rows.form.times(blur, factors.loadings) + prior * factors.loadings
        )

        row_values = terms.values - score_logs / 2
        divergence = (prior * moments - n_free * (1 + np.log(prior))).sum() / 2
        divergence -= own.free_columns @ loading_logs / 2
        row_ridges = 1 + columns.form.diagonal(terms.blur)
        column_ridges = prior + rows.form.diagonal(blur)
        sums = Products(terms.row_sums, column_sums.astype(own.dtype))
        return Posterior(
            parameters=factors,
            value=float(own.weights @ row_values + own.constant + self.noise_terms + divergence),
            gradient=Factors(weights * terms.gradients, by_column * free, factors.rank),
            noise=rounding_error(own.dtype) * float(own.weights @ np.abs(row_values)),
            preconditioner=self._preconditioner(blocks, sums, row_ridges, column_ridges)
            if curvature
            else None,
            rows=Measured(*rows, of_scores, terms.precisions, row_ridges),
            columns=Measured(*columns, of_loadings, implied, column_ridges),
            prior_precisions=prior,
        )

    def _preconditioner(
        self, blocks: list[Blocks], sums: Products, row_ridges: Array, column_ridges: Array
    ) -> Preconditioner[Factors]:
        for one in blocks:
            del one.thin  # the largest arrays of a long table's fit

        @cache  # built on first use, so that a rejected point does not pay for it
        def solvers() -> tuple[Solver, Solver]:
            return (
                self.likelihood.row_solver(blocks[0], sums, row_ridges),
                self.likelihood.column_solver(blocks[1], sums, column_ridges),
            )

        return lambda vector: solved(vector, *solvers())
