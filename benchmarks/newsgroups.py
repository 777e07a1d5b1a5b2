"""All of 20newsgroups at rank 20 and the defaults: time, memory and what stopping leaves."""

import resource

import numpy as np
from common import compile_kernels, gflops, load_counts, timed
from scipy.special import gammaln, xlogy
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer

import anypca


def main() -> None:
    X = load_counts("20newsgroups")
    compile_kernels("poisson")
    model = anypca.ExponentialPCA(20, random_state=0)
    seconds, _ = timed(model.fit_transform, X)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000  # kilobytes on Linux
    print(
        f"converged: {model.converged_}, after {model.n_iter_} iterations, "
        f"{seconds:.0f} s and {megabytes:.0f} MB, at {gflops():.0f} GFLOP/s"
    )
    svd = timed(
        TruncatedSVD(20, random_state=0).fit_transform, TfidfTransformer().fit_transform(X)
    )[0]
    print(f"tf-idf + SVD: {svd:.1f} s ({seconds / svd:.0f} times faster)")

    rows, columns, total = X.sum(axis=1), X.sum(axis=0), X.sum()
    intercepts_only = (
        total
        - xlogy(rows, rows).sum()
        - xlogy(columns, columns / total).sum()
        + np.sum(gammaln(X.data + 1.0))
    )
    longer = anypca.ExponentialPCA(20, random_state=0, tol=0, max_iter=5 * model.n_iter_).fit(X)
    gain, best = (intercepts_only - fit.objective_history_[-1] for fit in (model, longer))
    print(f"{gain / best:.2%} of the gain of {longer.n_iter_} iterations")


if __name__ == "__main__":
    main()
