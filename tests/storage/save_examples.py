"""Adds a small saved model of each method that has none in the current format. It replaces none.

Beside each go the scores that it gave, which every later release must give again.
"""

import warnings
from pathlib import Path

import numpy as np

import anypca
from anypca._methods.registry import METHODS
from anypca._storage.model_file import FORMAT_VERSION

SAVED = Path(__file__).with_name("saved")
COUNTS = np.arange(300 * 6).reshape(300, 6) ** 2 % 23 % np.arange(2, 14, 2)


def rows_for(name):
    rows = COUNTS[:24] * (1 + np.arange(24)[:, None] % 2 * np.arange(6))
    if name in ("binary", "sparse-logistic"):
        return rows % 3 == 0
    return rows / 200 if hasattr(METHODS.get(name), "regret") else rows


def fitted(name):
    if name == "counts-stream":
        return anypca.ExponentialPCA(family="poisson", random_state=0).partial_fit(COUNTS[:260])
    model, X = METHODS[name](), rows_for(name)
    small = {"random_state": 0, "n_warmup": 6, "n_draws": 4, "n_atoms": 4}
    model.set_params(**{key: value for key, value in small.items() if key in model.get_params()})
    return model.fit(X, X[:, ::-1] if name == "exponential-cca" else ["a", "b"] * 12)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in [*METHODS, "counts-stream"]:
        if not (path := SAVED / f"v{FORMAT_VERSION}" / f"{name}.anypca").exists():
            path.parent.mkdir(exist_ok=True)
            (model := fitted(name)).save(path)
            np.savetxt(path.with_suffix(".txt"), model.transform(rows_for(name)[:3]), "%.8g")
    if not (path := SAVED / f"fit_v{FORMAT_VERSION}.checkpoint").exists():
        anypca.ExponentialPCA(family="poisson", max_iter=3, checkpoint=path).fit(rows_for("pca"))
