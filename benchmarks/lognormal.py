"""PoissonLognormalPCA beside pyPLNmodels on pbmc_facs, and on the whole sparse matrix."""

import importlib.util
import resource
from typing import Any

import numpy as np
from common import compile_kernels, load_counts, timed
from scipy.special import gammaln

import anypca

RANK = 10
GENES = 2000


def elbo(X: Any, intercept: Any, components: Any, means: Any, variances: Any) -> float:
    """From the parameters alone, in plain float64, with log(row total) as the offset."""
    link = np.log(X.sum(axis=1, keepdims=True)) + intercept + means @ components
    cells = X * link - np.exp(link + variances @ components**2 / 2) - gammaln(X + 1)
    return float(cells.sum() - (means**2 + variances - np.log(variances) - 1).sum() / 2)


def ours(X: Any, **options: Any) -> tuple[float, float, Any]:
    model = anypca.PoissonLognormalPCA(RANK, size_factor="total", random_state=0, **options)
    seconds, means = timed(model.fit_transform, X)
    variances = np.diagonal(model.posterior_covariance(X), 0, 1, 2)
    return seconds, elbo(X.toarray(), model.intercept_, model.components_, means, variances), model


def beside_peer(X: Any) -> None:
    import torch
    from pyPLNmodels import PlnPCA

    torch.manual_seed(0)
    cells = X.toarray().astype(float)
    offsets = np.log(cells.sum(axis=1, keepdims=True)) * np.ones(cells.shape)
    theirs, peer = timed(lambda: PlnPCA(cells, offsets=offsets, rank=RANK).fit())
    parts = peer.coef, peer.components.T, peer.latent_mean, peer.latent_sqrt_variance**2
    target = elbo(cells, *(np.asarray(part.detach(), float) for part in parts))
    print(f"pyPLNmodels at its defaults: ELBO {target:,.0f} in {theirs:.0f} s")
    seconds, reached, model = ours(X)
    print(f"  to our own stop: {reached:,.0f} in {seconds:.1f} s ({theirs / seconds:.0f} times)")
    needed = 1 + int((-model.objective_history_ < target).sum())
    seconds, reached, _ = ours(X, max_iter=needed)
    print(
        f"  {needed} iterations: {reached:,.0f} in {seconds:.1f} s ({theirs / seconds:.0f} times)"
    )


def main() -> None:
    compile_kernels("poisson")
    X = load_counts("pbmc_facs")
    model = anypca.PoissonLognormalPCA(RANK, random_state=0)
    seconds, _ = timed(model.fit_transform, X)  # first, since the peak of memory never falls
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000  # kilobytes on Linux
    print(
        f"All {X.shape[1]:,} genes: {model.n_iter_} iterations, {seconds:.0f} s, {megabytes:.0f} MB"
    )
    if importlib.util.find_spec("pyPLNmodels") is None:
        print("PyPI's pyPLNmodels is not installed.")
        return
    beside_peer(X[:, np.sort(np.argsort(-X.sum(axis=0), kind="stable")[:GENES])])


if __name__ == "__main__":
    main()
