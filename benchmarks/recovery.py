"""What the sampler, the supervised methods and the open problems recover from planted data."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import timed
from scipy import linalg, stats
from sklearn.decomposition import FastICA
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


def main() -> None:
    for case in (coverage, supervised, curved, canonical, independent):
        table = pd.DataFrame(map(case, range(6) if case is coverage else SEEDS)).T
        table = table.assign(mean=table.mean(axis=1)).round(3)
        print(f"\n{case.__name__}, by seed\n{table.to_string()}", flush=True)


if __name__ == "__main__":
    main()
