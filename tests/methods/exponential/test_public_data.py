"""Other packages' fits, and real tables with gaps."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.linalg import subspace_angles
from scipy.special import kl_div, xlogy
from sklearn.exceptions import ConvergenceWarning

from anypca import ExponentialPCA, GeneralizedPCA, SimpleExponentialPCA, families

FITS = [
    *(
        f"fastglmpca_poisson_{data}_k2"
        for data in ("bci_common", "bci", "mite_common", "mite", "oaks", "trichoptera")
    ),
    "fastglmpca_poisson_bci_common_k4",
    *(f"glmpca_nb_{data}_k2" for data in ("bci_common", "mite_common", "mite", "oaks")),
    *(
        f"glmpca_poisson_{data}_k2"
        for data in ("bci_common", "bci", "mite_common", "mite", "trichoptera")
    ),
]


@pytest.mark.parametrize("name", FITS)
def test_matches_glmpca_and_fastglmpca(public, name):
    peer = json.loads((public / "reference/results" / f"{name}.json").read_text())
    X = pd.read_csv(public / "reference/data" / f"{peer['data']}.csv").to_numpy()
    loadings, alpha = np.array(peer["loadings"]), peer.get("penalty_used", 0)
    r = peer["nb_theta"] if peer["family"] == "negative_binomial" else None
    family = families.NegativeBinomial(r) if r else "poisson"
    model = ExponentialPCA(loadings.shape[1], family=family, alpha=alpha, random_state=0)
    offset = np.log(X.mean(axis=1))
    with warnings.catch_warnings():
        if peer["status"] == "bound":  # without a ridge, these have no finite minimum
            warnings.simplefilter("ignore", ConvergenceWarning)
        scores = model.fit_transform(X, offset=offset)
    means = np.exp(offset[:, None] + model.intercept_ + scores @ model.components_)
    cells = xlogy(X, X / means) - xlogy(X + r, (X + r) / (means + r)) if r else kl_div(X, means)
    ours = 2 * cells.sum() + alpha * ((scores**2).sum() + (model.components_**2).sum())
    theirs = peer["recomputed"].get("penalised_deviance", peer["recomputed"]["deviance"])
    if peer["status"] == "converged":
        assert ours == pytest.approx(theirs, rel=1e-5)
        assert np.degrees(subspace_angles(model.components_.T, loadings).max()) < 0.2
    else:
        assert ours <= theirs


@pytest.mark.parametrize(
    ("path", "index"),
    [
        ("senate_109/votes.csv", 0),
        ("hapmap_chr22/genotypes.csv", 0),
        ("nhanes_2017/table.csv", None),
    ],
)
def test_imputes_better_than_column_means(public, path, index):
    table = pd.read_csv(public / "data" / path, index_col=index)
    held_out = table.notna() & (np.random.default_rng(0).random(table.shape) < 0.1)
    seen = table.mask(held_out)
    imputed = ExponentialPCA(3, random_state=0).fit(seen).reconstruct(seen)
    imputed = pd.DataFrame(imputed, table.index, table.columns).select_dtypes("number")
    truth = table[held_out][imputed.columns]
    scale = table[imputed.columns].std().clip(lower=0.3)
    ours, means = (
        (((guess - truth) / scale) ** 2).sum().sum()
        for guess in (imputed, seen[imputed.columns].mean())
    )
    assert ours < 0.95 * means


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
def test_a_relevance_prior_converges_beside_huge_counts(public):
    X = pd.read_csv(public / "reference/data/oaks.csv")
    assert SimpleExponentialPCA(5, max_iter=300, random_state=0).fit(X).converged_


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_projection_of_rare_counts_soon_beats_the_intercepts(public):
    X = sparse.load_npz(public / "data/pbmc_facs/counts.npz").tocsr()[:400]
    model, means = GeneralizedPCA(max_iter=30, random_state=0).fit(X), X.toarray().mean(axis=0)
    deviances = [kl_div(X.toarray(), own).sum() for own in (model.reconstruct(X), means)]
    assert deviances[0] < 0.9 * deviances[1]
