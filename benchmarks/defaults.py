"""The defaults beside the strongest usual tools, on many real data sets with labels.

Each line is one contest. It is a win or a loss if the gap is over 0.01 and over twice its paired
standard error, and otherwise a tie. Of several peers, the best one on that data counts. Give the
names of some parts, such as "gaps", to run only those.
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from common import (
    compile_kernels,
    correspondence_groups,
    data_path,
    field_files,
    load_counts,
    newsgroups,
    pearson_residuals,
    timed,
)
from scipy import sparse
from sklearn.decomposition import NMF, PCA, TruncatedSVD
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.metrics import normalized_mutual_info_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

import anypca
from anypca._selection.correspondence import CorrespondenceAnalysis

LEAST_GAP = 0.01


class Contest(NamedTuple):
    task: str
    data: str
    peer: str
    ours: float
    theirs: float
    error: float
    times: float  # as long as the peer takes

    @property
    def result(self) -> str:
        gap = self.ours - self.theirs
        return "tie" if abs(gap) <= max(LEAST_GAP, 2 * self.error) else "win" if gap > 0 else "loss"


def contest(
    task: str, data: str, judge: Callable[[Any], Any], ours: Any, peers: dict[str, Any]
) -> Contest:
    """``judge`` gives a result's merit for each row, cell or resample."""
    seconds, result = timed(ours)
    merits, runs = judge(result), {name: timed(peer) for name, peer in peers.items()}
    theirs = {name: judge(own) for name, (_, own) in runs.items()}
    best = max(theirs, key=lambda name: theirs[name].mean())
    error = np.std(1.0 * merits - theirs[best]) / (1 if task == "Themes" else len(merits) ** 0.5)
    return Contest(
        task, data, best, merits.mean(), theirs[best].mean(), error, seconds / runs[best][0]
    )


def neighbours_agree(labels: Any) -> Callable[[Any], Any]:
    voters = KNeighborsClassifier(int(np.clip(len(labels) // 10, 1, 15)))
    folds = StratifiedKFold(
        min(5, pd.Series(labels).value_counts().max()), shuffle=True, random_state=0
    )
    return lambda scores: cross_val_predict(voters, np.asarray(scores), labels, cv=folds) == labels


def default(X: Any, rank: int) -> Callable[[], Any]:
    return lambda: anypca.ExponentialPCA(rank, random_state=0).fit_transform(X)


def pca_of(prepare: Callable[[Any], Any], X: Any, rank: int) -> Callable[[], Any]:
    return lambda: PCA(rank, random_state=0).fit_transform(prepare(X))


def z_scores(table: pd.DataFrame) -> pd.DataFrame:
    numbers = pd.get_dummies(table, dtype=float)
    return (numbers - numbers.mean()) / numbers.std().clip(lower=1e-12)


def labelled_tables(kind: str) -> Iterator[tuple[str, pd.DataFrame, Any]]:
    for path in field_files(kind):
        table = pd.read_csv(path, converters={"label": str})
        yield path.name.partition(".")[0], table, table.pop("label").to_numpy()


def tables() -> Iterator[Contest]:
    for name, table, labels in labelled_tables("measurements"):
        for rank in (2, min(10, table.shape[1])):
            peers = {"Standardised PCA": pca_of(lambda own: z_scores(own).fillna(0), table, rank)}
            yield contest(
                "Tables",
                f"{name}, rank {rank}",
                neighbours_agree(labels),
                default(table, rank),
                peers,
            )


def log_counts(X: Any) -> Any:
    totals = np.maximum(X.sum(axis=1), 1)
    return np.log1p(X.toarray() * (np.median(totals) / totals)[:, None])


def counts() -> Iterator[Contest]:
    sets = [(name, sparse.csr_array(table), own) for name, table, own in labelled_tables("counts")]
    for name in ("pbmc_facs", "kang_pbmc", "cellbench"):
        if (listed := data_path(name) / "cells.csv").exists():
            labels = pd.read_csv(listed)["label"].to_numpy()
        else:
            labels = np.array((data_path(name) / "labels_fine.txt").read_text().splitlines())
        sets.append((name, anypca.DevianceSelector(2000).fit_transform(load_counts(name)), labels))
    for name, X, labels in sets:
        X = X[:, X.sum(axis=0) > 0]
        for rank in (2, min(30, min(X.shape) // 2)):
            peers = {
                "PCA of log counts": pca_of(log_counts, X, rank),
                "PCA of Pearson residuals": pca_of(pearson_residuals, X, rank),
            }
            yield contest(
                "Counts", f"{name}, rank {rank}", neighbours_agree(labels), default(X, rank), peers
            )


def filling(name: str, table: pd.DataFrame) -> Contest:
    """The merit is the share of the squared error of the columns' means that is removed."""
    truth = table.to_numpy(float)
    hidden = (np.random.default_rng(1).random(truth.shape) < 0.1) & ~np.isnan(truth)
    hidden &= (table.mask(hidden).std() > 0).to_numpy()  # any other has no unit for its errors
    seen = table.mask(hidden)
    scaled, spreads = z_scores(seen), seen.std().clip(lower=1e-12).to_numpy()

    def errors(filled: Any) -> Any:
        return (((np.asarray(filled, float) - truth) / spreads) ** 2)[hidden]

    def by(imputer: Any) -> Callable[[], Any]:
        """`impute` gives whole numbers where a column holds only those, so the peers do too."""
        is_whole = ~np.nan_to_num(truth % 1).any(axis=0)

        def filled() -> Any:
            values = imputer.fit_transform(scaled) * spreads + seen.mean().to_numpy()
            return np.where(is_whole, values.round(), values).clip(*seen.agg(["min", "max"]).values)

        return filled

    model, base = (
        anypca.ExponentialPCA(min(20, *table.shape), random_state=0),
        errors(seen.mean()).mean(),
    )
    n_rounds = 10 if table.shape[1] <= 100 else 3  # of which each takes a minute on a wide table
    peers = {
        "IterativeImputer": by(IterativeImputer(max_iter=n_rounds, random_state=0)),
        "KNNImputer": by(KNNImputer()),
    }
    return contest(
        "Gaps",
        name,
        lambda filled: 1 - errors(filled) / base,
        lambda: model.fit(seen).impute(seen),
        peers,
    )


def gaps() -> Iterator[Contest]:
    for name, table, _ in labelled_tables("measurements"):
        if 1 < (numbers := table.select_dtypes("number")).shape[1] <= 60:
            yield filling(name, numbers)
    yield filling("nhanes", pd.read_csv(data_path("nhanes_2017/table.csv")).select_dtypes("number"))
    for name in ("senate_109/votes.csv", "hapmap_chr22/genotypes.csv"):
        yield filling(name.partition("/")[0], pd.read_csv(data_path(name), index_col=0))


def word_counts(texts: list[str]) -> Any:
    return CountVectorizer(stop_words="english", min_df=2, max_df=0.3).fit_transform(texts)


def scores_of(name: str, X: Any, count: Callable[[Any], Any], labels: Any, rank: int) -> Contest:
    tf_idf = make_pipeline(TfidfTransformer(sublinear_tf=True), TruncatedSVD(rank, random_state=0))
    peers = {
        "Tf-idf and SVD": lambda: tf_idf.fit_transform(count(X)),
        "Correspondence analysis": lambda: CorrespondenceAnalysis(
            rank, random_state=0
        ).fit_transform(count(X)),
    }
    judge = neighbours_agree(labels)
    return contest(
        "Text",
        f"{name}, rank {rank}",
        lambda scores: judge(normalize(scores)),
        default(X, rank),
        peers,
    )


def themes_of(name: str, texts: list[str], labels: Any) -> Contest:
    n_themes = len(set(labels))
    resamples = np.random.default_rng(0).integers(len(labels), size=(30, len(labels)))
    nmf = make_pipeline(TfidfTransformer(sublinear_tf=True), NMF(n_themes, random_state=0))
    peers = {
        "Tf-idf and NMF": lambda: nmf.fit_transform(word_counts(texts)).argmax(axis=1),
        "k-means on correspondence analysis": lambda: correspondence_groups(
            word_counts(texts), n_themes, 0
        ),
    }

    def agreements(groups: Any) -> Any:
        return np.array(
            [normalized_mutual_info_score(labels[own], groups[own]) for own in resamples]
        )

    model = anypca.ThemeModel(n_themes, random_state=0)
    return contest(
        "Themes", name, agreements, lambda: np.argmax(model.fit_transform(texts), axis=1), peers
    )


def texts() -> Iterator[Contest]:
    X, train, _, labels = newsgroups()
    for rank in (20, 50):
        yield scores_of("20newsgroups", X[train], lambda own: own, labels[train], rank)
    for path in field_files("texts"):
        corpus, name = pd.read_json(path, lines=True), path.name.partition(".")[0]
        documents, labels = corpus["text"].tolist(), corpus["label"].astype(str).to_numpy()
        for rank in (20, 50):
            yield scores_of(name, documents, word_counts, labels, rank)
        yield themes_of(name, documents, labels)


def main() -> None:
    warnings.simplefilter("ignore")
    compile_kernels("poisson", "negative_binomial")
    found = []
    for part in (tables, counts, gaps, texts):
        for one in part() if part.__name__ in sys.argv[1:] or len(sys.argv) == 1 else ():
            found.append(one._asdict() | {"result": one.result, "lead": one.ours - one.theirs})
            print(
                f"{one.task}, {one.data}: {one.result}, {one.ours:.3f} beside {one.theirs:.3f} "
                f"± {one.error:.3f} ({one.peer}), in {one.times:.1f} times its time",
                flush=True,
            )
    by_task = pd.DataFrame(found).groupby("task", sort=False)
    table = by_task["result"].value_counts().unstack(fill_value=0)
    print(table.assign(lead=by_task["lead"].mean(), times=by_task["times"].median()).round(3))


if __name__ == "__main__":
    main()
