"""The fit under the learnt prior, against closed forms, quadrature and the sampler."""

import numpy as np
import pandas as pd
import pytest
from numpy.polynomial.hermite_e import hermegauss
from numpy.testing import assert_allclose
from scipy import optimize, sparse, special, stats
from support import FAMILIES, draw, never_rises, planted_counts, planted_link, with_gaps

import anypca
from anypca import ExponentialPCA, families


def variational_singular_values(observed, shape, variance):
    """Empirical variational Bayes, from Nakajima, Sugiyama, Babacan and Tomioka (2013)."""
    left = 1 - sum(shape) * variance / observed**2
    return observed / 2 * (left + np.sqrt(left**2 - 4 * np.prod(shape) * variance**2 / observed**4))


@pytest.mark.parametrize("shape", [(50, 30), (400, 300), (3000, 40)], ids=str)
def test_gaussian_data_get_the_closed_form_and_a_ridge_does_not(shape):
    """The three shapes have full covariances on both sides, on neither, and on the rows alone."""
    X = 5 + draw(families.Gaussian(2.0), planted_link(shape, 3, 0.9))
    left, singular, right = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    shrunk = variational_singular_values(singular[:3], shape, 2.0)
    expected = X.mean(axis=0) + left[:, :3] * shrunk @ right[:3]
    model = ExponentialPCA(9, family=families.Gaussian(2.0), tol=1e-13, random_state=0).fit(X)
    assert model.n_components_ == 3
    assert_allclose(model.reconstruct(X), expected, atol=1e-4)
    ridge = model.set_params(alpha=2.0, n_components=3).fit(X)
    assert np.abs(ridge.reconstruct(X) - expected).max() > 1e-2


def test_the_learnt_noise_solves_its_closed_form():
    X = draw(families.Gaussian(0.3), planted_link((120, 40), 3, 0.9))
    singular = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)

    def excess(variance):
        shrunk = variational_singular_values(singular[:3], X.shape, variance)
        return (singular @ singular - singular[:3] @ shrunk) / X.size - variance

    model = ExponentialPCA(8, family="gaussian", tol=1e-13, random_state=0).fit(X)
    assert model.family_.variance == pytest.approx(optimize.brentq(excess, 0.1, 1), rel=1e-4)


def test_columns_get_their_own_noise_only_if_it_differs():
    spreads = np.repeat([0.3, 1.5], 10)
    link, noise = planted_link((800, 20), 2, 1), np.random.default_rng(3).normal(size=(800, 20))
    unlike, alike = (
        ExponentialPCA(6, family="gaussian").fit(link + own * noise) for own in (spreads, 1)
    )
    assert (unlike.n_components_, alike.n_components_) == (2, 2)
    assert_allclose(np.sqrt(unlike.family_.variance), spreads, rtol=0.15)
    assert alike.family_.variance == pytest.approx(1, rel=0.05)


@pytest.mark.parametrize("factor", [1e-7, 1e6])
def test_the_unit_of_measurement_changes_nothing(factor):
    X = with_gaps(draw(families.Gaussian(), planted_link(spread=1)))
    plain, scaled = (
        ExponentialPCA(4, family="gaussian", random_state=0).fit(own) for own in (X, factor * X)
    )
    assert_allclose(scaled.reconstruct(factor * X) / factor, plain.reconstruct(X), atol=1e-4)


def log_evidence(family, X, intercepts, variance):
    """Of one component on two columns: a grid over both loadings, and a rule for each score."""
    nodes, shares = hermegauss(120)
    grid = np.linspace(-6, 6, 241) * np.sqrt(variance)
    each = [
        np.exp(-family.loss(x, link) - family.constant(x))
        for x, intercept in zip(X.T[:, :, None, None], intercepts, strict=True)
        for link in [intercept + np.outer(grid, nodes)]
    ]
    rows = np.einsum("iaq,ibq,q->iab", *each, shares / shares.sum(), optimize=True)
    prior = stats.norm.logpdf(grid, scale=np.sqrt(variance)) + np.log(grid[1] - grid[0])
    return special.logsumexp(np.log(rows + 1e-300).sum(axis=0) + np.add.outer(prior, prior))


@pytest.mark.parametrize(
    "family", [families.Gaussian(0.5), families.Poisson(), families.Binomial(8)], ids=str
)
def test_the_elbo_lies_just_below_the_evidence(family):
    X = draw(family, 0.5 + np.outer(np.random.default_rng(0).normal(size=25), [1.0, -1.1]))
    model = ExponentialPCA(1, family=family, size_factor=None).fit(X)
    kept = model._fitted.scoring
    variance = np.mean((model.components_ * kept.axes) ** 2 + kept.loading_covariances.T)
    # The posterior has two mirror images, and the bound covers one.
    evidence = log_evidence(family, X, model.intercept_, variance) - np.log(2)
    assert evidence - 2 < -model.objective_history_[-1] < evidence


def test_posterior_means_agree_with_the_samplers():
    X = with_gaps(planted_counts((80, 15)), 0.2)
    sampler = anypca.BayesianExponentialPCA(
        2, size_factor=None, random_state=0, n_chains=2, n_draws=400
    )
    with anypca._notice.recorded():
        expected = np.log(sampler.fit(X).reconstruct(X))
    ours, ridge = (
        np.log(ExponentialPCA(2, alpha=alpha, size_factor=None).fit(X).reconstruct(X)) - expected
        for alpha in ("auto", 2.0)
    )
    assert ours.std() < min(0.1 * expected.std(), 0.5 * ridge.std())


def test_a_gaussian_rows_covariance_is_that_of_regression():
    """With so many rows the loadings are as good as known."""
    X = draw(families.Gaussian(), planted_link((20_000, 6), 2, 1))
    model = ExponentialPCA(2, family=families.Gaussian(), random_state=0).fit(X)
    scores, rows = model.transform(X)[:, :2], np.array([X[0], [1, 2, *[np.nan] * 4], [np.nan] * 6])
    prior = np.cov(scores.T) + model.posterior_covariance(X[:1])[0, :2, :2]
    for row, found in zip(rows, model.posterior_covariance(rows), strict=True):
        seen = model.components_[:2, ~np.isnan(row)]
        assert_allclose(
            found[:2, :2], np.linalg.inv(np.linalg.inv(prior) + seen @ seen.T), 0.01, 1e-5
        )


def test_a_ridge_gives_the_laplace_covariance(counts):
    model = ExponentialPCA(alpha=1.5, size_factor=None).fit(counts)
    hessian = model.components_ * model.reconstruct(counts[:1]) @ model.components_.T
    assert_allclose(
        model.posterior_covariance(counts[:1])[0], np.linalg.inv(hessian + 1.5 * np.eye(2)), 1e-6
    )


@pytest.mark.parametrize("family", FAMILIES, ids=repr)
def test_a_planted_rank_is_found_and_noise_has_none(family):
    link = planted_link((200, 40), 2, 0.8)
    model = ExponentialPCA(6, family=family, random_state=0).fit(with_gaps(draw(family, link)))
    assert (model.n_components_, model.converged_) == (2, True)
    assert never_rises(model.objective_history_)
    assert model.fit(draw(family, 0 * link)).n_components_ == 0


def _answers(n_rows, n_columns, rank):
    random = np.random.default_rng(0)
    links = random.normal(size=(n_rows, rank)) @ random.normal(size=(rank, n_columns))
    return np.digitize(links + random.logistic(size=links.shape), [-2, -0.7, 0.7, 2]) + 1.0


def test_a_long_questionnaire_gets_no_surplus_components():
    assert ExponentialPCA(8, random_state=0).fit(_answers(6000, 12, 2)).n_components_ == 2


def test_a_long_table_gains_a_component_that_its_covariance_does_not_show():
    random = np.random.default_rng(0)
    loadings = random.normal(size=(3, 8))
    X = 1.0 * (random.logistic(random.normal(size=(5000, 3)) @ loadings) > 0)
    assert ExponentialPCA(6, random_state=0).fit(X).n_components_ == 3


def test_a_table_of_frequencies_keeps_its_components_though_no_row_is_rare():
    X = 1.0 * (_answers(20_000, 8, 2) > 3)
    patterns, counts = np.unique(X, axis=0, return_counts=True)
    model = ExponentialPCA(2, random_state=0).fit(patterns, sample_weight=20 * counts)
    assert model.n_components_ == 2


def test_very_uneven_weights_add_no_component():
    weights = np.random.default_rng(1).lognormal(0, 2, 3000)
    model = ExponentialPCA(5, random_state=0).fit(_answers(3000, 10, 2), sample_weight=weights)
    assert model.n_components_ == 2


def test_a_column_of_totals_adds_no_component_to_a_link_model():
    X = _answers(1000, 12, 2)
    assert ExponentialPCA(6, random_state=0).fit(np.c_[X, X.sum(axis=1)]).n_components_ == 2


def test_surplus_components_are_weak_and_take_no_part_in_the_means(counts):
    scores = (model := ExponentialPCA(5, tol=1e-10, random_state=0)).fit_transform(counts)
    assert (scores.shape, model.n_components_) == ((60, 5), 2)
    assert model.posterior_covariance(counts).shape == (60, 5, 5)
    assert 0 < scores[:, 2:].std(axis=0).min() <= scores[:, 2:].std() < scores[:, 1].std() / 3
    assert not model.explained_deviance_ratio_[2:].any()
    two = ExponentialPCA(2, tol=1e-10, random_state=0).fit(counts)
    assert_allclose(model.reconstruct(counts), two.reconstruct(counts), rtol=1e-3)
    scores = two.transform(counts)
    assert_allclose(scores.T @ scores, two.components_ @ two.components_.T, atol=1e-3)
    assert model.set_params(alpha=0.5).fit(counts).n_components_ == 5


def test_a_model_without_strong_components_does_all_the_rest(tmp_path):
    X = with_gaps(draw(families.Poisson(), np.ones((100, 20))))
    ExponentialPCA(3, size_factor=None, rotation="varimax").fit(X).save(tmp_path / "m")
    model = anypca.load(tmp_path / "m")
    assert model.n_components_ == 0
    assert np.linalg.matrix_rank(model.transform(X)) == 3
    assert_allclose(model.reconstruct(X)[0], np.nanmean(X, axis=0), rtol=1e-5)
    assert np.isfinite(model.impute(X, n_draws=1)).all()
    assert model.set_params(rotation=None).partial_fit(X).n_components_ == 0


def test_small_components_are_found_through_gaps():
    """Filling the gaps by means makes the first noise far larger than the last two components."""
    random = np.random.default_rng(0)
    truth = random.normal(size=(300, 5)) * 0.3 ** np.arange(5) @ random.normal(size=(5, 40))
    X = with_gaps(truth + random.normal(0, 1e-3, truth.shape), 0.3)
    model = ExponentialPCA(15, family="gaussian", random_state=0).fit(X)
    assert model.n_components_ == 5
    assert (model.reconstruct(X) - truth).std() < 1e-3


def test_the_dispersion_is_not_raised_by_surplus_components():
    X = draw(families.NegativeBinomial(2.0), 2 + planted_link((300, 40)))
    model = ExponentialPCA(10, family="negative_binomial", size_factor=None, random_state=0).fit(X)
    assert model.n_components_ == 2
    assert model.family_.dispersion == pytest.approx(2, rel=0.07)


def test_a_weight_is_a_repeated_row(counts):
    weights = 1 + np.arange(60) % 3
    weighted = ExponentialPCA(4, tol=1e-14).fit(counts, sample_weight=weights)
    repeated = ExponentialPCA(4, tol=1e-14).fit(sparse.csr_array(counts.repeat(weights, axis=0)))
    assert_allclose(weighted.components_, repeated.components_, atol=1e-5)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_binary_pca_takes_it_too(link):
    family = families.Bernoulli() if link == "logit" else families.Probit()
    X = draw(family, planted_link((150, 40), 2, 1))
    ours = anypca.BinaryPCA(6, link=link, alpha="auto", random_state=0).fit(X)
    assert ours.n_components_ == 2
    assert_allclose(
        ours.reconstruct(X), ExponentialPCA(6, family=family).fit(X).reconstruct(X), atol=1e-3
    )


def test_other_methods_say_which_take_it(counts):
    with pytest.raises(ValueError, match="ExponentialPCA and BinaryPCA also take 'auto'"):
        anypca.SparseExponentialPCA(alpha="auto").fit(counts)


@pytest.mark.parametrize(
    ("name", "least"),
    [
        ("bci", 2),
        ("house_votes84", 1),
        ("metabolite", 3),
        ("mite", 3),
        ("oaks", 5),
        ("trichoptera", 2),
    ],
)
def test_small_real_tables_keep_their_structure(public, name, least):
    X = pd.read_csv(public / "reference" / "data" / f"{name}.csv")
    model = ExponentialPCA(8, random_state=0).fit(X)
    assert model.converged_
    assert model.n_components_ >= least
