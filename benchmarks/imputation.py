"""Hide a tenth of the cells of three real tables, and fill them at the defaults, beside peers."""

from typing import Any

import numpy as np
import pandas as pd
from common import data_path, timed
from scipy import special, stats
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer

import anypca

N_DRAWS = 199


def tables() -> dict[str, Any]:
    votes, genotypes = (
        pd.read_csv(data_path(name), index_col=0)
        for name in ("senate_109/votes.csv", "hapmap_chr22/genotypes.csv")
    )
    survey = pd.read_csv(data_path("nhanes_2017/table.csv")).select_dtypes("number")
    found = {
        "Senate": votes,
        "HapMap": genotypes,
        "NHANES": (survey - survey.mean()) / survey.std(),
    }
    return {name: table.to_numpy(float) for name, table in found.items()}


def coverage(tables: list[Any], truth: Any, hidden: Any) -> float:
    """The share of hidden cells within the middle 90% of their draws. Ties are broken at random."""
    draws = [np.asarray(one, float)[hidden] for one in tables]
    values = np.array([truth[hidden], *draws])
    ranks = stats.rankdata(
        values + np.random.default_rng(0).uniform(0, 1e-9, values.shape), axis=0
    )[0]
    return float(np.mean(np.abs(ranks - 0.5 - len(values) / 2) < 0.45 * len(values)))


def report(name: str, truth: Any) -> None:
    hidden = (np.random.default_rng(0).random(truth.shape) < 0.1) & ~np.isnan(truth)
    seen = np.where(hidden, np.nan, truth)

    def error(guess: Any) -> str:
        errors = [((own - truth)[hidden] ** 2).mean() for own in (guess, np.nanmean(seen, axis=0))]
        return f"{errors[0] / errors[1]:.4f}"

    print(f"{name}: squared error over that of column means")
    for rank in sorted({5, 10, 20, min(40, *truth.shape)}):
        models = [anypca.ExponentialPCA(rank, alpha=own, random_state=0) for own in ("auto", 2.0)]
        # The second of two runs, so that no compiling is timed.
        seconds = [min(timed(model.fit, seen)[0] for _ in range(2)) for model in models]
        learnt, ridge = (error(model.reconstruct(seen)) for model in models)
        print(
            f"  rank {rank}: {learnt} with {models[0].n_components_} kept, in {seconds[0]:.2f} s, "
            f"{seconds[0] / seconds[1]:.1f} times the ridge's; the ridge gives {ridge}"
        )
        if rank == 20:
            draws = models[0].impute(seen, n_draws=N_DRAWS, random_state=0)
            print(f"    90% intervals cover {coverage(draws, truth, hidden):.1%}")
    for peer in (IterativeImputer(max_iter=3 if truth.shape[1] > 100 else 10), KNNImputer()):
        seconds, filled = timed(peer.fit_transform, seen)
        print(f"  {peer}: {error(filled)}, in {seconds:.1f} s", flush=True)


def mixed_table() -> None:
    """NHANES as it is saved, where each column gets its own family."""
    table = pd.read_csv(data_path("nhanes_2017/table.csv"))
    numbers = table.select_dtypes("number")
    hidden = (np.random.default_rng(0).random(numbers.shape) < 0.1) & numbers.notna().to_numpy()
    seen = table.assign(**numbers.mask(hidden))
    seconds, model = timed(anypca.ExponentialPCA(20, random_state=0).fit, seen)
    draws = [one[numbers.columns] for one in model.impute(seen, n_draws=N_DRAWS, random_state=0)]
    share = coverage(draws, numbers.to_numpy(float), hidden)
    print(f"NHANES as saved: {model.n_components_} kept in {seconds:.0f} s, covering {share:.1%}")


def pooled_slope(n_repeats: int = 200, n_draws: int = 20) -> None:
    """A predictor with a slope of 0.5 lacks 40% of its values, more where the outcome is high."""
    estimates, covers = [], []
    for seed in range(n_repeats):
        random = np.random.default_rng(seed)
        predictors = random.multivariate_normal(np.zeros(3), 0.3 + 0.7 * np.eye(3), 200)
        outcome = predictors @ [0.5, 0.3, 0] + random.normal(size=200)
        table = np.c_[predictors, outcome]
        table[random.random(200) < special.expit(1.2 * outcome / outcome.std() - 0.5), 0] = np.nan
        model, slopes, variances = anypca.ExponentialPCA(3, random_state=0).fit(table), [], []
        for drawn in model.impute(table, n_draws=n_draws, random_state=seed):
            terms = np.c_[drawn[:, :3], np.ones(200)]
            coefficients, squares = np.linalg.lstsq(terms, outcome)[:2]
            slopes.append(coefficients[0])
            variances.append(squares[0] / 196 * np.linalg.inv(terms.T @ terms)[0, 0])
        between = np.var(slopes, ddof=1) * (1 + 1 / n_draws)  # Rubin's rules
        total = np.mean(variances) + between
        margin = stats.t.ppf(0.975, (n_draws - 1) * (total / between) ** 2) * np.sqrt(total)
        estimates.append(np.mean(slopes))
        covers.append(abs(estimates[-1] - 0.5) < margin)
    print(f"A slope of 0.5 comes out as {np.mean(estimates):.3f}, covered {np.mean(covers):.1%}")


if __name__ == "__main__":
    for name, table in tables().items():
        report(name, table)
    mixed_table()
    pooled_slope()
