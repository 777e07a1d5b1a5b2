"""Factor analysis of the Big Five questionnaire beside R's mirt and psych, and gaps in NHANES.

With Rscript on the path, it also runs mirt (with GPArotation) and missMDA if they are installed.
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
from scipy.special import expit, logsumexp
from scipy.stats import qmc

import anypca

MIRT = """
set.seed(1)
fit <- mirt::mirt(read.csv("table.csv"), 5, "graded", method = "MHRM", verbose = FALSE)
write.csv(mirt::summary(fit, rotate = "oblimin", verbose = FALSE)$rotF, "loadings.csv")
write.csv(mirt::coef(fit, simplify = TRUE)$items, "parameters.csv")
"""
MISSMDA = """
table <- read.csv("table.csv", stringsAsFactors = TRUE, na.strings = "")
filled <- missMDA::imputeFAMD(table, ncp = 5)$completeObs
write.csv(filled, "filled.csv")
"""


def has_r_package(name: str) -> bool:
    words = ["Rscript", "-e", f"library({name})"]
    return (
        bool(shutil.which("Rscript"))
        and not subprocess.run(words, capture_output=True, check=False).returncode
    )


def run_r(script: str, table: pd.DataFrame, *results: str) -> tuple[list[pd.DataFrame], float]:
    """The tables that the script writes, and its CPU time."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(Path(folder, "table.csv"), index=False)
        subprocess.run(["Rscript", "-e", script], cwd=folder, check=True, capture_output=True)
        tables = [pd.read_csv(Path(folder, f"{name}.csv"), index_col=0) for name in results]
    return tables, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])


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


def marginal_log_likelihood(items: pd.DataFrame, slopes: Any, thresholds: Any) -> float:
    """What mirt maximises, for independent standard normal factors, by quasi-Monte Carlo."""
    answers = (items.to_numpy()[:, :, None] == np.arange(1, 7)).reshape(len(items), -1)
    points, parts = qmc.MultivariateNormalQMC(np.zeros(5), seed=0), []
    for _ in range(64):
        above = expit((points.random(2048) @ slopes.T)[:, :, None] - thresholds)
        probabilities = -np.diff(above, prepend=1, append=0).reshape(2048, -1)
        parts.append(logsumexp(answers @ np.log(probabilities).T, axis=1))
    return float((logsumexp(parts, axis=0) - np.log(64 * 2048)).sum())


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
    slopes = model.components_.T @ np.linalg.cholesky(model.factor_correlations_)
    thresholds = model.family_.thresholds - model.intercept_[:, None]
    print(f"Marginal log-likelihood: {marginal_log_likelihood(items, slopes, thresholds):.0f}")
    if has_r_package("mirt"):
        (fresh, parameters), its_seconds = run_r(MIRT, items, "loadings", "parameters")
        agreement("a new run of mirt", loadings, fresh)
        slopes, intercepts = np.hsplit(parameters.to_numpy(), 2)
        print(
            f"mirt reached {marginal_log_likelihood(items, slopes, -intercepts):.0f} in "
            f"{its_seconds:.0f} s of CPU time, {its_seconds / seconds:.0f} times ours"
        )


def questionnaire_gaps(seed: int) -> None:
    items = pd.read_csv(data_path("bfi/answers.csv")).iloc[:, :25]
    seen = items.mask(hidden := hidden_tenth(items, seed))

    def means(rank: int, fitted_on: pd.DataFrame) -> Any:
        return anypca.ExponentialPCA(rank, random_state=0).fit(fitted_on).reconstruct(seen)

    guesses = {f"rank {rank}": means(rank, seen) for rank in (5, 10)}
    guesses["rank 5, from a fit that saw them"] = means(5, items)
    if has_r_package("missMDA"):
        guesses["missMDA"] = run_r(MISSMDA.replace("FAMD", "PCA"), seen, "filled")[0][0].to_numpy()
    for name, guess in guesses.items():
        error = np.sqrt(((guess - items)[hidden] ** 2).stack().mean())
        span = f"from {guess.min():.2f} to {guess.max():.2f}"
        print(f"Hidden answers, seed {seed}, {name}: RMSE {error:.3f}, {span}", flush=True)


def health_survey(seed: int) -> None:
    table = pd.read_csv(data_path("nhanes_2017/table.csv"))
    kinds = pd.read_csv(data_path("nhanes_2017/columns.csv"), index_col="column")["type"]
    seen = table.mask(hidden := hidden_tenth(table, seed))
    guesses = {
        f"rank {rank}": anypca.ExponentialPCA(rank, random_state=0).fit(seen).reconstruct(seen)
        for rank in (5, 8)
    }
    if has_r_package("missMDA"):
        yes_no = {
            name: seen[name].map({0: "no", 1: "yes"}) for name in kinds.index[kinds == "binary"]
        }
        filled = run_r(MISSMDA, seen.assign(**yes_no), "filled")[0][0].set_axis(table.index)
        for name in kinds.index[kinds == "categorical"]:  # it prefixes labels that columns share
            filled[name] = filled[name].str.removeprefix(f"{name}_")
        guesses["missMDA"] = filled
    for name, guess in guesses.items():
        figures = {}
        for kind in ("continuous", "count"):
            own = kinds.index[kinds == kind]
            errors = ((guess[own] - table[own]) / table[own].std())[hidden[own]]
            figures[f"{kind} RMSE over SD"] = np.sqrt((errors**2).stack().mean())
        own = kinds.index[kinds == "categorical"]
        figures["labels' accuracy"] = (guess[own] == table[own]).to_numpy()[hidden[own]].mean()
        listed = ", ".join(f"{measure} {value:.3f}" for measure, value in figures.items())
        print(f"NHANES, seed {seed}, {name}: {listed}", flush=True)


if __name__ == "__main__":
    for seed in range(3):
        health_survey(seed)
        questionnaire_gaps(seed)
    questionnaire()
