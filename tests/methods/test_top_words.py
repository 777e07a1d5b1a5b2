"""The words that the methods with a link list, on their own and in a comparison."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

import anypca

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SPORT, MONEY = ["goal", "coach", "team", "match"], ["bank", "price", "debt", "trade"]
TEXT = anypca.Text(min_documents=1)


def documents(sport=SPORT):
    """Each has words of one theme, and repeats a name that only it has, whose loading is huge."""
    random, names = np.random.default_rng(0), map("".join, product("bcdfg", "aeiou", "kmx", "o"))
    return [
        " ".join([*random.choice(theme, 8), *random.choice(SPORT + MONEY, 1), *[next(names)] * 6])
        for theme in [sport, MONEY] * 20
    ]


def sides(top):
    return {frozenset(own["feature"]) for _, own in top.groupby(top["loading"] > 0)}


@pytest.mark.parametrize(
    "method",
    [
        anypca.ExponentialPCA,
        anypca.PoissonLognormalPCA,
        anypca.ExponentialICA,
        anypca.ExponentialCCA,
        anypca.KernelExponentialPCA,
        anypca.SemiparametricPCA,
    ],
)
def test_each_side_lists_its_themes_words_and_no_rare_names(method):
    model = method(1, text=TEXT, max_iter=20, random_state=0).fit(documents(), documents())
    assert sides(model.top_features(8)) == {frozenset(SPORT), frozenset(MONEY)}


def test_a_comparison_lists_such_words_and_one_form_of_each():
    methods = [anypca.PoissonLognormalPCA(max_iter=10), "correspondence"]
    result = anypca.compare(
        documents([*SPORT, "goals"]), methods, n_components=1, text=TEXT, random_state=0
    )
    for top in result.top_features.values():
        assert sorted(top["feature"].replace("goals", "goal")) == sorted(SPORT + MONEY)
    assert len(result.top_features) == 2


def test_the_units_of_counts_do_not_rank_them(counts):
    model = anypca.ExponentialPCA(1, family="poisson", alpha=2.0).fit(counts)
    design = replace(model._design, first_units=np.geomspace(1, 100, counts.shape[1]))
    model._fitted = replace(model._fitted, design=design)
    (loadings,), shares = model.components_, counts.sum(axis=0) / counts.sum()
    best = np.argsort(-np.abs(loadings - loadings @ shares) * shares**0.25)[:10]
    top = model.top_features(10)
    assert top["feature"].tolist() == best.tolist()
    assert top["loading"].tolist() == loadings[best].tolist()
