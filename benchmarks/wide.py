"""The methods that work from products with the data, on all of bbc_news, beside a plain SVD."""

import resource
from concurrent.futures import ProcessPoolExecutor
from warnings import simplefilter

import pandas as pd
from common import data_path, timed

import anypca

CASES = [
    anypca.PCA(10),
    anypca.ElasticNetPCA(10),
    anypca.NonnegativeSparsePCA(10, random_state=0),
    anypca.CopulaPCA(10),
    anypca.CopulaPCA(10, n_nonzero=20),
    anypca.EllipticalPCA(10),
    anypca.EllipticalPCA(10, n_nonzero=20),
]


def fit(number: int) -> tuple[float, float, int]:
    """The seconds, the process's peak memory in GB, and the number of terms."""
    simplefilter("ignore")  # that counts have ties
    articles = pd.read_json(data_path("bbc_news") / "docs.jsonl.gz", lines=True)["text"].tolist()
    seconds = timed(CASES[number].fit_transform, articles)[0]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return seconds, peak, CASES[number].n_features_in_


def main() -> None:
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        plain = None
        for model, (seconds, peak, n_terms) in zip(
            CASES, pool.map(fit, range(len(CASES))), strict=True
        ):
            plain = plain or seconds
            print(
                f"{model}: {n_terms:,} terms, {seconds:.1f} s "
                f"({seconds / plain:.1f} times PCA's), {peak:.2f} GB",
                flush=True,
            )


if __name__ == "__main__":
    main()
