"""The sampled solver against the exact one, and against what was planted."""

from functools import cache

import h5py
import numpy as np
import pytest
from anndata.io import sparse_dataset, write_elem
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.linalg import subspace_angles
from scipy.special import gammaln
from sklearn.exceptions import ConvergenceWarning

import anypca
from anypca import ExponentialPCA
from anypca._data.cells import SparseCells
from anypca._factors.plan import sizes
from anypca._factors.sampled import tall
from anypca.families import NegativeBinomial

RANK = 3
LARGE = 1200, 15_000  # a pass draws about a third of these cells


@cache
def planted(shape=LARGE, total=240):
    """Like text: Zipf's law, and rows of very different lengths."""
    random = np.random.default_rng(0)
    scores, loadings = random.normal(size=(shape[0], RANK)), random.normal(0, 0.6, (RANK, shape[1]))
    shares = np.exp(scores @ loadings) / (10 + np.arange(shape[1]))
    means = shares / shares.sum(axis=1, keepdims=True) * random.lognormal(0, 0.8, (shape[0], 1))
    return sparse.csr_array(random.poisson(total * means).astype(float)), scores


def fitted(X, rank=RANK, solver="sampled", fit=None, **parameters):
    return ExponentialPCA(rank, solver=solver, random_state=0, **parameters).fit(X, **fit or {})


def found_share(scores, truth):
    """The least squared canonical correlation."""
    centred = [own - own.mean(axis=0) for own in (scores[:, scores.any(axis=0)], truth)]
    return np.cos(subspace_angles(*centred).max()) ** 2


def ridge_objective(model, X):
    """By brute force, with each row's best intercept."""
    scores, totals = model.transform(X), X.sum(axis=1)
    link = scores @ model.components_ + model.intercept_
    link += np.log(np.maximum(totals, 1e-9) / np.exp(link).sum(axis=1))[:, None]
    ridge = model.alpha / 2 * ((scores**2).sum() + (model.components_**2).sum())
    return np.exp(link).sum() - X.multiply(link).sum() + gammaln(X.data + 1).sum() + ridge


def gain_share(model, X):
    exact = fitted(X, solver="exact", alpha=model.alpha, tol=1e-5)
    null = fitted(X, 1, solver="exact", alpha=1e6, max_iter=3, tol=1)
    null, reached, best = (ridge_objective(own, X) for own in (null, model, exact))
    return (null - reached) / (null - best)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_long_rows_bursts_and_dense_columns_leave_it_near_the_minimum():
    X = planted()[0].tolil()
    random = np.random.default_rng(1)
    X[0], X[:, 5000], X[3, 4000], X[4, -1] = random.poisson(2, LARGE[1]), 3, 500, 2000
    model = fitted(X := X.tocsr(), alpha=2.0)
    assert model.converged_
    assert gain_share(model, X) > 0.97
    assert model.objective_history_[-1] == pytest.approx(ridge_objective(model, X), rel=0.01)


@pytest.mark.parametrize("family", ["poisson", "multinomial", "negative_binomial", "bernoulli"])
def test_the_default_finds_the_planted_rank_and_scores(family):
    X, truth = planted((3000, 6000), 120)
    X = X.sign() if family == "bernoulli" else X
    model = fitted(X, 8, "auto", family=family, size_factor="fit")
    assert (model.solver_, model.n_components_) == ("sampled", RANK)
    assert found_share(model.transform(X), truth) > 0.88


def test_a_higher_bound_does_not_raise_the_planted_rank_of_a_wide_table():
    assert fitted(planted()[0], 8).n_components_ == RANK


@pytest.mark.parametrize(
    ("family", "size_factor"),
    [("auto", None), ("auto", "fit"), ("negative_binomial", "fit"), (NegativeBinomial(5), "fit")],
)
def test_the_explained_deviance_is_the_exact_fits(family, size_factor):
    X = planted((700, 6000), 120)[0]
    X = X.sign() if family == "auto" else X
    sampled, exact = (
        fitted(X, solver=solver, family=family, size_factor=size_factor).explained_deviance_ratio_
        for solver in ("sampled", "exact")
    )
    assert sampled.sum() == pytest.approx(exact.sum(), abs=0.005)


@pytest.mark.parametrize(
    ("shape", "nats_per_loading"), [(LARGE, 0.25), ((700, 6000), 0.005)], ids=["some zeros", "all"]
)
def test_it_agrees_with_the_exact_fit_under_the_learnt_prior(shape, nats_per_loading):
    X = planted(shape)[0]
    sampled, exact = (fitted(X, solver=solver) for solver in ("sampled", "exact"))
    assert found_share(sampled.transform(X), exact.transform(X)) > 0.995
    # The data's own noise costs half a nat for each parameter that they determine.
    excess = sampled.objective_history_[-1] - exact.objective_history_[-1]
    assert abs(excess) < nats_per_loading * exact.components_.size
    shares = [own.explained_deviance_ratio_.sum() for own in (sampled, exact)]
    assert shares[0] == pytest.approx(shares[1], abs=0.001 + nats_per_loading / 20)


def test_noise_keeps_no_component():
    X = sparse.csr_array(np.random.default_rng(0).poisson(0.02, LARGE))
    model = fitted(X, 4)
    assert model.n_components_ == 0
    assert not model.explained_deviance_ratio_.any()


def test_a_seed_gives_one_result_on_any_threads_and_from_dense_input():
    X = planted()[0]
    one, three, dense = fitted(X, n_jobs=1), fitted(X, n_jobs=3), fitted(X.toarray())
    assert_allclose(one.components_, three.components_, atol=1e-9)
    assert_allclose(one.transform(X), three.transform(X), atol=1e-9)
    assert_allclose(one.components_, dense.components_, atol=1e-6)


@pytest.mark.parametrize("alpha", ["auto", 2.0])
def test_a_rows_scores_are_its_own_and_well_within_their_uncertainty(alpha, tmp_path):
    X, model = planted()[0], ExponentialPCA(RANK, alpha=alpha, solver="sampled", random_state=0)
    scores = model.fit_transform(X)
    model.save(tmp_path / "model.anypca")
    chosen = [600, 3, 17]
    assert_allclose(
        anypca.load(tmp_path / "model.anypca").transform(X[chosen]), scores[chosen], atol=1e-6
    )
    errors = scores - model.set_params(solver="exact").transform(X)
    deviations = np.sqrt(np.einsum("nii->ni", model.posterior_covariance(X)))
    assert 0 < np.sqrt(np.mean((errors / deviations) ** 2)) < 0.15


def test_a_numeric_tol_goes_on_to_the_exact_minimum():
    X = planted((200, 300))[0]
    sampled, exact = (fitted(X, solver=own, alpha=2.0, tol=1e-10) for own in ("sampled", "exact"))
    assert sampled.solver_ == "exact"
    assert sampled.objective_history_[-1] == pytest.approx(exact.objective_history_[-1], rel=1e-8)


def test_gaps_weights_offsets_and_covariates_act_as_in_the_exact_fit():
    random, X = np.random.default_rng(0), planted()[0].copy()
    # The rows have no intercepts here, so without the offset a component must carry their lengths.
    known = {"covariates": random.choice(["a", "b"], LARGE[0]), "offset": np.log1p(X.sum(axis=1))}
    X.data[random.random(X.nnz) < 0.05] = np.nan
    fit = {"sample_weight": random.integers(0, 4, LARGE[0]), **known}
    settings = {"size_factor": None, "rotation": "varimax"}
    sampled, exact = (
        fitted(X, solver=solver, fit=fit, **settings).transform(X, **known)
        for solver in ("sampled", "exact")
    )
    assert found_share(sampled, exact) > 0.98
    assert found_share(fitted(X, **settings).transform(X), exact) < 0.5


@pytest.mark.parametrize("alpha", ["auto", 2.0])
def test_further_rows_improve_on_the_first_sample_from_memory_and_disk(
    alpha, monkeypatch, tmp_path
):
    X = planted((6000, 300), 60)[0]
    exact = fitted(X, solver="exact", alpha=alpha)
    monkeypatch.setattr(sizes, "rows_needed", lambda *_: 600)
    with h5py.File(tmp_path / "X.h5", "w") as file:
        write_elem(file, "X", X)
        models = [fitted(own, alpha=alpha) for own in (X, sparse_dataset(file["X"]))]
        assert_allclose(
            models[1].transform(sparse_dataset(file["X"])), models[0].transform(X), atol=1e-4
        )
    monkeypatch.setattr(tall, "_TOLERANCE", 1e9)
    first_alone = fitted(X, alpha=alpha)
    losses = [
        1 - found_share(own.components_.T, exact.components_.T) for own in (models[0], first_alone)
    ]
    assert losses[0] < losses[1] / 4


def test_limits_and_tables_that_it_cannot_take_are_reported():
    X = planted()[0]
    with pytest.warns(ConvergenceWarning, match="max_iter=6"):
        assert fitted(X, max_iter=6).n_iter_ == 6
    with pytest.warns(ConvergenceWarning, match="max_time"):
        assert fitted(X, max_time=0).n_iter_ == 1
    with pytest.warns(UserWarning, match="does not take the gaussian family"):
        assert fitted(X[:50, :20], family="gaussian", alpha=1.0).solver_ == "exact"


def test_a_census_agrees_with_numpy_and_knows_what_is_no_count():
    x = np.random.default_rng(0).poisson(np.linspace(0, 9, 800), (900, 800)).astype(float)
    census = SparseCells(sparse.csr_array(x)).census
    expected = x.sum(axis=1), x.sum(axis=0), x.min(axis=0), x.max(axis=0)
    assert_array_equal(
        np.concatenate(expected), np.concatenate([*census[:2], census.lowest, census.highest])
    )
    for x[-1, -1] in (0.5, -1, np.nan, np.inf):
        assert SparseCells(sparse.csr_array(x)).census is None


def test_a_few_rows_that_count_for_much_get_the_exact_fit():
    X, levels = planted((6000, 300), 60)[0], np.minimum(np.arange(6000), 4) == 4
    with pytest.warns(UserWarning, match="rare level"):
        fitted(X, alpha=2.0, tol=1, fit={"covariates": levels.astype(str)})
    X = sparse.vstack([planted((6000, 300), 3000)[0]] * 2)
    with pytest.warns(UserWarning, match="uneven weights"):
        fitted(X, alpha=2.0, tol=1, fit={"sample_weight": np.r_[5000, np.ones(11999)]})


def test_huge_whole_numbers_without_zeros_fit():
    X = 2**24 + 1 + 2 * np.random.default_rng(0).poisson(9, (100, 100))
    assert fitted(X, family="poisson").n_components_ == 0


@pytest.mark.parametrize("alpha", ["auto", 2.0])
def test_one_cell_in_five_thousand_is_fitted_as_well_as_the_rest(alpha, monkeypatch):
    monkeypatch.setattr(sizes, "rows_needed", lambda *_: 1000)
    random = np.random.default_rng(0)
    link = random.normal(size=(30_000, 2)) @ random.normal(0, 0.4, (2, 150)) - 1
    rare = np.arange(77, len(link), 5000)
    link[rare, :10] += 4
    X = sparse.csr_array(random.poisson(np.exp(link)))
    model = anypca.ExponentialPCA(4, alpha=alpha, solver="sampled", random_state=0).fit(X)
    errors = np.log(model.reconstruct(X[rare])) - link[rare]
    assert np.abs(errors[:, :10]).mean() < 0.3
