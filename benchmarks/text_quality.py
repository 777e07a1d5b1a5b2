"""Nearest-neighbour accuracy of the scores on 20newsgroups.

With --alpha it compares ridges on a split of the training posts, and never reads the test posts.
"""

import sys
from typing import Any

import numpy as np
from common import data_path, load_counts, timed
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

import anypca


def main() -> None:
    X = load_counts("20newsgroups")
    labels, split = (
        np.loadtxt(data_path("20newsgroups") / name, dtype=str)
        for name in ("labels.txt", "split.txt")
    )
    posts_per_term = (X[split == "train"] > 0).sum(axis=0)
    X = X[:, np.argsort(-posts_per_term, kind="stable")[:5000]]
    train, test = (
        np.flatnonzero((split == part) & (X.sum(axis=1) > 0)) for part in ("train", "test")
    )

    def report(name: str, *steps: Any) -> None:
        pipeline = make_pipeline(*steps, Normalizer(), KNeighborsClassifier(15))
        seconds, _ = timed(pipeline.fit, X[train], labels[train])
        accuracy = pipeline.score(X[test], labels[test])
        print(f"{name}: accuracy {accuracy:.3f}, fitted in {seconds:.1f} s")

    if "--alpha" in sys.argv:
        train, test = train[:8500], train[8500:]
        for alpha in (0.5, 1, 2, 3, 5):
            report(f"alpha={alpha}", anypca.ExponentialPCA(20, alpha=alpha, random_state=0))
        return
    report("tf-idf + SVD", TfidfTransformer(sublinear_tf=True), TruncatedSVD(20, random_state=0))
    for seed in range(3):
        report(f"ExponentialPCA, seed {seed}", anypca.ExponentialPCA(20, random_state=seed))


if __name__ == "__main__":
    main()
