import numpy as np
import pandas as pd
import pytest
from numpy.polynomial.hermite_e import hermegauss
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from support import planted_counts, planted_link, with_gaps

from anypca import ExponentialPCA, PoissonLognormalPCA


def elbos(X, fixed, loadings, means, variances):
    link = fixed + means @ loadings
    cells = X * link - np.exp(link + variances @ loadings**2 / 2) - special.gammaln(X + 1)
    return np.nansum(cells, axis=-1) - (means**2 + variances - np.log(variances) - 1).sum(-1) / 2


def posterior(model, X, **options):
    covariances = model.posterior_covariance(X, **options)
    return model.transform(X, **options), np.diagonal(covariances, 0, 1, 2)


@pytest.mark.parametrize(("name", "best"), [("trichoptera", -1145.436357), ("mite", -4851.721914)])
@pytest.mark.parametrize("by_offset", [True, False])
def test_it_reaches_the_best_known_elbo(public, name, best, by_offset):
    X = pd.read_csv(public / f"reference/data/{name}.csv").to_numpy()
    offset = np.log(X.sum(axis=1, keepdims=True))
    options = {"offset": offset} if by_offset else {}
    model = PoissonLognormalPCA(size_factor=None if by_offset else "total", random_state=0)
    found = posterior(model.fit(X, **options), X, **options)
    assert elbos(X, offset + model.intercept_, model.components_, *found).sum() == pytest.approx(
        best, abs=1e-5
    )
    assert model.objective_history_[-1] == pytest.approx(-best, abs=1e-5)


def test_the_elbo_is_just_under_the_integrated_likelihood_and_the_mode_is_over(counts):
    nodes, weights = hermegauss(150)
    model = PoissonLognormalPCA(1, size_factor=None).fit(counts)
    means = np.exp(model.intercept_ + np.outer(nodes, model.components_))
    logs = stats.poisson.logpmf(counts[:, None], means).sum(axis=2)
    exact = special.logsumexp(logs, b=weights / weights.sum(), axis=1).mean()
    assert exact - 0.05 < model.score(counts) < exact + 0.01  # the rule's own error
    assert (
        ExponentialPCA(1, family="poisson", size_factor=None).fit(counts).score(counts) > exact + 1
    )


def test_the_moment_identities_hold_with_gaps_offsets_and_covariates(counts):
    random = np.random.default_rng(0)
    X, batch = with_gaps(counts), np.arange(60) % 2
    options = {"offset": random.normal(0, 0.2, X.shape), "covariates": batch}
    model = PoissonLognormalPCA().fit(X, **options)
    means, variances = posterior(model, X, **options)
    assert_allclose((means**2 + variances).mean(axis=0), 1, atol=1e-4)
    assert ((means**2).mean(axis=0) < 0.97).all()  # so point estimates would not do
    errors = np.nan_to_num(model.reconstruct(X, **options) - X)
    assert_allclose([errors.sum(axis=0), batch @ errors], 0, atol=1e-2)
    fixed = options["offset"] + model.intercept_ + np.outer(batch, model.covariate_coefficients_)
    expected = elbos(X, fixed, model.components_, means, variances).mean()
    assert model.score(X, **options) == pytest.approx(expected)


def test_a_new_rows_posterior_is_the_best_one(counts):
    model, row = PoissonLognormalPCA(size_factor=None).fit(counts[1:]), counts[:1]
    best = optimize.minimize(
        lambda v: -elbos(row[0], model.intercept_, model.components_, v[:2], np.exp(v[2:])),
        np.zeros(4),
        tol=1e-10,
    ).x
    assert_allclose(np.hstack(posterior(model, row))[0], [*best[:2], *np.exp(best[2:])], atol=1e-5)


def test_bic_and_the_held_out_elbo_choose_the_planted_rank():
    X = np.random.default_rng(0).poisson(np.exp(1 + planted_link((400, 20), rank=3)))
    fits = [
        PoissonLognormalPCA(rank, size_factor=None, n_init=1).fit(X[:200]) for rank in (2, 3, 4)
    ]
    assert np.argmin([fit.bic(X[:200]) for fit in fits]) == 1
    assert np.argmax([fit.score(X[200:]) for fit in fits]) == 1
    size = 20 * (1 + 3) - 3
    assert fits[1].bic(X[:200]) == pytest.approx(
        size * np.log(200) + 2 * fits[1].objective_history_[-1]
    )


def test_varimax_changes_neither_the_means_nor_the_elbo(counts):
    plain, turned = (
        PoissonLognormalPCA(3, rotation=one, n_init=1).fit(counts) for one in (None, "varimax")
    )
    assert np.abs(plain.components_ - turned.components_).max() > 0.05
    assert_allclose(turned.reconstruct(counts), plain.reconstruct(counts), rtol=1e-4)
    assert turned.score(counts) == pytest.approx(plain.score(counts))


def test_a_warm_start_at_another_rank_reaches_the_same_elbo():
    X, model = planted_counts(), PoissonLognormalPCA(1, warm_start=True, random_state=0)
    warm = model.fit(X).set_params(n_components=2).fit(X)
    assert warm.score(X) == pytest.approx(PoissonLognormalPCA(2).fit(X).score(X))
