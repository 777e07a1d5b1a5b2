"""Each sparse method's optimality conditions, worked out here from its fitted values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit
from sklearn.decomposition import PCA
from support import planted_link, planted_sparse, with_gaps

from anypca import (
    ExponentialPCA,
    GeneralizedPCA,
    SimpleExponentialPCA,
    SparseExponentialPCA,
    SparseGeneralizedPCA,
    SparseLogisticPCA,
    SparseSimpleExponentialPCA,
)

ANSWERS = planted_sparse("bernoulli", (120, 30), 2)[0]
COUNTS = planted_sparse("poisson", (120, 30), 2, intercept=1)[0]


def scad_slope(size, knot=0.1):
    return np.where(size <= knot, knot, np.maximum(3.7 * knot - size, 0) / 2.7) / knot


SLOPES = {
    "l1": np.ones_like,
    "scad": scad_slope,
    "l1+scad": lambda size: (1 + scad_slope(size)) / 2,
}


def assert_stationary(gradient, loadings, weight, penalty="l1", tolerance=1e-2):
    kept = loadings != 0
    assert 0 < kept.mean() < 1
    assert np.abs(gradient[~kept]).max() <= weight + tolerance
    push = weight * np.sign(loadings) * SLOPES[penalty](np.abs(loadings))
    assert_allclose(gradient[kept], -push[kept], atol=tolerance)


@pytest.mark.parametrize("penalty", SLOPES)
@pytest.mark.parametrize(
    ("method", "X"), [(SparseLogisticPCA, ANSWERS), (SparseExponentialPCA, COUNTS)]
)
def test_the_conditions_for_uncorrelated_scores(method, X, penalty, monkeypatch):
    # Without the floor on its ridge, `transform` gives the fit's own scores.
    monkeypatch.setattr("anypca._factors.penalised.standardised._LEAST_PRECISION", 0)
    X, model = with_gaps(X), method(2, sparsity=20, penalty=penalty, random_state=0)
    scores = model.fit_transform(X)
    residuals = np.nan_to_num(model.reconstruct(X) - X)
    assert_allclose(scores.T @ scores / 120, np.eye(2), atol=1e-3)
    assert_allclose(residuals.sum(axis=0), 0, atol=1e-2)
    assert_stationary(scores.T @ residuals + 2 * model.components_, model.components_, 20, penalty)


def test_the_objective_is_the_papers():
    model = SparseLogisticPCA(2, sparsity=12, alpha=0, random_state=0).fit(ANSWERS)
    link = model.transform(ANSWERS) @ model.components_ + model.intercept_
    expected = (np.logaddexp(0, link) - ANSWERS * link).sum() + 12 * np.abs(model.components_).sum()
    assert model.objective_history_[-1] == pytest.approx(expected, rel=1e-5)


def test_a_dense_fit_cut_to_size_is_not_stationary():
    model = ExponentialPCA(2, random_state=0).fit(ANSWERS)
    model.components_[np.abs(model.components_) < 0.5] = 0
    gradient = model.transform(ANSWERS).T @ (model.reconstruct(ANSWERS) - ANSWERS)
    assert np.ptp(np.abs(gradient[model.components_ != 0])) > 1


def test_a_huge_weight_leaves_the_log_odds():
    with pytest.warns(UserWarning, match="2 of the 2 components are zero"):
        model = SparseLogisticPCA(2, sparsity=1e4).fit(ANSWERS)
    assert_allclose(model.intercept_, logit(ANSWERS.mean(axis=0)), atol=1e-6)
    assert not model.transform(ANSWERS).any()


def test_the_link_ridge_shrinks_the_svd_and_the_intercepts_alike():
    X = 3 + planted_link(rank=4)
    model = SparseExponentialPCA(2, family="gaussian", sparsity=0, alpha=0, link_ridge=0.25)
    pca = PCA(2).fit(X)
    expected = pca.inverse_transform(pca.transform(X)) / 1.5
    assert_allclose(model.fit(X).reconstruct(X), expected, atol=1e-4)


def test_the_conditions_under_a_link_ridge():
    model = SparseExponentialPCA(2, sparsity=12, link_ridge=0.1, size_factor=None, random_state=0)
    scores = model.fit_transform(COUNTS)
    link = scores @ model.components_ + model.intercept_
    residuals = np.exp(link) - COUNTS + 0.2 * link
    assert_allclose(residuals.sum(axis=0), 0, atol=1e-2)
    assert_stationary(scores.T @ residuals + 2 * model.components_, model.components_, 12)


def test_bernoulli_without_a_link_ridge_is_sparse_logistic_pca():
    general = SparseExponentialPCA(2, family="bernoulli", sparsity=12, random_state=0).fit(ANSWERS)
    logistic = SparseLogisticPCA(2, sparsity=12, random_state=0).fit(ANSWERS)
    assert_allclose(general.components_, logistic.components_)


@pytest.mark.parametrize("penalty", ["l0", "l1"])
def test_only_adaptive_l0_meets_its_identity(penalty):
    model = SparseSimpleExponentialPCA(2, sparsity=1.5, penalty=penalty, corrected=False)
    lengths = (model.set_params(random_state=0).fit_transform(COUNTS) ** 2).sum(axis=0)
    counts = np.count_nonzero(model.components_, axis=1)
    assert np.allclose(lengths, 30 + 2 * 1.5 * counts, rtol=1e-3) == (penalty == "l0")


def test_adaptive_l0_is_a_fixed_point_of_its_reweighted_ridge():
    model = SparseSimpleExponentialPCA(2, sparsity=1.5, corrected=False, random_state=0)
    gradient = model.fit_transform(COUNTS).T @ (model.reconstruct(COUNTS) - COUNTS)
    loadings = model.components_
    precisions = 30 / (loadings**2).sum(axis=1, keepdims=True) + 3 / (loadings**2 + 1e-8)
    assert 20 <= np.count_nonzero(loadings) < 30
    assert_allclose((gradient + precisions * loadings)[loadings != 0], 0, atol=1e-2)


@pytest.mark.parametrize(
    ("sparse", "dense"),
    [(SparseSimpleExponentialPCA, SimpleExponentialPCA), (SparseGeneralizedPCA, GeneralizedPCA)],
)
def test_no_penalty_is_the_dense_method(sparse, dense):
    expected = dense(2, random_state=0).fit(COUNTS).components_
    assert_allclose(sparse(2, sparsity=0, random_state=0).fit(COUNTS).components_, expected)


@pytest.mark.parametrize("penalty", SLOPES)
@pytest.mark.parametrize("weight", [10, 40])
def test_the_conditions_for_a_projection(penalty, weight):
    model = SparseGeneralizedPCA(2, sparsity=weight, penalty=penalty, random_state=0).fit(ANSWERS)
    basis, residuals = model.components_.T, model.reconstruct(ANSWERS) - ANSWERS
    assert_allclose(basis.T @ basis, np.eye(2), atol=1e-10)
    centred = 4 * (2 * ANSWERS - 1) - model.intercept_
    gradient = (residuals.T @ centred + centred.T @ residuals) @ basis
    # The constraint adds the basis times a symmetric matrix, which least squares finds.
    normals = np.array([basis @ m for m in ([[1, 0], [0, 0]], [[0, 0], [0, 1]], [[0, 1], [1, 0]])])
    push, kept = weight * np.sign(basis) * SLOPES[penalty](np.abs(basis)), basis != 0
    multipliers = np.linalg.lstsq(normals[:, kept].T, -(gradient + push)[kept])[0]
    gradient += np.tensordot(multipliers, normals, 1)
    # With disjoint supports the third multiplier is free, so a shared row proves nothing.
    judged = kept | ~kept.any(axis=1, keepdims=True) | kept.all(axis=1).any()
    assert_stationary(gradient[judged], basis[judged], weight, penalty, tolerance=0.05)


@pytest.mark.parametrize("penalty", ["l1", "l0"])
def test_a_huge_weight_leaves_a_projection_distinct_axes(penalty):
    model = SparseGeneralizedPCA(3, sparsity=1e7, penalty=penalty, random_state=0).fit(ANSWERS)
    assert_array_equal(np.count_nonzero(model.components_, axis=1), 1)
    assert_allclose(model.components_ @ model.components_.T, np.eye(3))
