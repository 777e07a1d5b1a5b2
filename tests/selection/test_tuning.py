import numpy as np
import planted
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import mean_poisson_deviance
from support import draw, planted_link, planted_sparse

import anypca


@pytest.mark.parametrize(("family", "rank"), [("gaussian", 6), ("poisson", 4), ("bernoulli", 2)])
def test_a_planted_rank_is_found(family, rank):
    X, model = planted.low_rank(family, rank, 0), anypca.ExponentialPCA(family=family)
    result = anypca.select_rank(model, X, range(1, rank + 3), random_state=0)
    assert result.best_rank == rank
    assert result.table["rank"].tolist() == list(range(1, rank + 3))
    assert not hasattr(model, "components_")


def test_bursts_do_not_raise_the_rank():
    family = anypca.families.NegativeBinomial(2)
    X = draw(family, 1 + planted_link((300, 60)))
    assert (
        anypca.select_rank(anypca.ExponentialPCA(family=family), X, random_state=0).best_rank == 2
    )


def test_a_rank_between_the_usual_ones_is_found():
    X = np.random.default_rng(0).normal(planted_link((400, 100), rank=9))
    assert anypca.select_rank(anypca.PCA(), X, random_state=0).best_rank == 9


def test_the_variance_rule_and_bic():
    X = planted.low_rank("gaussian", 4, 0)
    shares = np.cumsum(np.linalg.eigvalsh(np.cov(X.T))[::-1]) / X.var(axis=0, ddof=1).sum()
    by_share = anypca.select_rank(anypca.PCA(), X, rule=0.4)
    assert by_share.best_rank == 1 + np.searchsorted(shares, 0.4)
    assert anypca.select_rank(anypca.ProbabilisticPCA(), X, range(1, 8), rule="bic").best_rank == 4
    with pytest.raises(ValueError, match="PCA has no BIC"):
        anypca.select_rank(anypca.PCA(), X, rule="bic")


def test_noise_and_too_short_a_range_get_a_warning():
    with pytest.warns(UserWarning, match="Nothing beats the intercepts"):
        anypca.select_rank(anypca.PCA(), np.random.default_rng(0).normal(size=(99, 20)), [1])
    with pytest.warns(UserWarning, match="More may do better"):
        anypca.select_rank(anypca.PCA(), planted.low_rank("gaussian", 6, 0), [1, 2])


def test_the_planted_sparsity_and_a_sane_ridge_are_found():
    X = planted_sparse("poisson", (300, 60), intercept=1)[0]
    sparse_model = anypca.SparseExponentialPCA(3, size_factor=None)
    assert anypca.tune(sparse_model, X, "n_nonzero", [2, 5, 10], random_state=0).best_value == 10
    result = anypca.tune(anypca.ExponentialPCA(3), X, "alpha", [1e4, 2.0], random_state=0)
    assert result.best_value == 2


def test_the_selector_ranks_by_poisson_deviance(counts):
    means = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    expected = [60 * mean_poisson_deviance(x, m) for x, m in zip(counts.T, means.T, strict=True)]
    selector = anypca.DevianceSelector(5).fit(sparse.csc_array(counts))
    assert_allclose(selector.deviance_, expected)
    kept = selector.transform(sparse.csr_array(counts))
    assert_allclose(kept.toarray(), counts[:, np.sort(np.argsort(expected)[-5:])])
