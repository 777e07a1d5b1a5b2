"""What all the online learners promise."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from support import unit_rows

import anypca

LEARNERS = [
    anypca.OnlinePCA(3, sketch_size=5),
    anypca.OnlinePCA(3, drift=True),
    anypca.LossMEG(3, learning_rate=0.3),
    anypca.GainMEG(3, learning_rate=0.3),
    anypca.OnlineGD(3, lazy=True),
    anypca.FollowTheLeader(3),
    anypca.FollowThePerturbedLeader(3, random_state=0),
]
X = unit_rows(211, 12)


@pytest.fixture(params=LEARNERS, ids=repr)
def model(request):
    return clone(request.param)


def assert_same(model, other):
    assert model.n_samples_seen_ == other.n_samples_seen_
    assert_allclose(model.components_, other.components_, atol=1e-9)
    assert_allclose(
        [model.cumulative_loss_, *model.regret_bounds_],
        [other.cumulative_loss_, *other.regret_bounds_],
    )


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_chunks_and_looking_between_them_change_nothing(model, size):
    for start in range(0, len(X), size):
        chunk = X[start : start + size].copy()
        model.partial_fit(sparse.csr_array(chunk) if start % 2 else chunk)
        chunk[:] = 0  # the caller reuses its buffer
        assert model.n_samples_seen_ == min(start + size, len(X))
        assert model.sample_components().shape == model.components_.shape == (3, 12)
    assert_same(model, clone(model).fit(X))


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_a_saved_learner_goes_on_as_if_unbroken(model, storage, tmp_path):
    model.partial_fit(storage(X[:150])).save(tmp_path / "model")
    assert_same(anypca.load(tmp_path / "model").partial_fit(X[150:]), clone(model).fit(X))


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200])
def test_a_bad_row_changes_nothing(model, value, storage):
    bad = X[100:].copy()
    bad[70, 4] = value
    model.partial_fit(X[:100])
    with pytest.raises(ValueError, match="row 70, column 4"):
        model.partial_fit(storage(bad))
    assert_same(model.partial_fit(X[100:]), clone(model).fit(X))


@pytest.mark.parametrize("n_rows", [6, 60])
def test_samples_and_parts_average_to_the_mixture(model, n_rows):
    mean = model.fit(X[:n_rows]).mean_projection()
    random = np.random.RandomState(0)
    draws = np.array([model.sample_components(random) for _ in range(2000)])
    probabilities, parts = model.decompose()
    for components in (draws, parts):
        assert_allclose(components @ components.mT - np.eye(3), 0, atol=1e-9)
    assert_allclose((draws.mT @ draws).mean(axis=0), mean, atol=0.04)
    assert_allclose(np.average(parts.mT @ parts, axis=0, weights=probabilities), mean, atol=1e-9)
    assert probabilities.sum() == pytest.approx(1)


def test_a_row_is_charged_by_the_mixture_before_it(model):
    if isinstance(model, anypca.OnlinePCA):
        model.set_params(block_size=1, center=False)
    before, mean = model.fit(X[:50]).cumulative_loss_, model.mean_projection()
    assert model.partial_fit(X[50:51]).cumulative_loss_ - before == pytest.approx(
        1 - X[50] @ mean @ X[50]
    )


def test_mistakes_name_their_cause(model):
    model.fit(X[:20])
    with pytest.raises(ValueError, match="needs all 20 rows"):
        model.regret(X)
    with pytest.raises(TypeError, match=r"no sample_weight.*ExponentialPCA"):
        model.fit(X, sample_weight=np.ones(211))
    with pytest.raises(ValueError, match="n_components cannot change"):
        model.set_params(n_components=2).partial_fit(X)
