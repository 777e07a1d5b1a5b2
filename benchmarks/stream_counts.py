"""One pass of ``partial_fit`` over the shuffled single cells, beside the batch fit."""

from typing import Any

import numpy as np
from common import compile_kernels, load_counts, timed
from scipy import sparse
from scipy.special import xlogy

import anypca


def deviance(counts: np.ndarray, means: np.ndarray) -> float:
    """Multinomial: given each row's total."""
    means = means * (counts.sum(axis=1) / means.sum(axis=1))[:, None]
    return float(2 * xlogy(counts, counts / means).sum())


def one_pass(X: Any) -> anypca.ExponentialPCA:
    model = anypca.ExponentialPCA(10, family="poisson", random_state=0)
    for start in range(0, X.shape[0], 256):
        model.partial_fit(X[start : start + 256])
    return model


def main(seeds: range = range(3)) -> None:
    compile_kernels("poisson")
    counts = load_counts("pbmc_facs")
    for seed in seeds:
        random = np.random.default_rng(seed)
        order = random.permutation(counts.shape[0])
        train, test = counts[order[500:]], counts[order[:500]].toarray()
        known = train.sum(axis=0) > 0  # the batch fit gives the other genes no chance
        seen = random.binomial(test, 0.5)
        splits = {"whole rows": (test, test), "one half from the other": (seen, test - seen)}
        batch = anypca.ExponentialPCA(10, family="poisson", random_state=0)
        (slow, _), (quick, stream) = timed(batch.fit, train), timed(one_pass, train)
        for name, (given, wanted) in splits.items():
            null = deviance(wanted[:, known], np.tile(train.sum(axis=0)[known], (500, 1)))
            gains = [
                null
                - deviance(wanted[:, known], own.reconstruct(sparse.csr_array(given))[:, known])
                for own in (stream, batch)
            ]
            print(f"seed {seed}, {name}: {gains[0] / gains[1]:.1%} of the batch fit's gain")
        print(f"One pass took {quick:.1f} s, and the batch fit {slow:.1f} s.", flush=True)


if __name__ == "__main__":
    main()
