import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize
from support import same_up_to_sign

import anypca
from anypca._methods.robust.solvers.ranks import kendall_matrix
from anypca._methods.robust.solvers.spatial import spatial_kendall
from anypca._sweep.sweep import open_sweep

RANK_BASED = [anypca.CopulaPCA, anypca.TransellipticalPCA]


def elliptical(scatter, n_rows, cauchy, seed=0):
    random = np.random.default_rng(seed)
    rows = random.multivariate_normal(np.zeros(len(scatter)), scatter, n_rows)
    return rows / np.abs(random.normal(size=(n_rows, 1))) if cauchy else rows


SPIKED = elliptical(np.eye(8) + np.outer(*[[2, 1.5, -1, 0, 0, 0, 0, 0]] * 2), 300, cauchy=False)
# A value that five rows share is kept as it is, so these rows' scores are exact.
SHARED = np.vstack([SPIKED[:30]] * 4 + [np.random.default_rng(0).permuted(SPIKED[:30], axis=0)])


def normal_scores(X):
    return stats.norm.ppf(stats.rankdata(X, axis=0) / (len(X) + 1))


def correlation(model, X):
    """Two columns with correlation r have the leading share (1 + r) / 2."""
    return 2 * model(1).fit(X).explained_variance_ratio_[0] - 1


@pytest.mark.parametrize("n_nonzero", [None, 3])
@pytest.mark.parametrize("method", RANK_BASED)
def test_increasing_transforms_change_nothing(method, n_nonzero):
    for rows in (SPIKED, SHARED):
        bent = np.where(np.arange(8) % 2, np.exp(rows), rows**3)
        plain, other = (method(2, n_nonzero=n_nonzero).fit(X) for X in (rows, bent))
        assert_allclose(other.components_, plain.components_, atol=1e-12)
    assert_allclose(other.transform(bent), plain.transform(SHARED), atol=1e-12)


@pytest.mark.filterwarnings("ignore:Over a tenth")
@pytest.mark.parametrize("method", RANK_BASED)
@pytest.mark.parametrize(("n_rows", "error"), [(30, 0.15), (300, 0.04)])
@pytest.mark.parametrize(
    "bend",
    [np.positive, np.exp, lambda x: np.round(10 * x), lambda x: np.maximum(x - 1, 0)],
    ids=["normal", "skewed", "whole", "mostly zero"],
)
def test_the_scores_are_nearly_those_of_the_exact_ranks(method, n_rows, error, bend):
    X, model = bend(SPIKED[:n_rows] / SPIKED.std(axis=0)), method(1)
    scores = model.fit_transform(X)
    expected = normal_scores(X) @ model.components_.T
    assert np.sqrt(np.mean((scores - expected) ** 2)) < error * expected.std()
    assert_allclose(model.transform(X), scores, atol=1e-12)


def test_the_matrices_are_the_sines_of_scipys_rank_correlations():
    pair = SPIKED[:, :2]
    rho, tau = stats.spearmanr(*pair.T)[0], stats.kendalltau(*pair.T)[0]
    assert correlation(anypca.CopulaPCA, pair) == pytest.approx(2 * np.sin(np.pi * rho / 6))
    assert correlation(anypca.TransellipticalPCA, pair) == pytest.approx(np.sin(np.pi * tau / 2))


def test_only_kendall_recovers_a_correlation_under_cauchy_tails():
    light, heavy = (elliptical([[1, 0.7], [0.7, 1]], 20_000, cauchy) for cauchy in (False, True))
    assert correlation(anypca.CopulaPCA, np.exp(light)) == pytest.approx(0.7, abs=0.015)
    assert correlation(anypca.TransellipticalPCA, heavy) == pytest.approx(0.7, abs=0.015)
    assert correlation(anypca.CopulaPCA, heavy) < 0.66


def test_the_copulas_covariance_keeps_the_columns_spreads():
    latent = 2 * np.sin(np.pi * stats.spearmanr(SPIKED)[0] / 6)
    spreads = SPIKED.std(axis=0, ddof=1)
    expected = np.linalg.eigh(latent * np.outer(spreads, spreads))[1][:, -1:]
    model = anypca.CopulaPCA(1, scatter="covariance").fit(SPIKED)
    assert same_up_to_sign(model.components_.T, expected)
    scores, spreads = model.fit_transform(SHARED), SHARED.std(axis=0, ddof=1)
    assert_allclose(scores, normal_scores(SHARED) * spreads @ model.components_.T)


def test_full_rank_maps_back_and_new_extremes_are_clipped():
    model = anypca.CopulaPCA(8).fit(SPIKED)
    assert_allclose(model.reconstruct(SPIKED), SPIKED, atol=1e-8)
    beyond = model.reconstruct(np.full((1, 8), 1e9))[0] - SPIKED.max(axis=0)
    assert ((beyond > 0) & (beyond <= np.ptp(np.sort(SPIKED, axis=0)[-5:], axis=0))).all()
    assert_allclose(model.fit(SHARED).reconstruct(np.full((1, 8), 1e9))[0], SHARED.max(axis=0))


def test_kendalls_matrix_is_tau_a_by_brute_force_with_ties_and_weights():
    random = np.random.default_rng(0)
    X = np.column_stack([random.integers(0, top, 400) for top in (1, 2, 16, 17, 300, 10**6)])
    weights = random.integers(1, 3, 400)
    rows = X.repeat(weights, axis=0)
    signs = np.sign(rows[:, None] - rows).reshape(-1, 6)
    expected = signs.T @ signs / (len(rows) * (len(rows) - 1)) * (1 - np.eye(6))
    with open_sweep(2) as sweep:
        assert_allclose(kendall_matrix(sweep, X, weights.astype(float)), expected, atol=1e-14)


@pytest.mark.parametrize("method", RANK_BASED)
def test_ties_get_a_warning(method, counts):
    with pytest.warns(UserWarning, match="tied"):
        method().fit(counts)


def test_the_spatial_matrix_is_the_mean_over_pairs_even_with_near_duplicates():
    X = np.vstack([SPIKED[:40], SPIKED[:5], SPIKED[:5] + 1e-9 * SPIKED[5:10], 1e7 * SPIKED[:1]])
    differences = (X[:, None] - X).reshape(-1, 8)
    units = differences[differences.any(axis=1)]
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    assert_allclose(spatial_kendall(X, np.ones(len(X))), units.T @ units / len(units), atol=1e-10)


@pytest.mark.parametrize("cauchy", [False, True])
def test_the_spatial_matrix_has_the_closed_forms_eigenvalues(cauchy):
    model = anypca.EllipticalPCA(2).fit(elliptical(np.diag([9, 1]), 3000, cauchy))
    assert_allclose(model.explained_variance_ratio_, [3 / 4, 1 / 4], atol=0.015)


def test_only_the_elliptical_method_turns_with_the_data():
    turn = stats.ortho_group.rvs(8, random_state=0)
    for method, turns in ((anypca.EllipticalPCA, True), (anypca.TransellipticalPCA, False)):
        plain, turned = (method(2).fit_transform(X) for X in (SPIKED, SPIKED @ turn))
        assert same_up_to_sign(plain, turned) == turns
    median = minimize(lambda c: np.linalg.norm(SPIKED - c, axis=1).sum(), np.zeros(8)).x
    assert_allclose(anypca.EllipticalPCA().fit(SPIKED).intercept_, median, atol=1e-5)


@pytest.mark.parametrize("asked", [{"n_nonzero": 3}, {"sparsity": 0.2}])
@pytest.mark.parametrize("method", [*RANK_BASED, anypca.EllipticalPCA])
def test_the_sparse_forms_find_the_support_under_heavy_tails(method, asked):
    heavy = SPIKED / np.abs(np.random.default_rng(1).normal(size=(300, 1)))
    if method is anypca.EllipticalPCA and "sparsity" in asked:
        asked = {"sparsity": 0.03}  # its matrix has trace 1
    assert np.flatnonzero(method(1, **asked).fit(heavy).components_).tolist() == [0, 1, 2]


@pytest.mark.parametrize("method", [*RANK_BASED, anypca.EllipticalPCA])
def test_a_second_sparse_component_finds_a_second_factor(method):
    random = np.random.default_rng(0)
    X = random.normal(size=(500, 2)).repeat([12, 6], axis=1) + random.normal(0, 0.3, (500, 18))
    # Four features of either factor are equally strong, so either may come first.
    in_second = np.count_nonzero(method(2, n_nonzero=4).fit(X).components_[:, 12:], axis=1)
    assert sorted(in_second) == [0, 4]
