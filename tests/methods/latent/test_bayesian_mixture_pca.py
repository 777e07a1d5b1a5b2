import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.metrics import adjusted_rand_score
from support import with_gaps

from anypca import BayesianMixturePCA, BayesianPCA


def clusters(seed, apart):
    random = np.random.default_rng(seed)
    parts = [
        shift + random.normal(size=(size, rank)) @ random.normal(size=(rank, 10))
        for size, rank, shift in ((240, 1, 0), (160, 3, apart))
    ]
    return np.vstack(parts) + random.normal(0, 0.3, (400, 10)), np.repeat([0, 1], [240, 160])


@pytest.mark.parametrize("apart", [4, 0], ids=["apart", "crossing"])
@pytest.mark.parametrize("seed", range(2))
def test_each_cluster_finds_its_own_dimension(seed, apart):
    X, truth = clusters(seed, apart)
    model = BayesianMixturePCA(random_state=0).fit(X)
    assert model.cluster_dimensions_.tolist() == [1, 3]
    assert adjusted_rand_score(truth, model.predict(X)) > 0.9
    assert BayesianPCA().fit(X).n_components_ >= 4


def test_the_likelihood_and_posteriors_are_those_of_dense_normals():
    X = with_gaps(clusters(0, 1)[0])
    model, row, logs, local = BayesianMixturePCA(4).fit(X), X[np.isnan(X).any(axis=1)][0], [], []
    seen = ~np.isnan(row)
    for k, components in enumerate(model.cluster_components_[:, :, seen]):
        covariance = components.T @ components + model.noise_variance_[k] * np.eye(seen.sum())
        error = (row - model.cluster_centers_[k])[seen]
        logs.append(
            np.log(model.cluster_weights_[k])
            + stats.multivariate_normal.logpdf(error, cov=covariance)
        )
        local.append(components @ np.linalg.solve(covariance, error))
    assert model.score([row]) == pytest.approx(special.logsumexp(logs))
    assert_allclose(model.cluster_probabilities([row])[0], special.softmax(logs), atol=1e-9)
    assert_allclose(model.local_scores([row])[0], local[np.argmax(logs)], atol=1e-9)
    assert_allclose(
        model.transform(X),
        (model.reconstruct(X) - model.intercept_) @ model.components_.T,
        atol=1e-9,
    )


def test_one_cluster_is_bayesian_pca():
    X = clusters(0, 4)[0]
    assert BayesianMixturePCA(n_clusters=1).fit(X).score(X) == pytest.approx(
        BayesianPCA().fit(X).score(X)
    )


def test_a_distant_cluster_does_not_blur_the_noise():
    model = BayesianMixturePCA().fit(clusters(0, 3000)[0])
    assert model.cluster_dimensions_.tolist() == [1, 3]
    assert_allclose(model.noise_variance_, 0.09, rtol=0.1)
