"""The main fit on the real data that scikit-learn ships, so that a fresh clone tests it too."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.decomposition import PCA, FactorAnalysis
from sklearn.linear_model import PoissonRegressor
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

from anypca import ExponentialPCA


def test_without_a_ridge_the_gaussian_fit_of_tumours_is_pca():
    X = scale(load_breast_cancer().data)
    model, peer = ExponentialPCA(4, family="gaussian", alpha=0, random_state=0).fit(X), PCA(4)
    expected = peer.inverse_transform(peer.fit_transform(X))
    assert_allclose(model.reconstruct(X), expected, atol=1e-3)
    assert_allclose(model.explained_deviance_ratio_, peer.explained_variance_ratio_, atol=1e-5)


def test_each_pixel_of_the_digits_is_a_poisson_regression_on_the_scores():
    X = load_digits().data[:400]
    model = ExponentialPCA(3, family="poisson", alpha=2.0, size_factor=None, random_state=0)
    scores = model.set_params(tol=1e-10).fit_transform(X)
    peer = PoissonRegressor(alpha=2 / len(X), solver="newton-cholesky", tol=1e-10)
    inked = X.any(axis=0)
    expected = [peer.fit(scores, pixel).coef_ for pixel in X.T[inked]]
    assert_allclose(model.components_.T[inked], expected, atol=2e-3)


def test_a_rotation_finds_the_factors_of_the_wines():
    X = load_wine().data
    scores = ExponentialPCA(2, rotation="oblimin", random_state=0).fit_transform(X)
    expected = FactorAnalysis(2, svd_method="lapack").fit_transform(scale(X))
    assert np.cos(subspace_angles(scores - scores.mean(axis=0), expected)).min() > 0.99


def test_the_default_tells_the_digits_apart_as_standardised_pca_does():
    X, digits = load_digits(return_X_y=True)
    found, expected = (
        cross_val_score(KNeighborsClassifier(15), model.fit_transform(X), digits).mean()
        for model in (ExponentialPCA(10, random_state=0), make_pipeline(StandardScaler(), PCA(10)))
    )
    standard_error = np.sqrt(expected * (1 - expected) / len(X))
    assert found > expected - 2 * standard_error


@pytest.mark.parametrize("load", [load_wine, load_breast_cancer])
def test_the_default_fills_hidden_measurements_better_than_their_means(load):
    X = load().data
    hidden = np.random.default_rng(0).random(X.shape) < 0.1
    gappy = np.where(hidden, np.nan, X)
    filled = ExponentialPCA(2, random_state=0).fit(gappy).impute(gappy)
    found, of_means = (
        np.mean(((guess - X) / X.std(axis=0))[hidden] ** 2)
        for guess in (filled, np.nanmean(gappy, axis=0))
    )
    assert found < 0.8 * of_means
