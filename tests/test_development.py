"""The two examples of docs/development.md, each against an oracle."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from sklearn.linear_model import TweedieRegressor
from support import planted_link, python_in

import anypca


@pytest.fixture(scope="module")
def examples():
    names = {"__name__": __name__}
    for source in python_in(Path(__file__).parents[1] / "docs" / "development.md"):
        exec(source, own := {"__name__": __name__})  # each must be a whole file
        names |= own
    return names


@pytest.mark.parametrize("n_rows", [40, 200], ids=["uncompiled", "compiled"])
def test_the_new_family_makes_each_column_a_tweedie_regression(examples, n_rows, tmp_path):
    random = np.random.default_rng(0)
    X = random.gamma(random.poisson(2 * np.exp(planted_link((n_rows, 12)))), 0.5)

    def error(family):
        model = anypca.ExponentialPCA(1, family=family, alpha=1.0, size_factor=None, n_init=1)
        scores = model.fit_transform(X)
        peer = TweedieRegressor(power=1.5, link="log", alpha=1 / n_rows, tol=1e-10)
        slopes = [peer.fit(scores, column).coef_[0] for column in X.T]
        model.save(tmp_path / "model.anypca")
        assert anypca.load(tmp_path / "model.anypca").family_ == family
        return np.abs(model.components_[0] - slopes).max()

    assert error(examples["Tweedie"]()) < 1e-4
    with pytest.warns(UserWarning, match="quasi-likelihood"):
        assert error(anypca.families.Poisson()) > 1e-2


def test_the_new_prior_gives_the_minimum_that_scipy_finds(examples):
    random = np.random.default_rng(0)
    X = random.normal(random.normal(size=(15, 1)) * np.sin(np.arange(10) / 3) * 3)

    def objective(vector):
        scores, loadings, intercepts = np.split(vector, [15, 25])
        loss = ((X - intercepts - np.outer(scores, loadings)) ** 2).sum() + X.size * np.log(
            2 * np.pi
        )
        return (loss + 0.5 * (vector[:25] ** 2).sum() + 20 * (np.diff(loadings) ** 2).sum()) / 2

    best = optimize.minimize(objective, random.normal(size=35), tol=1e-10)
    smooth, plain = (
        kind(1, family="gaussian", alpha=0.5, random_state=0).fit(X)
        for kind in (examples["SmoothPCA"], anypca.ExponentialPCA)
    )
    assert smooth.objective_history_[-1] == pytest.approx(best.fun)
    expected = np.outer(best.x[:15], best.x[15:25]) + best.x[25:]
    assert_allclose(smooth.reconstruct(X), expected, atol=1e-3)
    assert np.abs(plain.reconstruct(X) - expected).max() > 0.1
