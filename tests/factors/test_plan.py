"""The plan's choices, against the rules that the manual states."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import anypca
from anypca._data.source import as_source
from anypca._factors.covariance import Diagonal, Full, PointMass
from anypca._factors.fitted_link import FittedLink
from anypca._factors.plan.plan import make_plan
from anypca._factors.plan.settings import Settings
from anypca._factors.prepared import prepare
from anypca._factors.solve import solve
from anypca._sweep.sweep import ONE_THREAD


def prepared_and_plan(X, **asked):
    settings = Settings(family="poisson", **asked)
    prepared = prepare(as_source(X), np.ones(X.shape[0]), settings)
    return prepared, make_plan(prepared, settings)


@pytest.mark.parametrize(
    ("shape", "share", "asked", "solver", "forms", "n_starts"),
    [
        ((60, 20), 0.5, {}, "exact", (Full, Full), 6),
        ((100, 20), 0.5, {}, "exact", (Full, Full), 1),
        ((100, 20), 0.5, {"alpha": 2, "n_init": 3}, "exact", (PointMass, PointMass), 3),
        ((319, 64), 0.5, {"n_components": 40}, "exact", (Full, Diagonal), 1),
        ((5000, 65), 0.5, {"n_components": 10}, "exact", (Diagonal, Diagonal), 1),
        ((1999, 2000), 0.05, {}, "exact", (Diagonal, Diagonal), 1),
        ((2000, 2000), 0.05, {}, "sampled", (Diagonal, Diagonal), 1),
        ((2000, 2000), 0.05, {"tol": 1e-4}, "sampled_then_exact", (Diagonal, Diagonal), 1),
        ((2000, 2000), 0.05, {"alpha": 2}, "exact", (PointMass, PointMass), 1),
        ((2000, 2000), 0.01, {"alpha": 2}, "sampled", (PointMass, PointMass), 1),
        ((2000, 2000), 0.01, {"alpha": 0}, "exact", (PointMass, PointMass), 1),
    ],
)
def test_each_choice_follows_its_rule(shape, share, asked, solver, forms, n_starts):
    X = sparse.random_array(shape, density=share, format="csr", rng=0).sign()
    plan = prepared_and_plan(X, **asked)[1]
    assert (plan.solver, plan.forms, plan.n_starts) == (solver, forms, n_starts)


def test_an_obstacle_to_sampling_is_the_reason_and_the_warning(counts):
    with pytest.warns(UserWarning, match="64 columns or fewer") as caught:
        plan = prepared_and_plan(counts, solver="sampled")[1]
    assert plan.solver == "exact"
    assert str(caught[0].message) in plan.reasons


@pytest.mark.parametrize("alpha", ["auto", 2.0])
def test_a_fit_needs_no_estimator(counts, alpha):
    prepared, plan = prepared_and_plan(counts, alpha=alpha)
    solution = solve(prepared, plan, ONE_THREAD, np.random.RandomState(0))
    means = FittedLink.of(prepared.design, solution).means(prepared.rows, ONE_THREAD)
    model = anypca.ExponentialPCA(family="poisson", alpha=alpha, random_state=0, n_jobs=1)
    assert_array_equal(means, model.fit(counts).reconstruct(counts))


def test_the_main_fit_has_at_most_five_bases_of_ours():
    bases = anypca.ExponentialPCA.__mro__[1:]
    assert sum(base.__module__.startswith("anypca") for base in bases) <= 5
