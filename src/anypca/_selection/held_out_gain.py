"""The one measure for all methods: how well a row's scores predict its hidden part."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from anypca._data.columns import Columns
from anypca._data.covariates import whitening
from anypca._data.design import Design
from anypca._factors.factors import Factors
from anypca._factors.likelihood import Likelihood
from anypca._factors.map_stepper import MapStepper
from anypca._factors.null_model import NullModel
from anypca._factors.plan.families import choose_families
from anypca._factors.plan.sizes import is_large
from anypca._factors.priors import Prior
from anypca._factors.row_newton import solve_rows
from anypca._factors.score_priors import RowPrior
from anypca._notice import recorded
from anypca._numerics.loop import Limits, iterate
from anypca._selection.folds import Fold
from anypca._sweep.request import Products
from anypca._sweep.sweep import Sweep, open_sweep
from anypca._types import Array

_FIRST_RIDGE = 2.0  # on the slopes of scores that have unit variance
_LIMITS = Limits(200, 1e-6)
_ROUGH_ROUNDS = Limits(8, 1e-4), Limits(5, 1e-4)  # the ridge is learnt after each
_ON_LARGE_TABLES = Limits(200, 1e-4)  # which leaves the gain within about 1e-5 of its limit


def whitened(scores: Array, train: Array) -> Array:
    """Uncorrelated in the training rows, and within their range. No linear map changes them."""
    terms = np.column_stack([np.ones(len(scores)), scores])
    white = (terms @ whitening(terms[train], np.ones(len(train))))[:, 1:]
    lengths = np.linalg.norm(white, axis=1, keepdims=True)
    longest = lengths[train].max()
    return white * np.minimum(1, longest / np.maximum(lengths, 1e-300))


@dataclass
class _RidgeOnSlopes(Prior):
    """In a model of rank 0 whose covariates are the scores, each column is a ridge regression."""

    ridges: Array

    def evaluate(self, likelihood: Likelihood, factors: Factors) -> tuple[float, Factors]:
        pull = self.precisions(likelihood, factors)[1] * factors.columns
        return float((pull * factors.columns).sum()) / 2, Factors(0 * factors.rows, pull, 0)

    def precisions(self, likelihood: Likelihood, factors: Factors) -> tuple[Array, Array]:
        return np.zeros(0), np.r_[0, self.ridges]

    def learnt(self, likelihood: Likelihood, factors: Factors) -> tuple[Array, "_RidgeOnSlopes"]:
        """A turn of the terms to the slopes' principal axes, and MacKay's ridge for each.

        One ridge for all would hold back the strong axes, and favour scores that are nearly two
        points along them. The first ridge counts as one column per axis, for narrow tables.
        """
        slopes = factors.columns[:, 1:]
        squares, axes = np.linalg.eigh(slopes.T @ slopes)
        thin = Products(for_columns=(likelihood.link.covariates[:, 1:] @ axes) ** 2)
        data = likelihood.curvature(factors, thin).for_columns[likelihood.free_columns]
        determined = (data / (data + self.ridges @ axes**2)).sum(axis=0)
        ridges = (determined + len(axes)) / (squares + len(axes) / _FIRST_RIDGE)
        return block_diag(1, axes), _RidgeOnSlopes(ridges)


class Decoder:
    """A fold's regression of the hidden part on the scores. It learns from the training rows."""

    @recorded()  # that held-out rows have new labels
    def __init__(self, fold: Fold) -> None:
        fold = fold.without_outliers()
        train, test = (fold.hidden.source.take_rows(rows) for rows in (fold.train, fold.test))
        ones = np.ones(len(fold.train))
        columns, estimated = Columns.learn(
            choose_families(fold.hidden.family, train, ones).groups, train, ones
        )
        table = columns.table(train)
        design = Design.learn(columns, table, ones, None, None, None)
        rows = design.rows(table, None, None)
        used = np.flatnonzero(rows.informative)
        self._fold, self._train, self._null = fold, fold.train[used], None
        self.null_deviances = np.zeros(len(fold.test))
        if not len(used):  # the hidden columns are constant or missing
            return
        with open_sweep(-1) as sweep:
            null_model = NullModel(sweep, design, rows.take(used), ones[used], _LIMITS, estimated)
            self._likelihood, self._null = null_model.likelihood(), null_model.factors
            self._null_value = null_model.value
            families = self._likelihood.table.families
            self._test = design.rows(columns.table(test).with_families(families), None, None)
            self.null_deviances = self._deviances(
                sweep, self._test.link.covariates, self._null.columns
            )

    def _deviances(self, sweep: Sweep, terms: Array, columns: Array) -> Array:
        test, no_prior = self._test, RowPrior(np.empty((0, 0)))
        link = replace(test.link, covariates=terms)
        rows = solve_rows(
            sweep, test.table, link, columns, no_prior, test.intercepts, test.informative
        )
        losses = sweep(test.table, link.left(rows), link.right(columns)).row_loss
        return test.table.deviances(losses) * test.informative

    def deviances(self, scores: Array) -> Array:
        """Of the held-out rows, from all rows' scores."""
        if self._null is None:
            return self.null_deviances
        terms = np.column_stack([np.ones(len(scores)), whitened(scores, self._fold.train)])
        n_slopes, dtype = terms.shape[1] - 1, self._likelihood.dtype
        factors = replace(self._null, columns=np.pad(self._null.columns, ((0, 0), (0, n_slopes))))
        prior, first = _RidgeOnSlopes(np.full(n_slopes, _FIRST_RIDGE)), self._null_value
        last = _ON_LARGE_TABLES if is_large(self._likelihood.table.shape) else _LIMITS
        with open_sweep(-1) as sweep:
            for limits in (*_ROUGH_ROUNDS, last):
                link = replace(self._likelihood.link, covariates=terms[self._train])
                likelihood = replace(self._likelihood, sweep=sweep, link=link, highest_dtype=dtype)
                stepper = MapStepper(likelihood, prior, factors)
                iterate(stepper, limits, lambda value: first - value)
                factors = stepper.point.parameters
                if limits is not last:
                    turn, prior = prior.learnt(likelihood, factors)
                    terms, factors = terms @ turn, replace(factors, columns=factors.columns @ turn)
            return self._deviances(sweep, terms[self._fold.test], factors.columns)


@dataclass(frozen=True)
class Gain:
    """The share of the intercepts' held-out deviance that is explained, with its rows' parts."""

    explained: Array
    null: Array

    @classmethod
    def of(cls, decoders: Sequence[Decoder], scores: Sequence[Array]) -> "Gain":
        null = np.concatenate([decoder.null_deviances for decoder in decoders])
        left = [
            decoder.deviances(of_fold) for decoder, of_fold in zip(decoders, scores, strict=True)
        ]
        return cls(null - np.concatenate(left), null)

    @property
    def value(self) -> float:
        return float(self.explained.sum() / max(self.null.sum(), 1e-9))

    @property
    def error(self) -> float:
        """The standard error of a ratio of sums over rows."""
        influences = (self.explained - self.value * self.null) / max(self.null.sum(), 1e-9)
        return float(influences.std(ddof=1) * np.sqrt(len(influences)))

    @property
    def beats_intercepts(self) -> bool:
        return self.value > 2 * self.error

    def __sub__(self, other: "Gain") -> "Gain":
        """On the same rows, so its error is that of a paired difference."""
        return Gain(self.explained - other.explained, self.null)

    def ties(self, best: "Gain") -> bool:
        # Two runs of one model differ by their tolerance, and by almost no paired error.
        return (best - self).value <= (best - self).error + 1e-5
