import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.linalg import eigh
from sklearn.decomposition import PCA, SparsePCA
from sklearn.linear_model import lars_path_gram
from support import planted_link

import anypca
from anypca._methods.least_squares.solvers.elastic_net import Gram, lasso
from anypca._methods.robust.solvers.sparse_directions import of_given_sizes
from anypca._numerics.scatter import WholeScatter

X = planted_link((100, 12), 3, 1.0) + np.random.default_rng(5).normal(size=(100, 12))
COVARIANCE = np.cov(X.T)


def projector(components):
    basis = np.linalg.qr(components.T)[0]
    return basis @ basis.T


@pytest.mark.parametrize("size", [30, 150])
def test_the_lasso_matches_lars(size):
    random = np.random.default_rng(0)
    rows = random.normal(size=(200, size)) + random.normal(size=(200, 1))
    gram, pull = rows.T @ rows, rows.T @ random.normal(size=200)
    weights, _, path = lars_path_gram(pull, gram, n_samples=1, method="lasso")
    gram = Gram(WholeScatter(gram), 0)
    for step in (3, 12):
        for start in (np.zeros(size), path[:, step - 1]):
            by_weight = lasso(gram, pull, start, weights[step], None)
            by_count = lasso(gram, pull, start, 0, np.count_nonzero(path[:, step]))
            assert_allclose([by_weight.solution, by_count.solution], [path[:, step]] * 2, atol=1e-9)


@pytest.mark.parametrize("alpha", [1e-6, 50])
def test_the_elastic_net_without_l1_is_pca(alpha):
    model = anypca.ElasticNetPCA(3, sparsity=0, alpha=alpha).fit(X)
    assert_allclose(model.components_, PCA(3).fit(X).components_, atol=1e-6)


def test_the_elastic_net_meets_its_conditions_and_scikit_learns_sparse_pca_does_not():
    def violation(direction, weight=3.0, alpha=0.5):
        decoder = COVARIANCE @ direction / np.linalg.norm(COVARIANCE @ direction)
        gram, pull = COVARIANCE + alpha * np.eye(12), COVARIANCE @ decoder
        length = (pull @ direction - weight / 2 * np.abs(direction).sum()) / (
            direction @ gram @ direction
        )
        slope = 2 * (gram @ direction * length - pull)
        wrong = np.where(
            direction == 0, np.abs(slope) - weight, np.abs(slope + weight * np.sign(direction))
        )
        assert 0 < np.count_nonzero(direction) < 12
        return wrong.max()

    assert violation(anypca.ElasticNetPCA(1, sparsity=3, alpha=0.5).fit(X).components_[0]) < 1e-3
    assert min(violation(SparsePCA(1, alpha=a).fit(X).components_[0]) for a in (4, 6, 9)) > 0.1


def test_pitprops(public):
    matrix = pd.read_csv(public / "reference/data/pitprops.csv")
    results = public / "reference/results"
    model = anypca.ElasticNetPCA(6, n_nonzero=[7, 4, 4, 1, 1, 1], precomputed=True).fit(matrix)
    theirs = json.loads((results / "spca_pitprops_varnum.json").read_text())
    assert_array_equal(model.components_.T != 0, np.array(theirs["loadings"]) != 0)
    assert model.explained_variance_ratio_.sum() == pytest.approx(0.758, abs=5e-4)
    model.set_params(n_nonzero=None, sparsity=[0.06, 0.16, 0.1, 0.5, 0.5, 0.5]).fit(matrix)
    theirs = json.loads((results / "spca_pitprops_penalty_tight.json").read_text())
    assert_allclose(np.abs(model.components_.T), np.abs(theirs["loadings"]), atol=1e-3)
    assert_allclose(
        model.explained_variance_ratio_, theirs["recomputed"]["adjusted_variance"], atol=1e-4
    )


OF_COVARIANCE = [anypca.ElasticNetPCA, anypca.FantopePCA, anypca.NonnegativeSparsePCA]


@pytest.mark.parametrize("method", OF_COVARIANCE)
def test_a_covariance_matrix_gives_the_rows_components_and_adjusted_variances(method):
    model = method(3, n_nonzero=3, **({"random_state": 0} if method is OF_COVARIANCE[2] else {}))
    scores, components = model.fit_transform(X), model.components_
    assert_array_equal(np.count_nonzero(components, axis=1), 3)
    expected = np.diag(np.linalg.qr(scores, mode="r")) ** 2 / 99 / np.trace(COVARIANCE)
    assert_allclose(model.explained_variance_ratio_, expected)
    assert_allclose(
        model.set_params(precomputed=True).fit(COVARIANCE).components_, components, atol=1e-4
    )


@pytest.mark.parametrize(
    ("matrix", "message"),
    [(X, "square"), (X[:12], "not symmetric"), (1 - np.eye(12), "negative eigenvalue")],
)
def test_a_matrix_that_is_no_covariance_is_refused(matrix, message):
    with pytest.raises(ValueError, match=message):
        anypca.ElasticNetPCA(precomputed=True).fit(matrix)


def test_no_projection_beats_the_fantopes_optimum_and_the_elastic_net_falls_short():
    def value(components):
        return (COVARIANCE * projector(components)).sum() - 0.8 * np.abs(
            projector(components)
        ).sum()

    model = anypca.FantopePCA(1, sparsity=0.8).fit(X)
    assert model.duality_gap_ < 1e-5
    assert value(model.components_) == pytest.approx(-model.objective_history_[-1], rel=1e-4)
    rivals = [anypca.ElasticNetPCA(1, sparsity=w).fit(X).components_ for w in (0.1, 1, 2, 4)]
    assert max(map(value, rivals)) < value(model.components_) - 1e-2


def test_the_fantope_runs_from_pca_to_the_largest_variances():
    assert_allclose(
        anypca.FantopePCA(3, sparsity=0).fit(X).components_, PCA(3).fit(X).components_, atol=1e-3
    )
    huge = anypca.FantopePCA(3, sparsity=np.abs(COVARIANCE).max()).fit(X).components_
    assert_allclose(
        projector(huge), np.diag(np.diag(COVARIANCE).argsort().argsort() >= 9), atol=1e-6
    )


def test_a_positive_matrix_gives_its_leading_vector_at_the_closed_forms_value():
    positive = np.abs(COVARIANCE) @ np.abs(COVARIANCE)
    values, vectors = np.linalg.eigh(positive)
    model = anypca.NonnegativeSparsePCA(1, orthogonality=4, precomputed=True).fit(positive)
    assert_allclose(model.components_[0], np.abs(vectors[:, -1]), atol=1e-5)
    # |u|^2 = 1 + e / a gives the value e / 2 + e^2 / 4a.
    assert -model.objective_history_[-1] == pytest.approx(values[-1] * (1 / 2 + 1 / 16))


def test_nonnegative_components_part_and_beat_clipped_pca():
    model = anypca.NonnegativeSparsePCA(3, orthogonality=100, random_state=0).fit(X)
    assert model.components_.min() == 0
    assert np.abs(model.components_ @ model.components_.T - np.eye(3)).max() < 0.02
    matrix = np.array([[3, 1, -2], [1, 2, 1], [-2, 1, 4]]) + np.eye(3)
    faces = [
        np.linalg.eigh(matrix[np.ix_(s, s)]) for n in (1, 2, 3) for s in combinations(range(3), n)
    ]
    best = max(values[-1] for values, vectors in faces if np.ptp(np.sign(vectors[:, -1])) == 0)
    found = (
        anypca.NonnegativeSparsePCA(1, precomputed=True, random_state=0).fit(matrix).components_[0]
    )
    assert found @ matrix @ found == pytest.approx(best)
    axis = np.linalg.eigh(matrix)[1][:, -1]
    assert max(u @ matrix @ u / (u @ u) for u in np.maximum([axis, -axis], 0)) < best - 0.05


def test_the_elastic_nets_refit_explains_more_with_the_same_features():
    plain, redone = (anypca.ElasticNetPCA(1, n_nonzero=4, refit=r).fit(X) for r in (False, True))
    assert_array_equal(plain.components_ != 0, redone.components_ != 0)
    support = np.flatnonzero(plain.components_)

    def reconstructed(direction):
        return ((COVARIANCE @ direction) ** 2).sum() / (direction @ COVARIANCE @ direction)

    best = eigh(
        (COVARIANCE @ COVARIANCE)[np.ix_(support, support)], COVARIANCE[np.ix_(support, support)]
    )[0][-1]
    assert reconstructed(redone.components_[0]) == pytest.approx(best)
    assert reconstructed(plain.components_[0]) < best - 1e-3


def test_too_few_features_of_one_sign_are_reported():
    opposed = np.array([[1, -0.9], [-0.9, 1]])
    with pytest.warns(UserWarning, match="short of n_nonzero"):
        anypca.NonnegativeSparsePCA(1, n_nonzero=2, precomputed=True).fit(opposed)


@pytest.mark.parametrize("seed", range(5))
def test_truncated_power_finds_the_best_of_all_supports(seed):
    rows = np.random.default_rng(seed).normal(size=(12, 10))
    scatter = rows.T @ rows - 3 * np.eye(10)  # indefinite
    best = max(np.linalg.eigvalsh(scatter[np.ix_(s, s)])[-1] for s in combinations(range(10), 4))
    direction = of_given_sizes(WholeScatter(scatter), np.array([4]))[:, 0]
    assert direction @ scatter @ direction == pytest.approx(best)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_regression_finds_the_rows_that_pca_drowns(storage):
    random, truth = np.random.default_rng(0), np.zeros((2, 600))
    truth[:, :12] = np.array([[1, 1], [1, -1]]).repeat(6, axis=1) / np.sqrt(12)
    rows = 7 * (random.normal(size=(300, 2)) * [5, 4] @ truth + random.normal(size=(300, 600)))
    for model in (anypca.RegressionSparsePCA(2), anypca.RegressionSparsePCA(2, n_nonzero=12)):
        components = model.set_params(random_state=0).fit(storage(rows)).components_
        assert_array_equal(components != 0, truth != 0)
        assert np.linalg.norm(projector(components) - projector(truth)) < 0.2
    assert np.linalg.norm(projector(PCA(2).fit(rows).components_) - projector(truth)) > 0.5


@pytest.mark.parametrize(
    ("method", "shape"),
    [
        (method, (3, 90_000))
        for method in (anypca.FantopePCA, anypca.CopulaPCA, anypca.TransellipticalPCA)
    ]
    + [(anypca.EllipticalPCA, (90_000, 3)), (anypca.EllipticalPCA, (11_000, 6000))],
)
def test_a_table_beyond_the_limit_is_refused_with_an_alternative(method, shape):
    with pytest.raises(ValueError, match=r"limit of .* \w+PCA.* scales further"):
        method().fit(sparse.eye_array(*shape))


@pytest.mark.parametrize("count", [1, 3])
def test_duplicate_columns_cost_the_elastic_net_no_component(count):
    model = anypca.ElasticNetPCA(2, n_nonzero=count).fit(np.hstack([X, X]))
    assert_array_equal(np.count_nonzero(model.components_, axis=1), count)


def test_a_given_covariance_beyond_the_limit_is_refused():
    with pytest.raises(ValueError, match="limit of 5,000 columns with precomputed=True"):
        anypca.ElasticNetPCA(precomputed=True).fit(sparse.eye_array(5001))
