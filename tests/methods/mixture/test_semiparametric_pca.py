import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, special, stats
from sklearn.metrics import adjusted_rand_score
from support import FAMILIES, draw, planted_link, with_gaps

from anypca import ExponentialPCA, SemiparametricPCA, families

GROUPS = np.repeat([0, 1, 2], [140, 100, 60])
LINKS = 0.8 * np.cos(2 * np.pi * (np.arange(3)[:, None] / 3 + np.arange(12) / 12))


def mixture_em(X, responsibilities):
    for _ in range(500):
        means = responsibilities.T @ X / responsibilities.sum(axis=0)[:, None]
        logs = np.log(responsibilities.mean(axis=0)) + stats.poisson.logpmf(X[:, None], means).sum(
            axis=2
        )
        responsibilities = special.softmax(logs, axis=1)
    return means, responsibilities, special.logsumexp(logs, axis=1).mean()


def test_at_full_rank_it_is_an_ordinary_mixture():
    X = draw(families.Poisson(), LINKS[GROUPS])
    means, responsibilities, likelihood = mixture_em(X, np.eye(3)[GROUPS])
    options = {"family": "poisson", "size_factor": None}
    model = SemiparametricPCA(2, n_atoms=3, alpha=0, **options).fit(X)
    assert model.score(X) == pytest.approx(likelihood, abs=1e-7)
    assert model.objective_history_[-1] == pytest.approx(-300 * likelihood)
    assert_allclose(model.cluster_probabilities(X), responsibilities, atol=1e-3)
    assert_allclose(model.inverse_transform(model.atoms_), means, rtol=1e-3)
    assert_allclose(model.reconstruct(X), responsibilities @ means, rtol=1e-2)
    assert (
        np.abs(ExponentialPCA(2, **options).fit(X).reconstruct(X) - responsibilities @ means).max()
        > 1
    )


def test_the_gaussian_fit_is_weighted_pca_of_the_centroids():
    X = 50 * draw(families.Gaussian(0.3), planted_link((4, 12), rank=3)[np.arange(300) % 4])
    model = SemiparametricPCA(2, n_atoms=4, alpha=0, family="gaussian").fit(X)
    members = model.cluster_probabilities(X)
    sizes = members.sum(axis=0)[:, None]
    axes = np.linalg.svd(np.sqrt(sizes) * (members.T @ X / sizes - X.mean(axis=0)))[2][:2]
    assert linalg.subspace_angles(axes.T, model.components_.T).max() < 1e-4
    squares = (X[:, None] - model.inverse_transform(model.atoms_)) ** 2
    assert model.family_.variance == pytest.approx(
        (members * squares.mean(axis=2)).sum() / 300, rel=1e-4
    )
    assert model.objective_history_[-1] == pytest.approx(-300 * model.score(X))


@pytest.mark.parametrize("family", FAMILIES, ids=str)
def test_it_merges_its_atoms_down_to_the_planted_clusters(family):
    X = with_gaps(draw(family, np.tile(1.5 * LINKS, 5)[GROUPS]))
    model = SemiparametricPCA(2, family=family).fit(X)
    assert len(model.atoms_) == 3
    assert adjusted_rand_score(GROUPS, model.predict(X)) > 0.9
    assert_allclose(model.transform(X), model.cluster_probabilities(X) @ model.atoms_)


@pytest.mark.parametrize("size_factor", ["fit", "total"])
def test_the_rows_lengths_do_not_make_clusters(size_factor):
    sizes = np.random.default_rng(0).uniform(1, 4, (300, 1))
    X = draw(families.Poisson(), sizes + LINKS[GROUPS])
    model = SemiparametricPCA(2, size_factor=size_factor).fit(X)
    assert adjusted_rand_score(GROUPS, model.predict(X)) > 0.9
    assert_allclose(model.reconstruct(X).sum(axis=1), X.sum(axis=1), rtol=0.01)
    if size_factor == "fit":
        shares = special.softmax(model.intercept_ + model.atoms_ @ model.components_, axis=1)
        logs = stats.poisson.logpmf(X[:, None], X.sum(axis=1)[:, None, None] * shares).sum(axis=2)
        assert model.score(X) == pytest.approx(
            special.logsumexp(logs, 1, model.cluster_weights_).mean()
        )


def test_a_mixed_table_is_clustered():
    frame = pd.DataFrame(100 * draw(families.Gaussian(0.3), LINKS[GROUPS])).add_prefix("x")
    frame = frame.assign(kind=np.array(list("abc"))[GROUPS], yes=1 * (GROUPS == 1))
    assert adjusted_rand_score(GROUPS, SemiparametricPCA().fit(frame).predict(frame)) > 0.95


def test_what_it_cannot_honour_is_refused(counts):
    class Robust(families.Gaussian):
        _quadratic = False

        def loss(self, x, link):
            return np.logaddexp(x - link, link - x)

        def derivatives(self, x, link):
            return np.tanh(link - x), 1 - np.tanh(link - x) ** 2

    with pytest.raises(ValueError, match="not linear in the data"):
        SemiparametricPCA(family=Robust()).fit(counts)
    with pytest.raises(TypeError, match="no offset"):
        SemiparametricPCA().fit(counts, offset=np.ones(60))
    with pytest.raises(ValueError, match="size factor"):
        SemiparametricPCA(family="negative_binomial", size_factor="fit").fit(counts)


def test_clusters_in_noise_come_with_a_warning():
    with pytest.warns(UserWarning, match="Do not trust the clusters"):
        SemiparametricPCA().fit(np.random.default_rng(0).poisson(1, (60, 500)))
