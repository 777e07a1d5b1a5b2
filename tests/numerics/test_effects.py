"""Adjusted effects, against dense textbook formulas, Welch's interval and planted truths."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

from anypca._numerics.effects import adjusted_effects

N = 60


@pytest.fixture
def shares():
    return np.random.default_rng(0).dirichlet([0.3, 0.3, 1.0], N)


@pytest.fixture
def speeches():
    author = np.repeat(np.arange(10), [1, 1, 2, 3, 3, 5, 7, 9, 12, 17])
    party = np.array(list("bbabababba"))[author]
    return pd.DataFrame({"year": 1900 + np.arange(N), "party": party, "author": author})


@pytest.mark.parametrize("kind", [int, float])
def test_codes_of_groups_get_the_differences_of_their_means(shares, kind):
    regions = np.repeat([1, 2, 3, 5], [10, 25, 12, 13])
    table = adjusted_effects(shares, {"region": regions.astype(kind)})
    means = pd.DataFrame(shares).groupby(regions).mean()
    assert table["term"].tolist() == ["region=1", "region=3", "region=5"] * 3
    assert_allclose(table["estimate"], (means.drop(2) - means.loc[2]).T.to_numpy().ravel())


def skewed(rng, means, concentration=2.0):
    return rng.beta(concentration * means, concentration * (1 - means))


def missed(table, truth=0.0):
    return ((table["low"] > truth) | (table["high"] < truth)).mean()


def dense_interval(values, design, clusters, term):
    """CR2 and its degrees of freedom from n x n matrices, and the ends as a quadratic's roots."""
    solver = np.linalg.pinv(design)
    annihilator = np.eye(len(values)) - design @ solver
    members = clusters == np.unique(clusters)[:, None]
    weights, residuals = solver[term], annihilator @ values
    eigenvalues, vectors = np.linalg.eigh(annihilator * (members.T @ members))
    scorers = (members * (vectors / np.sqrt(eigenvalues) @ vectors.T @ weights)) @ annihilator
    spectrum = np.linalg.eigvalsh(scorers @ scorers.T)
    critical = stats.t.ppf(0.975, spectrum.sum() ** 2 / (spectrum**2).sum())
    means = members @ residuals / members.sum(axis=1)
    second, third = (
        np.mean(means**power) * np.sum((members @ weights) ** power)
        + np.mean((residuals - means @ members) ** power) * np.sum(weights**power)
        for power in (2, 3)
    )
    slope = stats.norm.ppf(0.975) ** 2 * third / second
    steps = np.roots([1, -slope, -(critical**2) * np.sum((scorers @ values) ** 2)])
    return weights @ values + np.array([0, *sorted(steps)])


@pytest.mark.parametrize("clustered", [False, True])
def test_the_table_matches_dense_formulas(shares, speeches, clustered):
    clusters = speeches["author"].to_numpy() if clustered else np.arange(N)
    table = adjusted_effects(shares, speeches[["year", "party"]], clusters if clustered else None)
    design = np.column_stack([speeches["year"], speeches["party"] == "a", np.ones(N)])
    expected = [dense_interval(own, design, clusters, term) for own in shares.T for term in (0, 1)]
    assert list(table) == ["component", "term", "estimate", "low", "high"]
    assert table["component"].tolist() == [0, 0, 1, 1, 2, 2]
    assert table["term"].tolist() == ["year", "party=a"] * 3
    assert_allclose(table[["estimate", "low", "high"]], expected, rtol=1e-6)


def test_two_equal_groups_get_the_t_interval(shares):
    later = np.arange(N) >= N / 2
    table = adjusted_effects(shares, {"later": later})
    expected = stats.ttest_ind(shares[later], shares[~later]).confidence_interval()
    assert_allclose(table[["low", "high"]].T, expected)
    assert set(table["term"]) == {"later"}


@pytest.mark.parametrize(
    ("n_small", "mean", "effect"), [(100, 0.1, 0), (20, 0.02, 0), (20, 0.1, 0.1)]
)
def test_one_interval_in_twenty_misses_a_planted_effect(n_small, mean, effect):
    small = np.arange(200) < n_small
    trials = skewed(np.random.default_rng(1), np.tile(mean + effect * small, (1000, 1)).T)
    table = adjusted_effects(trials, small)
    assert 0.03 < missed(table, effect) < 0.07
    if effect:
        pooled = stats.ttest_ind(trials[small], trials[~small])
        assert missed(table) > np.mean(pooled.pvalue < 0.05) - 0.05


def test_a_planted_null_among_authors_needs_the_clusters():
    rng = np.random.default_rng(2)
    author = np.repeat(np.arange(15), rng.integers(2, 30, 15))
    trials = skewed(rng, rng.beta(1, 9, (15, 1000))[author], 3.0)
    party = author % 3 == 0
    assert 0.03 < missed(adjusted_effects(trials, party, author)) < 0.07
    assert missed(adjusted_effects(trials[:, :200], party)) > 0.25


@pytest.mark.parametrize(("author", "cluster"), [(9, "author"), (0, None)])
def test_a_term_that_rests_on_one_cluster_has_no_interval(shares, speeches, author, cluster):
    speeches.loc[speeches["author"] == author, "party"] = "alone"
    table = adjusted_effects(shares, speeches.assign(author=speeches["author"] + 100), cluster)
    assert table["estimate"].notna().all()
    for end in ("low", "high"):
        assert table[end].isna().equals(table["term"] == "party=alone")


def test_a_constant_share_has_no_effect(speeches):
    table = adjusted_effects(np.tile([0.0, 0.3, 0.7], (N, 1)), speeches, "author")
    assert not table[["estimate", "low", "high"]].any(axis=None)


def test_the_reference_is_the_first_category_or_the_commonest_level(shares, speeches):
    def reference(*arguments):
        return adjusted_effects(shares, *arguments).attrs["references"]

    party = pd.Series(np.array(list("aaaabbbccc"))[speeches["author"]], name="party")
    one_voice = speeches["author"].clip(upper=7)
    assert reference(party) == reference(party, speeches["author"]) == {"party": "c"}
    assert reference(party, one_voice) == {"party": "b"}
    assert reference({"p": pd.Categorical(party, ["unused", "a", "c", "b"])}) == {"p": "a"}


@pytest.mark.parametrize("name", ["year of [speech]", 7, ("a", "b")])
def test_a_number_keeps_its_name(shares, name):
    table = adjusted_effects(shares, {name: np.arange(N)})
    assert table["term"].tolist() == [name] * 3
    assert_allclose(table["estimate"], np.polyfit(np.arange(N), shares, 1)[0])


def test_dates_give_a_trend_per_year(shares):
    dates = pd.Series(pd.date_range("2000-01-01", periods=N, freq="30D"))
    expected = np.polyfit(np.arange(N) * 30 / 365.25, shares, 1)[0]
    for own in (dates, dates.dt.date, dates.dt.tz_localize("Asia/Tokyo"), dates.dt.to_period("D")):
        assert_allclose(adjusted_effects(shares, {"date": own})["estimate"], expected)


def test_every_form_is_matched_by_position(shares, speeches):
    expected = adjusted_effects(shares, speeches, "author")
    backwards = speeches.set_axis(speeches.index[::-1])
    mixed = {"year": backwards["year"], "party": speeches["party"].tolist()}
    assert_frame_equal(adjusted_effects(shares, mixed, backwards["author"].astype(str)), expected)
    from_array = adjusted_effects(shares, speeches.to_numpy(), 2)
    assert_frame_equal(from_array.drop(columns="term"), expected.drop(columns="term"))


def test_gaps_and_documents_without_shares_are_left_out(shares, speeches):
    expected = adjusted_effects(shares[4:], speeches[4:], "author")
    shares[0], speeches = 0, speeches.convert_dtypes()
    for row, name in enumerate(["year", "year", "party", "author"]):
        speeches.loc[row, name] = None
    with pytest.warns(UserWarning, match="Left out 3 document") as caught:
        assert_frame_equal(adjusted_effects(shares, speeches, "author"), expected)
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("changes", "cluster", "message"),
    [
        ({"author": lambda own: own["author"].astype(str)}, None, "of 'party', 'author'.*cluster="),
        ({"age": lambda own: own["year"] - 1850}, "author", "of 'year', 'age' cannot"),
        ({"year": 1900}, None, "'year' is constant"),
        ({"year": np.r_[np.inf, 1:N]}, None, "'year'.*infinite"),
        (
            {"author": np.arange(N), "id": pd.Categorical(range(N))},
            None,
            "'id' brings the terms to 62",
        ),
        ({"author": "me"}, "author", "one cluster"),
        ({}, "writer", "'writer' is not among"),
        ({}, [1, 2], "cluster has 2 rows, but there are 60"),
    ],
)
def test_what_cannot_be_estimated_is_refused(shares, speeches, changes, cluster, message):
    with pytest.raises(ValueError, match=message):
        adjusted_effects(shares, speeches.assign(**changes), cluster)


def test_the_wrong_size_of_covariates_is_refused(shares, speeches):
    with pytest.raises(ValueError, match="covariates has 59 rows"):
        adjusted_effects(shares, speeches[1:])
    with pytest.raises(ValueError, match="at least one column"):
        adjusted_effects(shares, speeches["author"], "author")
    with pytest.raises(ValueError, match="Fewer than two documents"):
        adjusted_effects(0 * shares, speeches)
    with pytest.raises(ValueError, match="'id' has 5,000 different labels"):
        adjusted_effects(np.ones((5000, 1)), {"id": [f"doc {i}" for i in range(5000)]})


def test_memory_is_linear_with_one_huge_cluster_and_many_small_ones():
    rng, n = np.random.default_rng(3), 10_000
    shares, clusters = rng.dirichlet([1, 1], n), np.maximum(np.arange(n), n // 2)
    tracemalloc.start()
    try:
        adjusted_effects(shares, rng.random(n), clusters)
        assert tracemalloc.get_traced_memory()[1] < 500 * n
    finally:
        tracemalloc.stop()
