"""DiscretePCA beside scikit-learn's LDA on bbc_news: time, and perplexity on held-out articles."""

import copy
from typing import Any

import numpy as np
import pandas as pd
from common import data_path, timed
from scipy import sparse
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.feature_extraction.text import CountVectorizer

import anypca


def perplexity(topics: Any, judge: Any, X: Any) -> float:
    """Of half of each article's words, given the other half. The peer scores the rows for both."""
    judge = copy.copy(judge)
    judge.exp_dirichlet_component_ = topics = topics / topics.sum(axis=1, keepdims=True)
    seen = X.copy()
    seen.data = np.random.default_rng(0).binomial(X.data, 0.5)
    hidden, mixes = (X - seen).tocoo(), judge.transform(seen)
    chances = (mixes[hidden.row] * topics.T[hidden.col]).sum(axis=1)
    return float(np.exp(-hidden.data @ np.log(chances) / hidden.data.sum()))


def main() -> None:
    texts = pd.read_json(data_path("bbc_news") / "docs.jsonl.gz", lines=True)["text"]
    texts = texts.drop_duplicates()
    words, cut = CountVectorizer(stop_words="english", min_df=5), 4 * len(texts) // 5
    train = sparse.csr_array(words.fit_transform(texts[:cut]))
    test = sparse.csr_array(words.transform(texts[cut:]))
    anypca.DiscretePCA(max_iter=1).fit(train[:50])  # compiles
    for rank in (5, 10, 20):
        seconds, model = timed(anypca.DiscretePCA(rank, random_state=0).fit, train)
        for options in ({}, {"n_jobs": 2}, {"max_iter": 50}, {"learning_method": "online"}):
            peer = LatentDirichletAllocation(rank, random_state=0, **options)
            theirs, _ = timed(peer.fit, train)
            print(
                f"rank {rank}, LDA {options}: {perplexity(peer.components_, peer, test):,.0f} in "
                f"{theirs:.1f} s; ours {perplexity(model.components_, peer, test):,.0f} in "
                f"{seconds:.2f} s ({theirs / seconds:.1f} times)"
            )


if __name__ == "__main__":
    main()
