"""Filling gaps: what stays, what is possible, and how well the draws cover the truth."""

import re

import dask.array
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse, stats
from support import draw, planted_counts, planted_link, with_gaps

from anypca import ExponentialPCA, families


@pytest.fixture(scope="module")
def people():
    link, random = planted_link((300, 7), 1, 1.5, seed=4), np.random.default_rng(0)
    noisy = link + random.normal(0, 0.5, link.shape)
    table = pd.DataFrame(
        {
            "weight": np.exp(noisy[:, 0] / 2).round(2),
            "score": noisy[:, 1],
            "age": pd.array((50 + 5 * noisy[:, 2]).round(), "Int64"),
            "smokes": pd.array(noisy[:, 3] > 0, "boolean"),
            "visits": random.poisson(np.exp(noisy[:, 4] / 2)).astype(np.float32),
            "group": pd.cut(noisy[:, 5], 3, labels=["low", "mid", "high"]),
            "town": np.where(noisy[:, 6] > 0, "north", "south").astype(object),
        },
        index=[f"p{number % 299}" for number in range(300)],
    )
    return table.mask(random.random(table.shape) < 0.15)


@pytest.mark.parametrize("alpha", ["auto", 2.0])
def test_only_gaps_change_and_every_value_is_possible(people, alpha):
    before, model = people.copy(), ExponentialPCA(3, alpha=alpha, random_state=0).fit(people)
    for filled in (model.impute(people), *model.impute(people, n_draws=3, random_state=0)):
        pd.testing.assert_frame_equal(filled.mask(people.isna()), people)
        assert filled.notna().all().all()
        assert filled["weight"].between(people["weight"].min(), people["weight"].max()).all()
        assert (filled["visits"] % 1 == 0).all()
        assert set(filled["town"]) == {"north", "south"}
    pd.testing.assert_frame_equal(people, before)


def error_over_means(X, **parameters):
    gappy = with_gaps(X)
    filled = ExponentialPCA(1, random_state=0, **parameters).fit(gappy).impute(gappy)
    assert (filled <= np.nanmax(gappy, axis=0)).all()
    found, of_means = (
        np.mean(((guess - X) / X.std(axis=0))[np.isnan(gappy)] ** 2)
        for guess in (filled, np.nanmean(gappy, axis=0))
    )
    return found / of_means


@pytest.mark.parametrize("parameters", [{}, {"family": "poisson"}, {"alpha": 0.01}])
def test_fills_are_never_clearly_worse_than_the_means_even_from_a_wrong_model(parameters):
    random = np.random.default_rng(0)
    houses = np.c_[random.integers(1900, 2010, (400, 2)), random.lognormal(5, 1, (400, 4)).round()]
    houses[:, 5] *= random.random(400) < 0.2
    assert error_over_means(houses, **parameters) < 1.05


def test_fills_use_more_than_the_components_and_follow_curves():
    random = np.random.default_rng(0)
    pairs = random.normal(size=(600, 4)).repeat(2, axis=1) + random.normal(0, 0.1, (600, 8))
    assert error_over_means(pairs) < 0.3
    angles = random.uniform(0, 2 * np.pi, (600, 1)) * np.arange(1, 5)
    assert error_over_means(np.c_[np.sin(angles), np.cos(angles)]) < 0.5


@pytest.mark.parametrize("X", [planted_counts((300, 20)), planted_link((300, 20), 2) + 0.0])
def test_the_reported_error_is_that_of_the_real_gaps(X, capsys):
    X = X + np.random.default_rng(1).normal(0, 0.5, X.shape) * (X.min() < 0)
    gappy, model = with_gaps(X), ExponentialPCA(3, random_state=0)
    filled = model.fit(gappy).set_params(verbose=True).impute(gappy)
    reported = float(re.search(r"have (\S+) times", capsys.readouterr().err)[1])
    found, of_means = (
        np.mean(((guess - X) / X.std(axis=0))[np.isnan(gappy)] ** 2)
        for guess in (filled, np.nanmean(gappy, axis=0))
    )
    assert reported == pytest.approx(found / of_means, abs=0.1)


def test_dummy_columns_keep_exactly_one_level():
    random = np.random.default_rng(0)
    X = np.c_[random.normal(size=(200, 3)), np.eye(4)[random.integers(4, size=200)]]
    X[:30, 3:], X[30:60, 4:6] = np.nan, np.nan
    model = ExponentialPCA(random_state=0).fit(X)
    for filled in (model.impute(X), *model.impute(X, n_draws=2, random_state=0)):
        assert_array_equal(filled[:, 3:].sum(axis=1), 1)


def test_draws_vary_as_the_posterior_of_a_mean_does():
    """The mean of 1,000 gaps is as uncertain as that of the 40 values seen, not 5 times less."""
    X = np.random.default_rng(0).normal(size=(1040, 2))
    X[40:, 1] = np.nan
    draws = np.array(ExponentialPCA(1).fit(X).impute(X, n_draws=80, random_state=0))
    assert draws[:, 40:, 1].mean(axis=1).std() == pytest.approx(X[:40, 1].std() / 40**0.5, rel=0.4)


def test_draws_of_unrelated_columns_keep_their_spread():
    X = with_gaps(np.random.default_rng(0).normal(size=(200, 20)), 0.2)
    draws = np.array(ExponentialPCA(2).fit(X).impute(X, n_draws=5, random_state=0))
    assert draws[:, np.isnan(X)].std() == pytest.approx(1, abs=0.12)


def test_a_column_that_a_long_new_table_lacks_is_filled_from_the_fit():
    X = planted_link((1600, 8), 2, 1) + np.random.default_rng(1).normal(0, 0.2, (1600, 8))
    new = X[1000:].copy()
    new[3:, 0] = np.nan
    filled = ExponentialPCA(2).fit(X[:1000]).impute(new)
    assert (filled - X[1000:])[:, 0].std() < 0.3


def test_a_few_new_rows_are_filled_from_the_fit():
    X = np.random.default_rng(0).normal(size=(500, 1)) * [1, 2, 3] + planted_link((500, 3), 3, 0.05)
    model, row = ExponentialPCA(1).fit(X), [[1, 2, np.nan]]
    assert model.impute(row)[0][2] == pytest.approx(3, abs=0.2)
    assert np.mean(model.impute(row, n_draws=30, random_state=0)) == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize(
    "kind",
    [
        np.ndarray.tolist,
        np.float32,
        np.ma.masked_invalid,
        sparse.csc_matrix,
        sparse.coo_array,
        pd.DataFrame,
        lambda X: pl.DataFrame(X, nan_to_null=True),
    ],
)
def test_it_gives_the_type_that_it_got(kind):
    X = with_gaps(planted_counts())
    given = kind(X)
    filled = ExponentialPCA(random_state=0).fit(given).impute(given)
    assert type(filled) is type(given)
    values = filled.toarray() if sparse.issparse(filled) else np.asarray(filled)
    assert_array_equal(values, ExponentialPCA(random_state=0).fit(X).impute(X))


def test_a_seed_repeats_the_draws_and_a_full_table_comes_back(counts):
    model, X = ExponentialPCA().fit(counts), with_gaps(counts)
    first, again = (model.impute(X, n_draws=2, random_state=1) for _ in range(2))
    assert_array_equal(first, again)
    assert (first[0] != first[1]).any()
    assert_array_equal(model.impute(counts), counts)
    assert np.isfinite(model.impute(np.full((2, 20), np.nan), n_draws=2)).all()


@pytest.mark.parametrize("family", ["gaussian", "poisson", "negative_binomial"])
def test_nine_in_ten_hidden_cells_lie_within_their_intervals(family):
    own = {"gaussian": families.Gaussian(), "poisson": families.Poisson()}.get(
        family, families.NegativeBinomial(3.0)
    )
    truth = draw(own, 2 + planted_link((300, 25), 3, 0.4))
    X = with_gaps(truth, 0.2)
    draws = np.array(
        ExponentialPCA(8, family=family, random_state=0)
        .fit(X)
        .impute(X, n_draws=199, random_state=0)
    )
    # Ties, which counts have, are broken at random.
    jitter = np.random.default_rng(0).uniform(0, 1e-9, (200, *X.shape))
    ranks = stats.rankdata(np.r_[truth[None], draws] + jitter, axis=0)[0][np.isnan(X)]
    assert 0.87 < np.mean((ranks > 10) & (ranks <= 190)) < 0.93


def test_mistakes_are_named(counts):
    model = ExponentialPCA().fit(counts)
    with pytest.raises(ValueError, match="n_draws must be"):
        model.impute(counts, n_draws=0)
    with pytest.raises(ValueError, match="Documents have no gaps"):
        model.impute(["one text", "another"])
    with pytest.raises(ValueError, match="impute needs X in memory"):
        model.impute(dask.array.from_array(counts))


def test_whole_numbers_beside_a_year_are_not_taken_for_counts():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"age": random.integers(18, 80, 200), "year": random.integers(1990, 2020, 200)}
    )
    table = table.assign(children=random.poisson(1.2, 200)).mask(random.random((200, 3)) < 0.1)
    assert ExponentialPCA(1).fit(table).impute(table)["year"].between(1990, 2019).all()


def test_draws_of_small_counts_keep_their_mean_even_in_rows_of_zeros():
    X = with_gaps(np.random.default_rng(0).poisson(0.5, (1500, 6)).astype(float), 0.3)
    draws = np.mean(ExponentialPCA(2).fit(X).impute(X, n_draws=50, random_state=0), axis=0)
    for rows in (np.nansum(X, axis=1) == 0, np.nansum(X, axis=1) > 0):
        assert draws[rows][np.isnan(X[rows])].mean() == pytest.approx(0.5, abs=0.06)


def test_intervals_and_two_valued_columns_get_their_own_values():
    random = np.random.default_rng(0)
    trait = random.normal(size=200)
    table = pd.DataFrame(np.sign(random.normal(trait[:, None], 1, (200, 4))), columns=list("abcd"))
    table = table.assign(band=pd.cut(trait, 3)).mask(random.random((200, 5)) < 0.2)
    filled = ExponentialPCA(1).fit(table).impute(table, n_draws=1, random_state=0)[0]
    assert set(filled[list("abcd")].to_numpy().ravel()) == {-1, 1}
    assert filled["band"].dtype == table["band"].dtype


def test_what_cannot_be_known_is_said():
    X = with_gaps(np.random.default_rng(0).normal(50, 1, (100, 4)))
    with pytest.raises(ValueError, match="does not learn the Gaussian noise"):
        ExponentialPCA(1, alpha=2.0).fit(X).impute(X, n_draws=2)
    X[:, 1] = np.nan
    with pytest.warns(UserWarning, match="saw no value of 1"):
        ExponentialPCA(1).fit(X).impute(X)
