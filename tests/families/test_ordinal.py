"""The graded response model's formulas, and the three families that needed more of the kernel."""

import numpy as np
import pandas as pd
import planted
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

from anypca import ExponentialPCA
from anypca._data.answers import in_order, order_of
from anypca._data.cells import as_cells
from anypca._data.table import Block, Table
from anypca._sweep import compiled_pass
from anypca._sweep.request import LinkVariance, Products
from anypca._sweep.sweep import ONE_THREAD
from anypca.families import Categorical, Ordinal, Probit

LEVELS, THRESHOLDS, LINK = [-1, 0, 2, 7], [-1.5, 0.2, 0.6], np.linspace(-4, 4, 9)
GRADED = Ordinal(LEVELS, THRESHOLDS)
ANSWERS = planted.graded_answers(300)[0]


def test_the_likelihood_the_mean_and_the_draws_follow_the_cumulative_logits():
    probabilities = np.diff(special.expit([-np.inf, *THRESHOLDS, np.inf] - LINK[:, None]))
    for level, expected in zip(LEVELS, probabilities.T, strict=True):
        x = np.full(9, float(level))
        assert_allclose(np.exp(-GRADED.loss(x, LINK) - GRADED.constant(x)), expected)
        below, at, above = (GRADED.loss(x, LINK + shift) for shift in (-1e-4, 0, 1e-4))
        differences = (above - below) / 2e-4, (above - 2 * at + below) / 1e-8
        assert_allclose(GRADED.derivatives(x, LINK), differences, atol=1e-5)
    assert_allclose(GRADED.mean(LINK), probabilities @ LEVELS)
    assert_allclose(GRADED.link(probabilities @ LEVELS), LINK, atol=1e-9)
    draws = GRADED.sample(np.tile(LINK, (20_000, 1)), np.random.default_rng(0))
    assert_allclose((draws[..., None] == LEVELS).mean(axis=0), probabilities, atol=0.015)


@pytest.mark.filterwarnings("ignore:.*components are zero")
def test_without_components_it_is_statsmodels_ordered_logit():
    x = np.random.default_rng(0).normal(size=400)
    answers = np.digitize(np.random.default_rng(1).logistic(1.3 * x), THRESHOLDS)[:, None]
    model = ExponentialPCA(1, family="ordinal", alpha=1e4).fit(answers, covariates=x)
    peer = OrderedModel(answers[:, 0], x[:, None], distr="logit")
    fitted = peer.fit(method="bfgs", disp=False).params
    assert_allclose(model.covariate_coefficients_[0], fitted[0], atol=1e-3)
    thresholds = model.family_.thresholds[0] - model.intercept_
    assert_allclose(thresholds, peer.transform_threshold_params(fitted)[1:-1], atol=1e-3)


@pytest.mark.parametrize(
    "family", [GRADED, Probit(), Categorical()._grouped(np.arange(40) // 3)], ids=str
)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-9), (np.float32, 2e-3)])
def test_the_compiled_sweep_gives_numpys_sums(family, dtype, tolerance, monkeypatch):
    random = np.random.default_rng(0)
    left, right = random.normal(size=(60, 2)), 2 * random.normal(size=(40, 2))
    X = family.sample(0.3 * left @ right.T, random).astype(float)
    X[::7, 3:6] = np.nan
    table, results = Table([Block(family, as_cells(X), np.arange(40))]), []
    for most_uncompiled in (0, np.inf):
        monkeypatch.setattr(compiled_pass, "_MOST_UNCOMPILED_CELLS", most_uncompiled)
        for variance in (None, LinkVariance(left**2, right**2 / 20)):
            thin, own = Products(right, left), np.float64 if most_uncompiled else dtype
            swept = ONE_THREAD(
                table, left, right, gradient=thin, curvature=thin, dtype=own, variance=variance
            )
            results.append(
                np.concatenate(
                    [swept.row_loss, *map(np.ravel, (*swept.gradient, *swept.curvature))]
                )
            )
    # A float32 rule adds more to each variance.
    assert_allclose(results[:2], results[2:], rtol=tolerance, atol=tolerance)


def test_the_compiled_normal_tail_is_scipys(monkeypatch):
    monkeypatch.setattr(compiled_pass, "_MOST_UNCOMPILED_CELLS", 0)
    links = np.linspace(-30, 8, 1200)[:, None]
    table = Table([Block(Probit(), as_cells(np.ones((1200, 1))), np.arange(1))])
    swept = ONE_THREAD(table, links, np.ones((1, 1)), gradient=Products(np.ones((1, 1))))
    assert_allclose(swept.row_loss, -special.log_ndtr(links[:, 0]), rtol=1e-11)
    hazards = np.exp(stats.norm.logpdf(links) - special.log_ndtr(links))
    assert_allclose(-swept.gradient.for_rows, hazards, rtol=1e-11)


def fitted(X, **parameters):
    return ExponentialPCA(3, **{"rotation": "oblimin", "random_state": 0} | parameters).fit(X)


@pytest.fixture(scope="module")
def plain():
    return fitted(ANSWERS)


@pytest.mark.parametrize("shift", [-1, -3, 10])
def test_shifting_the_codes_changes_nothing(plain, shift):
    model = fitted(ANSWERS + shift)
    assert model.family_ == plain.family_.name == "ordinal"
    assert_allclose(
        model.reconstruct(ANSWERS + shift), plain.reconstruct(ANSWERS) + shift, atol=1e-5
    )
    assert_allclose(model.components_, plain.components_, atol=1e-5)


def test_reversing_an_item_flips_its_sign_and_spacing_does_not_count(plain):
    X = ANSWERS.copy()
    X[:, 4], X[:, 9] = 6 - X[:, 4], X[:, 9] ** 3
    signs = np.where(np.arange(18) == 4, -1, 1)
    assert_allclose(fitted(X, family="ordinal").components_, signs * plain.components_, atol=0.01)


def test_words_unused_levels_and_a_constant_item_give_the_codes_fit(plain):
    words = [
        "Strongly disagree",
        "disagree",
        "Neither agree nor disagree",
        "Agree",
        "Strongly Agree",
    ]
    frame = pd.DataFrame(np.array(words)[ANSWERS - 1]).add_prefix("q").assign(constant=3)
    frame["q0"] = pd.Categorical.from_codes(ANSWERS[:, 0], list("zyxwvut"), ordered=True)
    model = fitted(frame)
    assert model.family_ == "ordinal"
    assert_allclose(
        model.standardized_loadings_,
        np.pad(plain.standardized_loadings_, ((0, 0), (0, 1))),
        atol=0.01,
    )
    asked = frame[:2].assign(q0=[None, "z"], q1=["Don't know", None], constant=np.nan)
    assert_allclose(model.transform(asked), model.transform(asked.assign(q1=None)))
    filled = model.impute(asked)
    assert filled["q0"][0] in "yxwvu"
    assert (filled["q1"][0], filled["q1"][1] in words, *filled["constant"]) == (
        "Don't know",
        True,
        3,
        3,
    )


def test_other_spellings_and_unseen_steps_of_a_scale_are_answers():
    frame = pd.DataFrame(np.array(["Never", "Rarely", "Often", "Usually", "Always"])[ANSWERS - 1])
    frame[0], frame[18] = frame[0].replace("Always", "Usually"), "Often"
    typed = pd.concat([frame[:50], frame[50:].map(str.upper)])
    typed[18] = "Often"
    model, clean = (fitted(own, family="ordinal") for own in (typed, frame))
    assert_allclose(model.components_, clean.components_)
    rows = frame[:3].copy(), frame[:3].copy()
    rows[0][0], rows[1][0] = "Always", "Usually"
    assert_allclose(*map(model.transform, rows))


def test_not_sure_is_an_answer_only_where_the_user_puts_it_on_the_scale():
    scale = ["No", "Not sure", "Yes"]
    assert in_order(sorted(scale), [scale]) == scale
    assert order_of(pd.Series(scale, dtype=pd.CategoricalDtype(scale, ordered=True))) == scale
    assert in_order(["9 - Don't know", "2. Often", "1. Never"]) == ["1. Never", "2. Often"]


def test_gaps_are_filled_with_answers_that_the_item_has():
    X = np.where(np.random.default_rng(0).random(ANSWERS.shape) < 0.1, np.nan, ANSWERS**2)
    model = fitted(X, family="ordinal")
    for table in (model.impute(X), *model.impute(X, n_draws=2, random_state=0)):
        assert_array_equal(np.unique(table), [1, 4, 9, 16, 25])
    assert 1 < model.reconstruct(X).min() < model.reconstruct(X).max() < 25


def test_weights_are_repeated_rows():
    weights = np.arange(300) % 3
    weighted = ExponentialPCA(3, random_state=0).fit(ANSWERS, sample_weight=weights)
    repeated = fitted(ANSWERS.repeat(weights, axis=0), rotation=None)
    assert_allclose(weighted.reconstruct(ANSWERS), repeated.reconstruct(ANSWERS), atol=0.01)


@pytest.mark.parametrize(
    "scale",
    [
        "Never|Rarely|Sometimes|Often|Always",
        "Very dissatisfied|Dissatisfied|Somewhat dissatisfied|Neutral|Satisfied|Very satisfied",
        "Disagree strongly|Disagree a little|Agree a little|Agree strongly",
        "Poor|Fair|Good|Very good|Excellent",
        "1 - Hate it|2|10 - Love it",
        "18-24|25-34|100+",
    ],
)
def test_the_usual_answers_are_put_in_order(scale):
    assert in_order([*sorted(scale.split("|")), "Don't know"]) == scale.split("|")


def test_what_has_no_order_is_refused():
    assert in_order(["red", "good"]) is in_order(["1a", "2b"]) is None
    assert in_order(["1 - Married", "2 - Single"]) is in_order(["1 month", "2 weeks"]) is None
    with pytest.raises(ValueError, match="'colour' holds labels in no known order"):
        ExponentialPCA(1, family="ordinal").fit(pd.DataFrame({"colour": ["red", "blue"] * 5}))
    with pytest.raises(ValueError, match="40 different values, and the limit is 30"):
        ExponentialPCA(1, family="ordinal").fit(np.arange(80).reshape(40, 2))
    with pytest.raises(ValueError, match="must rise"):
        Ordinal([1, 2, 3], [1, 0])


def test_surplus_components_leave_the_planted_thresholds_and_rank():
    random, thresholds = np.random.default_rng(0), np.array([-3, -1.5, -0.3, 1, 2.5])
    link = random.normal(size=(1000, 4)) @ random.normal(0, 0.8, (4, 20))
    X = np.digitize(random.logistic(link), thresholds) + 1
    model = ExponentialPCA(10, random_state=0).fit(X)
    assert model.n_components_ == 4
    found = model.family_.thresholds - model.intercept_[:, None]
    assert_allclose(found.mean(axis=0), thresholds, atol=0.1)
