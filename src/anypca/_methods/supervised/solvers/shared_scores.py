"""The ridge fit of a table with its labels beside it, as weighted columns."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax, xlogy

from anypca._data.cells import DenseCells
from anypca._data.table import Block, Table
from anypca._factors.fit import Descent, MapFit, initial_fit
from anypca._factors.likelihood import Likelihood
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.objective import Objective
from anypca._factors.priors import Ridge
from anypca._factors.row_newton import solve_rows
from anypca._factors.score_priors import RowPrior
from anypca._factors.starts import spectral_start
from anypca._numerics.linear_head import fit_head, labelled_rows
from anypca._numerics.loop import iterate
from anypca._numerics.quasi_newton import LongMemory
from anypca._types import Array
from anypca.families import Categorical, Gaussian

# This share of each label is spread over the classes. Otherwise the labels' loss vanishes once the
# scores separate them by a hair, which they can do without the components' help.
SMOOTHING = 0.1
# The labels' deviance over X's. At 1, a strong direction can still be bent to fit the labels.
_LABELS_LEAD = 10


class _WeightedNumbers(Gaussian):
    def _link_unit(self) -> float:
        return 1.0  # the weight is not to change the ridge


class _WeightedClasses(Categorical):
    def __init__(self, weight: float = 1.0) -> None:
        super().__init__()
        self.weight = weight

    def loss(self, x: Array, link: Array) -> Array:
        return self._evaluate(x, link)[0]

    def derivatives(self, x: Array, link: Array) -> tuple[Array, Array]:
        return self._evaluate(x, link)[1:]

    def _evaluate(self, x: Array, link: Array) -> tuple[Array, Array, Array]:
        """The loss is the divergence from the smoothed label, so 0 at best."""
        loss, slope, curvature = super()._evaluate(x, link)
        return self.weight * (loss - x + xlogy(x, x)), self.weight * slope, self.weight * curvature


def _label_columns(target: Array, weights: Array, classes: bool) -> tuple[Array, Array, float]:
    """The labels as they are fitted, their null links, and their loss there at weight 1."""
    known = weights[:, None] * ~np.isnan(target)
    target, known = target[:, (used := known.any(axis=0))], known[:, used]
    means = (known * np.nan_to_num(target)).sum(axis=0) / known.sum(axis=0)
    if classes:
        target, means = target[:, means > 0], means[means > 0]
        smoothed = (1 - SMOOTHING) * target + SMOOTHING * means
        loss = weights @ np.nan_to_num(xlogy(smoothed, smoothed / means)).sum(axis=1)
        return smoothed, np.log(means), float(loss)
    squares = (known * np.nan_to_num(target - means) ** 2).sum(axis=0) / known.sum(axis=0)
    varying = squares > 1e-24 * means**2
    standardised = (target - means) / np.sqrt(np.where(varying, squares, np.inf))
    return standardised, 0 * means, float(known[:, varying].sum() / 2)


def _with_labels(likelihood: Likelihood, labels: Block) -> Likelihood:
    link, width = likelihood.link, len(labels.columns)
    padded = {
        name: np.pad(getattr(link, name), ((0, width), (0, 0)))
        for name in ("offset_columns", "row_intercept")
    }
    return replace(
        likelihood,
        table=likelihood.table.beside(Table([labels])),
        link=replace(link, units=np.r_[link.units, np.ones(width)], **padded),
        free_columns=np.r_[likelihood.free_columns, np.ones(width, bool)],
    )


def _completed(problem: FitProblem, alpha: float, weight: float | None, classes: bool) -> Array:
    """The labels, with each gap filled by what a fit to the labelled rows expects.

    Left free, the unlabelled rows would take the labels' components for X's strong directions.
    """
    null_model, target = problem.null_model, problem.target
    assert target is not None
    whole = null_model.likelihood()
    rows = np.flatnonzero(labelled_rows(target, whole.weights))
    if not np.isnan(target).any():
        return target
    part = replace(problem, null_model=null_model.of_rows(rows, null_model.limits.brief()))
    first = _joint_fit(part, target[rows], alpha, weight, classes, rotate=False)[0]
    columns = null_model.column_parameters(first.loadings, first.coefficients)
    prior, start = RowPrior(alpha * np.eye(problem.rank)), null_model.rows.start(problem.rank)
    scores = solve_rows(whole.sweep, whole.table, whole.link, columns, prior, start)[
        :, : problem.rank
    ]
    slopes, intercepts = fit_head(scores, target, whole.weights, classes)
    links = scores @ slopes + intercepts
    return np.where(np.isnan(target), softmax(links, axis=1) if classes else links, target)


def shared_scores_fit(
    problem: FitProblem, alpha: float, weight: float | None, classes: bool, rotate: bool
) -> tuple[Solution, float]:
    """Returns X's part of the fit and the labels' weight."""
    return _joint_fit(
        problem, _completed(problem, alpha, weight, classes), alpha, weight, classes, rotate
    )


def _joint_fit(
    problem: FitProblem,
    target: Array,
    alpha: float,
    weight: float | None,
    classes: bool,
    rotate: bool,
) -> tuple[Solution, float]:
    null_model, rank = problem.null_model, problem.rank
    likelihood = initial_fit(problem).likelihood  # for its dispersions
    weights, n_columns = likelihood.weights, likelihood.table.shape[1]
    values, null_links, null_loss = _label_columns(target, weights, classes)
    null = null_model.factors
    if weight is None:
        own_loss = (
            likelihood.value(null)
            - likelihood.constant
            - float(weights @ likelihood.table.saturated_losses())
        )
        weight = _LABELS_LEAD * max(own_loss, 1e-9) / null_loss if null_loss > 1e-9 else 1.0
    family = _WeightedClasses(weight) if classes else _WeightedNumbers(1 / weight)
    joint = _with_labels(likelihood, Block(family, DenseCells(values), np.arange(len(null_links))))
    for_labels = np.outer(null_links, np.eye(1, null.columns.shape[1]))

    sized = np.r_[null_model.design.size_factor.shares > 0, np.zeros(len(null_links))]
    start = replace(null, columns=np.vstack([null.columns, for_labels]))
    start = start.with_components(*spectral_start(joint, rank, sized, problem.random))
    stepper = LongMemory(Objective(joint, ridge := Ridge(alpha)), start)
    trace = iterate(stepper, null_model.limits, null_model.gain_scale, problem.report)
    fitted = stepper.point.parameters
    descent = Descent(likelihood, ridge, replace(fitted, columns=fitted.columns[:n_columns]), trace)
    return MapFit(problem, ridge, rotate).solution(descent), weight
