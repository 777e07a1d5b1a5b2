import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.linalg import subspace_angles
from sklearn.decomposition import PCA, IncrementalPCA
from support import lightest_axis_rows, step_losses, unit_rows

from anypca import OnlinePCA


def test_four_worked_rows():
    rows = np.array([[1, 0, 0], [1, 1, 0], [0, 1, 1], [1, 1, 1]]) / np.sqrt([[1], [2], [2], [3]])
    model = OnlinePCA(1, center=False, block_size=1, sketch_size=3)
    assert_allclose(step_losses(model, rows), [1, 0.5, 0.923592, 0.217373], atol=1e-6)
    assert model._hedge.leader.gap == pytest.approx(1.403442, abs=1e-6)


def test_the_adversary_that_defeats_the_leader():
    X = lightest_axis_rows()
    assert OnlinePCA(4, center=False, block_size=1).fit(X).regret(X) == pytest.approx(72.2, abs=0.1)


@pytest.mark.parametrize("n_columns", [12, 200])
def test_a_sketch_of_k_directions_is_incremental_pca(n_columns):
    X = 3 + unit_rows(80, n_columns)
    model, peer = (
        OnlinePCA(3, sketch_size=3, block_size=1).fit(X),
        IncrementalPCA(3).partial_fit(X[:4]),
    )
    for row in X[4:]:
        peer.partial_fit(row[None])
    assert_allclose(model.components_, peer.components_, atol=1e-8)
    assert_allclose(model.explained_variance_ratio_, peer.explained_variance_ratio_)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_a_whole_sketch_is_pca_and_knows_its_regret(storage):
    X = 2 + unit_rows(333, 15) @ np.random.default_rng(0).normal(size=(15, 1200))
    model, pca = OnlinePCA(4).fit(storage(X)), PCA(4, svd_solver="full").fit(X)
    assert_allclose(model.transform(storage(X)), pca.transform(X), atol=1e-7)
    best = ((X - pca.inverse_transform(pca.transform(X))) ** 2).sum()
    assert_allclose(
        [model.regret(storage(X)), *model.regret_bounds_], model.cumulative_loss_ - best, rtol=1e-7
    )


@pytest.mark.parametrize(("shrink", "expected"), [(False, 2003), (True, 6.77)])
def test_truncation_can_be_trapped_and_shrinking_cannot(shrink, expected):
    axes = np.eye(11)
    X = np.vstack([np.sqrt(np.linspace(3, 2, 10))[:, None] * axes[:10], axes[[10] * 2000]])
    model = OnlinePCA(2, center=False, block_size=1, sketch_size=10, shrink=shrink).fit(X)
    assert model.regret(X) == pytest.approx(expected, rel=2e-3)


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(
    st.integers(0, 999),
    st.integers(4, 60),
    st.integers(1, 30),
    st.booleans(),
    st.booleans(),
    st.booleans(),
)
def test_the_regret_lies_inside_its_bounds(seed, n, block_size, center, shrink, drift):
    random = np.random.default_rng(seed)
    X = unit_rows(200, n, seed) * random.lognormal(size=(200, 1)) + seed % 2
    X[100:] = X[100:, ::-1]
    model = OnlinePCA(
        3,
        center=center,
        block_size=block_size,
        shrink=shrink,
        drift=drift,
        sketch_size=3 + seed % 9,
    ).fit(X)
    best = (np.linalg.svd(X - center * X.mean(axis=0), compute_uv=False)[3:] ** 2).sum()
    lower, upper = model.regret_bounds_
    assert model.regret(X) == pytest.approx(model.cumulative_loss_ - best)
    assert lower <= model.regret(X) <= upper


@pytest.mark.parametrize("drift", [False, True])
@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_the_scale_of_the_data_changes_nothing(scale, drift):
    X = unit_rows(300, 50)
    plain, scaled = (OnlinePCA(3, drift=drift).fit(rows) for rows in (X, scale * X))
    assert scaled.cumulative_loss_ / scale**2 == pytest.approx(plain.cumulative_loss_)


def test_drift_follows_a_switch_and_costs_little_without_one():
    steady = unit_rows(3000, 30)
    switching = np.vstack([steady[:1500], steady[1500:, ::-1]])
    (fixed, follows), (plain, hedged) = (
        [OnlinePCA(2, drift=drift).fit(X) for drift in (False, True)] for X in (switching, steady)
    )
    assert follows.cumulative_loss_ < 0.85 * fixed.cumulative_loss_
    assert np.degrees(subspace_angles(follows.components_.T, np.eye(30)[:, -2:]).max()) < 20
    assert hedged.cumulative_loss_ < 1.005 * plain.cumulative_loss_


def test_the_basis_stays_orthonormal_when_the_variances_spread_widely():
    X = np.random.default_rng(0).normal(size=(2000, 8)) * np.logspace(0, -5, 8) @ unit_rows(8, 300)
    components = OnlinePCA(7).fit(X).components_
    assert_allclose(components @ components.T, np.eye(7), atol=1e-9)


def test_raw_text_is_hashed():
    model = OnlinePCA(1).partial_fit(["apple pear"]).partial_fit(["hammer nail", "apple pear"] * 20)
    fruit, tools, same = model.transform(["Pear, apple", "nail hammer", "apple pear"])[:, 0]
    assert fruit == same
    assert abs(fruit - tools) == pytest.approx(np.sqrt(2))


def test_one_outlier_does_not_erase_the_other_components():
    X = np.random.default_rng(0).normal(size=(600, 6)) * [5, 4, 3, 1, 1, 1]
    X[200, 5] = 1e9
    assert_allclose(
        OnlinePCA(3).fit(X).components_, PCA(3, svd_solver="full").fit(X).components_, atol=1e-6
    )


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_a_column_far_from_zero_changes_nothing(storage):
    X = np.vstack([unit_rows(300, 100), unit_rows(300, 100)[:, ::-1]])
    far = OnlinePCA(2, drift=True).fit(storage(X + 1e8 * np.eye(1, 100, 50)))
    assert_allclose(far.components_, OnlinePCA(2, drift=True).fit(X).components_, atol=1e-4)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_a_long_wide_stream_equals_truncated_svds_of_the_stacked_rows(storage):
    """Most of these blocks change only the sketch's turn, and some fold it into the frame."""
    X = unit_rows(700, 150) * (np.random.default_rng(0).random((700, 150)) < 0.3)
    X[400:] = 3 * X[400:, ::-1]
    factor = np.empty((0, 150))
    for row in X:
        _, singular, axes = np.linalg.svd(np.vstack([factor, row]), full_matrices=False)
        factor = (singular[:, None] * axes)[:8]
    model = OnlinePCA(3, center=False, block_size=1, sketch_size=8).fit(storage(X))
    assert_allclose(np.abs(model.components_ @ axes[:3].T), np.eye(3), atol=1e-9)


def test_each_row_is_charged_its_distance_from_the_mixture_about_the_earlier_mean():
    X = 2 + unit_rows(60, 60)
    model, expected = OnlinePCA(3, block_size=2).fit(X), 0.0
    before = model.cumulative_loss_
    for block in np.split(3 + unit_rows(20, 60, 1), 10):
        centred = block - model.intercept_
        expected += (centred * (centred - centred @ model.mean_projection())).sum()
        model.partial_fit(block)
    assert model.cumulative_loss_ - before == pytest.approx(expected)
