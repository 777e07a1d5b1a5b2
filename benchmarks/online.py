"""OnlinePCA beside scikit-learn's IncrementalPCA, and over a million rows."""

import tracemalloc
from typing import Any

import numpy as np
import pandas as pd
from common import data_path, load_counts, timed
from sklearn.decomposition import PCA, IncrementalPCA
from sklearn.feature_extraction.text import TfidfTransformer
from threadpoolctl import threadpool_limits

import anypca


def incremental_loss(X: Any, rank: int, block: int) -> float:
    """Each block is charged before it is learned, as ours are."""
    peer, loss = IncrementalPCA(rank), float((X[:block] ** 2).sum())
    peer.partial_fit(X[:block])
    for start in range(block, len(X), block):
        rows = X[start : start + block]
        loss += ((rows - peer.inverse_transform(peer.transform(rows))) ** 2).sum()
        peer.partial_fit(rows)
    return loss


def compare_losses(name: str, X: Any, **parameters: Any) -> None:
    model = anypca.OnlinePCA(5, block_size=20, **parameters).fit(X)
    # Our first blocks are smaller. Feeding the peer's first block alone shows what that is worth.
    first = anypca.OnlinePCA(5, block_size=20, **parameters).fit(X[:20]).cumulative_loss_
    theirs, blind = incremental_loss(X, 5, 20), (X[:20] ** 2).sum()
    print(
        f"{name}: {model.cumulative_loss_ / theirs:.3f} times IncrementalPCA's loss "
        f"({(model.cumulative_loss_ - first) / (theirs - blind):.3f} after the first block)"
    )


def text() -> None:
    X = TfidfTransformer().fit_transform(load_counts("20newsgroups"))
    model = anypca.OnlinePCA(10)
    chunks = [X[start : start + 128] for start in range(0, X.shape[0], 128)]
    ours = X.shape[0] / sum(timed(model.partial_fit, chunk)[0] for chunk in chunks)
    theirs = 0.0
    for n_threads in (1, None):  # on shared cores the peer is often quicker with one
        with threadpool_limits(n_threads):
            seconds = timed(IncrementalPCA(10, batch_size=128).fit, X[:2560])[0]
        theirs = max(theirs, 2560 / seconds)
    captured = (
        model.transform(X).var(axis=0, ddof=1).sum() / PCA(10).fit(X).explained_variance_.sum()
    )
    print(f"text: {ours:,.0f} rows/s, {ours / theirs:.0f} times IncrementalPCA's {theirs:.0f}")
    lower, upper = model.regret_bounds_
    print(
        f"text: {captured:.4f} of the best variance; "
        f"regret {model.regret(X):.0f}, in [{lower:.0f}, {upper:.0f}]"
    )


def independent_rows(n_rows: int, random: np.random.Generator) -> Any:
    """Five directions with variances like 1 / i hold 90% of the total, in 100 columns."""
    strong = 1 / np.arange(1, 6)
    variances = np.pad(0.9 * strong / strong.sum(), (0, 95)) + 0.001
    X = random.normal(size=(n_rows, 100)) * np.sqrt(variances)
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def million_rows() -> None:
    random, model = np.random.default_rng(0), anypca.OnlinePCA(5, block_size=50)
    tracemalloc.start()
    for thousand in range(1, 1001):
        model.partial_fit(independent_rows(1000, random))
        if thousand in (10, 100, 1000):
            basis = model._hedge.leader.sketch.basis
            error = np.abs(basis.T @ basis - np.eye(basis.shape[1])).max()
            peak = tracemalloc.get_traced_memory()[1] / 1e6
            print(f"{thousand * 1000:,} rows: peak {peak:.2f} MB, basis orthonormal to {error:.0e}")


def main() -> None:
    text()
    compare_losses("independent rows", independent_rows(10_000, np.random.default_rng(0)))
    gas = pd.read_csv(data_path("gas_sensor_drift") / "stream.csv.gz").drop(
        columns=["batch", "gas"]
    )
    gas = ((gas - gas.mean()) / gas.std()).to_numpy()
    compare_losses("gas sensors", gas)
    compare_losses("gas sensors, drift=True", gas, drift=True)
    million_rows()


if __name__ == "__main__":
    main()
