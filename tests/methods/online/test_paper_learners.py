"""The paper's learners against worked cases, plain dense forms and their bounds."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import brentq
from support import lightest_axis_rows, step_losses, unit_rows

from anypca import FollowTheLeader, FollowThePerturbedLeader, GainMEG, LossMEG, OnlineGD, sequences
from anypca._methods.online.solvers.capping import cap_euclidean, cap_gain, cap_loss

FORMS = [
    (LossMEG, {}),
    (LossMEG, {"lazy": True}),
    (GainMEG, {}),
    (OnlineGD, {}),
    (OnlineGD, {"lazy": True}),
]
each_form = pytest.mark.parametrize(("method", "form"), FORMS)
properties = settings(derandomize=True, deadline=None, max_examples=12, database=None)


def test_the_two_cappings():
    ones, weights = np.ones(4), np.array([0.6, 0.25, 0.1, 0.05])
    assert_allclose(cap_gain(np.log(weights), ones, 2)[1], [1, 0.625, 0.25, 0.125])
    assert_allclose(1 - cap_loss(-np.log(weights), ones, 2)[1], [1, 0.625, 0.25, 0.125])
    assert_allclose(cap_euclidean(np.array([1.5, 0.7, 0.5, -0.2]), ones, 2)[1], [1, 0.6, 0.4, 0])


@pytest.mark.parametrize(
    ("form", "expected"),
    list(
        zip(
            FORMS,
            [
                [0.577681, 0.857632, 0.379883],
                [0.577681, 0.857632, 0.383311],
                [0.605971, 0.812093, 0.445013],
                [0.5, 0.926777, 0.251130],
                [0.5, 0.926777, 0.218768],
            ],
            strict=True,
        )
    ),
)
def test_four_worked_rows(form, expected):
    rows = np.array([[1, 0, 0], [1, 1, 0], [0, 1, 1], [1, 1, 1]]) / np.sqrt([[1], [2], [2], [3]])
    model = form[0](1, learning_rate=1, **form[1])
    assert_allclose(step_losses(model, rows), [2 / 3, *expected], atol=1e-6)
    assert model.cumulative_loss_ - model.regret(rows) == pytest.approx(1.227343, abs=1e-6)


def dense_losses(method, lazy, matrices, rank, rate):
    """A full eigendecomposition and a root search per step."""
    clip, weight = {
        LossMEG: (lambda a: np.maximum(a, 0), lambda a: 1 - np.exp(-a)),
        GainMEG: (lambda a: np.minimum(a, 0), np.exp),
        OnlineGD: (lambda a: np.clip(a, 0, 1), lambda a: a),
    }[method]
    stored, losses = 0 * matrices[0], []
    for matrix in matrices:
        values, vectors = np.linalg.eigh(stored)
        shift = brentq(
            lambda t, values=values: weight(clip(values - t)).sum() - rank, -500, 500, xtol=1e-14
        )
        capped = clip(values - shift)
        losses.append(np.trace(matrix - vectors * weight(capped) @ vectors.T @ matrix))
        stored = (stored if lazy else vectors * capped @ vectors.T) + rate * matrix
    return losses


@each_form
@properties
@given(
    st.integers(0, 999),
    st.integers(2, 14),
    st.floats(0.01, 3),
    st.sampled_from(["rows", "matrices", "experts"]),
)
def test_the_low_rank_form_equals_the_dense_one(method, form, seed, n, rate, instances):
    rank, X = 1 + seed % (n - 1), unit_rows(30, n, seed)
    X[5], X[6] = 0, X[4]
    matrices = np.einsum("ti,tj->tij", X, X)
    if instances == "matrices":
        X = matrices = (matrices + matrices[::-1]) / 2
    elif instances == "experts":
        X, matrices = X**2, matrices * np.eye(n)
    model = method(rank, learning_rate=rate, instances=instances, **form)
    assert_allclose(
        step_losses(model, X),
        dense_losses(method, form.get("lazy"), matrices, rank, rate),
        atol=1e-9,
    )
    best = np.linalg.eigvalsh(matrices.sum(axis=0))[: n - rank].sum()
    assert_allclose(
        [model.regret(X), *model.regret_bounds_], model.cumulative_loss_ - best, atol=1e-8
    )


@each_form
@properties
@given(
    st.integers(0, 999),
    st.integers(2, 12),
    st.sampled_from(["random", "axes", "least weight", "coins"]),
    st.booleans(),
)
def test_regret_stays_inside_the_bound(method, form, seed, n, kind, tuned):
    rank, horizon = 1 + seed % (n - 1), 150
    rate = {"horizon": horizon} if tuned else {"learning_rate": 10 ** (seed / 333 - 2)}
    model = method(rank, instances="experts" if kind == "coins" else "rows", **rate, **form)
    X = {
        "axes": sequences.random_axes(horizon, n, rank, random_state=seed).toarray(),
        "coins": sequences.random_diagonals(horizon, n, random_state=seed),
    }.get(kind, unit_rows(horizon, n, seed))
    for row in range(horizon):
        if row and kind == "least weight":
            X[row] = np.linalg.eigh(model.mean_projection())[1][:, 0]
        model.partial_fit(X[row : row + 1])
    assert model.regret(X) <= model.theoretical_bound_


def test_tuned_bounds_are_the_papers():
    n, k, m, horizon, rows = 10, 3, 7, 400, unit_rows(5, 10)
    assert LossMEG(k, horizon=horizon).fit(rows).theoretical_bound_ == pytest.approx(
        m * np.sqrt(2 * horizon / n * np.log(n / m)) + m * np.log(n / m)
    )
    assert GainMEG(k, horizon=horizon).fit(rows).theoretical_bound_ == pytest.approx(
        np.sqrt(2 * k * horizon * np.log(n / k))
    )
    assert OnlineGD(k, horizon=horizon).fit(rows).theoretical_bound_ == pytest.approx(
        np.sqrt(m * k * horizon / n)
    )
    assert OnlineGD(k, horizon=horizon, instances="experts").fit(
        rows**2
    ).theoretical_bound_ == pytest.approx(np.sqrt(m * k * horizon))


@pytest.mark.parametrize(("n", "k"), [(12, 3), (12, 9)])
def test_a_budget_sequence_keeps_its_budget_and_loss_meg_its_bound(n, k):
    X = sequences.budget_axes(60, n, k, random_state=0)
    model = LossMEG(k, budget=60).fit(X)
    assert 30 < model.cumulative_loss_ - model.regret(X) <= 60
    assert 0 < model.regret(X) <= model.theoretical_bound_


@pytest.mark.parametrize(
    ("form", "expected"), [(FORMS[3], 43.217), (FORMS[0], 29.051), (FORMS[4], 24.562)]
)
def test_the_adversary_of_theorem_2_2(form, expected):
    model = form[0](4, learning_rate=0.1, **form[1])
    X = sequences.descent_adversary(model, 8, 100)
    assert model.fit(X).regret(X) == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("rate", [0.003, 0.07, 0.9, 5])
def test_lazy_descent_pays_a_harmonic_sum_each_round(rate):
    n, k, budget = 14, 6, 30
    X, harmonic = (
        sequences.lazy_descent_adversary(rate, n, k, budget).toarray(),
        (1 / np.arange(2, k + 2)).sum(),
    )
    model = OnlineGD(k, learning_rate=rate, lazy=True).fit(X[: -(k + 1)])
    last_round = -model.cumulative_loss_ + model.partial_fit(X[-(k + 1) :]).cumulative_loss_
    if rate <= 1:
        assert last_round == pytest.approx(1 + rate * harmonic)
    assert model.regret(X) >= np.sqrt(2 * budget * harmonic * k * (n - k) / n)


def test_an_adversary_defeats_the_leader_alone():
    X = lightest_axis_rows()
    assert FollowTheLeader(4).fit(X).regret(X) == pytest.approx(1600, abs=0.1)
    assert LossMEG(4, horizon=2000).fit(X).regret(X) == pytest.approx(39.7, abs=0.1)
    assert 30 < FollowThePerturbedLeader(4, random_state=0).fit(X).regret(X) < 110


def test_the_leader_plays_the_svd_of_the_past():
    X = unit_rows(40, 300)
    model = FollowTheLeader(3)
    expected = [
        1 - ((np.linalg.svd(X[:t], full_matrices=False)[2][:3] @ X[t]) ** 2).sum()
        for t in range(3, 40)
    ]
    losses = step_losses(model, X)
    assert losses[0] == pytest.approx(1 - 3 / 300)
    assert_allclose(losses[3:], expected)


@pytest.mark.parametrize("method", [LossMEG, OnlineGD, FollowTheLeader])
def test_bounds_from_a_sketch_hold_the_regret(method):
    X = unit_rows(90, 300)
    model = method(3).fit(X)
    lower, upper = model.regret_bounds_
    assert lower < model.regret(X) < upper


def test_experts_sample_sets_and_are_compared_with_the_best_set():
    X = sequences.random_diagonals(50, 6, random_state=0)
    model = LossMEG(2, instances="experts").fit(X)
    best = min(X[:, kept].sum() for kept in itertools.combinations(range(6), 4))
    assert model.regret(X) == pytest.approx(model.cumulative_loss_ - best)
    assert sorted(model.sample_components().sum(axis=0)) == [0, 0, 0, 0, 1, 1]


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (LossMEG(1), [[1, 0], [1, 1]], "squared norm of at most 1, but row 1 has 2"),
        (GainMEG(1, instances="experts"), [[1, 0], [3, 0]], "largest loss of at most 1"),
        (GainMEG(1, instances="experts"), [[1, 0], [-1, 0]], "negative loss"),
        (
            OnlineGD(1, instances="matrices"),
            [np.eye(2), [[0, 1], [1, 0]]],
            "positive semi-definite",
        ),
        (OnlineGD(1, horizon=5, budget=5), np.eye(2), "only one of"),
        (FollowThePerturbedLeader(1), np.eye(2, 2001), "2,000 columns. OnlinePCA"),
        (GainMEG(1), sequences.random_axes(2001, 2001, 1), "2,000 rows or columns. OnlinePCA"),
    ],
)
def test_refusals(model, X, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X)


@pytest.mark.parametrize("method", [LossMEG, GainMEG])
def test_the_bound_still_holds_once_the_budget_is_overspent(method):
    X = sequences.random_axes(300, 4, 2, random_state=0)
    model = method(2, budget=1).fit(X)
    assert model.regret(X) <= model.theoretical_bound_
