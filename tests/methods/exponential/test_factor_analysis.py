"""Standardised loadings, their rotation and the scores' errors."""

import numpy as np
import pandas as pd
import planted
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linear_sum_assignment
from sklearn.decomposition import FactorAnalysis

import anypca
from anypca import ExponentialPCA
from anypca._numerics.parallel_analysis import parallel_analysis
from anypca._numerics.simple_structure import simple_structure

ANSWERS, SCORES, SLOPES, THRESHOLDS = planted.graded_answers(3000)


def matching(found, expected):
    """The matrix that gives ``found``'s rows the order and signs of ``expected``'s."""
    overlaps = expected @ found.T
    places = linear_sum_assignment(np.abs(overlaps), maximize=True)
    turn = np.zeros(overlaps.shape)
    turn[places] = np.sign(overlaps[places])
    return turn


@pytest.fixture(scope="module")
def model():
    return ExponentialPCA(3, rotation="oblimin", random_state=0).fit(ANSWERS)


def test_planted_slopes_and_thresholds_come_back_without_the_bias_of_point_estimates(model):
    biases = {}
    for own in (
        model,
        ExponentialPCA(**model.get_params() | {"alpha": 2, "family": "ordinal"}).fit(ANSWERS),
    ):
        slopes = matching(own.components_, SLOPES) @ own.components_
        thresholds = own.family_.thresholds - own.intercept_[:, None]
        pairs = (slopes, SLOPES), (thresholds, THRESHOLDS)
        biases[own.alpha] = np.array(
            [np.vdot(one, true) / np.vdot(true, true) - 1 for one, true in pairs]
        )
        assert own.alpha == 2 or max(np.abs(one - true).max() for one, true in pairs) < 0.25
    assert np.abs(biases["auto"]).max() < 0.04
    assert biases[2].min() > 0.1


def test_the_standardised_solution_is_the_planted_one(model):
    turn = matching(model.components_, SLOPES)
    expected = SLOPES / np.sqrt((SLOPES**2).sum(axis=0) + 1.702**2)
    assert_allclose(turn @ model.standardized_loadings_, expected, atol=0.06)
    assert_allclose(model.communalities_, (expected**2).sum(axis=0), atol=0.06)
    assert_allclose(turn @ model.factor_correlations_ @ turn.T, 0.4 + 0.6 * np.eye(3), atol=0.04)
    found = np.corrcoef(model.transform(ANSWERS) @ turn.T, SCORES, rowvar=False).diagonal(3)
    assert_allclose(np.abs(turn) @ model.factor_determinacy_, found, atol=0.015)


def test_the_standard_errors_cover_the_true_scores(model):
    X = np.where(np.random.default_rng(0).random(ANSWERS.shape) < 0.2, np.nan, ANSWERS)
    turn = matching(model.components_, SLOPES).T
    errors = np.abs(model.transform(X) @ turn - SCORES) / (model.standard_errors(X) @ np.abs(turn))
    assert (errors < 1.96).mean() == pytest.approx(0.95, abs=0.012)


@pytest.mark.parametrize("alpha", ["auto", 2.0])
@pytest.mark.parametrize("rotation", ["oblimin", "varimax_loadings"])
def test_a_rotation_keeps_the_means_and_turns_the_scores_and_their_covariances(
    alpha, rotation, tmp_path
):
    X = (
        pd.DataFrame(ANSWERS[:300])
        .assign(kilos=70 + 9 * SCORES[:300, 0] + ANSWERS[300:600, 0])
        .rename(columns=str)
    )
    X["kind"] = np.array(list("abc"))[SCORES[:300].argmax(axis=1)]
    plain, turned = (
        ExponentialPCA(3, alpha=alpha, rotation=own, random_state=0) for own in (None, rotation)
    )
    scores = turned.fit_transform(X)
    turned.save(tmp_path / "turned.anypca")
    turned = anypca.load(tmp_path / "turned.anypca")
    turn = np.linalg.lstsq(plain.fit_transform(X), scores)[0]
    assert_allclose(plain.transform(X) @ turn, turned.transform(X), atol=1e-5)
    assert_allclose(*(own.reconstruct(X, probabilities=True) for own in (plain, turned)), atol=1e-4)
    assert_allclose(
        turn.T @ plain.posterior_covariance(X) @ turn, turned.posterior_covariance(X), atol=1e-5
    )
    assert_allclose(plain.communalities_, turned.communalities_)
    assert turned.standardized_loadings_.shape == (3, 20)
    assert np.allclose(turned.factor_correlations_, np.eye(3)) == (rotation != "oblimin")


def test_measurements_in_any_units_give_scikit_learns_factor_analysis():
    X = np.random.default_rng(0).normal(SCORES @ SLOPES, np.linspace(0.7, 2, 18))
    peer = FactorAnalysis(3, tol=1e-6, svd_method="lapack").fit(X / X.std(axis=0))
    model = ExponentialPCA(3, rotation="varimax_loadings", random_state=0).fit(
        X * 10.0 ** (np.arange(18) % 5)
    )
    assert_allclose(model.communalities_, 1 - peer.noise_variance_, atol=0.01)


def test_two_labels_are_standardised_as_a_yes_no_column():
    frame = pd.DataFrame(ANSWERS[:800, :6]).add_prefix("q").assign(high=ANSWERS[:800, 6] > 3)
    yes_no, labels = (
        ExponentialPCA(1, family={"high": own}, random_state=0).fit(frame).standardized_loadings_
        for own in ("bernoulli", "categorical")
    )
    assert_allclose(labels, yes_no, atol=0.02)
    assert yes_no[0, -1] > 0.15


def test_weak_components_stay_out_of_the_rotation():
    few, many = (
        ExponentialPCA(rank, rotation="oblimin", random_state=0).fit(ANSWERS[:500])
        for rank in (3, 6)
    )
    assert_allclose(many.factor_correlations_[3:], np.eye(6)[3:])
    assert_allclose(many.standardized_loadings_[:3], few.standardized_loadings_, atol=0.02)


def test_parallel_analysis_counts_the_planted_factors():
    assert parallel_analysis(np.where(ANSWERS[::-1] == 1, np.nan, ANSWERS)).n_factors == 3
    assert parallel_analysis(np.random.default_rng(0).normal(size=(300, 12))).n_factors == 0


def test_on_the_big_five_it_agrees_with_psych_and_rotates_as_mirt_does(public):
    def stored(name):
        return pd.read_csv(public / f"data/bfi/{name}.csv", index_col=0).to_numpy()

    items = pd.read_csv(public / "data/bfi/answers.csv").iloc[:, :25]
    found = ExponentialPCA(5, rotation="oblimin", random_state=0).fit(items).standardized_loadings_
    assert [len(set(own)) for own in np.abs(found).argmax(axis=0).reshape(5, 5)] == [1] * 5
    psych = stored("psych_loadings").T
    found = matching(found, psych) @ found
    assert (
        (found * psych).sum(1) / np.linalg.norm(found, axis=1) / np.linalg.norm(psych, axis=1)
    ).min() > 0.99
    mirt = stored("mirt_loadings").T
    unrotated = np.linalg.cholesky(stored("mirt_correlations")).T @ mirt
    again = np.linalg.solve(simple_structure(unrotated.T, oblique=True), unrotated)
    assert_allclose(matching(again, mirt) @ again, mirt, atol=1e-3)


@pytest.mark.parametrize("noise", [0, 0.01, 0.2])
def test_varimax_of_two_factors_has_kaisers_angle(noise):
    random = np.random.default_rng(0)
    loadings = np.eye(2).repeat(5, axis=0) + noise * random.normal(size=(10, 2))
    loadings = loadings @ np.linalg.qr(random.normal(size=(2, 2)))[0]
    doubled = (loadings @ [1, 1j]) ** 2 / (loadings**2).sum(axis=1)
    angle = np.angle((doubled**2).mean() - doubled.mean() ** 2) / 4
    expected = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    found = simple_structure(loadings, oblique=False).T
    assert_allclose(matching(found, expected) @ found, expected, atol=1e-4)
