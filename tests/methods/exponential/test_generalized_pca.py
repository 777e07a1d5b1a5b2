import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit, xlogy
from sklearn.decomposition import PCA
from support import FAMILIES, draw, planted_link, with_gaps

from anypca import ExponentialPCA, GeneralizedPCA, families


def saturated(counts, saturation=4):
    return np.where(counts == 0, -saturation, np.log(np.maximum(counts, 1e-300)))


def test_gaussian_data_give_pca():
    X = 5 + planted_link(rank=4)
    model, pca = GeneralizedPCA(3, family="gaussian").fit(X), PCA(3).fit(X)
    assert_allclose(model.components_, pca.components_, atol=1e-6)
    assert_allclose(model.transform(X), pca.transform(X), atol=1e-5)
    assert_allclose(model.explained_deviance_ratio_, pca.explained_variance_ratio_)


def test_scores_are_affine_in_the_saturated_links_and_free_scores_are_not(counts):
    X = with_gaps(counts)
    model = GeneralizedPCA(2, family="poisson", saturation=3).fit(X[:40])
    expected = np.nan_to_num(saturated(X[40:], 3) - model.intercept_) @ model.components_.T
    assert_allclose(model.transform(X[40:]), expected, atol=1e-10)
    assert_allclose(model.components_ @ model.components_.T, np.eye(2), atol=1e-12)
    free = ExponentialPCA(2, size_factor=None).fit_transform(counts)
    terms = np.column_stack([saturated(counts), np.ones(60)])
    assert np.linalg.lstsq(terms, free)[1].min() > 0.1


def test_full_rank_gives_the_saturated_links(counts):
    X = counts[:, :5]
    assert_allclose(np.log(GeneralizedPCA(5).fit(X).reconstruct(X)), saturated(X), atol=1e-8)


def test_free_scores_fit_better(counts):
    free = ExponentialPCA(2, alpha=0, size_factor=None).fit(counts)
    assert free.objective_history_[-1] < GeneralizedPCA(2).fit(counts).objective_history_[-1] - 10


@pytest.mark.parametrize("family", FAMILIES, ids=str)
def test_scipy_cannot_improve_the_fit(family):
    X = with_gaps(draw(family, planted_link((40, 6), spread=0.8)))
    weights, offset = 1 + np.arange(40) % 2, np.linspace(-0.2, 0.2, 40)[:, None]
    with np.errstate(all="ignore"):
        links = np.nan_to_num(family.link(X), nan=np.nan, posinf=4, neginf=-4)
    unit = np.sqrt(getattr(family, "variance", 1))

    def objective(vector):
        basis, intercept = np.linalg.qr(vector[6:].reshape(6, 2))[0], vector[:6]
        link = offset + intercept + np.nan_to_num(links - offset - intercept) @ basis @ basis.T
        return weights @ np.nansum(family.loss(X, link) + family.constant(X), axis=1)

    model = GeneralizedPCA(2, family=family).fit(X, sample_weight=weights, offset=offset)
    ours = np.append(model.intercept_, model.components_.T / unit)
    assert model.objective_history_[-1] == pytest.approx(objective(ours))
    assert minimize(objective, ours).fun > objective(ours) - 1e-5


@pytest.mark.parametrize("size_factor", ["total", "fit"])
def test_a_size_factor_keeps_the_total_out_of_the_scores(counts, size_factor):
    model = GeneralizedPCA(2, size_factor=size_factor).fit(counts + 1)
    assert_allclose(model.transform(7 * (counts + 1)), model.transform(counts + 1), atol=1e-9)
    if size_factor == "fit":
        assert_allclose(model.reconstruct(counts).sum(axis=1), counts.sum(axis=1))


@pytest.mark.parametrize(("n_columns", "spread", "best"), [(12, 1.5, 4), (12, 20, 16)])
def test_cross_validation_agrees_with_fresh_rows(n_columns, spread, best):
    X = draw(families.Bernoulli(), planted_link((2200, n_columns), spread=spread))
    fits = {m: GeneralizedPCA(2, saturation=m).fit(X[:200]) for m in (1, 4, 16)}
    assert max(fits, key=lambda m: fits[m].score(X[200:])) == best
    model = GeneralizedPCA(2, saturation=list(fits), random_state=0).fit(X[:200])
    assert model.saturation_ == best
    assert_allclose(model.components_, fits[best].components_, atol=1e-3)


@pytest.mark.parametrize(
    "name",
    [f"generalizedpca_poisson_{data}_k2" for data in ("bci_common", "mite_common", "mite")]
    + [f"logisticpca_house_votes84{part}_k{k}" for part in ("", "_complete") for k in (1, 2, 3)],
)
def test_matches_the_r_packages(public, name):
    result = json.loads((public / "reference/results" / f"{name}.json").read_text())
    data = name.removeprefix("generalizedpca_poisson_").removeprefix("logisticpca_")[:-3]
    X = pd.read_csv(public / "reference/data" / f"{data}.csv").to_numpy(float)
    model = GeneralizedPCA(int(name[-1]), random_state=0)
    link = model.fit_transform(X) @ model.components_ + model.intercept_
    if "poisson" in name:
        deviance = 2 * np.nansum(xlogy(X, X) - X * link - X + np.exp(link))
    else:
        deviance = -2 * np.nansum(np.log(expit((2 * X - 1) * link)))
    assert deviance == pytest.approx(result["continued"]["deviance"], rel=1e-7)
    assert deviance < result["recomputed"]["deviance"] + 1e-4
