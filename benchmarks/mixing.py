"""Whether the sampler's chains mix at its defaults, on real counts of 150 x 40."""

import numpy as np
import pandas as pd
from common import data_path, load_counts, timed
from sklearn.feature_extraction.text import CountVectorizer

import anypca


def main() -> None:
    articles = pd.read_json(data_path("bbc_news") / "docs.jsonl.gz", lines=True)["text"]
    tables = {name: load_counts(name) for name in ("pbmc_facs", "20newsgroups")}
    tables["bbc_news"] = CountVectorizer(stop_words="english").fit_transform(articles).tocsr()
    for name, counts in tables.items():
        counts = counts[:, np.argsort(-np.ravel(counts.sum(axis=0)))[:40]].toarray()
        X = np.random.default_rng(1).choice(counts[counts.any(axis=1)], 150, replace=False)
        for rank in (2, 5):
            seconds, model = timed(anypca.BayesianExponentialPCA(rank, random_state=0).fit, X)
            print(
                f"{name}, rank {rank}: R-hat {model.r_hat_:.3f}, sample size "
                f"{model.effective_sample_size_:.0f}, {model.n_iter_} draws, {seconds:.0f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
