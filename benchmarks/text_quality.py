"""Nearest-neighbour accuracy of the scores on 20newsgroups, for the default and for its peers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from common import compile_kernels, newsgroups, text_accuracy, timed
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

import anypca
from anypca._selection.correspondence import CorrespondenceAnalysis

PASSAGE_WORDS = 30


def versions(X: Any) -> Iterator[tuple[str, Any]]:
    yield "counts", X
    yield "log2(1 + count)", X.log1p() / np.log(2)
    shares = np.minimum(1, PASSAGE_WORDS / np.maximum(X.sum(axis=1), 1)).repeat(np.diff(X.indptr))
    thinned = np.random.default_rng(0).binomial(X.data.astype(int), shares)
    yield (
        f"at most about {PASSAGE_WORDS} words a post",
        sparse.csr_array((thinned, X.indices, X.indptr), X.shape, copy=True),
    )


def main() -> None:
    compile_kernels("poisson")
    counts, train, test, labels = newsgroups()
    methods = {
        "tf-idf + SVD": [TfidfTransformer(sublinear_tf=True), TruncatedSVD(20, random_state=0)],
        "correspondence analysis": [CorrespondenceAnalysis(20, random_state=0)],
        "alpha=2, exact": [anypca.ExponentialPCA(20, alpha=2.0, solver="exact", random_state=0)],
        "the default": [anypca.ExponentialPCA(20, random_state=0)],
    }
    for version, X in versions(counts):
        X.eliminate_zeros()
        for name, steps in methods.items():
            pipeline = make_pipeline(*steps, Normalizer(), KNeighborsClassifier(15))
            seconds, _ = timed(pipeline.fit, X[train], labels[train])
            accuracy = pipeline.score(X[test], labels[test])
            print(f"{version}, {name}: {accuracy:.3f}, fitted in {seconds:.1f} s", flush=True)
    for rank in (20, 50):
        for kind in (CorrespondenceAnalysis, anypca.ExponentialPCA):
            for seed in range(3):
                seconds, model = timed(kind(rank, random_state=seed).fit, counts[train])
                scores = (model.transform(counts[rows]) for rows in (train, test))
                accuracy = text_accuracy(*scores, labels[train], labels[test])
                print(f"rank {rank}, {kind.__name__}: {accuracy:.3f}, {seconds:.1f} s", flush=True)


if __name__ == "__main__":
    main()
