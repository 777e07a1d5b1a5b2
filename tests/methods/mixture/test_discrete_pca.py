import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from sklearn.decomposition import LatentDirichletAllocation

from anypca import DiscretePCA, ExponentialPCA

TOPICS = np.random.default_rng(0).dirichlet(np.full(30, 0.3), 3)


def documents(n_rows=300, length=80):
    random = np.random.default_rng(1)
    return random.multinomial(length, random.dirichlet(np.full(3, 1 / 3), n_rows) @ TOPICS)


def test_one_topic_is_the_smoothed_frequencies(counts):
    sums = counts.sum(axis=0) + 0.7
    assert_allclose(
        DiscretePCA(1, component_prior=0.7).fit(counts).components_[0], sums / sums.sum()
    )


def test_it_recovers_topics_that_mix_as_means_and_a_link_model_does_not():
    X = documents()
    model = DiscretePCA(3).fit(X)
    assert np.abs(model.components_[:, None] - TOPICS).sum(axis=2).min(axis=0).max() < 0.08
    assert np.linalg.matrix_rank(model.reconstruct(X), 1e-6) == 3
    assert (
        np.linalg.matrix_rank(ExponentialPCA(3, family="multinomial").fit(X).reconstruct(X), 1e-6)
        > 3
    )


def test_rows_are_scored_as_scikit_learn_scores_them_on_the_same_topics():
    X = documents(40)
    model = DiscretePCA(3).fit(X)
    peer = LatentDirichletAllocation(
        3, max_iter=1, mean_change_tol=1e-12, max_doc_update_iter=5000
    ).fit(X)
    peer.exp_dirichlet_component_ = model.components_
    assert_allclose(model.transform(X), peer.transform(X), atol=1e-6)


def test_the_bound_is_the_formula_and_lies_under_the_integral():
    X = documents(50, 12)
    model = DiscretePCA(2, score_prior=1.5).fit(X)
    topics, row = model.components_, X[0]
    posterior = model.transform([row])[0] * (3 + 12)
    logs = special.digamma(posterior) - special.digamma(15)
    bound = (
        row @ np.log(np.exp(logs) @ topics) + special.betaln(*posterior) - special.betaln(1.5, 1.5)
    )
    bound += (1.5 - posterior) @ logs + special.gammaln(13) - special.gammaln(row + 1).sum()
    exact = integrate.quad(
        lambda m: stats.beta.pdf(m, 1.5, 1.5) * stats.multinomial.pmf(row, 12, [m, 1 - m] @ topics),
        0,
        1,
        epsabs=0,
    )[0]
    assert model.score([row]) == pytest.approx(bound)
    assert np.log(exact) - 1 < bound < np.log(exact)


def test_gamma_poisson_fits_each_topics_rate_and_bounds_its_own_likelihood():
    random = np.random.default_rng(0)
    X = random.poisson(random.gamma(0.5, [200, 60, 20], (800, 3)) @ TOPICS)
    model = DiscretePCA(3, family="poisson", score_prior=0.5).fit(X)
    assert_allclose(np.sort(1 / model.rates_), [20, 60, 200], rtol=0.15)
    assert_allclose(model.transform(X).mean(axis=0), 0.5 / model.rates_, rtol=1e-2)
    # With one topic the bound is exact: a negative binomial total, shared out by a multinomial.
    one, totals = DiscretePCA(1, family="poisson", score_prior=2).fit(X), X.sum(axis=1)
    exact = stats.nbinom.logpmf(totals, 2, 1 - 1 / (1 + one.rates_[0]))
    exact += stats.multinomial.logpmf(X, totals, one.components_[0])
    assert one.score(X) == pytest.approx(exact.mean())
    assert DiscretePCA(1).fit(X).score(X) > exact.mean() + 1


def test_a_negative_count_is_located(counts):
    counts[3, 4] = -1
    with pytest.raises(ValueError, match=r"ExponentialPCA.*row 3, column 4"):
        DiscretePCA().fit(counts)
