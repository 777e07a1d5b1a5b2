from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from sklearn.exceptions import ConvergenceWarning
from support import FAMILIES, draw, planted_link, with_gaps

from anypca import BayesianExponentialPCA, families
from anypca._data.cells import as_cells
from anypca._data.table import Block, Link, Table
from anypca._factors.factors import Factors
from anypca._factors.likelihood import Likelihood
from anypca._methods.posterior.solvers import energy as energies
from anypca._methods.posterior.solvers import sampling
from anypca._methods.posterior.solvers.chains import Chain
from anypca._sweep.sweep import open_sweep


@pytest.fixture(scope="module")
def sweep():
    with open_sweep(1) as opened:
        yield opened


def energy_of(sweep, X, family, rank=1):
    n, p = X.shape
    units = family._link_unit() * np.ones(p)
    link = Link(np.ones((n, 1)), np.empty((n, 0)), np.empty((p, 0)), np.empty((p, 0)), units)
    table = Table([Block(family, as_cells(X), np.arange(p))])
    likelihood = Likelihood(
        sweep=sweep, table=table, link=link, weights=np.ones(n), free_columns=np.ones(p, bool)
    )
    return energies.Energy(likelihood, rank, Factors(np.empty((n, 0)), np.zeros((p, 1)), 0))


@patch("anypca._methods.posterior.solvers.chains._LEAPFROG_STEPS", (4, 13))
def hmc_draws(energy, n_draws):
    """Of two scores, a loading, an intercept and a log variance. So few need no long paths."""
    chain = Chain(energy, [np.array([0.1, -0.1, 1, 0, -1])], 1, np.random.default_rng(0))
    for _ in range(150):
        chain.step()
    chain.end_warmup()
    return np.array([(chain.step(), chain.parameters)[1] for _ in range(n_draws)])


def prior_draws(size):
    """The Bernoulli family's conjugate prior with 400 pseudo-observations is a logit Beta."""
    random = np.random.default_rng(1)
    variances = stats.invgamma(1, scale=0.2).rvs(size, random_state=random)
    scores = np.sqrt(variances) * random.normal(size=(2, size))
    loadings, intercepts = (
        10 * special.logit(random.beta(200, 200, size)),
        random.normal(0, 5, size),
    )
    return np.column_stack([*scores, loadings, intercepts, np.log(variances)])


def means_of(draws):
    return special.expit(draws[:, :2] * draws[:, 2:3] + draws[:, 3:4])


def test_posterior_means_match_importance_sampling_and_the_mode_does_not(sweep):
    X, prior = np.array([[1.0], [1.0]]), prior_draws(400_000)
    weights = means_of(prior).prod(axis=1)
    energy = energy_of(sweep, X, families.Bernoulli())
    draws = hmc_draws(energy, 2000)
    assert_allclose(
        means_of(draws).mean(axis=0), np.average(means_of(prior), 0, weights), atol=0.015
    )
    expected = np.average(prior[:, 3], weights=weights)
    assert draws[:, 3].mean() == pytest.approx(expected, abs=0.35)
    mode = optimize.minimize(lambda v: energy(v)[::-1], np.zeros(5), jac=True).x
    assert abs(mode[3] - expected) > 1


def test_with_every_cell_missing_the_draws_follow_the_prior(sweep):
    draws = hmc_draws(energy_of(sweep, np.full((2, 1), np.nan), families.Bernoulli()), 2000)
    for found, expected in zip(draws.T, prior_draws(100_000).T, strict=True):
        assert stats.ks_2samp(found, expected).statistic < 0.06


@pytest.mark.parametrize("family", FAMILIES, ids=str)
def test_the_energy_has_its_own_gradient_on_either_path(sweep, family, monkeypatch):
    energy = energy_of(sweep, with_gaps(draw(family, planted_link((7, 5)))), family, rank=2)
    point, step = np.random.default_rng(0).normal(0, 0.3, (2, 7 * 2 + 5 * 3 + 2))
    gradient, value = energy(point)
    slope = (energy(point + 1e-6 * step)[1] - energy(point - 1e-6 * step)[1]) / 2e-6
    assert gradient @ step == pytest.approx(slope, rel=1e-6)
    monkeypatch.setattr(energies, "_MOST_DENSE_CELLS", 0)
    assert_allclose(np.r_[replace(energy)(point)], np.r_[gradient, value], atol=1e-8)


@pytest.fixture(scope="module")
def fitted():
    means = np.exp(1 + planted_link((80, 20)))
    X = with_gaps(np.random.default_rng(0).poisson(means))
    options = {"size_factor": None, "n_chains": 2, "n_warmup": 100, "n_draws": 300}
    return BayesianExponentialPCA(random_state=0, **options).fit(X[:60]), X, means


def test_intervals_cover_the_true_means_of_old_rows_new_rows_and_gaps(fitted):
    model, X, means = fitted
    lower, upper = model.credible_interval(X)
    covered = (lower < means) & (means < upper)
    assert model.converged_
    assert 0.85 < covered.mean() < 0.95
    assert min(covered[60:].mean(), covered[np.isnan(X)].mean()) > 0.8


def test_the_score_is_the_posterior_mean_by_quadrature(fitted):
    model, X, _ = fitted
    row = np.where(np.arange(20) < 4, 0.0, np.nan)  # so little that the posterior is skewed
    grid = np.stack(np.meshgrid(*[np.linspace(-6, 6, 200)] * 2), axis=-1).reshape(-1, 2)
    logs = (
        -np.exp(model.intercept_ + grid @ model.components_)[:, :4].sum(axis=1)
        - (grid**2).sum(axis=1) / 2
    )
    expected, mode = special.softmax(logs) @ grid, grid[logs.argmax()]
    assert np.abs(model.transform([row])[0] - expected).max() < np.abs(mode - expected).max() / 3
    assert_array_equal(model.reconstruct(X[:1]), model.reconstruct(X[:1]))


def test_the_loadings_prior_is_the_conjugate_one_and_not_a_normal():
    """For Poisson columns, exp(loading / 10) has a gamma density with shape and rate 100."""
    loadings = np.linspace(-4, 4, 9)
    prior = energies._LoadingPrior(families.Poisson(), 1)
    costs = np.array([prior(np.array([[own]]))[0] for own in loadings])
    expected = -stats.loggamma(100, loc=-np.log(100)).logpdf(loadings / 10)
    assert_allclose(costs - costs[4], expected - expected[4], atol=1e-9)
    assert costs[-1] - costs[0] > 2


@pytest.mark.parametrize(("r_hats", "n_rounds"), [([1.0], 1), ([1.2, 1.0], 2), ([1.2] * 4, 4)])
@pytest.mark.filterwarnings("ignore:The chains have not mixed")
def test_chains_go_on_until_they_have_mixed(counts, monkeypatch, r_hats, n_rounds):
    monkeypatch.setattr(sampling, "LEAST_SIZE", 1)
    monkeypatch.setattr(sampling, "diagnose", lambda traces: (r_hats[traces.shape[1] // 5 - 1], 9))
    model = BayesianExponentialPCA(n_chains=2, n_warmup=3, n_draws=5, random_state=0).fit(counts)
    assert model.n_iter_ == 5 * n_rounds
    assert model.converged_ == (r_hats[-1] == 1)


def test_poor_mixing_warns_and_a_seed_repeats(counts):
    with pytest.warns(ConvergenceWarning, match="R-hat"):
        first, second = (
            BayesianExponentialPCA(n_warmup=5, n_draws=6, random_state=0).fit(counts)
            for _ in range(2)
        )
    assert not first.converged_
    assert_array_equal(first.components_, second.components_)


def test_what_it_cannot_take_is_refused(counts):
    with pytest.raises(ValueError, match="limit of 200,000 cells"):
        BayesianExponentialPCA().fit(np.ones((1000, 201)))
    with pytest.raises(ValueError, match="whole numbers"):
        BayesianExponentialPCA().fit(counts, sample_weight=np.linspace(0.5, 2, 60))
