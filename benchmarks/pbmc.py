"""Time to R fastglmpca's log-likelihood on pbmc_facs, beside the peers that run in Python."""

import importlib.util
from typing import Any

import numpy as np
from common import compile_kernels, load_counts, timed
from scipy import sparse
from scipy.special import gammaln
from sklearn.decomposition import PCA

import anypca

# R fastglmpca 0.1-108, 25 iterations on two threads: recorded, not run here.
R_LOG_LIKELIHOOD = -8_465_490
RANK = 10


def log_likelihood(X: Any, offset: Any, intercept: Any, scores: Any, components: Any) -> float:
    """From the factors alone, in plain float64."""
    total = -gammaln(X.data + 1.0).sum()
    for start in range(0, X.shape[0], 256):
        rows = slice(start, start + 256)
        link = offset[rows, None] + intercept + scores[rows].astype(float) @ components
        total += X[rows].multiply(link).sum() - np.exp(link).sum()
    return float(total)


def run_ours(X: Any, **parameters: Any) -> tuple[float, float, int]:
    model = anypca.ExponentialPCA(
        RANK, family="poisson", size_factor="total", alpha=0.03, **parameters
    )
    seconds, scores = timed(model.fit_transform, X)
    reached = log_likelihood(X, np.log(X.sum(axis=1)), model.intercept_, scores, model.components_)
    return seconds, reached, model.n_iter_


def main() -> None:
    X = load_counts("pbmc_facs")
    compile_kernels("poisson")
    for seed in range(3):
        n_iter = next(
            n
            for n in range(18, 200, 2)
            if run_ours(X, max_iter=n, random_state=seed)[1] >= R_LOG_LIKELIHOOD
        )
        seconds, reached, _ = run_ours(X, max_iter=n_iter, random_state=seed)
        print(f"anypca, seed {seed}: {reached:,.0f} after {n_iter} iterations in {seconds:.2f} s")
    whole, reached, n_iter = run_ours(X, random_state=0)
    print(f"anypca, to its own test: {reached:,.0f} after {n_iter} iterations in {whole:.1f} s")

    totals = X.sum(axis=1)
    logged = (sparse.diags_array(np.median(totals) / totals) @ X).log1p()
    pca = timed(PCA(RANK, random_state=0).fit_transform, logged)[0]
    print(f"scikit-learn's PCA of log counts: {pca:.2f} s ({pca / seconds:.2f} of ours)")

    if importlib.util.find_spec("fastglmpca") is None:
        print("PyPI's fastglmpca is not installed.")
        return
    import fastglmpca

    theirs, peer = timed(
        fastglmpca.poisson,
        sparse.csr_matrix(X),
        n_pcs=RANK,
        max_iter=6,
        return_model=True,
        progress_bar=False,
        device="cpu",
    )
    offsets = (np.asarray(part, float) for part in (peer.row_offset, peer.col_offset))
    reached = log_likelihood(X, *offsets, peer.U * peer.d, peer.V.T)
    print(
        f"PyPI's fastglmpca: {reached:,.0f} after 6 iterations in {theirs:.0f} s "
        f"({theirs / seconds:.0f} times ours)"
    )


if __name__ == "__main__":
    main()
