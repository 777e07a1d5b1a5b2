"""Factor analysis of the Big Five questionnaire beside R's mirt and psych, and gaps in NHANES.

With Rscript and the packages mirt and GPArotation on the path, it also runs mirt, for minutes.
"""

import resource
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import data_path
from scipy.optimize import linear_sum_assignment

import anypca

MIRT = """
set.seed(1)
fit <- mirt::mirt(read.csv("answers.csv"), 5, "graded", method = "MHRM", verbose = FALSE)
write.csv(mirt::summary(fit, rotate = "oblimin", verbose = FALSE)$rotF, "loadings.csv")
"""


def agreement(name: str, loadings: Any, peer: pd.DataFrame) -> None:
    theirs = peer.to_numpy()
    cosines = (loadings / np.linalg.norm(loadings, axis=0)).T @ (
        theirs / np.linalg.norm(theirs, axis=0)
    )
    ours, matched = linear_sum_assignment(np.abs(cosines), maximize=True)
    congruences = cosines[ours, matched]
    gaps = np.abs(loadings * np.sign(congruences) - theirs[:, matched]).max(axis=1)
    print(
        f"Beside {name}: congruences {np.abs(congruences).round(3)}, largest difference "
        f"{gaps.max():.3f}; over 0.08: {peer.index[gaps > 0.08].tolist()}"
    )


def run_mirt(items: pd.DataFrame) -> tuple[pd.DataFrame, float]:
    """Its last items fix the axes, and it converges poorly if those all measure one trait."""
    anchors = ["O3", "A3", "C4", "E2", "N1"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with tempfile.TemporaryDirectory() as folder:
        items[[*items.columns.drop(anchors), *anchors]].to_csv(
            Path(folder, "answers.csv"), index=False
        )
        subprocess.run(["Rscript", "-e", MIRT], cwd=folder, check=True, capture_output=True)
        loadings = pd.read_csv(Path(folder, "loadings.csv"), index_col=0).loc[items.columns]
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return loadings, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def hidden_tenth(table: pd.DataFrame, seed: int) -> pd.DataFrame:
    return table.notna() & (np.random.default_rng(seed).random(table.shape) < 0.1)


def questionnaire() -> None:
    items = pd.read_csv(data_path("bfi/answers.csv")).iloc[:, :25]
    model = anypca.ExponentialPCA(5, rotation="oblimin", random_state=0).fit(items)  # compiles
    started = time.process_time()
    loadings = model.fit(items).standardized_loadings_.T
    seconds, strongest = time.process_time() - started, np.abs(loadings).argmax(axis=1)
    table = pd.crosstab(items.columns.str[0], strongest).to_numpy()
    n_own = table[linear_sum_assignment(table, maximize=True)].sum()
    print(f"{n_own} of 25 items load most on their own factor, after {seconds:.1f} s of CPU time")
    for name in ("mirt", "psych"):
        stored = pd.read_csv(data_path(f"bfi/{name}_loadings.csv"), index_col=0)
        agreement(f"the stored {name}", loadings, stored)

    hidden = hidden_tenth(items, 0)

    def error(guess: Any) -> str:
        return f"{np.sqrt(((guess - items)[hidden] ** 2).stack().mean()):.3f}"

    seen = items.mask(hidden)
    print(f"RMSE of hidden answers, from a fit that saw them: {error(model.reconstruct(seen))}")
    for rank in (5, 6, 10):
        means = model.set_params(n_components=rank).fit(seen).reconstruct(seen)
        print(
            f"    rank {rank}: {error(means)}, from {means.min():.2f} to {means.max():.2f}; "
            f"as whole answers {error(model.impute(seen))}",
            flush=True,
        )
    if shutil.which("Rscript"):
        fresh, mirt_seconds = run_mirt(items)
        agreement("a new run of mirt", loadings, fresh)
        print(
            f"mirt took {mirt_seconds:.0f} s of CPU time, {mirt_seconds / seconds:.0f} times ours"
        )


def health_survey(seed: int) -> None:
    table = pd.read_csv(data_path("nhanes_2017/table.csv"))
    kinds = pd.read_csv(data_path("nhanes_2017/columns.csv"), index_col="column")["type"]
    seen = table.mask(hidden := hidden_tenth(table, seed))
    guess = anypca.ExponentialPCA(5, random_state=0).fit(seen).reconstruct(seen)
    for kind in ("continuous", "count"):
        own = kinds.index[kinds == kind]
        errors = ((guess[own] - table[own]) / table[own].std())[hidden[own]]
        print(
            f"NHANES, seed {seed}, {kind}: RMSE over SD {np.sqrt((errors**2).stack().mean()):.3f}"
        )
    own = kinds.index[kinds == "categorical"]
    right = (guess[own] == table[own]).to_numpy()[hidden[own]]
    print(f"NHANES, seed {seed}, labels: accuracy {right.mean():.3f}", flush=True)


if __name__ == "__main__":
    for seed in range(3):
        health_survey(seed)
    questionnaire()
