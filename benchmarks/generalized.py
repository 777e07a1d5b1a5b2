"""GeneralizedPCA beside PyPI's logisticpca, and its memory on a very wide table."""

import importlib.util
import resource
from typing import Any

import numpy as np
from common import compile_kernels, timed
from scipy import sparse
from scipy.special import expit

import anypca

RANK = 10
PEER_ITERATIONS = 30  # each takes seconds


def deviance(X: Any, intercept: Any, components: Any) -> float:
    """From the parameters alone, in plain float64."""
    signs = 2 * X - 1
    link = intercept + (4 * signs - intercept) @ components.T @ components
    return float(2 * np.logaddexp(0, -signs * link).sum())


def wide() -> None:
    X = sparse.random_array((100, 90_000), density=0.1, rng=0, format="csr").sign()
    seconds, model = timed(anypca.GeneralizedPCA(RANK, random_state=0).fit, X)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000  # kilobytes on Linux
    print(f"100 x 90,000: {model.n_iter_} iterations, {seconds:.1f} s, {megabytes:.0f} MB")


def beside_peer(intercept: float) -> None:
    import logisticpca

    random = np.random.default_rng(0)
    link = intercept + random.normal(size=(5000, RANK)) @ random.normal(0, 0.5, (RANK, 2000))
    X = 1.0 * (random.random(link.shape) < expit(link))
    theirs, peer = timed(logisticpca.LogisticPCA(RANK, m=4, max_iter=PEER_ITERATIONS).fit, X)
    target = deviance(X, peer.mu_, peer.components_)
    print(f"{X.mean():.0%} ones. logisticpca: deviance {target:,.0f} in {theirs:.1f} s")
    seconds, model = timed(anypca.GeneralizedPCA(RANK, random_state=0).fit, X)
    reached = deviance(X, model.intercept_, model.components_)
    print(f"  to our own stop: {reached:,.0f} in {seconds:.1f} s ({theirs / seconds:.0f} times)")
    needed = 1 + int((2 * model.objective_history_ > target).sum())
    seconds, model = timed(model.set_params(max_iter=needed).fit, X)
    reached = deviance(X, model.intercept_, model.components_)
    print(
        f"  {needed} iterations: {reached:,.0f} in {seconds:.1f} s ({theirs / seconds:.0f} times)"
    )


def main() -> None:
    compile_kernels("bernoulli")
    wide()  # first, since the peak of memory never falls
    if importlib.util.find_spec("logisticpca") is None:
        print("PyPI's logisticpca is not installed.")
        return
    for intercept in (0, -3):
        beside_peer(intercept)


if __name__ == "__main__":
    main()
