"""The trial that gives words a ridge and damping, on planted themes and by brute force."""

import pickle

import dask.array as da
import numpy as np
import planted
import pytest
import zarr
from numpy.testing import assert_allclose
from scipy import sparse, special, stats
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score
from sklearn.preprocessing import normalize

from anypca import ExponentialPCA, Text, load
from anypca._factors.sampled.momentum import Momentum

# Five words to a text, and now and then one of them many times over.
COUNTS, SHARES = planted.themed_counts(8, 700, length=5, concentration=0.02)
COUNTS[::10] *= 1 + 6 * (np.random.default_rng(0).random(COUNTS[::10].shape) < 0.3)
TEXTS = sparse.csr_array(COUNTS)


@pytest.fixture(scope="module")
def model():
    return ExponentialPCA(8, tol=1e-9, random_state=0).fit(TEXTS)


def agreement(scores):
    groups = KMeans(8, n_init=5, random_state=0).fit_predict(normalize(scores))
    return normalized_mutual_info_score(SHARES.argmax(axis=1), groups)


def test_short_texts_get_a_ridge_that_finds_their_themes(model):
    assert "on damped counts" in model.choice_
    assert model.n_components_ == 8
    assert agreement(model.transform(TEXTS)) > 0.6
    assert "ridge" not in ExponentialPCA(2, alpha="learnt", n_init=1).fit(TEXTS).choice_


def test_counts_of_a_true_low_rank_keep_the_learnt_prior_and_noise_has_no_component():
    random = np.random.default_rng(0)
    link = random.normal(size=(500, 3)) @ random.normal(0, 0.6, (3, 150)) - 2.5
    for means, rank in ((np.exp(link), 3), (np.full(link.shape, 0.1), 0)):
        fit = ExponentialPCA(6, random_state=0).fit(random.poisson(means))
        assert "The prior is learnt" in fit.choice_
        assert fit.n_components_ == rank


def test_copies_of_rows_are_no_evidence_for_a_ridge():
    noise = np.random.default_rng(0).poisson(0.03, (600, 300))
    fit = ExponentialPCA(2, random_state=0).fit(np.vstack([noise, noise[:200]]))
    assert "The prior is learnt" in fit.choice_


@pytest.mark.parametrize("kind", ["presence", "no more than 2", "a gap"])
def test_other_matrices_of_short_texts_get_the_ridge(kind):
    X = np.minimum(COUNTS, {"presence": 1.0, "no more than 2": 2.0}.get(kind, np.inf))
    X[0, 0] = np.nan if kind == "a gap" else 0
    fit = ExponentialPCA(8, tol=1e-3, random_state=0).fit(X)
    assert "A ridge of" in fit.choice_
    assert fit.size_factor_ == (None if kind == "presence" else "fit")
    assert agreement(fit.transform(X)) > 0.6


def test_draws_have_the_fitted_means(model):
    gaps = np.random.default_rng(0).random((40, COUNTS.shape[1])) < 0.3
    X = np.where(gaps, np.nan, COUNTS[:40])
    draws = np.array(model.impute(X, n_draws=100, random_state=0))
    assert draws[:, gaps].mean() == pytest.approx(model.reconstruct(X)[gaps].mean(), rel=0.15)


def test_the_fit_is_stationary_in_the_manuals_objective(model):
    logs = np.log2(1 + COUNTS)
    totals = logs.sum(axis=1, keepdims=True)
    damped = logs / ((totals / totals.mean() + 0.3) / 1.3) ** 0.4
    used = COUNTS.any(axis=0)
    damped, means = damped[:, used], damped.mean(axis=0)[used]
    alpha = float(model.choice_.split("A ridge of ")[1].split()[0])
    ridges = alpha * ((means / means.mean() + 0.3) / 1.3) ** 0.7
    scores, loadings = model.transform(TEXTS), model.components_[:, used]
    intercept = model.intercept_[used] - np.log(COUNTS.mean(axis=0)[used] / means)
    fitted = normalize(np.exp(scores @ loadings + intercept), "l1") * damped.sum(axis=1)[:, None]
    assert_allclose((damped - fitted) @ loadings.T, alpha * scores, atol=0.02)
    assert_allclose(scores.T @ (damped - fitted), ridges * loadings, rtol=0.01, atol=0.02)


@pytest.mark.parametrize("solver", ["exact", "sampled"])
def test_a_large_corpus_has_its_deviance_explained_beside_the_columns_totals(solver):
    common_words = np.random.default_rng(0).poisson(1, (len(COUNTS), 5))
    counts = np.tile(np.hstack([COUNTS, common_words]), (1 + 10**6 // COUNTS.size, 1))
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    fit = ExponentialPCA(8, solver=solver, random_state=0).fit(X := sparse.csr_array(counts))
    assert "on damped counts" in fit.choice_
    logs = np.log2(1 + counts)
    totals = logs.sum(axis=1, keepdims=True)
    damped = logs / ((totals / totals.mean() + 0.3) / 1.3) ** 0.4
    baseline = np.broadcast_to(damped.mean(axis=0), damped.shape)
    fitted = fit.reconstruct(X) * baseline / counts.mean(axis=0)
    left, null = (
        special.rel_entr(damped, normalize(means, "l1") * damped.sum(axis=1)[:, None]).sum()
        for means in (fitted, baseline)
    )
    assert fit.explained_deviance_ratio_.sum() == pytest.approx(1 - left / null, abs=0.01)


def test_means_and_likelihoods_are_on_the_scale_of_the_counts_as_given(model):
    means = model.reconstruct(TEXTS)
    assert_allclose(means.sum(axis=1), COUNTS.sum(axis=1), rtol=1e-5)
    common = COUNTS.sum(axis=0) > 40
    assert_allclose(means.sum(axis=0)[common], COUNTS.sum(axis=0)[common], rtol=0.25)
    expected = stats.poisson.logpmf(COUNTS, means).sum(axis=1).mean()
    assert model.score(TEXTS) == pytest.approx(expected, rel=1e-5)
    shapes = normalize(model.inverse_transform(model.transform(TEXTS)), "l1")
    assert_allclose(shapes, normalize(means, "l1"), atol=1e-6)


def test_a_row_is_scored_alone_and_a_saved_model_scores_alike(model, tmp_path):
    scores = model.transform(TEXTS)
    model.save(tmp_path / "model.anypca")
    assert_allclose(load(tmp_path / "model.anypca").transform(COUNTS[:3]), scores[:3], atol=1e-5)


def test_a_stream_goes_on_under_the_chosen_ridge_and_damping(model):
    more = pickle.loads(pickle.dumps(model)).partial_fit(TEXTS[:300])
    assert agreement(more.transform(TEXTS)) > 0.6
    assert_allclose(more.reconstruct(TEXTS[:9]).sum(axis=1), COUNTS[:9].sum(axis=1), rtol=1e-5)


def test_components_that_the_ridge_removes_are_weak():
    fit = ExponentialPCA(120, random_state=0, tol=1e-3).fit(TEXTS)
    assert 8 <= fit.n_components_ < 120
    assert np.linalg.matrix_rank(fit.transform(TEXTS[:200])) == 120


@pytest.mark.parametrize("given", [{"family": "poisson"}, {"text": Text(damped=False)}])
def test_the_user_can_rule_out_the_damping(given):
    assert "on the counts as they are" in ExponentialPCA(2, **given).fit(TEXTS).choice_


def test_the_sampled_solver_reaches_the_same_fit_from_memory_disk_and_dask(model, tmp_path):
    stored = zarr.create_array(tmp_path / "x.zarr", data=COUNTS, chunks=(200, 260))
    first, *others = (
        ExponentialPCA(8, solver="sampled", random_state=0).fit(X)
        for X in (TEXTS, stored, da.from_array(COUNTS, chunks=(250, -1)))
    )
    links = [fit.transform(TEXTS) @ fit.components_ for fit in (model, first, *others)]
    assert np.corrcoef(links[0].ravel(), links[1].ravel())[0, 1] > 0.9
    for fit, link in zip(others, links[2:], strict=True):
        assert fit.choice_ == first.choice_
        assert_allclose(link, links[1], atol=0.02)


def test_steps_that_run_away_are_shortened(monkeypatch):
    expected = ExponentialPCA(3, alpha=2.0, solver="exact", random_state=0).fit(TEXTS).score(TEXTS)
    move = Momentum.move

    def unstable(self, parameters, gradient, rate):
        move(self, parameters, gradient, rate)
        parameters *= 50 if rate > 0.9 else 1

    monkeypatch.setattr(Momentum, "move", unstable)
    fit = ExponentialPCA(3, alpha=2.0, solver="sampled", random_state=0).fit(TEXTS)
    assert fit.score(TEXTS) == pytest.approx(expected, rel=0.03)
