"""ThemeModel beside NMF of tf-idf, LDA and k-means on a correspondence analysis, on three splits.

Each method is fitted on 70% of the documents and 5,000 terms. docs/benchmarks.md has the measures.
--words prints the first split's lists. --meaning runs another comparison instead: with a sentence
encoder's embeddings, beside k-means and, if it is installed, BERTopic.
"""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from common import coherence, correspondence_groups, data_path, load_counts, timed
from scipy.optimize import linear_sum_assignment
from scipy.special import rel_entr
from sklearn.base import BaseEstimator
from sklearn.cluster import KMeans
from sklearn.decomposition import NMF, LatentDirichletAllocation
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.metrics import normalized_mutual_info_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import anypca

TERMS, WORDS, SPLITS = 5000, 10, 3
ENCODER, TIMED_TEXTS, SEEDS = "sentence-transformers/all-MiniLM-L6-v2", 256, 3


def bbc_news(split: int) -> tuple[Any, Any, Any, Any]:
    """The training and the held-out counts, the training labels and the terms."""
    articles = pd.read_json(data_path("bbc_news") / "docs.jsonl.gz", lines=True)
    train, test = train_test_split(articles, test_size=0.3, random_state=split)
    counter = CountVectorizer(
        max_features=TERMS, stop_words="english", token_pattern=r"(?u)\b[^\W\d_]{2,}\b"
    )
    counts = counter.fit_transform(train["text"]), counter.transform(test["text"])
    return *counts, train["label"], counter.get_feature_names_out()


def newsgroups(split: int) -> tuple[Any, Any, Any, Any]:
    counts, folder = load_counts("20newsgroups"), data_path("20newsgroups")
    labels, terms = (
        np.array((folder / name).read_text().splitlines())
        for name in ("labels.txt", "features.txt")
    )
    train, test = train_test_split(np.arange(len(labels)), test_size=0.3, random_state=split)
    kept = np.argsort(-counts[train].sum(axis=0), kind="stable")[:TERMS]
    counts = counts[:, kept]
    train, test = (rows[counts[rows].sum(axis=1) > 0] for rows in (train, test))
    return counts[train], counts[test], labels[train], terms[kept]


class CorrespondenceGroups(BaseEstimator):
    """A group's words are those whose share q most exceeds the corpus's p, by q log(q / p)."""

    def __init__(self, n_groups: int, seed: int) -> None:
        self.n_groups, self.seed = n_groups, seed

    def fit(self, X: Any, y: Any = None) -> Self:
        self.members_ = np.eye(self.n_groups)[correspondence_groups(X, self.n_groups, self.seed)]
        holders = ((X > 0).T @ self.members_).T
        own = holders / holders.sum(axis=1, keepdims=True)
        self.components_ = rel_entr(own, holders.sum(axis=0) / holders.sum())
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        return self.fit(X).members_


METHODS: dict[str, Callable[[int, int], Any]] = {
    "ThemeModel": lambda k, seed: make_pipeline(anypca.ThemeModel(k, random_state=seed)),
    "NMF": lambda k, seed: make_pipeline(
        TfidfTransformer(sublinear_tf=True), NMF(k, random_state=seed)
    ),
    "LDA": lambda k, seed: make_pipeline(LatentDirichletAllocation(k, random_state=seed)),
    "Correspondence": lambda k, seed: make_pipeline(CorrespondenceGroups(k, seed)),
}


def top_words(model: Any) -> Any:
    if hasattr(model, "top_features"):
        return model.top_features(WORDS)["feature"].to_numpy().reshape(-1, WORDS)
    return np.argsort(-model.components_, axis=1)[:, :WORDS]


def overlap(one: Any, other: Any) -> float:
    shared = np.array([[len(set(own) & set(theirs)) for theirs in other] for own in one])
    return shared[linear_sum_assignment(shared, maximize=True)].mean() / WORDS


def measured(name: str, n_themes: int, corpus: Any, shows_words: bool) -> dict[str, float]:
    """The mean of two seeds."""
    (train, test, labels, terms), lists, figures = corpus, [], []
    rates = np.ravel((train > 0).mean(axis=0))
    for seed in range(2):
        pipeline = METHODS[name](n_themes, seed)
        seconds, shares = timed(pipeline.fit_transform, train)
        lists.append(top := top_words(pipeline[-1]))
        figures.append(
            {
                "coherence": coherence(top, test),
                "agreement": normalized_mutual_info_score(labels, shares.argmax(axis=1)),
                "commonness": np.median(rates[top]),
                "distinct": len(np.unique(top)) / top.size,
                "seconds": seconds,
            }
        )
    for words in lists[0] if shows_words else ():
        print("   ", *terms[words])
    return pd.DataFrame(figures).mean().to_dict() | {"two seeds": overlap(*lists)}


def of_raw_text(split: int) -> dict[str, dict[str, float]]:
    """What the two commands list, from our own words. The articles' 5,000 terms are ours too."""
    articles = pd.read_json(data_path("bbc_news") / "docs.jsonl.gz", lines=True)
    train, test = train_test_split(articles, test_size=0.3, random_state=split)
    shared, results = {"text": anypca.Text(max_terms=TERMS), "random_state": 0}, {}
    for name, model in {
        "anypca themes": anypca.ThemeModel(10, **shared),
        "anypca fit": anypca.ExponentialPCA(10, rotation="varimax", **shared),
    }.items():
        seconds, scores = timed(model.fit_transform, train["text"])
        words = model.top_features(WORDS)["feature"]
        top, listed = pd.factorize(words)
        counts = CountVectorizer(vocabulary=listed, token_pattern=r"\w+(?:\.\w\b)*").transform(
            test["text"]
        )
        results[name] = {
            "coherence": coherence(top.reshape(-1, WORDS), counts),
            "agreement": normalized_mutual_info_score(train["label"], scores.argmax(axis=1)),
            "commonness": np.median(np.ravel((counts > 0).mean(axis=0))[top]),
            "distinct": len(listed) / len(top),
            "seconds": seconds,
        }
    return results


def cpu_timed(work: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    with threadpool_limits(1):
        started = time.process_time()
        result = work(*arguments, **options)
        return time.process_time() - started, result


def embedded(encoder: Any, texts: list[str]) -> tuple[float, Any]:
    """The encoding's seconds, scaled up from a sample, and the vectors, which are cached."""
    digest = sha256(repr((ENCODER, texts)).encode()).hexdigest()[:16]
    if not (cached := Path(tempfile.gettempdir(), f"anypca-themes-{digest}.npy")).exists():
        np.save(cached, encoder.encode(texts, normalize_embeddings=True))
    seconds, sample = cpu_timed(encoder.encode, texts[:TIMED_TEXTS])
    return seconds * len(texts) / len(sample), np.load(cached)


def groupings(
    texts: list[str], vectors: Any, k: int, seed: int
) -> Iterator[tuple[str, float, Any]]:
    """Each method's name, seconds and groups. BERTopic has one for each way with its outliers."""
    for name, given in {"ThemeModel, words": None, "ThemeModel, embeddings": vectors}.items():
        model = anypca.ThemeModel(k, random_state=seed, n_jobs=1)
        seconds, shares = cpu_timed(model.fit_transform, texts, embeddings=given)
        yield name, seconds, shares.argmax(axis=1)
    yield "k-means", *cpu_timed(KMeans(k, n_init=10, random_state=seed).fit_predict, vectors)
    if not find_spec("bertopic"):
        return
    from bertopic import BERTopic

    # nr_topics counts the outliers as a topic.
    for name, n_topics in {"BERTopic, own number": None, "BERTopic, labels' number": k + 1}.items():
        peer = BERTopic(nr_topics=n_topics)
        peer.umap_model.set_params(random_state=seed, n_jobs=1)
        seconds, (topics, _) = cpu_timed(peer.fit_transform, texts, vectors)
        yield name, seconds, topics
        for way in ("embeddings", "c-tf-idf", "distributions") if -1 in topics else ():
            more, moved = cpu_timed(
                peer.reduce_outliers, texts, topics, strategy=way, embeddings=vectors
            )
            yield name, seconds + more, moved


def with_meaning() -> None:
    if not find_spec("sentence_transformers"):
        print("Skipped: --meaning needs sentence-transformers (pip install 'anypca[embed]').")
        return
    from sentence_transformers import SentenceTransformer

    encoder, folder = SentenceTransformer(ENCODER, device="cpu"), data_path("").parent / "field"
    for place, name in enumerate(("stackoverflow", "banking77", "airline_tweets", "bbc_news")):
        corpus = pd.read_json(folder / "texts" / f"{name}.jsonl.gz", lines=True)
        corpus = corpus[: int(0.7 * len(corpus))]
        texts, labels, k = corpus["text"].tolist(), corpus["label"], corpus["label"].nunique()
        encoding, vectors = embedded(encoder, texts)
        if not place:
            list(groupings(texts, vectors, k, 0))  # compiles
        rows = [
            (method, seed, normalized_mutual_info_score(labels, own), len({*own} - {-1}), seconds)
            for seed in range(SEEDS)
            for method, seconds, own in groupings(texts, vectors, k, seed)
        ]
        table = pd.DataFrame(rows, columns=["method", "seed", "agreement", "themes", "seconds"])
        best = table.loc[table.groupby(["method", "seed"])["agreement"].idxmax()]
        summary = best.drop(columns="seed").groupby("method").agg(["mean", "min", "max"])
        print(f"{name}: {len(texts)} documents, {k} labels, {encoding:.0f} s to encode")
        print(summary.round(3).to_string(), flush=True)


def main() -> None:
    anypca.ThemeModel(10).fit(bbc_news(0)[0])  # compiles
    rows = {}
    for split in range(SPLITS):
        for load, n_themes in ((bbc_news, 10), (newsgroups, 20)):
            corpus, shows_words = load(split), "--words" in sys.argv and not split
            for name in METHODS:
                rows[load.__name__, name, split] = measured(name, n_themes, corpus, shows_words)
        rows |= {("bbc_news", name, split): own for name, own in of_raw_text(split).items()}
    table = pd.DataFrame(rows).T.sort_index()
    print(table.round(3).to_string())
    print(table.groupby(level=[0, 1]).mean().round(3).to_string())


if __name__ == "__main__":
    if "--meaning" in sys.argv:
        with_meaning()
    else:
        main()
