from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.linalg import subspace_angles
from sklearn import decomposition
from sklearn.metrics import pairwise_kernels
from sklearn.preprocessing import normalize
from support import planted_link, same_up_to_sign

import anypca


def noisy(shape, rank=3, seed=0):
    noise = np.random.default_rng(seed + 1).normal(0, 0.2, shape)
    return 3 + planted_link(shape, rank, seed=seed) * 2 + noise


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(60, 20), (400, 10), (20, 60), (700, 600)])
def test_every_solver_gives_scikit_learns_exact_result(shape, storage):
    X = noisy(shape)
    X[X < 3] = 0
    model, peer = anypca.PCA(2, random_state=0), decomposition.PCA(2, svd_solver="full")
    assert_allclose(model.fit_transform(storage(X)), peer.fit_transform(X), atol=1e-5)
    assert_allclose(model.explained_variance_, peer.explained_variance_)
    assert_allclose(model.explained_variance_ratio_, peer.explained_variance_ratio_)
    dropped = np.linalg.eigvalsh(np.cov(X.T, bias=True))[:-2].sum()
    assert -model.score(storage(X)) == pytest.approx(dropped)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("share", [0.5, 0.99])
def test_a_share_of_the_variance_sets_the_rank(share, storage):
    X = noisy((600, 80))
    expected = decomposition.PCA(share).fit(X).n_components_
    assert anypca.PCA(share).fit(storage(X)).n_components_ == expected


def test_a_column_in_huge_units_does_not_erase_the_others():
    X = noisy((400, 5)) * [1e9, 1, 1, 1, 1]
    expected = decomposition.PCA(3, svd_solver="full").fit(X).components_
    assert_allclose(anypca.PCA(3).fit(X).components_, expected, atol=1e-6)


def test_the_linear_kernel_is_pca_on_held_out_rows():
    X = noisy((80, 6))
    kernel, pca = anypca.KernelPCA(3, kernel="linear").fit(X[:50]), decomposition.PCA(3).fit(X[:50])
    assert_allclose(kernel.transform(X[50:]), pca.transform(X[50:]), atol=1e-9)
    assert_allclose(kernel.components_, pca.components_, atol=1e-9)
    assert_allclose(kernel.explained_variance_ratio_, pca.explained_variance_ratio_)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly", "cosine"])
def test_other_kernels_match_scikit_learn_and_not_pca(kernel, storage):
    X = noisy((80, 6))
    ours = anypca.KernelPCA(2, kernel=kernel, gamma=0.1).fit(storage(X[:50]))
    matrix = pairwise_kernels(X, X[:50], kernel, filter_params=True, gamma=0.1)
    theirs = (
        decomposition.KernelPCA(2, kernel="precomputed").fit(matrix[:50]).transform(matrix[50:])
    )
    assert same_up_to_sign(ours.transform(storage(X[50:])), theirs)
    assert subspace_angles(anypca.PCA(2).fit(X[:50]).transform(X[50:]), theirs).max() > 0.05


def test_landmarks_approach_the_exact_scores(tmp_path):
    X = sparse.csr_array(noisy((900, 4), 2))
    exact = anypca.KernelPCA(2, gamma=0.05).fit_transform(X)
    model = anypca.KernelPCA(2, gamma=0.05, n_landmarks=100, random_state=0).fit(X)
    model.save(tmp_path / "model")
    assert np.abs(anypca.load(tmp_path / "model").transform(X) - exact).mean() < 1e-3


@pytest.mark.parametrize("seed", range(5))
def test_one_spherical_component_is_the_best_over_all_signs_and_pca_is_not(seed):
    X = np.random.default_rng(seed).normal(size=(10, 4)) * np.arange(1, 11)[:, None]
    rows = normalize(X)
    best = np.linalg.norm(np.array(list(product([-1, 1], repeat=10))) @ rows, axis=1).max()
    model = anypca.SphericalPCA(1, random_state=0).fit(X)
    assert np.abs(rows @ model.components_[0]).sum() == pytest.approx(best)
    assert np.abs(rows @ np.linalg.svd(rows)[2][0]).sum() < best - 1e-3


def test_spherical_scores_have_unit_length_and_the_basis_is_stationary():
    X = sparse.random_array((200, 50), density=0.05, rng=0, format="csr")
    model = anypca.SphericalPCA(4, random_state=0)
    scores, basis, rows = model.fit_transform(X), model.components_.T, normalize(X).toarray()
    assert_allclose(np.linalg.norm(scores, axis=1), rows.any(axis=1))
    assert_allclose(basis @ (basis.T @ rows.T @ scores), rows.T @ scores, atol=1e-2)
    assert model.objective_history_[-1] == pytest.approx(((rows - scores @ basis.T) ** 2).sum())
