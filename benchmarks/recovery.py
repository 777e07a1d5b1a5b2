"""What the methods recover from planted data, and how often their intervals cover the truth."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import articles, data_path, load_counts, timed
from scipy import linalg, special, stats
from sklearn.decomposition import FastICA
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mean_poisson_deviance
from sklearn.pipeline import make_pipeline

import anypca
from anypca import families

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import planted

SEEDS = range(5)


def coverage(seed: int) -> dict[str, float]:
    family = [families.Poisson(), families.Bernoulli(), families.Gaussian()][seed % 3]
    random = np.random.default_rng(seed)
    link = 0.5 + random.normal(size=(100, 2)) @ random.normal(
        0, 0.8 if seed % 3 == 1 else 0.5, (2, 20)
    )
    X, means = family.sample(link, random), family.mean(link)
    seconds, model = timed(anypca.BayesianExponentialPCA(family=family, random_state=seed).fit, X)
    lower, upper = model.credible_interval(X, 0.9)
    covered = ((lower < means) & (means < upper)).mean()
    return {
        "covered": covered,
        "R-hat": model.r_hat_,
        "size": model.effective_sample_size_,
        "seconds": seconds,
    }


def supervised(seed: int) -> dict[str, float]:
    X, y = planted.weak_direction(seed, 1300)
    models: dict[str, Any] = {
        kind.__name__: make_pipeline(kind(2), LogisticRegression())
        for kind in (anypca.PCA, anypca.ExponentialPCA, anypca.SemiparametricPCA)
    }
    for kind in (
        anypca.SupervisedExponentialPCA,
        anypca.SupervisedMixturePCA,
        anypca.ConvexSupervisedPCA,
    ):
        models[kind.__name__] = models[f"{kind.__name__}, shuffled"] = kind(2)
    shuffled, accuracies = np.random.default_rng(seed).permutation(y), {}
    for name, model in models.items():
        labels = shuffled if "shuffled" in name else y
        accuracies[name] = (
            model.fit(X[:300], labels[:300]).predict(X[300:]) == labels[300:]
        ).mean()
    return accuracies


def curved(seed: int) -> dict[str, float]:
    gradient, means = planted.bumps(seed)
    (X, again), results = np.random.default_rng(seed).poisson(means, (2, *means.shape)), {}
    for kind in (anypca.KernelExponentialPCA, anypca.ExponentialPCA):
        model = kind(1, size_factor=None, random_state=0).fit(X[:300])
        fitted, scores = model.reconstruct(X[300:]), model.transform(X[300:])[:, 0]
        results[f"{kind.__name__} deviance"] = mean_poisson_deviance(
            again[300:].ravel(), fitted.ravel()
        )
        results[f"{kind.__name__} rank correlation"] = abs(
            stats.spearmanr(scores, gradient[300:]).statistic
        )
    return results


def canonical(seed: int) -> dict[str, float]:
    views = planted.two_views(seed)
    logs = [np.log1p(view) - np.log1p(view).mean(axis=0) for view in views]
    found = {
        "ExponentialCCA": anypca.ExponentialCCA(size_factor=None).fit(*views).correlations_,
        "with a size factor": anypca.ExponentialCCA().fit(*views).correlations_,
        "CCA of log counts": np.cos(linalg.subspace_angles(*logs))[::-1],
    }
    return {f"{name} {pair + 1}": own[pair] for name, own in found.items() for pair in (0, 1)}


def independent(seed: int) -> dict[str, float]:
    X, mixing = planted.mixed_sources(seed)
    lognormal = anypca.PoissonLognormalPCA(3, size_factor=None, random_state=0)
    turn = FastICA(3, random_state=0).fit(lognormal.fit_transform(X)).mixing_.T
    found = {
        "ExponentialICA": anypca.ExponentialICA(3, size_factor=None).fit(X).components_,
        "FastICA of lognormal scores": turn @ lognormal.components_,
        "PoissonLognormalPCA": lognormal.components_,
    }
    return {name: planted.amari_error(own, mixing) for name, own in found.items()}


def mixing() -> None:
    """Of the sampler's chains at its defaults, on real counts of 150 x 40."""
    tables = {name: load_counts(name) for name in ("pbmc_facs", "20newsgroups")}
    tables["bbc_news"] = CountVectorizer(stop_words="english").fit_transform(articles()).tocsr()
    for name, counts in tables.items():
        counts = counts[:, np.argsort(-np.ravel(counts.sum(axis=0)))[:40]].toarray()
        X = np.random.default_rng(1).choice(counts[counts.any(axis=1)], 150, replace=False)
        for rank in (2, 5):
            seconds, model = timed(anypca.BayesianExponentialPCA(rank, random_state=0).fit, X)
            print(
                f"{name}, rank {rank}: R-hat {model.r_hat_:.3f}, sample size "
                f"{model.effective_sample_size_:.0f}, {model.n_iter_} draws, {seconds:.0f} s",
                flush=True,
            )


def covered_gaps(name: str, table: pd.DataFrame, n_draws: int = 199) -> None:
    """The share of hidden cells within the middle 90% of their draws. Ties are broken at random."""
    numbers, random = table.select_dtypes("number"), np.random.default_rng(0)
    hidden = (random.random(numbers.shape) < 0.1) & numbers.notna().to_numpy()
    seen = table.assign(**numbers.mask(hidden))
    model = anypca.ExponentialPCA(20, random_state=0).fit(seen)
    tables = [table, *model.impute(seen, n_draws=n_draws, random_state=0)]
    values = np.array([own[numbers.columns].to_numpy(float)[hidden] for own in tables])
    ranks = stats.rankdata(values + random.uniform(0, 1e-9, values.shape), axis=0)[0]
    share = np.mean(np.abs(ranks - 0.5 - len(values) / 2) < 0.45 * len(values))
    print(f"{name}: the draws' 90% intervals cover {share:.1%}", flush=True)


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


def main() -> None:
    for case in (coverage, supervised, curved, canonical, independent):
        table = pd.DataFrame(map(case, range(6) if case is coverage else SEEDS)).T
        table = table.assign(mean=table.mean(axis=1)).round(3)
        print(f"\n{case.__name__}, by seed\n{table.to_string()}", flush=True)
    mixing()
    for name in ("senate_109/votes.csv", "hapmap_chr22/genotypes.csv"):
        covered_gaps(name, pd.read_csv(data_path(name), index_col=0))
    covered_gaps("NHANES", pd.read_csv(data_path("nhanes_2017/table.csv")))
    pooled_slope()


if __name__ == "__main__":
    main()
