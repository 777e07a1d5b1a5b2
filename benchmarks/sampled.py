"""The defaults beside an exact ridge fit and the usual peers, each in its own process.

With a file's name, it also draws accuracy against time on the text test.
"""

import sys
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from common import (
    EXACT_RIDGE,
    cell_accuracy,
    compile_kernels,
    in_a_process,
    load_counts,
    newsgroups,
    text_accuracy,
    timed,
)
from scipy import sparse
from sklearn.decomposition import NMF, TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.pipeline import make_pipeline

import anypca
from anypca._selection.correspondence import CorrespondenceAnalysis


def model(rank: int, **parameters: Any) -> Any:
    compile_kernels("poisson")
    return anypca.ExponentialPCA(rank, **{"random_state": 0} | parameters)


def text_test(own: Any, spread: int = 1) -> list[float]:
    """The seconds to fit and to score both parts, and the accuracy."""
    X, train, test, labels = newsgroups()
    columns = X.indices * spread + np.random.default_rng(0).integers(spread, size=X.nnz)
    X = sparse.csr_array((X.data, columns, X.indptr), (X.shape[0], X.shape[1] * spread))
    seconds, scores = timed(lambda: (own.fit_transform(X[train]), own.transform(X[test])))
    return [seconds, text_accuracy(*scores, labels[train], labels[test])]


def text(**parameters: Any) -> list[float]:
    return text_test(model(20, **parameters))


def genes(**parameters: Any) -> list[float]:
    X = anypca.DevianceSelector(2000).fit_transform(load_counts("pbmc_facs"))
    seconds, scores = timed(model(30, **parameters).fit_transform, X)
    return [seconds, cell_accuracy(scores)]


def transform(**parameters: Any) -> list[float]:
    fitted = model(20, **parameters).fit(X := load_counts("pbmc_facs"))
    return [min(timed(fitted.transform, X)[0] for _ in range(2))]


def plot(points: dict[str, list[list[float]]], path: str) -> None:
    figure, axes = plt.subplots(figsize=(6.4, 3.8), layout="constrained")
    for name, own in points.items():
        axes.plot(*np.transpose(own), marker="o", label=name)
    axes.set(xscale="log", xlabel="Seconds to fit and score", ylabel="Nearest neighbours' accuracy")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.legend(frameon=False, loc="center right")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)


def main() -> None:
    points = {"Exact, alpha=2": [in_a_process(text, **EXACT_RIDGE)]}
    points["The default"] = [in_a_process(text)]
    for seed in (1, 2):
        print(f"text, seed {seed}:", np.round(text(random_state=seed), 4), flush=True)
    print("text, ten times the columns:", np.round(text_test(model(20), 10), 4), flush=True)
    for name, alpha in (("The default", "auto"), ("alpha=2", 2.0)):
        points[name] = [text(alpha=alpha, max_iter=n) for n in (6, 12, 20)] + points.get(name, [])
    points["alpha=2"].append(text(alpha=2.0))
    for name, peer in (("Tf-idf + SVD", TruncatedSVD), ("Tf-idf + NMF", NMF)):
        steps = TfidfTransformer(sublinear_tf=True), peer(20, random_state=0)
        points[name] = [text_test(make_pipeline(*steps))]
    points["Correspondence analysis"] = [text_test(CorrespondenceAnalysis(20, random_state=0))]
    for name, own in points.items():
        print(name, np.round(own, 4).tolist(), flush=True)
    if len(sys.argv) > 1:
        plot(points, sys.argv[1])
    for case in (genes, transform):
        in_a_process(case, **EXACT_RIDGE)
        in_a_process(case)


if __name__ == "__main__":
    main()
