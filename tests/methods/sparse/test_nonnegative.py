import numpy as np
import planted
import pytest
from numpy.testing import assert_allclose
from support import planted_sparse

import anypca
from anypca.families._lookup import as_family

METHODS = [
    anypca.SparseExponentialPCA,
    anypca.SparseSimpleExponentialPCA,
    anypca.SparseGeneralizedPCA,
    anypca.SparseLogisticPCA,
]


def supports(loadings):
    return sorted(np.flatnonzero(row).tolist() for row in loadings)


@pytest.mark.parametrize("weight", [0, 15])
def test_the_conditions_of_a_minimum_that_clipping_a_signed_fit_misses(weight, monkeypatch):
    monkeypatch.setattr("anypca._factors.penalised.standardised._LEAST_PRECISION", 0)
    X, worst = planted_sparse("poisson", (120, 30), 2, intercept=1)[0], {}
    for nonnegative in (True, False):
        model = anypca.SparseExponentialPCA(2, sparsity=weight, nonnegative=nonnegative)
        scores = model.set_params(random_state=0).fit_transform(X)
        assert (model.components_.min() == 0) == nonnegative
        loadings = model.components_ = model.components_.clip(0)
        slopes = scores.T @ (model.reconstruct(X) - X) + 2 * loadings + weight
        worst[nonnegative] = np.where(loadings > 0, np.abs(slopes), -slopes).max()
    assert worst[True] < 0.02
    assert worst[False] > 1


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("penalty", ["l1", "scad", "l0"])
def test_planted_positive_supports_are_found(method, penalty):
    random, loadings = np.random.default_rng(0), 2.0 * np.kron(np.eye(2, 4), np.ones(8))
    X = as_family("bernoulli").sample(random.normal(size=(400, 2)) @ loadings, random)
    model = method(2, n_nonzero=8, nonnegative=True, penalty=penalty, random_state=0).fit(X)
    assert model.components_.min() == 0
    assert supports(model.components_) == supports(loadings)


def test_orthogonal_nonnegative_components_share_no_feature():
    X = planted_sparse("bernoulli", (120, 30), 2)[0]
    model = anypca.SparseGeneralizedPCA(2, sparsity=5, nonnegative=True, random_state=0).fit(X)
    assert model.components_.min() == 0
    assert_allclose(model.components_ @ model.components_.T, np.eye(2), atol=1e-10)


def test_a_component_is_one_theme_whatever_the_bursts():
    counts = planted.themed_counts(4, 400, length=30)[0]
    counts[:6, -10:] += 300
    themes = {}
    for nonnegative in (True, False):
        model = anypca.SparseSimpleExponentialPCA(4, n_nonzero=10, nonnegative=nonnegative)
        model.set_params(family="poisson", tol=1e-5, random_state=0).fit(counts)
        themes[nonnegative] = [
            sorted({j // 20 for j in own}) for own in supports(model.components_)
        ]
        assert not nonnegative or np.count_nonzero(model.components_) == 40
    assert themes[True] == [[0], [1], [2], [3]] != themes[False]
