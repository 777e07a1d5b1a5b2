"""Each path of the link model, now and at another commit: ``paths.py [COMMIT] [PATH...]``.

It shows that a change of design has left the objective, the rank, the fitted means, the time and
the memory as they were. Each fit has a process of its own, and the best of two runs counts.
"""

import os
import pickle
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import data_path, load_counts, planted_counts
from scipy import sparse

import anypca
from anypca import ExponentialPCA

N_COMPARED_ROWS = 200


def table(name: str, file: str) -> pd.DataFrame:
    return pd.read_csv(data_path(name) / file)


def survey() -> pd.DataFrame:
    return table("bfi", "answers.csv").filter(regex="^[ACENO][1-5]$")


def health() -> pd.DataFrame:
    return table("nhanes_2017", "table.csv").iloc[:2000, 1:]


def votes() -> Any:
    return table("senate_109", "votes.csv").select_dtypes("number").to_numpy()


def sensors() -> Any:
    return table("gas_sensor_drift", "stream.csv.gz").select_dtypes("float").to_numpy()[::10]


def cells(n_cells: int, n_genes: int) -> Any:
    counts = load_counts("pbmc_facs")
    genes = np.sort(np.argsort(-counts.sum(axis=0), kind="stable")[:n_genes])
    return counts[:: counts.shape[0] // n_cells][:n_cells][:, genes]


def posts() -> Any:
    counts = load_counts("20newsgroups")[::5]
    return counts[:, np.sort(np.argsort(-counts.sum(axis=0), kind="stable")[:5000])]


def tall() -> Any:
    return sparse.vstack([planted_counts(5000, 1000, 0.1, seed) for seed in range(20)], "csr")


def deep_counts() -> Any:
    """So large that the prior is weak, and the objective nearly flat along changes of axes."""
    random = np.random.default_rng(0)
    return random.poisson(np.exp(5 + random.normal(size=(100, 5)) @ random.normal(0, 0.4, (5, 20))))


def two_views(n_cells: int, n_genes: int) -> tuple[Any, Any]:
    counts = cells(n_cells, n_genes)
    return counts[:, ::2], counts[:, 1::2]


FEW_CELLS, MANY_CELLS = partial(cells, 150, 40), partial(cells, 2000, 1000)
PATHS: dict[str, tuple[Any, Callable[[], Any]]] = {
    "learnt-small": (ExponentialPCA(5), FEW_CELLS),
    "learnt-gaussian": (ExponentialPCA(10, family="gaussian"), sensors),
    "learnt-ordinal": (ExponentialPCA(5, rotation="oblimin"), survey),
    "learnt-mixed": (ExponentialPCA(8), health),
    "learnt-votes": (ExponentialPCA(6), votes),
    "learnt-cells": (ExponentialPCA(20), MANY_CELLS),
    "learnt-dispersed": (ExponentialPCA(8, family="negative_binomial"), partial(cells, 600, 300)),
    "ridge-small": (ExponentialPCA(5, alpha=2), FEW_CELLS),
    "ridge-mixed": (ExponentialPCA(5, alpha=2), health),
    "ridge-cells": (ExponentialPCA(20, alpha=2), MANY_CELLS),
    "sampled-learnt": (ExponentialPCA(20), posts),
    "sampled-ridge": (ExponentialPCA(20, alpha=2, solver="sampled"), posts),
    "sampled-then-exact": (ExponentialPCA(10, tol=1e-3), posts),
    "tall-learnt": (ExponentialPCA(15), tall),
    "tall-ridge": (ExponentialPCA(10, alpha=2), tall),
    "stream-learnt": (ExponentialPCA(10, family="poisson"), MANY_CELLS),
    "stream-ridge": (ExponentialPCA(10, family="poisson", alpha=2), MANY_CELLS),
    "stream-narrow": (ExponentialPCA(5, family="poisson"), partial(cells, 3000, 40)),
    "binary": (anypca.BinaryPCA(3), votes),
    "sparse": (anypca.SparseExponentialPCA(4, n_nonzero=20), partial(cells, 600, 300)),
    "lognormal-small": (anypca.PoissonLognormalPCA(5), FEW_CELLS),
    "lognormal-cells": (anypca.PoissonLognormalPCA(10), MANY_CELLS),
    "lognormal-deep": (anypca.PoissonLognormalPCA(5), deep_counts),
    "ica-deep": (anypca.ExponentialICA(5), deep_counts),
    "ica-cells": (anypca.ExponentialICA(5), partial(cells, 1000, 200)),
    "ica-votes": (anypca.ExponentialICA(3), votes),
    "ica-gaussian": (anypca.ExponentialICA(5, family="gaussian"), sensors),
    "cca-cells": (anypca.ExponentialCCA(3), partial(two_views, 1000, 200)),
    "cca-survey": (anypca.ExponentialCCA(2), lambda: np.hsplit(survey().to_numpy() - 1, [10])),
    "themes": (anypca.ThemeModel(10), posts),
}


def measure(name: str) -> dict[str, Any]:
    model, load = PATHS[name]
    loaded = load()
    X, *y = loaded if isinstance(loaded, tuple | list) else [loaded]
    model.set_params(random_state=0, n_jobs=1)
    started = time.process_time()
    scores = model.partial_fit(X).transform(X) if "stream" in name else model.fit_transform(X, *y)
    seconds, peak = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF)
    with_labels = {"probabilities": True} if isinstance(X, pd.DataFrame) else {}
    return {
        "objective": getattr(model, "objective_history_", [np.nan])[-1],
        "iterations": getattr(model, "n_iter_", 0),
        "rank": int(scores.any(axis=0).sum()),
        "means": np.asarray(model.reconstruct(X[:N_COMPARED_ROWS], **with_labels)),
        "seconds": seconds,
        "megabytes": peak.ru_maxrss / 1000,  # kilobytes on Linux
    }


def measured_under(source: Path, name: str) -> dict[str, Any]:
    environment = os.environ | {"PYTHONPATH": str(source), "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, __file__, "--measure", name]
    runs = [pickle.loads(subprocess.check_output(command, env=environment)) for _ in range(2)]
    return min(runs, key=lambda run: run["seconds"])  # the first may have compiled


def comparison(name: str, then: dict[str, Any], now: dict[str, Any]) -> str:
    difference = np.std((now["means"] - then["means"]) / (then["means"].std(axis=0) + 1e-9))
    return (
        f"| {name} | {then['objective']:,.2f} | {now['objective'] - then['objective']:+.2f} "
        f"| {then['rank']}, {now['rank']} | {then['iterations']}, {now['iterations']} "
        f"| {difference:.0e} | {then['seconds']:.1f} | {now['seconds'] / then['seconds']:.2f} "
        f"| {then['megabytes']:.0f} | {now['megabytes'] / then['megabytes']:.2f} |"
    )


def main(commit: str = "HEAD", *names: str) -> None:
    root = Path(__file__).resolve().parents[1]
    print("| Path | Objective | Change | Ranks | Iterations | Means | CPU s | Ratio | MB | Ratio |")
    with tempfile.TemporaryDirectory() as earlier:
        archive = subprocess.check_output(["git", "archive", commit, "src"], cwd=root)
        subprocess.run(["tar", "x", "-C", earlier], input=archive, check=True)
        for name in names or PATHS:
            then, now = (measured_under(Path(folder) / "src", name) for folder in (earlier, root))
            print(comparison(name, then, now), flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1:2] == ["--measure"]:
        sys.stdout.buffer.write(pickle.dumps(measure(sys.argv[2])))
    else:
        main(*sys.argv[1:])
