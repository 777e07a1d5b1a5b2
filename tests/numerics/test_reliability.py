"""Omega and the residual correlations. The recorded numbers are from psych 2.2.9."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from anypca import ExponentialPCA
from anypca._interface.model import Model
from anypca._interface.reliability import reliability as reliability_of_source
from anypca._numerics.polychoric import latent_correlations

# psych's lsat7 (Bock and Lieberman 1970): how many gave each pattern of five right or wrong answers
PATTERNS = [12, 19, 1, 7, 3, 19, 3, 17, 10, 5, 3, 7, 7, 23, 8, 28]
PATTERNS += [7, 39, 11, 34, 14, 51, 15, 90, 6, 25, 7, 35, 18, 136, 32, 308]
LSAT = np.repeat(list(product([0.0, 1.0], repeat=5)), PATTERNS, axis=0)

RANDOM = np.random.default_rng(0)
LOADINGS = np.array([0.8, 0.7, -0.7, 0.6, 0.6, -0.5])
RESPONSES = RANDOM.normal(RANDOM.normal(size=(3000, 1)) * LOADINGS, np.sqrt(1 - LOADINGS**2))
OMEGA = 1 / (1 + (1 - LOADINGS**2).sum() / np.abs(LOADINGS).sum() ** 2)


def answers(responses=RESPONSES):
    return pd.DataFrame(1.0 + np.digitize(responses, [-1, -0.2, 0.5, 1.2])).add_prefix("q")


def polychoric(values, weights=None):
    weights = np.ones(len(values)) if weights is None else weights / weights.mean()
    return latent_correlations(np.asarray(values, float), np.ones(values.shape[1], bool), weights)


def reliability(model, X, weights, covariates):
    return reliability_of_source(model, model.as_fitted(X), weights, covariates)


def fitted(X, rank=1, **settings):
    covariates = settings.pop("covariates", None)
    return Model(ExponentialPCA(rank, random_state=0, **settings).fit(X, covariates=covariates))


def test_on_the_big_five_it_agrees_with_psych(public):
    table = pd.read_csv(public / "data/bfi/answers.csv")
    X, age = table.iloc[:, :25], table[["age"]]
    scales = [[f"{trait}{number}" for number in range(1, 6)] for trait in "ACENO"]

    def omegas(found):
        return [found.omegas[found.items.index(scale)] for scale in scales]

    found = reliability(fitted(X, 5, rotation="oblimin"), X, None, None)
    # omega(bfi[, scale], nfactors = 1, poly = TRUE)$omega.tot
    assert_allclose(omegas(found), [0.7686, 0.7685, 0.7957, 0.8438, 0.6812], atol=1e-4)
    # E <- polychoric(bfi[, 1:25])$rho - L %*% Phi %*% t(L), with our L and Phi;
    # sqrt(mean(E[upper.tri(E)]^2))
    assert found.rmsr == pytest.approx(0.0369, abs=5e-4)
    assert ("A1", "A2", pytest.approx(-0.1095, abs=5e-3)) in found.largest_residuals

    found = reliability(fitted(X, 5, rotation="oblimin", covariates=age), X, None, age)
    # P <- partial.r(mixedCor(bfi[, c(1:25, 28)], c = 26, p = 1:25)$rho, 1:25, 26);
    # omega(P[scale, scale], nfactors = 1)$omega.tot
    assert_allclose(omegas(found), [0.7613, 0.7663, 0.7964, 0.8420, 0.6798], atol=1e-4)


def test_on_yes_or_no_items_it_agrees_with_psych():
    # tetrachoric(lsat7)$rho
    expected = [0.2266, 0.2906, 0.2961, 0.2862, 0.4321, 0.2036, 0.1357, 0.2759, 0.2649, 0.1603]
    assert_allclose(polychoric(LSAT)[np.triu_indices(5, 1)], expected, atol=1e-4)
    X = pd.DataFrame(LSAT).add_prefix("q")
    found = reliability(fitted(X), X, None, None)
    # omega(lsat7, nfactors = 1, poly = TRUE)$omega.tot and fa(lsat7, 1, cor = "tet")$rms
    assert found.omegas[0] == pytest.approx(0.6395, abs=1e-4)
    assert found.rmsr == pytest.approx(0.0541, abs=0.01)


def test_an_empty_cell_is_corrected_as_in_psych():
    values = np.repeat([[0, 0], [1, 0], [1, 1]], [40, 10, 50], axis=0)
    assert polychoric(values)[0, 1] == pytest.approx(0.9778, abs=1e-4)  # tetrachoric(values)$rho


def test_a_weight_counts_as_that_many_rows():
    X, weights = answers().mask(RESPONSES[::-1] > 1), np.arange(3000) % 2 * (RESPONSES[:, 0] > 0)
    weights += np.arange(3000) % 3
    model, repeated = fitted(X), X.loc[X.index.repeat(weights)]
    one, other = (
        reliability(model, X, 7.0 * weights, None),
        reliability(model, repeated, None, None),
    )
    assert_allclose([*one.omegas, one.rmsr], [*other.omegas, other.rmsr], atol=1e-5)


def test_measurements_get_polyserial_and_pearsons_correlations():
    values = np.column_stack([answers()["q0"], 1e9 + RESPONSES[:, 1:3]])
    found = latent_correlations(values, np.array([True, False, False]), np.ones(3000))
    expected = np.corrcoef(RESPONSES[:, :3].T)
    assert_allclose(found, expected, atol=0.02)
    assert found[1, 2] == pytest.approx(expected[1, 2])


@pytest.mark.parametrize("covariate", [RANDOM.normal(size=3000), RANDOM.random(3000) < 0.3])
def test_the_covariates_effects_are_taken_out(covariate):
    X = answers(RESPONSES + covariate[:, None])
    given = pd.DataFrame({"own": covariate.astype(str) if covariate.dtype == bool else covariate})
    found = reliability(fitted(X, covariates=given), X, None, given)
    assert found.omegas[0] == pytest.approx(OMEGA, abs=0.015)
    assert found.rmsr < 0.025


def test_weak_components_have_no_omega_and_leave_the_residuals_alone():
    X = answers()
    model = fitted(X, 4)
    found, n_strong = reliability(model, X, None, None), model.n_strong
    assert model.estimator.components_[n_strong].any()
    assert np.isnan(found.omegas[n_strong:]).all()
    assert not any(found.items[n_strong:])
    model.keep_first(n_strong)
    assert reliability(model, X, None, None).rmsr == pytest.approx(found.rmsr)


def test_columns_and_pairs_without_a_correlation_are_left_out():
    X = answers().assign(constant=3.0, empty=np.nan, region=np.resize(list("abc"), 3000))
    X["q0"] = X["q0"].map({1: "Never", 2: "Rarely", 3: "Sometimes", 4: "Often", 5: "Always"})
    X["q5"] = np.where(X["q5"] > 2, "yes", "no")
    X.loc[:1500, "q1"] = X.loc[1500:, "q2"] = np.nan
    found = reliability(fitted(X), X, None, None)
    assert found.items == [[f"q{place}" for place in range(6)]]
    assert found.omegas[0] == pytest.approx(OMEGA, abs=0.015)
    assert found.rmsr < 0.04


def test_a_reworded_question_has_the_largest_residual():
    X = answers().assign(again=answers(-0.6 * RESPONSES + 0.8 * RESPONSES[::-1])["q5"])
    first, second, residual = reliability(fitted(X), X, None, None).largest_residuals[0]
    assert (first, second) == ("q5", "again")
    assert residual < -0.2


def test_two_items_have_no_omega():
    X = answers().iloc[:, :2]
    found = reliability(fitted(X), X, None, None)
    assert found.items == [["q0", "q1"]]
    assert np.isnan(found.omegas).all()
