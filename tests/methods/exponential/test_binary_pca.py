import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_ndtr
from sklearn.decomposition import PCA
from support import draw, planted_link, with_gaps

from anypca import BinaryPCA, ExponentialPCA, families

ANSWERS = draw(families.Bernoulli(), planted_link((40, 10), spread=1.5))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("link", "scale"), [("logit", 4), ("probit", np.sqrt(8 / np.pi))])
def test_the_first_step_is_pca_and_a_newton_step_is_not(link, scale):
    pca = PCA(2).fit(scale * (ANSWERS - 0.5))
    model = BinaryPCA(2, link=link, alpha=0, max_iter=1).fit(ANSWERS)
    expected = pca.components_.T * pca.singular_values_ @ pca.components_
    assert_allclose(model.components_.T @ model.components_, expected, atol=1e-8)
    assert_allclose(model.intercept_, pca.mean_, atol=1e-10)
    other = ExponentialPCA(2, family=model.family_, alpha=0, max_iter=1).fit(ANSWERS).components_
    assert np.abs(other.T @ other - expected).max() > 0.1


@pytest.mark.parametrize("size_factor", [None, "fit"])
def test_with_a_ridge_it_reaches_exponential_pca(size_factor):
    X, extras = (
        with_gaps(ANSWERS),
        {"offset": np.linspace(-1, 1, 40), "covariates": np.arange(40) % 2},
    )
    ours, theirs = (
        method(2, alpha=2.0, size_factor=size_factor).fit(
            X, sample_weight=1 + np.arange(40) % 3, **extras
        )
        for method in (BinaryPCA, ExponentialPCA)
    )
    assert ours.objective_history_[-1] == pytest.approx(theirs.objective_history_[-1], rel=1e-7)
    assert_allclose(ours.reconstruct(X, **extras), theirs.reconstruct(X, **extras), atol=1e-3)


def test_probit_reaches_the_minimum_that_scipy_finds():
    def objective(vector):
        scores, loadings, intercept = np.split(vector, [40, 50])
        link = np.outer(scores, loadings) + intercept
        return (vector[:50] ** 2).sum() - log_ndtr((2 * ANSWERS - 1) * link).sum()

    best = minimize(objective, np.random.default_rng(0).normal(0, 0.1, 60)).fun
    assert BinaryPCA(1, link="probit").fit(ANSWERS).objective_history_[-1] == pytest.approx(best)
    assert BinaryPCA(1).fit(ANSWERS).objective_history_[-1] > best + 5


def test_counts_are_refused_with_a_method_that_takes_them(counts):
    with pytest.raises(ValueError, match=r"ExponentialPCA.*row 0, column \d+ holds"):
        BinaryPCA().fit(counts)


def test_text_becomes_which_words_occur():
    model = BinaryPCA(1).fit(["apple apple pear", "hammer nail nail nail"] * 10)
    assert_allclose(model.transform(["apple pear pear pear"]), model.transform(["pear apple"]))
