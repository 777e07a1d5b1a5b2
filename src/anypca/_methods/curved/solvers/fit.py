"""A whole fit of a curved decoder, from Isomap's scores and from the linear fit's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path
from scipy.spatial.distance import cdist

from anypca._factors.factors import Factors
from anypca._factors.fit import initial_fit
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.score_priors import RowPrior
from anypca._factors.scoring import Scoring
from anypca._methods.curved.solvers.objective import Curved, Features
from anypca._numerics.kernel_axes import exact_axes
from anypca._numerics.loop import Trace, best_of
from anypca._numerics.partition import partition
from anypca._numerics.principal_axes import leading_signs
from anypca._numerics.quasi_newton import LongMemory
from anypca._saved import Saved
from anypca._types import Array

_EXTRA_DIMENSIONS = 4  # of the linear fit in which the curve is sought
_GRAPH_NODES = 150
_NEIGHBOURS = 5
_ANCHORS = 48


@dataclass(frozen=True)
class Decoder(Saved):
    features: Features
    loadings: Array  # features x columns, in the link's own units
    anchors: Array  # where a new row's search may start


def _standardised(points: Array, weights: Array) -> Array:
    centred = points - np.average(points, axis=0, weights=weights)
    return centred / np.sqrt(np.average(centred**2, axis=0, weights=weights) + 1e-300)


def _isomap(points: Array, weights: Array, rank: int) -> Array:
    """On clusters' centres, so that it takes weights and any number of rows."""
    groups, centres = partition(points, weights, _GRAPH_NODES)
    distances = cdist(centres, centres)
    if len(centres) <= rank:
        return np.zeros((len(points), rank))
    distances = distances / distances.max() + 1e-7  # SciPy takes less than 1e-8 for no edge
    near = distances <= np.sort(distances)[:, [min(_NEIGHBOURS + rank, len(centres) - 1)]]
    near |= minimum_spanning_tree(distances).toarray() > 0
    paths = shortest_path(distances * near, directed=False)
    shares = np.bincount(groups, weights, len(centres)) / weights.sum()
    axes = exact_axes(-(paths**2) / 2, shares, rank)
    return (-(paths**2) / 2 @ axes.dual - axes.offset)[groups]


def _starts(points: Array, weights: Array, rank: int) -> Iterator[Array]:
    yield points[:, :rank]
    if points.shape[1] > rank and (scores := _isomap(points, weights, rank)).any(axis=0).all():
        yield scores * np.where(weights @ scores**3 < 0, -1, 1)


def curved_fit(
    problem: FitProblem, alpha: float, n_landmarks: int, gamma: float
) -> tuple[Solution, Decoder]:
    null_model = problem.null_model
    wider = min(2 * problem.rank + _EXTRA_DIMENSIONS, *null_model.rows.table.shape)
    likelihood, linear = initial_fit(replace(problem, rank=wider))
    scores, loadings, weights = linear.scores, linear.loadings, likelihood.weights
    features = Features.covering(min(problem.rank, linear.rank), n_landmarks, gamma)

    def stepper(first: Array) -> LongMemory[Factors]:
        """The decoder starts at the regression of the linear fit's link on the features."""
        first = _standardised(first, weights)
        terms = np.column_stack([features(first), np.ones(len(first))])
        weighted = terms.T * weights
        ridge = np.diag([1.0] * features.size + [0])
        mapping = np.linalg.solve(weighted @ terms + ridge, weighted @ scores) @ loadings.T
        columns = np.hstack([mapping[:-1].T, linear.coefficients])
        columns[:, features.size] += mapping[-1]
        start = Factors(np.hstack([first, linear.intercepts]), columns, features.rank)
        return LongMemory(Curved(replace(likelihood), features, alpha), start)

    points = scores * np.linalg.norm(loadings, axis=0)
    starts = _starts(points, weights, features.rank)
    best, trace = best_of(
        map(stepper, starts), null_model.limits, null_model.gain_scale, problem.report
    )
    objective = cast(Curved, best.objective)
    return _solution(problem, objective, best.point.parameters, trace)


def _solution(
    problem: FitProblem, objective: Curved, parameters: Factors, trace: Trace
) -> tuple[Solution, Decoder]:
    """Its loadings are the link's slopes on the scores, by least squares over the rows."""
    null_model = problem.null_model
    features = objective.features
    weights = objective.likelihood.weights
    rank, mapped, rows = features.rank, objective.mapped(parameters), parameters.rows
    null_model.centre_row_intercepts(mapped)
    rows[:, rank:] = mapped.intercepts
    whole = null_model.solution(objective.likelihood, mapped, trace, sort=False)
    roots, mapped_scores = np.sqrt(weights)[:, None], mapped.scores
    terms = roots * np.column_stack([rows[:, :rank], np.ones(len(rows))])
    slopes = whole.loadings @ np.linalg.lstsq(terms, roots * mapped_scores)[0][:rank].T

    # A score's share of the deviance is that of the link's change when it is set to 0.
    gram = mapped.loadings.T @ mapped.loadings
    changes = [mapped_scores - features(rows[:, :rank] * kept) for kept in 1 - np.eye(rank)]
    sizes = np.array([weights @ (change @ gram * change).sum(axis=1) for change in changes])
    order = np.argsort(-sizes, kind="stable")
    turn, padding = np.diag(leading_signs(slopes))[:, order], (0, problem.rank - rank)
    rows[:, :rank] = rows[:, :rank] @ turn
    loadings = np.hstack([whole.loadings[:, :rank] @ turn, whole.loadings[:, rank:]]).T
    relative = rows - np.pad(null_model.rows.intercepts, ((0, 0), (rank, 0)))
    decoder = Decoder(
        replace(features, landmarks=features.landmarks @ turn),
        loadings,
        partition(relative, weights, _ANCHORS)[1],
    )
    explained = sizes[order] / (sizes.sum() or 1) * whole.explained_deviance.sum()
    solution = replace(
        whole,
        row_parameters=np.insert(rows, [rank] * padding[1], 0, axis=1),
        loadings=np.pad(slopes @ turn, ((0, 0), padding)),
        explained_deviance=np.pad(explained, padding),
        scoring=Scoring(RowPrior(objective.alpha * np.eye(problem.rank)), np.eye(problem.rank)),
    )
    return solution, decoder
