import numpy as np
import pytest
from numpy.testing import assert_allclose
from planted import bumps
from scipy import stats
from sklearn.metrics import mean_poisson_deviance

from anypca import ExponentialPCA, KernelExponentialPCA

GRADIENT, MEANS = bumps(0)
X, AGAIN = np.random.default_rng(0).poisson(MEANS, (2, *MEANS.shape))


def test_the_linear_kernel_is_the_ridge_fit(counts):
    model, plain = (
        KernelExponentialPCA(kernel="linear").fit(counts),
        ExponentialPCA(alpha=1).fit(counts),
    )
    assert model.objective_history_[-1] == pytest.approx(plain.objective_history_[-1])
    assert_allclose(model.reconstruct(counts), plain.reconstruct(counts), rtol=1e-2)


def test_bumps_along_a_gradient_need_one_curved_score():
    curved, linear = (
        kind(1, size_factor=None).fit(X[:300]) for kind in (KernelExponentialPCA, ExponentialPCA)
    )
    found, baseline = (
        mean_poisson_deviance(AGAIN[300:].ravel(), one.reconstruct(X[300:]).ravel())
        for one in (curved, linear)
    )
    assert found < 1.2
    assert baseline > 2.5
    assert abs(stats.spearmanr(curved.transform(X[300:])[:, 0], GRADIENT[300:]).statistic) > 0.99

    grid = np.linspace(-4, 4, 8001)[:, None]
    logs = stats.poisson.logpmf(X[300:310, None], curved.inverse_transform(grid)).sum(axis=2)
    assert_allclose(
        curved.transform(X[300:310]), grid[(logs - grid.T**2 / 2).argmax(axis=1)], atol=1e-3
    )


def test_threads_and_seeds_agree_where_the_data_fix_the_curve():
    counts = np.random.default_rng(0).poisson(bumps(0, 1400, 200)[1])
    first, second = (
        KernelExponentialPCA(1, tol=1e-9, n_jobs=one, random_state=one).fit_transform(counts)
        for one in (1, 2)
    )
    assert_allclose(first, second, atol=0.01)
