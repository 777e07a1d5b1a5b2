"""A calibrated sample against the tall table that it stands in for."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import subspace_angles

import anypca
from anypca import ExponentialPCA
from anypca._data.cluster import ClusterWorkers
from anypca._data.source import as_source
from anypca._factors.plan import sizes
from anypca._factors.plan.settings import Settings
from anypca._factors.prepared import prepare
from anypca._factors.sampled.stand_in import stand_in

N_ROWS, SIZE = 12_000, 1500
LOADINGS = np.random.default_rng(0).normal(size=(2, 12))
THRESHOLDS = np.array([-2, -0.5, 0.5, 2])


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr(sizes, "rows_to_stand_in", lambda _: SIZE)


def links():
    return np.random.default_rng(1).normal(size=(N_ROWS, 2)) @ LOADINGS


def answers(link):
    return 1.0 + (np.random.default_rng(2).logistic(link)[..., None] > THRESHOLDS).sum(axis=2)


def fitted(X, rank=2, fit=None, **parameters):
    return ExponentialPCA(rank, random_state=0, **parameters).fit(X, **fit or {})


def angle(first, second):
    return subspace_angles(first.T, second.T).max()


def test_the_sample_has_the_tables_moments_and_its_rare_and_heavy_rows():
    X, weights, covariate = answers(links()), np.ones(N_ROWS), links()[:, 0]
    X[::9, 3], X[[5, 7000], 0], weights[100], weights[200:900] = np.nan, 6, 300, 0
    prepared = prepare(as_source(X), weights, Settings(family="ordinal"), covariates=covariate)
    sample = stand_in(prepared, SIZE, np.random.RandomState(0))

    def statistics(values, covariate, weights):
        levels = (values[..., None] == np.arange(1, 7)).reshape(len(values), -1)
        numbers = np.c_[np.delete(values, 3, axis=1), covariate]
        return np.r_[weights @ levels / N_ROWS, np.cov(numbers.T, aweights=weights, ddof=0).ravel()]

    values, kept = sample.table.dense(), sample.link.covariates[:, 1]
    assert len(values) < 1.1 * SIZE
    # By chance alone they would be off by about 0.05.
    assert_allclose(
        statistics(values, kept, sample.weights), statistics(X, covariate, weights), atol=0.003
    )
    assert_array_equal(sample.weights[values[:, 0] == 6], [1, 1])
    assert sample.weights[kept == covariate[100]] == pytest.approx([300])
    assert not np.isin(covariate[200:900], kept).any()


def test_a_gaussian_ridge_fit_has_the_axes_of_pca():
    X = 1e4 + np.random.default_rng(2).normal(links())
    model = fitted(X, family="gaussian", alpha=1.0)
    assert model.solver_ == "sampled"
    assert angle(model.components_, np.linalg.eigh(np.cov(X.T))[1].T[-2:]) < 1e-3


@pytest.mark.parametrize("kind", ["answers", "mixed", "counts"])
def test_it_is_far_nearer_to_the_exact_fit_than_a_plain_sample_is(kind):
    X = answers(links())
    if kind == "mixed":
        X[:, :3], X[:, 3] = X[:, :3] > 3, np.random.default_rng(3).normal(links()[:, 3])
    elif kind == "counts":
        X = np.random.default_rng(3).poisson(np.exp(1 + links() / 3))
    model, exact, plain = fitted(X), fitted(X, tol=1e-6), fitted(X[:SIZE])
    assert (model.solver_, exact.solver_) == ("sampled", "exact")
    errors = [angle(own.components_, exact.components_) for own in (model, plain)]
    assert errors[0] < errors[1] / 2
    assert model.objective_history_[-1] == pytest.approx(exact.objective_history_[-1], rel=2e-3)


def test_a_rare_group_survives():
    link = links()
    link[-40:] = np.tile([5, -5], 6)
    model, exact = (fitted(answers(link), 3, solver=solver) for solver in ("auto", "exact"))
    assert angle(model.components_, exact.components_) < 0.15


def test_a_covariates_rare_level_survives():
    link, groups = links(), np.where(np.arange(N_ROWS) < 8, "a", "b")
    link[:8] += 2
    X, given = answers(link), {"covariates": pd.Series(groups)}
    model, exact = (fitted(X, 2, given, solver=solver) for solver in ("auto", "exact"))
    effects = [np.diff(own.covariate_coefficients_, axis=0) for own in (model, exact)]
    assert_allclose(*effects, atol=0.15)


def test_scores_are_each_rows_own_and_outlast_saving(tmp_path):
    X, model = answers(links()), ExponentialPCA(3, random_state=0)
    scores = model.fit_transform(X)
    assert_array_equal(scores, model.transform(X))
    model.save(tmp_path / "model.anypca")
    assert_allclose(
        anypca.load(tmp_path / "model.anypca").transform(X[7:9]), scores[7:9], atol=1e-5
    )
    assert_allclose(model.set_params(solver="exact").transform(X[:500]), scores[:500], atol=1e-3)


def test_dask_gives_the_fit_in_memory_and_is_sent_no_default_weights(monkeypatch):
    sent, submit = [], ClusterWorkers._submit

    def arrays_in(call):
        for argument in getattr(call, "arguments", ()):
            yield from [argument] if isinstance(argument, np.ndarray) else arrays_in(argument)

    def recorded(workers, calls):
        sent.extend(len(pickle.dumps(array)) for call in calls for array in arrays_in(call))
        return submit(workers, calls)

    monkeypatch.setattr(ClusterWorkers, "_submit", recorded)
    X = np.random.default_rng(2).normal(links())
    remote, local = (fitted(own, family="gaussian") for own in (da.from_array(X, (7000, 12)), X))
    assert_allclose(remote.components_, local.components_, atol=1e-6)
    assert max(sent) < 2 * 8 * SIZE  # the places of the sample's rows
