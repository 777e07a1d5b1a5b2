from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize, special
from sklearn.linear_model import LogisticRegression, Ridge
from support import planted_link

from anypca import (
    ConvexSupervisedPCA,
    ExponentialPCA,
    SupervisedExponentialPCA,
    SupervisedMixturePCA,
)
from anypca._methods.supervised.solvers.convex import Dual, ridge_extension, solve_dual
from anypca._numerics.loop import Limits, iterate
from anypca._numerics.quasi_newton import LongMemory

RANDOM = np.random.default_rng(0)
X = planted_link((90, 6), rank=3, spread=1) + RANDOM.normal(size=(90, 6))
CLASSES = (X[:, :3] + RANDOM.normal(0, 3, (90, 3))).argmax(axis=1)
NUMBERS = X[:, 5] - X[:, 4] + RANDOM.normal(size=90)
CENTRED = X - X.mean(axis=0)


def angle(one, other):
    return linalg.subspace_angles(one, other).max()


def test_gaussian_scores_are_the_singular_vectors_of_the_weighted_columns():
    standardised = (NUMBERS - NUMBERS.mean()) / NUMBERS.std()
    scores = np.linalg.svd(np.column_stack([CENTRED, np.sqrt(9) * standardised]))[0][:, :2]
    model = SupervisedExponentialPCA(family="gaussian", alpha=0, label_weight=9).fit(X, NUMBERS)
    assert angle(model.components_.T, CENTRED.T @ scores) < 1e-4
    assert angle(ExponentialPCA(alpha=0).fit(X).components_.T, CENTRED.T @ scores) > 0.05
    terms = np.column_stack([np.ones(90), model.transform(X)])
    assert_allclose(model.predict(X), terms @ np.linalg.lstsq(terms, NUMBERS)[0])
    assert not hasattr(model, "predict_proba")


def test_classes_minimise_the_stated_objective():
    one_hot = np.eye(3)[CLASSES[:30]]
    smoothed = 0.9 * one_hot + 0.1 * one_hot.mean(axis=0)

    def objective(vector):
        scores, loadings, intercepts = np.split(vector, [30, 39])
        link = intercepts + np.outer(scores, loadings)
        divergence = special.rel_entr(smoothed, special.softmax(link[:, 6:], axis=1)).sum()
        return (
            ((X[:30] - link[:, :6]) ** 2 + np.log(2 * np.pi)).sum() / 2
            + 5 * divergence
            + vector[:39] @ vector[:39]
        )

    least = optimize.minimize(objective, np.random.default_rng(0).normal(size=48)).fun
    model = SupervisedExponentialPCA(1, family="gaussian", label_weight=5).fit(X[:30], CLASSES[:30])
    assert model.objective_history_[-1] == pytest.approx(least)


def test_a_tiny_weight_gives_the_unsupervised_fit_with_offsets_and_covariates(counts):
    options = {"offset": planted_link(seed=5) / 5, "covariates": np.arange(60) % 2}
    model = SupervisedExponentialPCA(label_weight=1e-6).fit(counts, CLASSES[:60], **options)
    assert_allclose(
        model.components_, ExponentialPCA(alpha=2.0).fit(counts, **options).components_, atol=1e-3
    )
    assert set(model.predict(counts, **options)) <= {0, 1, 2}


def test_one_atom_per_class_is_logistic_regression():
    expected = LogisticRegression(C=1e12, tol=1e-12, max_iter=5000).fit(X, CLASSES).predict_proba(X)
    model = SupervisedMixturePCA(atoms_per_class=1, alpha=0).fit(X, CLASSES)
    assert_allclose(model.predict_proba(X), expected, atol=1e-4)
    assert_allclose(model.components_ @ model.components_.T, np.eye(2), atol=1e-12)
    assert (
        np.abs(SupervisedExponentialPCA().fit(X, CLASSES).predict_proba(X) - expected).max() > 0.02
    )


@pytest.mark.parametrize("seed", range(3))
def test_two_atoms_separate_xor_among_stronger_noise_and_one_does_not(seed):
    random = np.random.default_rng(seed)
    corners = random.choice([-1, 1], (600, 2))
    rows = np.hstack([corners + random.normal(0, 0.3, (600, 2)), random.normal(0, 3, (600, 6))])
    labels = corners.prod(axis=1)
    one, two = (
        (
            SupervisedMixturePCA(atoms_per_class=size)
            .fit(rows[:300], labels[:300])
            .predict(rows[300:])
            == labels[300:]
        ).mean()
        for size in (1, 2)
    )
    assert one < 0.65
    assert two > 0.97


def features_of(rows):
    centred = rows - rows.mean(axis=0)
    return centred / np.sqrt((centred**2).sum(axis=1).mean())


def test_a_huge_ridge_gives_the_eigenvectors_of_the_kernel_plus_the_labels():
    errors, features = np.eye(3)[CLASSES] - 1 / 3, features_of(X)
    expected = np.linalg.eigh(features @ features.T + errors @ errors.T)[1][:, -2:]
    # The scores are those vectors' regression on X, which is exact when X is wide enough.
    dual, parameters, _ = solve_dual(features, np.eye(3)[CLASSES], 2, 1e8, Limits(100, 1e-12))
    assert angle(dual.relaxed(*map(np.exp, dual.logs(parameters))).vectors, expected) < 1e-5
    assert angle(np.linalg.svd(CENTRED)[0][:, :2], expected) > 0.1
    model = ConvexSupervisedPCA(alpha=1e8).fit(X, CLASSES)
    assert angle(model.transform(X), CENTRED @ np.linalg.lstsq(CENTRED, expected)[0]) < 0.1
    assert_allclose(model.relaxation_eigenvalues_, [1, 1])


@pytest.mark.parametrize("alpha", [1, 0.05])
def test_the_duality_gap_closes_and_starts_agree(alpha):
    features, target = features_of(X[:30]), np.eye(3)[CLASSES[:30]]
    dual, parameters, trace = solve_dual(features, target, 2, alpha, Limits(5000, 1e-11))
    neighbours, classes = map(np.exp, dual.logs(parameters))
    errors = np.hstack([features - neighbours @ features, target - classes])
    entropy = sum(special.xlogy(part, part).sum() for part in (neighbours, classes))
    squares = (
        np.linalg.eigvalsh(errors @ errors.T)[-2:].sum() + (errors[:, 6:].sum(axis=0) ** 2).sum()
    )
    upper = entropy + squares / (2 * alpha)

    # The least over P and Q at this M is minus the loss of two ridge regressions on M's root.
    vectors, weights, _ = dual.relaxed(neighbours, classes)
    scores = vectors * np.sqrt(weights[: vectors.shape[1]])

    def regression(terms, values, atoms):
        def loss(flat):
            links = terms @ flat.reshape(terms.shape[1], -1)
            return (
                special.logsumexp(links @ atoms.T, axis=1).sum()
                - (links * values).sum()
                + alpha * flat @ flat / 2
            )

        return optimize.minimize(loss, np.zeros(terms.shape[1] * values.shape[1])).fun

    lower = -regression(scores, features, features)
    lower -= regression(np.column_stack([scores, np.ones(30)]), target, np.eye(3))
    assert -1e-6 < upper - lower < 0.01 * 2 / (4 * alpha)  # what the smoothing can leave
    other = np.random.default_rng(0).normal(size=len(parameters))
    for smoothing in (1, 0.1, 0.01):
        stepper = LongMemory(replace(dual, smoothing=smoothing), other)
        iterate(stepper, Limits(5000, 1e-11), lambda _: 30)
        other = stepper.point.parameters
    # Rounding decides where a start's smallest probabilities stall, by a few parts in a million.
    assert stepper.value == pytest.approx(trace.value, rel=1e-5)


def test_the_dual_has_its_own_gradient_with_missing_labels():
    target = np.eye(3)[CLASSES[:12]]
    target[::5] = np.nan
    dual = Dual(features_of(X[:12]), target, 2, 0.5, 3.0)
    point, step = np.random.default_rng(0).normal(size=(2, 12 * 15))
    near, far = (
        dual.evaluate(point + sign * 1e-6 * step, curvature=False).value for sign in (-1, 1)
    )
    assert dual.evaluate(point, curvature=False).gradient @ step == pytest.approx(
        (far - near) / 2e-6, rel=1e-6
    )


def test_left_out_scores_are_those_of_refits_without_the_row():
    vectors, singular, _ = np.linalg.svd(CENTRED, full_matrices=False)
    scores = NUMBERS[:, None] - NUMBERS.mean()
    dual, left_out = ridge_extension(singular**2, vectors, scores)
    along = vectors.T @ scores / (vectors.T @ dual)
    refit = Ridge((along[:, 0] - singular**2).mean()).fit(X[1:], scores[1:])
    assert left_out[0] == pytest.approx(refit.predict(X[:1]).ravel())


def test_a_kernel_separates_rings_and_a_loose_relaxation_shows():
    random = np.random.default_rng(0)
    rows = random.normal(size=(400, 2))
    labels = np.linalg.norm(rows, axis=1) > 1.2
    linear, curved = (
        ConvexSupervisedPCA(kernel=one).fit(rows[:100], labels[:100]) for one in ("linear", "rbf")
    )
    assert (linear.predict(rows[100:]) == labels[100:]).mean() < 0.7
    assert (curved.predict(rows[100:]) == labels[100:]).mean() > 0.9
    loose = ConvexSupervisedPCA(alpha=0.05).fit(X[:40], CLASSES[:40]).relaxation_eigenvalues_
    assert len(loose) > 2
    assert loose.sum() == pytest.approx(2)


def test_the_convex_method_refuses_many_rows():
    with pytest.raises(ValueError, match="limit of 1,000 rows"):
        ConvexSupervisedPCA().fit(np.ones((1001, 2)), np.arange(1001) % 2)
