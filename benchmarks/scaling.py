"""The cost of an exact iteration by family, rank and number of rows, on pbmc_facs."""

from typing import Any

import numpy as np
from common import compile_kernels, load_counts, timed
from scipy import sparse

import anypca

ROUNDS = 3


def per_iteration(X: Any, rank: int = 10, family: Any = "poisson") -> float:
    """The difference of two runs leaves out the set-up."""
    model = anypca.ExponentialPCA(rank, family=family, alpha=2.0, solver="exact", tol=0)
    short, long = (timed(model.set_params(max_iter=n, random_state=0).fit, X)[0] for n in (5, 20))
    return (long - short) / 15


def main() -> None:
    X = load_counts("pbmc_facs")
    negative_binomial = anypca.families.NegativeBinomial(5.0)
    compile_kernels("poisson", "bernoulli", negative_binomial)
    cases = {
        "negative binomial": (X, 10, negative_binomial),
        "negative binomial, dispersion estimated": (X, 10, "negative_binomial"),
        "bernoulli": (X.sign(), 10, "bernoulli"),
        "rank 50": (X, 50),
        "ten times the rows": (sparse.vstack([X] * 10, format="csr"),),
    }
    for name, case in cases.items():
        # Each is timed next to its baseline, since shared cores change speed.
        pairs = np.array([(per_iteration(X), per_iteration(*case)) for _ in range(ROUNDS)])
        base, own = np.median(pairs, axis=0)
        ratio = np.median(pairs[:, 1] / pairs[:, 0])
        print(
            f"{name}: {ratio:.2f} times Poisson at rank 10 "
            f"({own * 1e3:.0f} and {base * 1e3:.0f} ms)"
        )


if __name__ == "__main__":
    main()
