import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats
from scipy.optimize import minimize
from sklearn.decomposition import PCA
from support import never_rises, planted_link, with_gaps

from anypca import BayesianPCA, ProbabilisticPCA, SparseProbabilisticPCA, SupervisedProbabilisticPCA
from anypca._numerics.gaussian import priors
from anypca._numerics.gaussian.em import Block, Em, View
from anypca._numerics.loop import Limits, iterate

X = 5 + planted_link((80, 7), 2, 1.5) + np.random.default_rng(3).normal(size=(80, 7))


def covariance(model):
    return model.components_.T @ model.components_ + model.noise_variance_ * np.eye(
        model.n_features_in_
    )


def log_densities(rows, mean, matrix):
    seen = ~np.isnan(rows)
    return np.array(
        [
            stats.multivariate_normal.logpdf(x[s], mean[s], matrix[np.ix_(s, s)])
            for x, s in zip(rows, seen, strict=True)
        ]
    )


@pytest.mark.parametrize("shape", [(80, 7), (6, 20)])
def test_the_closed_form_and_em_from_anywhere_agree_with_the_eigenvalues(shape):
    rows = X.ravel()[: np.prod(shape)].reshape(shape)
    values, vectors = np.linalg.eigh(np.cov(rows.T, bias=True))
    values[:-2] = values[:-2].mean()
    assert_allclose(
        covariance(ProbabilisticPCA(2).fit(rows)), vectors * values @ vectors.T, atol=1e-10
    )
    start = Block(np.random.default_rng(0).normal(size=(shape[1], 2)), np.ones(shape[1]), 3.0)
    em = Em([View.of(rows, np.ones(len(rows)))], [start], [1e-9])
    iterate(em, Limits(500, 1e-13), lambda _: rows.size)
    assert em.value == pytest.approx(
        -log_densities(rows, rows.mean(axis=0), vectors * values @ vectors.T).sum()
    )


def test_scores_uncertainty_and_imputation_are_the_normal_laws_conditionals():
    rows = with_gaps(X, 0.2)
    model = ProbabilisticPCA(2).fit(rows)
    matrix, loadings = covariance(model), model.components_
    assert_allclose(model.score_samples(rows), log_densities(rows, model.intercept_, matrix))
    assert -model.objective_history_[-1] == pytest.approx(80 * model.score(rows))
    for row in rows[:10]:
        seen = ~np.isnan(row)
        solved = np.linalg.solve(matrix[np.ix_(seen, seen)], loadings[:, seen].T)
        scores = (row - model.intercept_)[seen] @ solved
        assert_allclose(model.transform([row])[0], scores)
        assert_allclose(
            model.posterior_covariance([row])[0], np.eye(2) - loadings[:, seen] @ solved, atol=1e-12
        )
        assert_allclose(model.reconstruct([row])[0], model.intercept_ + scores @ loadings)
    assert (
        np.abs(
            ProbabilisticPCA(2).fit(X).reconstruct(X)
            - (p := PCA(2).fit(X)).inverse_transform(p.transform(X))
        ).max()
        > 0.1
    )


def test_with_gaps_it_reaches_the_maximum_that_scipy_finds():
    rows = with_gaps(X[:25, :4], 0.15)

    def objective(vector):
        matrix = np.outer(vector[:4], vector[:4]) + np.exp(vector[8]) * np.eye(4)
        return -log_densities(rows, vector[4:8], matrix).sum()

    best = minimize(objective, np.r_[1, 1, 1, 1, 5, 5, 5, 5, 0.0], method="L-BFGS-B").fun
    assert ProbabilisticPCA(1).fit(rows).objective_history_[-1] == pytest.approx(best)


def test_the_held_out_likelihood_chooses_the_rank():
    assert np.argmax([ProbabilisticPCA(k).fit(X[:50]).score(X[50:]) for k in range(1, 7)]) == 1


def test_the_metabolite_data(public):
    rows, truth = (
        pd.read_csv(public / f"reference/data/metabolite{end}.csv").to_numpy()
        for end in ("", "_complete")
    )
    for method in (BayesianPCA, ProbabilisticPCA):
        model = method(3).fit(rows)
        assert np.sqrt(((model.reconstruct(rows) - truth)[np.isnan(rows)] ** 2).mean()) <= 0.182
    assert model.score_samples(rows).sum() == pytest.approx(3309.1307, abs=1e-3)


def test_bayesian_pca_meets_bishops_fixed_point_and_maximum_likelihood_does_not():
    rows = np.random.default_rng(0).normal(size=(300, 10)) * [5, 4, 3, 1, 1, 1, 1, 1, 1, 1]
    values = np.linalg.eigvalsh(np.cov(rows.T, bias=True))[:-4:-1]

    def imbalance(model):
        lengths, noise = (model.components_**2).sum(axis=1), model.noise_variance_
        return np.abs(
            300 * lengths * (values - lengths - noise) / (10 * (lengths + noise) ** 2) - 1
        ).max()

    model = BayesianPCA().fit(rows)
    assert model.n_components_ == 3
    assert imbalance(model) < 1e-3
    assert imbalance(ProbabilisticPCA(3).fit(rows)) > 0.9


@pytest.mark.parametrize("shape", [(200, 30), (30, 200)])
def test_bayesian_pca_finds_a_rank_through_gaps(shape):
    rows = planted_link(shape, 3, 1.5) + np.random.default_rng(9).normal(size=shape)
    assert BayesianPCA().fit(with_gaps(rows)).n_components_ == 3


@pytest.mark.parametrize(
    ("prior", "density"),
    [
        (priors.Laplace(1.5), stats.expon(scale=2 / 1.5**2).pdf),
        (priors.InverseGaussian(0.8, 0.3), stats.invgauss(0.8 / 0.3, scale=0.3).pdf),
        (priors.Jeffreys(), lambda variance: 1 / variance),
    ],
)
def test_each_prior_is_its_integral(prior, density):
    def moment(power):
        return integrate.quad(
            lambda t: t**power * density(t) * stats.norm.pdf(0.7, 0, np.sqrt(t)), 0, np.inf
        )[0]

    squares = np.array([[0.49]])
    assert prior.precision(squares)[0, 0] == pytest.approx(moment(-1) / moment(0))
    assert prior.cost(squares) == pytest.approx(-np.log(moment(0)))


def blocks():
    truth = np.kron(np.eye(3, 8), np.ones(5))
    random = np.random.default_rng(0)
    return random.normal(size=(300, 3)) @ (truth * [[2], [1.6], [1.2]]) + random.normal(
        size=(300, 40)
    ), truth


@pytest.mark.parametrize(
    "asked", [{"sparsity": 3}, {"n_nonzero": 5}, {"n_nonzero": 5, "penalty": "laplace"}]
)
def test_planted_blocks_are_recovered_through_gaps_and_dense_loadings_are_not(asked):
    rows, truth = blocks()
    assert_array_equal(
        SparseProbabilisticPCA(3, **asked).fit(with_gaps(rows)).components_ != 0, truth
    )
    assert ProbabilisticPCA(3).fit(rows).components_.all()


@pytest.mark.parametrize("inference", ["map", "variational"])
@pytest.mark.parametrize("penalty", ["jeffreys", "laplace", "inverse_gaussian"])
def test_every_prior_shrinks_the_noise_loadings_most(penalty, inference):
    rows, truth = blocks()
    model = SparseProbabilisticPCA(3, penalty=penalty, inference=inference).fit(rows)
    dense = np.abs(ProbabilisticPCA(3).fit(rows).components_)
    assert never_rises(model.objective_history_)
    assert np.abs(model.components_)[truth == 0].mean() < 0.5 * dense[truth == 0].mean()
    assert np.abs(model.components_)[truth == 1].min() > 0.5


def test_the_laplace_mode_meets_the_lassos_conditions():
    rows = blocks()[0]
    model = SparseProbabilisticPCA(3, penalty="laplace", sparsity=30, tol=1e-13).fit(rows)
    loadings, inverse = model.components_, np.linalg.inv(covariance(model))
    gradient = 300 * loadings @ (inverse - inverse @ np.cov(rows.T, bias=True) @ inverse)
    assert_allclose(gradient[loadings != 0], -30 * np.sign(loadings[loadings != 0]), atol=3)
    assert np.abs(gradient[loadings == 0]).max() < 33


def test_no_prior_and_no_labels_are_probabilistic_pca():
    expected = ProbabilisticPCA(2).fit(X).components_
    assert_allclose(SparseProbabilisticPCA(2, sparsity=0).fit(X).components_, expected)
    unlabelled = SupervisedProbabilisticPCA(2).fit(X, np.full(80, np.nan))
    assert_allclose(unlabelled.components_, expected, atol=1e-5)


def test_the_supervised_loadings_are_the_stacked_datas_and_the_unsupervised_are_not():
    y = X @ np.random.default_rng(1).normal(size=(7, 4)) + np.random.default_rng(2).normal(
        0, 3, (80, 4)
    )
    model = SupervisedProbabilisticPCA(2).fit(X, y)
    spreads = np.sqrt(np.repeat([model.noise_variance_, model.target_noise_variance_], [7, 4]))
    values, vectors = np.linalg.eigh(np.cov((np.hstack([X, y]) / spreads).T, bias=True))
    expected = vectors[:, -2:] * (values[-2:] - 1) @ vectors[:, -2:].T
    stacked = np.hstack([model.components_, model.target_components_]) / spreads
    assert_allclose(stacked.T @ stacked, expected, atol=1e-3)
    alone = ProbabilisticPCA(2).fit(X).components_ / spreads[:7]
    assert np.abs(alone.T @ alone - expected[:7, :7]).max() > 0.05


@pytest.mark.parametrize("kind", ["classes", "numbers"])
def test_a_weak_direction_is_kept_for_its_label_and_unlabelled_rows_count(kind):
    rows = np.random.default_rng(0).normal(size=(600, 4)) * [1.5, 1, 1, 1]
    y = np.where(rows[:, 3] > 0, "up", "down").astype(object) if kind == "classes" else rows[:, 3]
    partial = y[:400].copy()
    partial[200:] = None if kind == "classes" else np.nan
    model = SupervisedProbabilisticPCA(1).fit(rows[:400], partial)
    assert abs(np.corrcoef(model.transform(rows[400:])[:, 0], rows[400:, 3])[0, 1]) > 0.9
    assert abs(np.corrcoef(ProbabilisticPCA(1).fit_transform(rows)[:, 0], rows[:, 3])[0, 1]) < 0.3
    labelled = SupervisedProbabilisticPCA(1).fit(rows[:200], y[:200])
    assert np.abs(labelled.components_ - model.components_).max() > 1e-3
    if kind == "classes":
        assert (model.predict(rows[400:]) == y[400:]).mean() > 0.85
        assert_array_equal(
            model.classes_[model.predict_proba(rows).argmax(axis=1)], model.predict(rows)
        )
    else:
        assert np.corrcoef(model.predict(rows[400:]), y[400:])[0, 1] > 0.9
        assert not hasattr(model, "predict_proba")


def test_a_generous_bound_on_a_wide_table_still_finds_the_rank():
    rows = planted_link((30, 200), 3, 1.5) + np.random.default_rng(9).normal(size=(30, 200))
    assert BayesianPCA(29).fit(rows).n_components_ == 3
