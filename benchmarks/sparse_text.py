"""Ten components of 20 words each on bbc_news, beside SparsePCA, NMF, LDA and correspondence.

Every method is fitted on 70% of the articles and judged on the rest. --split N draws another split.
"""

import sys
from typing import Any

import numpy as np
import pandas as pd
from common import coherence, compile_kernels, data_path, timed
from sklearn.decomposition import NMF, LatentDirichletAllocation, SparsePCA
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize

import anypca
from anypca._selection.correspondence import CorrespondenceAnalysis

RANK, WORDS = 10, 20


class Corpus:
    def __init__(self, split: int) -> None:
        articles = pd.read_json(data_path("bbc_news") / "docs.jsonl.gz", lines=True)
        articles = articles.drop_duplicates("text")  # a copy would be its own nearest neighbour
        train, test = train_test_split(articles, test_size=0.3, random_state=split)
        counter = CountVectorizer(
            max_features=5000, stop_words="english", token_pattern=r"(?u)\b[^\W\d_]{2,}\b"
        )
        self.counts = counter.fit_transform(train["text"]), counter.transform(test["text"])
        weigh = TfidfTransformer(sublinear_tf=True).fit(self.counts[0])
        self.tfidf = tuple(weigh.transform(part).toarray() for part in self.counts)
        self.labels, self.words = (train["label"], test["label"]), counter.get_feature_names_out()

    def report(self, name: str, model: Any, data: Any, seconds: float | None = None) -> None:
        """``seconds`` is given for a model that is fitted already."""
        seconds = seconds or timed(model.fit, data[0])[0]
        train, test = (normalize(model.transform(part)) for part in data)
        accuracy = KNeighborsClassifier(15).fit(train, self.labels[0]).score(test, self.labels[1])
        if hasattr(model, "top_features"):
            top = model.top_features(WORDS).groupby("component")["feature"].agg(list).tolist()
        else:
            top = [
                [j for j in np.argsort(-abs(row))[:WORDS] if row[j]] for row in model.components_
            ]
        npmi = coherence(top, np.vstack(self.tfidf))  # over all articles
        print(
            f"{name:48} {np.count_nonzero(model.components_) / RANK:6.0f} words  "
            f"accuracy {accuracy:.3f}  NPMI {npmi:.3f}  {seconds:6.1f} s",
            flush=True,
        )
        if "--words" in sys.argv:
            for row, own in zip(model.components_, top, strict=True):
                print("   ", *("-" * int(row[j] < 0) + self.words[j] for j in own))


def equally_sparse_peer(X: Any) -> tuple[Any, float]:
    """SparsePCA at about 20 words a component, and the time of that one fit, not of the search."""
    alpha, fits = 0.25, []
    for _ in range(5):
        seconds, model = timed(SparsePCA(RANK, alpha=alpha, random_state=0).fit, X)
        excess = max(np.count_nonzero(model.components_), 1) / (RANK * WORDS)
        fits.append((abs(np.log(excess)), model, seconds))
        if abs(excess - 1) < 0.05:
            break
        alpha *= excess**0.4
    return min(fits, key=lambda fit: fit[0])[1:]


def main() -> None:
    corpus = Corpus(int(sys.argv[sys.argv.index("--split") + 1]) if "--split" in sys.argv else 0)
    compile_kernels("poisson", "bernoulli")
    for method in (
        anypca.SparseExponentialPCA,
        anypca.SparseSimpleExponentialPCA,
        anypca.SparseGeneralizedPCA,
    ):
        for penalty, nonnegative in (("l0", True), ("l1", True), ("l0", False), ("l1", False)):
            model = method(
                RANK, n_nonzero=WORDS, nonnegative=nonnegative, penalty=penalty, random_state=0
            )
            name = f"{method.__name__}, {penalty}" + ", nonnegative" * nonnegative
            corpus.report(name, model, corpus.counts)
    model = anypca.SparseLogisticPCA(RANK, n_nonzero=WORDS, random_state=0)
    corpus.report("SparseLogisticPCA, l1", model, [part.sign() for part in corpus.counts])
    corpus.report(
        "ExponentialPCA, exact at alpha=2",
        anypca.ExponentialPCA(RANK, alpha=2.0, solver="exact", rotation="varimax", random_state=0),
        corpus.counts,
    )
    peer, seconds = equally_sparse_peer(corpus.tfidf[0])
    corpus.report(f"SparsePCA of tf-idf, alpha={peer.alpha:.3f}", peer, corpus.tfidf, seconds)
    corpus.report("NMF of tf-idf", NMF(RANK, random_state=0), corpus.tfidf)
    peer = CorrespondenceAnalysis(RANK, random_state=0)
    corpus.report("Correspondence analysis", peer, corpus.counts)
    corpus.report("LDA", LatentDirichletAllocation(RANK, random_state=0), corpus.counts)


if __name__ == "__main__":
    main()
