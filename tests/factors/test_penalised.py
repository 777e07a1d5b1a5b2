"""Every smooth objective's gradient, against finite differences."""

from copy import copy

import numpy as np
import pytest
from support import planted_counts, with_gaps

import anypca
from anypca import families
from anypca._data.columns import Columns
from anypca._data.design import Design
from anypca._data.source import as_source
from anypca._factors.fit import initial_fit
from anypca._factors.null_model import NullModel
from anypca._factors.penalised.descent import Penalised, descend, unpenalised
from anypca._factors.penalised.objective import UnderPrior
from anypca._factors.penalised.projection import Projection
from anypca._factors.penalised.sparse_projection import SparseProjection
from anypca._factors.penalised.standardised import Standardised
from anypca._factors.plan.families import choose_families
from anypca._factors.priors import Ridge
from anypca._factors.relevance import Relevance
from anypca._numerics.loop import Limits
from anypca._penalties import as_penalty
from anypca._sweep.sweep import open_sweep

MODELS = {
    "standardised": lambda own, _: Standardised(own, 3, alpha=0.7, link_ridge=0.01),
    "ridge": lambda own, _: UnderPrior(own, 3, Ridge(0.7)),
    "relevance": lambda own, _: UnderPrior(own, 3, Relevance(corrected=True, prune=True)),
    "kept relevance": lambda own, _: UnderPrior(own, 3, Relevance(corrected=True, prune=False)),
    "projection": lambda own, intercepts: Projection(own, 3, intercepts, 3.0),
    "sparse projection": lambda own, intercepts: SparseProjection(own, 3, intercepts, 3.0, 50),
}


@pytest.mark.parametrize("penalty", ["l1", "l1+scad", "l0"])
@pytest.mark.parametrize("awkward", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_gradients(name, awkward, penalty):
    random, X = np.random.default_rng(0), planted_counts((30, 8))
    weights, family, size_factor, offset, covariates = np.ones(30), "poisson", None, None, None
    if awkward:
        X, weights, size_factor = with_gaps(X), random.uniform(0.5, 2, 30), "fit"
        offset, covariates = random.normal(0, 0.2, X.shape), random.normal(size=30)
        family = dict.fromkeys(range(6), "poisson") | dict.fromkeys((6, 7), families.Gaussian(9))
    columns, _ = Columns.learn(
        choose_families(family, source := as_source(X), weights).groups, source, weights
    )
    table = columns.table(as_source(X))
    design = Design.learn(columns, table, weights, size_factor, offset, covariates)
    rows = design.rows(table, offset, covariates)
    with open_sweep(1) as sweep:
        null_model = NullModel(sweep, design, rows, weights, Limits(50, 1e-9), [])
        model = MODELS[name](null_model.likelihood(), rows.intercepts)
        start = null_model.factors.with_components(
            *(random.normal(0, 0.3, (n, 3)) for n in X.shape)
        )
        strengths = np.array([1, 2, 3]) * (name != "projection")
        problem = Penalised(model, strengths, as_penalty(penalty, 0.1, 0.3))
        point = problem.evaluate(model.from_factors(start), curvature=True)
        model.adjust(point.parameters, point.curvature)
        point = problem.evaluate(point.parameters.map(lambda side: side + 0.01), curvature=False)
        for _ in range(3):
            step = point.parameters.map(lambda side: random.normal(0, 1e-7, side.shape))
            up, down = (
                problem.evaluate(point.parameters + s, curvature=False) for s in (step, -1 * step)
            )
            assert (up.value - down.value) / 2 == pytest.approx(point.gradient @ step, rel=1e-4)


@pytest.mark.parametrize(
    "prior", [Ridge(0.7), Relevance(corrected=True, prune=False)], ids=["ridge", "relevance"]
)
def test_both_solvers_take_any_prior_to_the_same_minimum(prior):
    class Dense(anypca.ExponentialPCA):
        def _factor_prior(self):
            return copy(prior)

    class Orthantwise(anypca.SparseExponentialPCA):
        def _solve(self, problem):
            likelihood, start = initial_fit(problem)
            smooth = UnderPrior(likelihood, start.rank, copy(prior))
            stepper, trace = descend(problem, unpenalised(smooth), smooth.from_factors(start))
            fitted = stepper.point.parameters
            row_prior = smooth._prior.row_prior(likelihood, fitted)
            return problem.null_model.solution(likelihood, fitted, trace, row_prior=row_prior)

    dense = Dense(alpha=2, n_init=1, random_state=0).fit(planted_counts())
    other = Orthantwise(random_state=0).fit(planted_counts())
    assert dense.objective_history_[-1] == pytest.approx(other.objective_history_[-1], rel=1e-4)
