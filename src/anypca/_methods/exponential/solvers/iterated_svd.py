"""De Leeuw's majorisation: each step is a soft-thresholded SVD of a working matrix."""

from functools import partial

import numpy as np

from anypca._factors.factors import Factors
from anypca._factors.likelihood import Likelihood
from anypca._factors.objective import Objective
from anypca._factors.priors import Ridge
from anypca._numerics.svd import leading_singular, refine_singular
from anypca._sweep.request import Products
from anypca._types import Array


class IteratedSvd:
    """Minimises the ridge objective of a loss whose curvature never exceeds ``bound``.

    The working matrix, link - gradient / bound, is never formed. After the first step its SVD
    is one subspace iteration from the last, which is enough for the objective to fall. Steps are
    taken from Nesterov's extrapolation, or from the present link if that would not gain.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        ridge: Ridge,
        start: Factors,
        *,
        bound: float,
        random: np.random.RandomState,
    ) -> None:
        self._likelihood, self._bound, self._random = likelihood, bound, random
        self._now = self._before = start
        self._run = 0  # steps since the momentum was dropped
        self._directions: Array | None = None
        self._fixed = ~likelihood.free_columns
        self._root_weights = np.sqrt(likelihood.weights)[:, None]
        self._alpha, self.objective = ridge.alpha, Objective(likelihood, ridge)
        self._point = self.objective.evaluate(start)

    @property
    def value(self) -> float:
        return self._point.value

    @property
    def parameters(self) -> Factors:
        return self._point.parameters

    def step(self) -> float:
        if self._run and (gain := self._try(self._run / (self._run + 3))):
            return gain
        self._run = 0
        if (gain := self._try(0)) or not self._likelihood.raise_precision():
            return gain
        self._point = self.objective.evaluate(self.parameters)
        return self._try(0)

    def _try(self, momentum: float) -> float:
        factors, directions = self._majorised(self._ahead(momentum))
        point = self.objective.evaluate(factors)
        if not (gain := self.value - point.value) > point.noise:
            return 0.0
        self._before, self._now, self._point = self._now, factors, point
        self._directions, self._run = directions, self._run + 1
        return gain

    def _ahead(self, momentum: float) -> Factors:
        """The link is extrapolated, not the factors, so the rank doubles."""
        if not momentum:
            return self._now
        now, before = self._now, self._before
        ahead = (1 + momentum) * now - momentum * before
        scores = np.hstack([(1 + momentum) * now.scores, -momentum * before.scores])
        return ahead.with_components(scores, np.hstack([now.loadings, before.loadings]))

    def _majorised(self, ahead: Factors) -> tuple[Factors, Array]:
        """The least-squares fit of the working matrix: first its margins, then the SVD."""
        likelihood, root = self._likelihood, self._root_weights
        link, rank = likelihood.link, self._now.rank
        terms, sized = root * link.covariates, link.row_intercept
        fit_terms, fit_sized = np.linalg.pinv(terms), np.linalg.pinv(sized)
        working, margins = partial(self._working, ahead), {}

        def times(thin: Array) -> Array:
            thin = np.hstack([thin - sized @ (fit_sized @ thin), fit_sized.T])
            product = root * working(Products(for_rows=thin))
            product -= terms @ (fit_terms @ product)
            product, margins["rows"] = np.hsplit(product, [thin.shape[1] - sized.shape[1]])
            return product

        def transposed_times(thin: Array) -> Array:
            thin = np.hstack([thin - terms @ (fit_terms @ thin), fit_terms.T])
            product = working(Products(for_columns=root * thin))
            product, margins["columns"] = np.hsplit(product, [-terms.shape[1]])
            return product - sized @ (fit_sized @ product)

        if self._directions is None:
            svd = leading_singular(
                times, transposed_times, likelihood.table.shape, rank, self._random
            )
        else:
            svd = refine_singular(times, transposed_times, self._directions, 1)
        left, singular, right = (part[..., :rank] for part in svd)
        size = np.sqrt(np.maximum(singular - self._alpha / self._bound, 0))
        rows = np.hstack([left * size, margins["rows"]]) / root
        columns = np.hstack([right * size, margins["columns"]])
        columns[self._fixed] = self._now.columns[self._fixed]
        return Factors(rows, columns, rank), svd[2]

    def _working(self, ahead: Factors, thin: Products) -> Array:
        """One product with the working matrix less the offset. Fixed columns count as zero."""
        likelihood, free = self._likelihood, self._likelihood.free_columns[:, None]
        left, right = likelihood.link.left(ahead.rows), likelihood.link.right(ahead.columns)
        if thin.for_rows is not None:
            thin = Products(for_rows=thin.for_rows * free)
        pull = likelihood.sweep(
            likelihood.table, left, right, gradient=thin, dtype=likelihood.dtype
        ).gradient
        fitted = left.shape[1] - likelihood.link.offset_rows.shape[1]
        left, right = left[:, :fitted], right[:, :fitted]
        if thin.for_rows is not None:
            return left @ (right.T @ thin.for_rows) - pull.for_rows / self._bound
        return (right @ (left.T @ thin.for_columns) - pull.for_columns / self._bound) * free
