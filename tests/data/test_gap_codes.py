"""Codes such as 99 are gaps, and values that only look like them are not."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import anypca
from anypca import ExponentialPCA

RANDOM = np.random.default_rng(0)
LATENT = RANDOM.normal(size=(200, 1)) + RANDOM.normal(size=(200, 8))
RATINGS = np.clip(np.rint(3 + LATENT), 1, 5)
IS_GAP = RANDOM.random(RATINGS.shape) < 0.05


@pytest.mark.parametrize(
    ("X", "code"),
    [
        (RATINGS, 99),
        (RATINGS, 9),
        (RATINGS, -1),
        (RATINGS - 1, -1),
        (np.clip(RATINGS - 2, 0, 2), -1),
        (1.0 * (RATINGS > 3), 99),
        (LATENT, -999),
        (LATENT + 20, -1),
        (RANDOM.poisson(np.exp(LATENT / 2)), -9),
    ],
)
def test_a_code_gives_the_fit_that_a_gap_does(X, code):
    coded, gappy = (np.where(IS_GAP, value, X) for value in (code, np.nan))
    with pytest.warns(UserWarning, match=rf"{IS_GAP.sum()} value.* \({code}\) .* gap_codes=None"):
        scores = ExponentialPCA(1, random_state=0).fit_transform(coded)
    assert_allclose(scores, ExponentialPCA(1, random_state=0).fit_transform(gappy), atol=1e-9)


@pytest.mark.parametrize(
    "X",
    [
        np.sign(LATENT),
        np.rint(LATENT).clip(-1, 1),
        np.rint(LATENT).clip(-2, 2),
        np.rint(5 + 2 * LATENT).clip(1, 9),
        np.rint(70 + 15 * LATENT).clip(0, 99),
        np.exp(2 * LATENT),
        np.c_[RATINGS, np.rint(LATENT[:, 0]).clip(-1, 1)],
        RANDOM.poisson(3, (200, 8)),
        np.rint(0.3 + LATENT / 1.5).clip(-1, 2),  # copy numbers
        np.rint(97 + LATENT).clip(95, 99),
        np.c_[RATINGS, RANDOM.choice([5, 8, 9], 200)],
        np.c_[LATENT, np.r_[-1, RANDOM.integers(1, 30, 199)]],
        np.exp(RANDOM.normal(size=(25, 10))),
    ],
)
def test_true_values_stay(X):
    kept = ExponentialPCA(1, gap_codes=None, random_state=0).fit_transform(X)
    assert_array_equal(ExponentialPCA(1, random_state=0).fit_transform(X), kept)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_new_rows_may_have_codes_that_the_fit_never_saw(storage, tmp_path):
    ExponentialPCA(1, random_state=0).fit(RATINGS).save(tmp_path / "model")
    model, coded = anypca.load(tmp_path / "model"), storage(np.where(IS_GAP, 99, RATINGS))
    gappy = np.where(IS_GAP, np.nan, RATINGS)
    with pytest.warns(UserWarning, match="taken as gaps"):
        scores, filled = model.transform(coded), model.impute(coded)
    assert_allclose(scores, model.transform(gappy), atol=1e-6)
    assert_array_equal(sparse.csr_array(filled).toarray(), model.impute(gappy))
    assert np.abs(model.set_params(gap_codes=None).transform(coded) - scores).max() > 0.1


def test_a_stray_value_is_left_out_of_the_fit_and_not_overwritten():
    X = LATENT.copy()
    X[0, :2] = 512.3, np.nan
    with pytest.warns(UserWarning, match=r"1 value\(s\) \(512.3\)"):
        filled = ExponentialPCA(1).fit(X).impute(X)
    assert filled[0, 0] == 512.3
    assert abs(filled[0, 1]) < 4


def test_one_code_does_not_hide_another():
    ages = np.r_[[998] * 4, [999] * 4, RANDOM.integers(18, 80, 192)]
    with pytest.warns(UserWarning, match=r"8 value\(s\)"):
        ExponentialPCA(1).fit(np.c_[LATENT, ages])


def test_a_named_family_takes_its_values_as_they_are():
    with pytest.raises(ValueError, match="takes values of 0 or more"):
        ExponentialPCA(1, family="poisson").fit(np.where(IS_GAP, -1, RATINGS))
