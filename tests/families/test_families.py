import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from support import FAMILIES, draw

from anypca import families

LINK = np.linspace(-3, 3, 25)
SCIPY = {
    "gaussian": lambda x: stats.norm.logpdf(x, LINK, np.sqrt(2.5)),
    "poisson": lambda x: stats.poisson.logpmf(x, np.exp(LINK)),
    "bernoulli": lambda x: stats.bernoulli.logpmf(x, special.expit(LINK)),
    "binomial": lambda x: stats.binom.logpmf(x, 4, special.expit(LINK)),
    "negative_binomial": lambda x: stats.nbinom.logpmf(x, 3, 3 / (3 + np.exp(LINK))),
    "gamma": lambda x: stats.gamma.logpdf(x, 2, scale=np.exp(LINK) / 2),
    "probit": lambda x: stats.bernoulli.logpmf(x, stats.norm.cdf(LINK)),
    "OwnProbit": lambda x: stats.bernoulli.logpmf(x, stats.norm.cdf(LINK)),
}
each_family = pytest.mark.parametrize("family", FAMILIES, ids=str)


@each_family
def test_likelihood_is_scipys(family):
    x = draw(family, LINK)
    assert_allclose(-family.loss(x, LINK) - family.constant(x), SCIPY[family.name](x), atol=1e-10)


@each_family
def test_derivatives_match_finite_differences(family):
    x, step = draw(family, LINK), 1e-4
    below, at, above = (family.loss(x, LINK + shift) for shift in (-step, 0, step))
    slope, curvature = family.derivatives(x, LINK)
    assert_allclose(slope, (above - below) / (2 * step), atol=1e-6)
    assert_allclose(curvature, (above - 2 * at + below) / step**2, atol=1e-4)


@each_family
def test_link_inverts_the_mean_of_the_samples(family):
    assert_allclose(family.link(family.mean(LINK)), LINK, atol=1e-9)
    draws = draw(family, np.full(40_000, 0.4))
    assert draws.mean() == pytest.approx(family.mean(np.array(0.4)), abs=0.03)


@each_family
def test_saturated_loss_is_the_least_loss(family):
    for x in draw(family, LINK[::4]):
        least = optimize.minimize_scalar(lambda t, x=x: family.loss(x, t), bounds=(-25, 25))
        assert family._saturated_loss(np.array([x]))[0] == pytest.approx(least.fun, abs=1e-6)


def test_categorical_is_a_softmax_within_each_column():
    family = families.Categorical()._grouped(np.array([0, 0, 0, 1, 1]))
    link = np.random.default_rng(0).normal(size=(6, 5))
    expected = np.hstack([special.softmax(link[:, :3], 1), special.softmax(link[:, 3:], 1)])
    x = draw(family, link)
    assert_allclose(x.sum(axis=1), 2)
    assert_allclose(family.mean(link), expected)
    total = (family.loss(x, link) + family.constant(x)).sum()
    assert total == pytest.approx(-(x * np.log(expected)).sum())


@pytest.mark.parametrize("value", [0, -1, np.nan, "many", [[1.0]], None])
def test_bad_parameters_are_refused(value):
    with pytest.raises(ValueError, match="dispersion must be a positive number"):
        families.NegativeBinomial(value)


def test_families_compare_by_parameters_and_to_their_names():
    assert families.Binomial(2) == families.Binomial(2) == "binomial"
    assert families.Binomial(2) != families.Binomial(3)
    assert families.Poisson() != families.Multinomial()
