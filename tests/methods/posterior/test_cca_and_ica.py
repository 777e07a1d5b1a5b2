import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from planted import amari_error, mixed_sources, two_views
from scipy import linalg, sparse
from support import draw, planted_link, with_gaps

import anypca
from anypca import ExponentialCCA, ExponentialICA, PoissonLognormalPCA, families


def classical(X, Y):
    return np.cos(linalg.subspace_angles(X - X.mean(axis=0), Y - Y.mean(axis=0)))[::-1]


def test_gaussian_views_without_noise_give_classical_cca():
    X, Y = np.hsplit(planted_link((200, 7), rank=9), [4])
    model = ExponentialCCA(3, n_latent=(4, 3), family=families.Gaussian(1e-6)).fit(X, Y)
    assert_allclose(model.correlations_, classical(X, Y), atol=1e-4)
    scores = np.hstack([model.transform(X), model.second_view_.transform(Y)])
    paired = np.diag(model.correlations_)
    assert_allclose(
        np.corrcoef(scores.T), np.block([[np.eye(3), paired], [paired, np.eye(3)]]), atol=1e-3
    )
    assert_allclose(model.reconstruct(X), X, atol=1e-3)
    assert model.inverse_transform(scores[:, :3]).shape == X.shape


def test_the_noise_of_counts_dilutes_classical_cca_and_not_this():
    X, Y = two_views(1)
    assert_allclose(ExponentialCCA(size_factor=None).fit(X, Y).correlations_, [0.8, 0.4], atol=0.05)
    assert classical(np.log1p(X), np.log1p(Y))[0] < 0.65


@pytest.mark.parametrize("depth_spread", [0, 0.7])
def test_the_default_size_factor_does_not_raise_the_correlation_of_few_counts(depth_spread):
    random = np.random.default_rng(0)
    shared = random.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 4000)
    links = shared.T[:, :, None] * np.linspace(-0.8, 0.8, 12)
    model = ExponentialCCA(1).fit(
        *random.poisson(np.exp(links + random.normal(0, depth_spread, (2, 4000, 1))))
    )
    assert model.size_factor_ == "fit"
    assert model.correlations_[0] == pytest.approx(np.corrcoef(shared.T)[0, 1], abs=0.025)


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
def test_a_free_row_intercept_of_measurements_suits_any_unit(unit):
    random = np.random.default_rng(0)
    shared = random.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 2000)
    links = shared.T[:, :, None] * np.linspace(-1, 1, 8) + random.normal(0, 2, (2, 2000, 1))
    model = ExponentialCCA(1, family=families.Gaussian(unit**2), size_factor="fit")
    model.fit(*unit * random.normal(links))
    assert model.correlations_[0] == pytest.approx(np.corrcoef(shared.T)[0, 1], abs=0.025)


def test_overdispersed_counts_do_not_dilute_it_either():
    random = np.random.default_rng(0)
    shared = random.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 1000)
    means = np.exp(1.5 + shared.T[:, :, None] * np.linspace(-1, 1, 40))
    model = ExponentialCCA(1, random_state=0).fit(*random.poisson(random.exponential(means)))
    assert model.correlations_[0] == pytest.approx(np.corrcoef(shared.T)[0, 1], abs=0.03)


def test_views_of_different_families_with_gaps_survive_saving(tmp_path):
    shared = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 500)
    X = with_gaps(draw(families.Bernoulli(), np.outer(shared[:, 0], np.linspace(-2, 2, 14))))
    Y = pd.DataFrame(draw(families.Gaussian(), np.outer(shared[:, 1], np.ones(5)))).add_prefix("y")
    Y[:20], X[20:40] = np.nan, np.nan
    model = ExponentialCCA(1, family="bernoulli", second_family="gaussian").fit(
        sparse.csr_array(X), Y
    )
    assert model.correlations_[0] == pytest.approx(0.7, abs=0.07)
    model.save(tmp_path / "model.anypca")
    assert_array_equal(
        anypca.load(tmp_path / "model.anypca").second_view_.transform(Y),
        model.second_view_.transform(Y),
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda Y: None, "requires y"),
        (lambda Y: Y[1:], "60 rows"),
        (np.negative, "second view.*row 0"),
    ],
)
def test_a_bad_second_view_is_named(counts, change, message):
    with pytest.raises(ValueError, match=message):
        ExponentialCCA(family="poisson").fit(counts, change(counts + 1))


def test_ica_unmixes_what_the_lognormal_fit_leaves_mixed():
    X, mixing = mixed_sources(1)
    found, baseline = (
        amari_error(kind(3, size_factor=None, n_init=1).fit(X).components_, mixing)
        for kind in (ExponentialICA, PoissonLognormalPCA)
    )
    assert found < 0.06
    assert baseline > 0.3


@pytest.mark.parametrize(
    "family", [families.Poisson(), families.Binomial(4), families.Gaussian(2.0)], ids=str
)
def test_the_ica_elbo_is_just_under_the_integrated_likelihood(family):
    X, grid = draw(family, planted_link((50, 8), rank=1, spread=0.8)), np.linspace(-15, 15, 3001)
    model = ExponentialICA(1, family=family, size_factor=None).fit(X)
    losses = (
        family.loss(X[:, None], model.intercept_ + np.outer(grid, model.components_))
        + family.constant(X)[:, None]
    )
    exact = np.log(np.exp(-losses.sum(axis=2)) @ (0.01 / (np.pi * np.cosh(grid)))).mean()
    assert exact - 0.15 < model.score(X) < exact
    assert model.objective_history_[-1] == pytest.approx(-50 * model.score(X))


def test_a_family_without_a_closed_form_has_no_limit_on_cells():
    random = np.random.default_rng(0)
    source = random.laplace(size=(1500, 1))
    X = random.logistic(size=(1500, 1400)) < source * random.normal(0, 0.5, 1400)
    scores = ExponentialICA(1, family="bernoulli", tol=1e-3, random_state=0).fit_transform(X)
    assert abs(np.corrcoef(scores.T, source.T)[0, 1]) > 0.99


def test_large_covariances_are_refused():
    with pytest.raises(ValueError, match="limit of 10,000,000"):
        ExponentialICA(100, family="poisson").fit(sparse.eye_array(1500))


@pytest.mark.filterwarnings("ignore:.*components are zero")
def test_directions_of_noise_get_no_correlation():
    assert_array_equal(
        ExponentialCCA().fit(*np.random.default_rng(0).poisson(3, (2, 300, 12))).correlations_, 0
    )
    model = ExponentialCCA(3, n_latent=4, size_factor=None).fit(*two_views(3))
    assert_allclose(model.correlations_, [0.8, 0.4, 0], atol=0.05)


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
def test_gaussian_noise_is_estimated_in_any_unit(unit):
    random = np.random.default_rng(0)
    shared = random.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 2000)
    X, Y = (unit * random.normal(np.outer(own, np.full(6, 0.5))) for own in shared.T)
    model = ExponentialCCA(1).fit(X, Y)
    assert model.family_.variance == pytest.approx(unit**2, rel=0.05)
    assert model.correlations_[0] == pytest.approx(0.8, abs=0.04)
    mixing = random.normal(size=(3, 3))
    assert (
        amari_error(
            ExponentialICA(3).fit(unit * random.laplace(size=(1000, 3)) @ mixing).components_,
            mixing,
        )
        < 0.06
    )
