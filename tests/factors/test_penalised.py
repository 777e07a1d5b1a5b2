"""Every model's gradient, against finite differences."""

import numpy as np
import pytest
from support import planted_counts, with_gaps

from anypca import families
from anypca._data.columns import Columns
from anypca._data.design import Design
from anypca._data.source import as_source
from anypca._factors.null_model import NullModel
from anypca._factors.penalised.descent import Penalised
from anypca._factors.penalised.projection import Projection
from anypca._factors.penalised.relevance import Relevance
from anypca._factors.penalised.sparse_projection import SparseProjection
from anypca._factors.penalised.standardised import Standardised
from anypca._numerics.loop import Limits
from anypca._penalties import as_penalty
from anypca._sweep.sweep import open_sweep

MODELS = {
    "standardised": lambda factors, _: Standardised(factors, 0.7, 0.01),
    "relevance": lambda factors, _: Relevance(factors, corrected=True, prune=True),
    "kept relevance": lambda factors, _: Relevance(factors, corrected=True, prune=False),
    "projection": lambda factors, intercepts: Projection(factors, intercepts, 3.0),
    "sparse projection": lambda factors, intercepts: SparseProjection(factors, intercepts, 3.0, 50),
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
    columns, _ = Columns.learn(family, as_source(X), weights)
    table = columns.table(as_source(X))
    design = Design.learn(columns, table, weights, size_factor, offset, covariates)
    rows = design.rows(table, offset, covariates)
    with open_sweep(1) as sweep:
        null_model = NullModel(sweep, design, rows, weights, Limits(50, 1e-9), [])
        model = MODELS[name](null_model.likelihood(3, 0), rows.intercepts)
        start = [np.hstack([random.normal(0, 0.3, (len(x), 3)), x]) for x in null_model.parameters]
        strengths = np.array([1, 2, 3]) * (name != "projection")
        problem = Penalised(model, strengths, as_penalty(penalty, 0.1, 0.3))
        point = problem.evaluate(model.from_factors(*start), curvature=True)
        model.adjust(point.parameters, point.curvature)
        point = problem.evaluate(point.parameters + 0.01, curvature=False)
        for step in 1e-7 * random.normal(size=(3, len(point.parameters))):
            up, down = (
                problem.evaluate(point.parameters + s, curvature=False) for s in (step, -step)
            )
            assert (up.value - down.value) / 2 == pytest.approx(point.gradient @ step, rel=1e-4)
