from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from support import planted_counts, with_gaps

import anypca
from anypca import families
from anypca._data.cells import as_cells
from anypca._data.table import Block, Link, Table
from anypca._factors.covariance import Diagonal, Full, PointMass
from anypca._factors.factors import Factors
from anypca._factors.likelihood import Likelihood
from anypca._factors.memory import ColumnMemory
from anypca._factors.objective import Objective
from anypca._factors.priors import FixedPrior, LearntPrior, Ridge
from anypca._factors.score_priors import Correlated, HeavyTailed, RowPrior
from anypca._numerics.block_curvature import MomentBlocks
from anypca._numerics.quasi_newton import pack, unpack
from anypca._sweep.sweep import open_sweep


@pytest.fixture
def objective():
    random = np.random.default_rng(0)
    X = with_gaps(planted_counts((9, 7)))
    blocks = [
        Block(families.Poisson(), as_cells(X[:, :5]), np.arange(5)),
        Block(families.Gaussian(4.0), as_cells(X[:, 5:]), np.arange(5, 7)),
    ]
    counted = np.arange(7) < 5
    covariates = np.column_stack([np.ones(9), random.normal(size=9)])
    link = Link(
        covariates,
        random.normal(size=(9, 1)),
        np.ones((7, 1)),
        1.0 * counted[:, None],
        np.where(counted, 1.0, 2.0),
    )
    with open_sweep(1) as sweep:
        weights, free = random.uniform(0.5, 2, 9), np.ones(7, bool)
        likelihood = Likelihood(
            sweep=sweep, table=Table(blocks), link=link, weights=weights, free_columns=free
        )
        yield Objective(likelihood, Ridge(0.7))


VECTOR = np.random.default_rng(1).normal(0, 0.4, 9 * 3 + 7 * 4)


def factors_in(vector):
    return Factors(*unpack(vector, (9, 3), (7, 4)), rank=2)


def flat(factors):
    return pack(factors.rows, factors.columns)


def test_factors_add_scale_and_multiply_as_their_flat_vector_does():
    one, other = factors_in(VECTOR.copy()), factors_in(VECTOR**2)
    assert one @ other == pytest.approx(VECTOR @ VECTOR**2)
    one += np.float64(3) * other - one + other
    assert_allclose(flat(one), 4 * VECTOR**2)


def test_gradient_matches_finite_differences(objective):
    numeric = approx_fprime(VECTOR, lambda x: objective.evaluate(factors_in(x)).value, 1e-7)
    assert_allclose(flat(objective.evaluate(factors_in(VECTOR)).gradient), numeric, atol=1e-4)


def random_precisions(form, length, random):
    roots = random.normal(size=(length, 2, 2))
    return form.of_rank(2).entries(roots @ roots.mT + 5 * np.eye(2))


@pytest.mark.parametrize("has_memory", [False, True])
@pytest.mark.parametrize(
    ("forms", "prior"),
    [
        ((Diagonal, PointMass), FixedPrior(RowPrior(np.eye(2)), np.zeros(2))),
        ((Full, PointMass), FixedPrior(HeavyTailed(), np.zeros(2))),
        ((Full, PointMass), "correlated"),
        ((Diagonal, Diagonal), LearntPrior()),
        ((Full, Diagonal), LearntPrior(max_precision=0.5)),
        ((Full, Full), LearntPrior()),
    ],
)
def test_the_slopes_in_the_means_and_the_covariances_match_finite_differences(
    objective, forms, prior, has_memory
):
    """In a covariance, minus the ELBO has the slope (implied precision - precision) / 2."""
    random, weights = np.random.default_rng(2), objective.likelihood.weights
    if prior == "correlated":
        prior = FixedPrior(Correlated(np.arange(2), weights), random.random((7, 2)))
    roots, columns = random.normal(size=(7, 4, 4)), random.normal(size=(7, 4))
    memory = replace(ColumnMemory.blank(columns), precisions=roots @ roots.mT)
    objective = replace(objective, forms=forms, prior=prior, memory=memory if has_memory else None)
    precisions = [random_precisions(*pair, random) for pair in zip(forms, (9, 7), strict=True)]
    point = objective.evaluate(factors_in(VECTOR), precisions)
    numeric = approx_fprime(
        VECTOR, lambda x: objective.evaluate(factors_in(x), precisions).value, 1e-7
    )
    assert_allclose(flat(point.gradient), numeric, atol=1e-4)

    nudged = [entries + 1e-6 * random.normal(size=entries.shape) for entries in precisions]
    moved, expected = objective.evaluate(factors_in(VECTOR), nudged), 0
    sides = zip((point.rows, point.columns), (moved.rows, moved.columns), strict=True)
    for place, (before, after) in enumerate(sides):
        slopes = before.form.symmetric(point.implied[place] - precisions[place]) / 2
        changes = before.form.symmetric(after.covariances - before.covariances)
        expected += (weights, np.ones(7))[place] @ (slopes * changes).sum(axis=(1, 2))
    assert moved.value - point.value == pytest.approx(expected, rel=1e-4)


def test_point_masses_reach_the_sweep_as_no_variance(objective):
    assert objective.likelihood.variance(*factors_in(VECTOR).point_masses()) is None


def test_balancing_keeps_the_link_and_leaves_the_nuclear_norm_as_ridge(objective):
    likelihood, factors = objective.likelihood, factors_in(VECTOR)

    def link(own):
        return likelihood.link.left(own.rows) @ likelihood.link.right(own.columns).T

    balance = objective.best_symmetry(factors)
    balanced = balance.parameters(factors)
    assert_allclose(link(balanced), link(factors), atol=1e-12)
    product = np.sqrt(likelihood.weights)[:, None] * balanced.scores @ balanced.loadings.T
    ridge = objective.prior.evaluate(likelihood, balanced)[0]
    assert ridge == pytest.approx(0.7 * np.linalg.norm(product, "nuc"))
    carried = balance.gradient(objective.evaluate(factors))
    assert_allclose(flat(carried), flat(objective.evaluate(balanced).gradient), atol=1e-10)


@pytest.mark.parametrize("intercept", [False, True])
def test_moment_blocks_are_exact_where_rows_share_their_curvature(intercept):
    random = np.random.default_rng(0)
    design = random.normal(size=(40, 3)) @ random.normal(size=(3, 3)) + 1
    design = np.column_stack([design, np.ones(40)]) if intercept else design
    curvature = np.outer(random.uniform(1, 3, 5), random.uniform(1, 3, 40))
    blocks, targets = MomentBlocks(design, 3), random.normal(size=(5, design.shape[1]))
    solve = blocks.solver(
        curvature @ blocks.thin, np.zeros(3), np.ones(5), curvature.sum(axis=0)[:, None]
    )
    expected = [
        np.linalg.solve(design.T * row @ design, b)
        for row, b in zip(curvature, targets, strict=True)
    ]
    assert_allclose(solve(targets), expected, rtol=1e-5)


@pytest.mark.parametrize("method", [anypca.ExponentialPCA, anypca.SparseExponentialPCA])
def test_the_thrifty_solver_of_huge_fits_finds_the_same_minimum(method, counts, monkeypatch):
    expected = method(random_state=0).fit(counts).objective_history_[-1]
    monkeypatch.setattr("anypca._numerics.quasi_newton._HUGE", 0)
    assert method(random_state=0).fit(counts).objective_history_[-1] == pytest.approx(expected)
