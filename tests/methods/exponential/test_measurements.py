"""The default on measurements: PCA's axes, the rank that stands out, and what must not matter."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.decomposition import PCA
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale
from support import planted_counts, with_gaps

import anypca
from anypca import ExponentialPCA
from anypca._numerics.gaussian.covariance import Normal


def planted(n_rows, n_columns, rank=3, seed=0):
    """With noise that differs between the columns. Also returns the table without it."""
    random = np.random.default_rng(seed)
    truth = random.normal(size=(n_rows, rank)) @ random.normal(0, 0.7, (rank, n_columns))
    return random.normal(truth, np.linspace(0.5, 1.3, n_columns)), truth


def bodies():
    random = np.random.default_rng(0)
    size = random.normal(size=(150, 1)) + random.normal(0, 0.5, (150, 5))
    return np.array([172, 75, 90, 100, 98]) + size * [9, 11, 9, 7, 8]


def correlations(first, second):
    return np.abs(np.corrcoef(first, second, rowvar=False).diagonal(first.shape[1]))


TABLES = {
    "wine": load_wine().data,
    "iris in millimetres": (10 * load_iris().data).round(),
    "bodies in whole units": bodies().round(),
    "test scores": np.random.default_rng(0).normal(bodies()[:, :1] - 100, 8, (150, 6)).round(),
    "digits": load_digits().data[:500],
    "wide": planted(40, 400)[0],
}


@pytest.mark.parametrize("name", TABLES)
def test_the_axes_and_their_shares_are_those_of_standardised_pca(name):
    X, model, peer = TABLES[name], ExponentialPCA(4, random_state=0), PCA(4, svd_solver="full")
    scores, expected = model.fit_transform(X), peer.fit_transform(scale(X))
    assert_allclose(correlations(scores, expected), 1, atol=1e-7)
    assert_allclose(model.explained_deviance_ratio_, peer.explained_variance_ratio_, atol=1e-7)
    assert_allclose(model.standardized_loadings_, scale(scores).T @ scale(X) / len(X), atol=1e-6)
    loadings = model.components_ / np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    assert_allclose(scores.T @ scores, loadings @ loadings.T, atol=1e-4)
    assert model.choice_.startswith("PCA")


def test_a_mixed_table_gets_the_factor_analysis_of_mixed_data():
    X = planted(200, 5)[0]
    table = pd.DataFrame(X[:, :3]).add_prefix("x")
    table = table.assign(band=pd.cut(X[:, 3], 4, labels=False).astype(str), yes=X[:, 4] > 0)
    levels = pd.get_dummies(table["band"]).to_numpy(float)
    shares = levels.mean(axis=0)
    coded = np.c_[scale(table.drop(columns="band").astype(float)), (levels - shares) / shares**0.5]
    model, peer = ExponentialPCA(3), PCA(3)
    assert_allclose(correlations(model.fit_transform(table), peer.fit_transform(coded)), 1)
    assert_allclose(model.explained_deviance_ratio_, peer.explained_variance_ratio_)
    probabilities = model.reconstruct(table, probabilities=True).filter(like="band")
    assert_allclose(probabilities.sum(axis=1), 1)


def test_a_mixed_link_model_weighs_its_columns_alike():
    """One factor has correlations of 0.8 with five columns, and a sixth has huge counts."""
    random = np.random.default_rng(0)
    latent = 0.8 * random.normal(size=(2000, 1)) + 0.6 * random.normal(size=(2000, 5))
    table = np.c_[latent[:, :3], latent[:, 3:] > 0, random.negative_binomial(2, 0.001, 2000)]
    model = ExponentialPCA(1, family={5: "negative_binomial"}, random_state=0).fit(table)
    assert model.explained_deviance_ratio_[0] == pytest.approx(5 / 6 * 0.8**2, abs=0.03)


def test_through_gaps_the_covariance_is_the_likeliest():
    """With gaps in one of two columns, that has a closed form (Anderson, 1957)."""
    X = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 400)
    is_seen = X[:, 0] < 0.3
    X[~is_seen, 1] = np.nan
    slope, intercept = np.polyfit(*X[is_seen].T, 1)
    normal = Normal.fit(X, np.ones(400), np.zeros(2), np.ones(2), np.arange(2))
    assert normal.mean[1] == pytest.approx(intercept + slope * X[:, 0].mean(), abs=0.02)
    assert normal.covariance[0, 1] == pytest.approx(slope * X[:, 0].var(), abs=0.03)


@pytest.mark.parametrize("shape", [(5000, 20), (300, 30), (60, 500)], ids=str)
def test_no_bound_changes_a_planted_rank(shape):
    X = planted(*shape)[0]
    found = [ExponentialPCA(bound, random_state=0).fit(X).n_components_ for bound in (2, 3, 8, 19)]
    assert found == [2, 3, 3, 3]
    noise = np.random.default_rng(0).normal(size=shape)
    assert ExponentialPCA(3, random_state=0).fit(noise).n_components_ == 0


@pytest.mark.filterwarnings("ignore:.*components are zero")
def test_few_rows_a_total_or_an_empty_column_do_not_either():
    random = np.random.default_rng(0)
    for shape in [(5, 5), (8, 8), (12, 12), (20, 40)]:
        assert ExponentialPCA(4).fit(random.normal(size=shape)).n_components_ == 0
    X = random.normal(random.normal(size=(300, 1)) * random.choice([-1, 1], 12))
    assert ExponentialPCA(8).fit(np.c_[X, np.full(300, np.nan)]).n_components_ == 1
    assert ExponentialPCA(8).fit(np.c_[X, X.sum(axis=1)]).n_components_ == 1


@pytest.mark.parametrize("gap_share", [0, 0.05])
def test_totals_and_rounded_means_leave_the_planted_rank(gap_share):
    X = planted(1000, 12, 2)[0] * np.linspace(3, 1, 12)
    sums = np.c_[X[:, :5].sum(axis=1), X[:, 5:].sum(axis=1), X.sum(axis=1)]
    for added in (sums, X.mean(axis=1).round(1)):
        assert ExponentialPCA(8).fit(with_gaps(np.c_[X, added], gap_share)).n_components_ == 2


def test_most_cells_may_be_missing():
    X = planted(500, 12, 2)[0]
    whole, gappy = (ExponentialPCA(2).fit(table) for table in (X, with_gaps(X, 0.6)))
    assert_allclose(gappy.explained_deviance_ratio_, whole.explained_deviance_ratio_, atol=0.05)


def test_nor_does_it_in_a_factor_analysis():
    model = ExponentialPCA(19, family="gaussian", random_state=0)
    assert model.fit(planted(5000, 20)[0]).n_components_ == 3


@pytest.mark.parametrize("are_counts", [False, True])
def test_weak_components_are_there_and_do_no_harm(are_counts):
    random = np.random.default_rng(0)
    groups = random.integers(6, size=500)
    link = random.normal(size=(6, 3))[groups] @ random.normal(0, 0.3, (3, 40))
    X = random.poisson(np.exp(link)) if are_counts else random.normal(link)
    few, many = (ExponentialPCA(rank, random_state=0).fit(X) for rank in (3, 20))
    assert many.n_components_ == few.n_components_
    assert np.linalg.matrix_rank(many.transform(X)) == 20
    assert_allclose(many.reconstruct(X), few.reconstruct(X), rtol=0.02)
    accuracies = [
        cross_val_score(KNeighborsClassifier(15), model.transform(X), groups).mean()
        for model in (few, many)
    ]
    assert accuracies[1] > accuracies[0] - 0.02


def test_beyond_the_rank_of_the_data_they_are_zero():
    X = planted(50, 3)[0] @ np.random.default_rng(0).normal(size=(3, 6))
    with pytest.warns(UserWarning, match="2 of the 5 components are zero"):
        scores = ExponentialPCA(5).fit_transform(X)
    assert scores.any(axis=0).tolist() == [True] * 3 + [False] * 2


def with_cell(X, value):
    X = X.astype(float)
    X[7, 1] = value
    return X


RATINGS = np.clip(np.rint(3 + planted(200, 12, 2)[0]), 1, 5)
KINDS = {"measurements": planted(200, 8, 2)[0] + 9, "counts": planted_counts(), "ratings": RATINGS}


@pytest.mark.filterwarnings("ignore:.*(taken as gaps|fractions)")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "change",
    [
        lambda X: np.c_[X, np.ones(len(X))],
        lambda X: np.c_[np.full(len(X), 2020), X],
        lambda X: np.c_[X, np.full(len(X), -0.5)],
        lambda X: with_cell(X, -1),
        lambda X: with_cell(X, 9999),
        lambda X: with_cell(X, X[7, 1] + 0.5),
        sparse.csr_array,
    ],
    ids=["ones", "year", "negative", "minus one", "code", "fraction", "sparse"],
)
def test_a_constant_column_or_one_cell_changes_nothing(kind, change):
    X = KINDS[kind]
    plain, changed = (ExponentialPCA(2, random_state=0).fit_transform(T) for T in (X, change(X)))
    assert correlations(plain, changed).min() > 0.99


@pytest.mark.filterwarnings("ignore:.*taken as gaps")
@pytest.mark.parametrize(
    "change", [np.rint, lambda X: X * [0.01, 1e3, 1, 1, 1], lambda X: with_cell(X, 7500.3)]
)
def test_nor_do_a_unit_rounding_and_a_slip_of_the_decimal_point(change):
    plain, changed = (ExponentialPCA(2).fit_transform(X) for X in (bodies(), change(bodies())))
    assert correlations(plain, changed).min() > 0.98


def test_a_weight_is_a_repeated_row():
    X, weights = with_gaps(planted(90, 6)[0]), np.arange(90) % 3
    weighted = ExponentialPCA(3).fit(X, sample_weight=weights)
    repeated = ExponentialPCA(3).fit(X.repeat(weights, axis=0))
    assert_allclose(weighted.components_, repeated.components_, atol=1e-8)


def test_a_row_with_gaps_is_scored_as_regression_completes_it(tmp_path):
    X = planted(3000, 5)[0]
    ExponentialPCA(2).fit(X).save(tmp_path / "model")
    model, row = anypca.load(tmp_path / "model"), np.r_[X[0, :4], np.nan][None]
    slopes = np.linalg.lstsq(np.c_[X[:, :4], np.ones(3000)], X[:, 4])[0]
    completed = np.r_[X[0, :4], slopes @ np.r_[X[0, :4], 1]][None]
    assert_allclose(model.transform(row), model.transform(completed), atol=2e-3)
    assert model.reconstruct(row)[0, 4] == pytest.approx(completed[0, 4], abs=0.01)


def test_most_of_a_factors_loadings_are_positive():
    random = np.random.default_rng(0)
    latent = random.normal(size=(400, 1)) * [0.8, 0.8, 0.8, 0.8, -1.5] + random.normal(
        size=(400, 5)
    )
    for X in (latent, np.clip(np.rint(3 + latent), 1, 5)):
        for rotation in (None, "oblimin"):
            loadings = ExponentialPCA(1, rotation=rotation).fit(X).components_[0]
            assert (loadings > 0).tolist() == [True] * 4 + [False]


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(("unit", "decimals"), [(1e-3, 9), (1e4, 9), (1e4, 0), (50, 0)])
def test_the_unit_of_a_surveys_weights_changes_no_rank(method, unit, decimals):
    X, weights = planted(512, 20)[0], np.random.default_rng(1).uniform(0.5, 1.5, 512)
    weights = (unit * weights).round(decimals)
    model = getattr(ExponentialPCA(8, random_state=0), method)(X, sample_weight=weights)
    assert model.n_components_ == 3
