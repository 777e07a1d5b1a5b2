"""ExponentialPCA against closed forms, brute force and other packages."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, sparse, special, stats
from sklearn.decomposition import PCA
from support import FAMILIES, draw, never_rises, planted_link, with_gaps

from anypca import ExponentialPCA, families

GLM = {
    "gaussian": sm.families.Gaussian(),
    "poisson": sm.families.Poisson(),
    "bernoulli": sm.families.Binomial(),
    "binomial": sm.families.Binomial(),
    "negative_binomial": sm.families.NegativeBinomial(alpha=1 / 3),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
    "probit": sm.families.Binomial(sm.families.links.Probit()),
    "OwnProbit": sm.families.Binomial(sm.families.links.Probit()),
}


def fitted(X, rank=2, fit=None, **parameters):
    usual = {"alpha": 2.0, "tol": 1e-14, "random_state": 0, "n_init": 1}
    model = ExponentialPCA(rank, **usual | parameters)
    return model, model.fit_transform(X, **(fit or {}))


def glm_coefficients(family, x, design, **options):
    seen = ~np.isnan(x)
    response = x[seen] / getattr(family, "n_trials", 1)
    options = {name: value[seen] for name, value in options.items()}
    return sm.GLM(response, design[seen], GLM[family.name], **options).fit(tol=1e-13).params


def test_gaussian_is_pca():
    X = 5 + draw(families.Gaussian(), planted_link(rank=3))
    model, scores = fitted(X, 3, family="gaussian", alpha=0)
    pca = PCA(3).fit(X)
    assert_allclose(
        model.components_ / np.sqrt(pca.singular_values_)[:, None], pca.components_, atol=1e-6
    )
    assert_allclose(model.explained_deviance_ratio_, pca.explained_variance_ratio_)
    assert_allclose(
        model.inverse_transform(scores), pca.inverse_transform(pca.transform(X)), atol=1e-6
    )


def test_gaussian_ridge_soft_thresholds_the_singular_values():
    X = draw(families.Gaussian(), planted_link())
    singular = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)
    model, scores = fitted(X, family="gaussian", alpha=3.0)
    assert_allclose(scores.T @ scores, np.diag(singular[:2] - 3), atol=1e-6)
    assert_allclose(model.components_ @ model.components_.T, scores.T @ scores, atol=1e-6)
    assert_allclose(model.explained_deviance_ratio_, (singular[:2] ** 2 - 9) / (singular**2).sum())


@pytest.mark.parametrize("family", FAMILIES, ids=str)
def test_each_column_is_a_glm_on_the_scores_and_pca_is_not(family):
    random = np.random.default_rng(5)
    covariate, weights = random.normal(3, 1, 150), random.uniform(0.5, 2, 150)
    offset = random.normal(0, 0.2, (150, 80))
    X = with_gaps(
        draw(family, planted_link((150, 80), 1, 0.4) + offset + 0.2 * (covariate[:, None] - 3))
    )
    extras = {"sample_weight": weights, "offset": offset, "covariates": covariate}
    model, scores = fitted(sparse.csr_array(X), 1, extras, family=family, alpha=0, size_factor=None)
    design = np.column_stack([np.ones(150), covariate, scores])
    ours = np.vstack([model.intercept_, model.covariate_coefficients_, model.components_])
    for j in range(0, 80, 16):
        theirs = glm_coefficients(family, X[:, j], design, offset=offset[:, j], var_weights=weights)
        assert_allclose(ours[:, j], theirs, atol=1e-5)
    if family != "gaussian":
        least_squares = np.linalg.lstsq(design, np.nan_to_num(X), rcond=None)[0]
        assert np.abs(least_squares - ours).max() > 0.1


def test_mixed_columns_are_glms_too():
    link, kinds = planted_link((200, 64), 1, 0.4), FAMILIES * 8
    X = np.column_stack([draw(family, link[:, j], seed=j) for j, family in enumerate(kinds)])
    model, scores = fitted(X, 1, family=dict(enumerate(kinds)), alpha=0)
    for j, family in enumerate(FAMILIES):
        theirs = glm_coefficients(family, X[:, j], sm.add_constant(scores))
        assert_allclose([model.intercept_[j], model.components_[0, j]], theirs, atol=1e-5)


def test_a_categorical_column_is_a_multinomial_logit_in_its_place():
    link = planted_link((300, 23), 1)
    frame = pd.DataFrame(draw(families.Gaussian(), link[:, 3:])).add_prefix("x")
    levels = draw(families.Categorical(), 2 * link[:, :3]).argmax(axis=1)
    frame.insert(1, "colour", np.array(["blue", "green", "red"])[levels])
    model, scores = fitted(frame, 1, alpha=0)
    expected = sm.MNLogit(levels, sm.add_constant(scores)).fit(disp=False).predict()
    means = model.reconstruct(frame, probabilities=True)
    assert list(means.columns[:5]) == ["x0", "colour=blue", "colour=green", "colour=red", "x1"]
    assert_allclose(means.iloc[:, 1:4], expected, atol=1e-5)
    likeliest = np.array(["blue", "green", "red"])[expected.argmax(axis=1)]
    assert model.reconstruct(frame)["colour"].tolist() == likeliest.tolist()


@pytest.mark.parametrize("size_factor", [None, "total", "fit"])
def test_objective_is_the_minimum_that_scipy_finds(size_factor):
    X = draw(families.Poisson(), 1.5 + planted_link((12, 6), 1))
    offset = np.log(X.sum(axis=1, keepdims=True)) * (size_factor == "total")

    def objective(vector):
        z, w, b, a = np.split(vector, [12, 18, 24])
        link = offset + np.outer(z, w) + b + a[:, None] * (size_factor == "fit")
        return -stats.poisson.logpmf(X, np.exp(link)).sum() + 0.25 * (z @ z + w @ w)

    starts = np.random.default_rng(0).normal(0, 0.3, (3, 36))
    best = min(optimize.minimize(objective, start).fun for start in starts)
    model, _ = fitted(X, 1, alpha=0.5, size_factor=size_factor, n_init=3)
    assert model.objective_history_[-1] == pytest.approx(best, rel=1e-8)


def test_new_rows_minimise_their_own_objective(counts):
    model, _ = fitted(counts[:50], alpha=1.5, size_factor=None)
    for row, scores in zip(
        with_gaps(counts[50:]), model.transform(with_gaps(counts[50:])), strict=True
    ):

        def objective(z, row=row):
            link = model.intercept_ + z @ model.components_
            return np.nansum(np.exp(link) - row * link) + 0.75 * z @ z

        assert_allclose(scores, optimize.minimize(objective, np.zeros(2)).x, atol=1e-5)


def test_multinomial_has_the_multinomial_likelihood(counts):
    model, scores = fitted(counts, family="multinomial")
    probabilities = special.softmax(model.intercept_ + scores @ model.components_, axis=1)
    totals = counts.sum(axis=1)
    expected = stats.multinomial.logpmf(counts, totals, probabilities)
    assert model.score(counts) == pytest.approx(expected.mean())
    assert_allclose(model.inverse_transform(scores), probabilities)
    assert_allclose(model.reconstruct(counts), totals[:, None] * probabilities, rtol=1e-6)


def test_a_row_with_gaps_has_its_total_scaled_up(counts):
    model, _ = fitted(counts, size_factor="total")
    row = counts[:1].copy()
    row[0, :5] = np.nan
    total = np.nansum(row) / (1 - counts[:, :5].sum() / counts.sum())
    expected = total * np.exp(model.intercept_ + model.transform(row) @ model.components_)
    assert_allclose(model.reconstruct(row), expected)


@pytest.mark.parametrize("kind", ["shared", "per_column"])
def test_dispersion_maximises_the_likelihood_at_the_fitted_means(kind):
    X = with_gaps(draw(families.NegativeBinomial(2.0), 2 + planted_link((300, 40))))
    model, _ = fitted(X, family=families.NegativeBinomial(kind), size_factor=None)
    means = model.reconstruct(X)
    columns = np.s_[:, :] if kind == "shared" else np.s_[:, 0]

    def loss(r):
        return -np.nansum(stats.nbinom.logpmf(X[columns], r, r / (r + means[columns])))

    best = optimize.minimize_scalar(loss, bounds=(0.1, 50)).x
    assert np.ravel(model.family_.dispersion)[0] == pytest.approx(best, rel=1e-4)
    assert np.median(model.family_.dispersion) == pytest.approx(2, rel=0.2)
    assert never_rises(model.objective_history_)


@pytest.mark.parametrize("rotation", [None, "varimax"])
@pytest.mark.parametrize("alpha", [2.0, "auto"])
def test_explained_deviance_adds_up_to_the_fall_in_deviance(counts, rotation, alpha):
    model, _ = fitted(counts, 3, rotation=rotation, alpha=alpha)
    null = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    deviances = [special.kl_div(counts, means).sum() for means in (model.reconstruct(counts), null)]
    assert model.explained_deviance_ratio_.sum() == pytest.approx(1 - deviances[0] / deviances[1])
    assert never_rises(model.explained_deviance_ratio_)


@pytest.mark.parametrize("alpha", [2.0, "auto"])
def test_varimax_keeps_the_means_and_beats_every_other_angle(counts, alpha):
    (plain, axes), (model, scores) = (
        fitted(counts, alpha=alpha, rotation=own) for own in (None, "varimax")
    )
    assert_allclose(model.reconstruct(counts), plain.reconstruct(counts), rtol=1e-6)
    angles = np.linspace(0, np.pi / 2, 2000)
    turns = np.array([[np.cos(angles), -np.sin(angles)], [np.sin(angles), np.cos(angles)]]).T
    best = ((axes @ turns) ** 2).var(axis=1).sum(axis=1).max()
    assert (scores**2).var(axis=0).sum() == pytest.approx(best, rel=1e-5)
    assert (stats.skew(scores) > 0).all()


@pytest.mark.parametrize("family", FAMILIES[:6], ids=str)
def test_the_large_table_path_ends_where_the_gradient_vanishes(family):
    """This size takes float32 tiles and approximate Hessians, then float64 for the last digits."""
    X = draw(family, planted_link((1100, 950), 22, 0.25))
    model, scores = fitted(X, 22, family=family, size_factor=None, tol=1e-12)
    slopes = family.derivatives(X, model.intercept_ + scores @ model.components_)[0]
    ridge = model.alpha * model.components_ / family._link_unit() ** 2
    assert np.abs(scores.T @ slopes + ridge).max() < 0.02
    assert never_rises(model.objective_history_)
