import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from support import same_up_to_sign

from anypca import PCA, DebiasedPCA, ElasticNetPCA, families
from anypca._methods.robust.solvers.debiasing import noise_variances


def spiked(seed=0):
    """Means from 1 to 3 that vary along one direction with variance 4."""
    random = np.random.default_rng(seed)
    direction = random.choice([-1, 1], 500) / np.sqrt(500)
    scores = 2 * np.sqrt(3) * random.uniform(-1, 1, (1000, 1))
    means = np.linspace(1, 3, 500) + scores * direction
    return random.poisson(means), means


@pytest.mark.parametrize(
    ("family", "law"),
    [
        (families.Poisson(), stats.poisson(0.6)),
        (families.Binomial(3), stats.binom(3, 0.2)),
        (families.Probit(), stats.bernoulli(0.6)),
        (families.NegativeBinomial(2.0), stats.nbinom(2, 2 / 2.6)),
        (families.Gamma(3.0), stats.gamma(3, scale=0.2)),
        (families.Gaussian(5.0), stats.norm(0.6, np.sqrt(5))),
    ],
    ids=lambda value: getattr(value, "name", "law"),
)
def test_the_noise_variance_is_scipys(family, law):
    assert noise_variances(family, np.array([0.6])) == pytest.approx(law.var())


def test_the_spike_is_recovered_where_pca_doubles_it():
    found = [
        DebiasedPCA(1, random_state=0).fit(spiked(s)[0]).explained_variance_[0] for s in range(4)
    ]
    assert np.mean(found) == pytest.approx(4, abs=0.5)
    assert PCA(1, random_state=0).fit(spiked()[0]).explained_variance_[0] > 7


def test_the_four_steps_with_whole_matrices():
    X = spiked()[0]
    means, aspect = X.mean(axis=0), 0.5
    values, vectors = np.linalg.eigh(np.cov(X.T, bias=True) / np.sqrt(np.outer(means, means)))
    excess = values[-1] - 1 - aspect
    spike = (excess + np.sqrt(excess**2 - 4 * aspect)) / 2
    root = np.sqrt(means * spike) * vectors[:, -1]
    overlap = (1 - aspect / spike**2) / (1 + aspect / spike)
    scale = (1 - (1 - overlap) * means.mean() * spike / (root @ root)) / overlap
    signal = scale * np.outer(root, root)
    model = DebiasedPCA(1, random_state=0).fit(sparse.csr_array(X))
    assert_allclose(
        model.components_.T * model.explained_variance_ @ model.components_, signal, atol=1e-9
    )
    blended = np.diag(0.9 * means + 0.1 * means.mean())
    assert_allclose(
        model.reconstruct(X), means + (X - means) @ np.linalg.solve(signal + blended, signal)
    )


def test_the_denoiser_beats_projection():
    X, means = spiked()
    errors = [
        ((m(1, random_state=0).fit(X).reconstruct(X) - means) ** 2).mean()
        for m in (DebiasedPCA, PCA)
    ]
    assert errors[0] < 0.7 * errors[1]


def test_noise_has_no_components():
    X = np.random.default_rng(0).poisson(np.linspace(0.5, 20, 200), (400, 200))
    with pytest.warns(UserWarning, match="3 of the 3 components are zero"):
        assert_allclose(DebiasedPCA(3).fit(X).reconstruct(X)[0], X.mean(axis=0))


@pytest.mark.parametrize("asked", [{"n_nonzero": 8}, {"sparsity": 0.22}])
def test_the_sparse_form_finds_rare_columns_that_the_covariance_hides(asked):
    random, base = np.random.default_rng(0), np.geomspace(0.5, 20, 150)
    truth = np.repeat([1, 0], [8, 142]) / np.sqrt(8)
    X = random.poisson(base + 1.4 * random.choice([-1, 1], (300, 1)) * truth)
    model = DebiasedPCA(1, random_state=0, **asked).fit(X)
    assert model.components_[0] @ truth > 0.95
    assert model.explained_variance_[0] == pytest.approx(1.96, rel=0.25)
    assert abs(ElasticNetPCA(1, n_nonzero=8).fit(X).components_[0] @ truth) < 0.1


def test_all_columns_give_the_dense_direction(counts):
    dense, whole = (DebiasedPCA(1, n_nonzero=n).fit(counts).components_.T for n in (None, 20))
    assert same_up_to_sign(dense, whole)


def test_an_unknown_dispersion_is_refused(counts):
    with pytest.raises(ValueError, match=r"NegativeBinomial\(5\)"):
        DebiasedPCA(family="negative_binomial").fit(counts)
