import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import FAMILIES, draw, planted_link

from anypca import ExponentialPCA, SimpleExponentialPCA, SparseSimpleExponentialPCA, families


def with_singular_values(values, shape):
    random = np.random.default_rng(0)
    left = random.normal(size=(shape[0], len(values)))
    right = np.linalg.qr(random.normal(size=(shape[1], len(values))))[0]
    return np.linalg.qr(left - left.mean(axis=0))[0] * values @ right.T


def test_the_plain_form_shrinks_gaussian_singular_values_by_its_formula_and_a_ridge_does_not():
    values = np.array([30, 15, 11.0, 9.0, 4.0])  # the threshold is 2 sqrt(25)
    X, kept = with_singular_values(values, (50, 25)), values[:3]
    model = SimpleExponentialPCA(5, family="gaussian", corrected=False).fit(X)
    expected = (kept + np.sqrt(kept**2 - 100)) / 2
    assert model.n_components_ == len(model.components_) == 3
    assert_allclose(np.linalg.svd(model.reconstruct(X))[1][:3], expected, rtol=1e-4)
    ridge = ExponentialPCA(3, family="gaussian", alpha=values[0] - expected[0]).fit(X)
    assert np.abs(np.linalg.svd(ridge.reconstruct(X))[1][:3] - expected).max() > 1


def test_the_corrected_form_is_bayesian_pca_for_gaussian_data():
    n, p, variances = 200, 10, np.array([9, 3, 1.3, 1.0])
    X = with_singular_values(np.sqrt(n * variances), (n, p))
    model = SimpleExponentialPCA(4, family="gaussian").fit(X)
    # Bishop's fixed point with unit noise: n t (e - t - 1) = p (t + 1)^2, for t = |w|^2.
    expected = [np.roots([n + p, 2 * p - n * (e - 1), p]).max() for e in variances[:2]]
    assert_allclose((model.components_**2).sum(axis=1), expected, rtol=1e-3)


@pytest.mark.parametrize("family", FAMILIES, ids=str)
def test_in_the_plain_form_each_survivor_has_scores_of_squared_length_p(family):
    X = draw(family, planted_link((40, 30), spread=1.0))
    scores = SimpleExponentialPCA(2, family=family, corrected=False).fit_transform(X)
    assert_allclose((scores**2).sum(axis=0), 30, rtol=1e-3)


def planted(shape, seed):
    return draw(families.Poisson(), 1 + planted_link(shape, 3, 0.4, seed), seed + 100)


@pytest.mark.parametrize("shape", [(300, 40), (40, 300)])
def test_it_finds_a_planted_rank(shape):
    ranks = [
        SimpleExponentialPCA(random_state=0).fit(planted(shape, s)).n_components_ for s in range(10)
    ]
    assert ranks.count(3) >= 8


@pytest.mark.parametrize("family", ["auto", "negative_binomial"])
@pytest.mark.parametrize("method", [SimpleExponentialPCA, SparseSimpleExponentialPCA])
def test_a_dispersion_is_not_taken_for_components(method, family):
    X = draw(families.NegativeBinomial(5.0), 2 + planted_link((300, 40), 2, 0.5))
    model = method(10, family=family, random_state=0).fit(X)
    assert model.n_components_ == 2
    assert model.family_.dispersion == pytest.approx(5, rel=0.15)


def test_the_plain_form_keeps_noise_in_a_tall_table():
    model = SimpleExponentialPCA(6, corrected=False, random_state=0, tol=1e-6)
    assert model.fit(planted((300, 40), 0)).n_components_ == 6


def test_noise_has_no_components():
    X = np.random.default_rng(0).poisson(3, (100, 30))
    with pytest.warns(UserWarning, match="components are zero"):
        model = SimpleExponentialPCA(5, size_factor=None, random_state=0).fit(X)
    assert model.n_components_ == 0
    assert not model.transform(X).any()
    assert_allclose(model.reconstruct(X)[0], X.mean(axis=0), rtol=1e-5)
