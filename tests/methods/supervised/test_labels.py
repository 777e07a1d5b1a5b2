"""What all three supervised methods do with labels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from planted import weak_direction
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from anypca import (
    PCA,
    ConvexSupervisedPCA,
    ExponentialPCA,
    SupervisedExponentialPCA,
    SupervisedMixturePCA,
)

X, Y = weak_direction(1, 1200)
each_method = pytest.mark.parametrize(
    "method", [SupervisedExponentialPCA, SupervisedMixturePCA, ConvexSupervisedPCA]
)


def accuracy(model, labels, wanted=Y[200:]):
    return (model.fit(X[:200], labels).predict(X[200:]) == wanted).mean()


@each_method
def test_it_keeps_a_weak_direction_that_the_unsupervised_fits_drop(method):
    assert accuracy(method(2), Y[:200]) > 0.75
    for unsupervised in (PCA(2), ExponentialPCA(2)):
        assert accuracy(make_pipeline(unsupervised, LogisticRegression()), Y[:200]) < 0.6


@each_method
def test_shuffled_labels_are_at_chance(method):
    labels = np.random.default_rng(0).permutation(Y)
    assert accuracy(method(2), labels[:200], labels[200:]) == pytest.approx(0.5, abs=0.05)


@each_method
def test_some_labels_may_be_missing_and_none_reaches_the_scores(method):
    labels, model = np.where(Y[:200], "yes", "no").astype(object), method(2)
    labels[::4] = None
    assert_allclose(model.fit_transform(X[:200], labels), model.transform(X[:200]), atol=1e-6)
    assert model.classes_.tolist() == ["no", "yes"]
    assert ((model.predict(X[200:]) == "yes") == Y[200:]).mean() > 0.7
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@each_method
@pytest.mark.parametrize(
    ("labels", "message"), [(None, "requires y"), (Y[:7], "7 rows"), ([None] * 50, "label")]
)
def test_unusable_labels_are_refused(method, labels, message):
    with pytest.raises(ValueError, match=message):
        method().fit(X[:50], labels)


@pytest.mark.parametrize("method", [SupervisedMixturePCA, ConvexSupervisedPCA])
def test_numbers_are_sent_to_a_method_that_takes_them(method):
    with pytest.raises(ValueError, match="SupervisedExponentialPCA"):
        method().fit(X[:50], np.linspace(0, 1, 50))


def test_the_scale_of_fractional_weights_leaves_the_predictions_as_they_are():
    weights = np.random.default_rng(0).uniform(0.5, 1.5, 200)
    first, second = (
        SupervisedExponentialPCA(2, random_state=0).fit(X[:200], Y[:200], sample_weight=own)
        for own in (weights, weights / 200)
    )
    assert_allclose(first.predict_proba(X[200:]), second.predict_proba(X[200:]), atol=1e-4)
