"""Records what a release offers and what it saves: ``python tests/release/record.py FOLDER``.

It uses the public interface alone, so that it runs under any release. It replaces no file.
"""

import inspect
import json
import pickle
import subprocess
import sys
import warnings
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import anypca
from anypca._cli.main import app

COUNTS = np.arange(300 * 6).reshape(300, 6) ** 2 % 23 % np.arange(2, 14, 2)
ROWS = COUNTS[:24] * (1 + np.arange(24)[:, None] % 2 * np.arange(6))
LABELS = ["a", "b"] * 12
TEXTS = ["apple pear plum apple", "hammer nail saw saw", "pear pear plum nail", "saw apple"] * 6
MIXED = pd.DataFrame(
    {
        "height": 170 + 9 * np.sin(np.arange(24)) + ROWS[:, 4] / 3,
        "smokes": np.where(np.arange(24) % 7 == 1, np.nan, ROWS[:, 5] > 8),
        "visits": ROWS[:, 3],
        "region": np.array(["north", "south", "west"])[ROWS[:, 2] % 3],
    }
)
SURVEY = pd.DataFrame(np.minimum(ROWS[:, 1:] // 3, 3)).add_prefix("q")
SURVEY["often"] = np.array(["never", "sometimes", "always"])[np.minimum(ROWS[:, 4] // 6, 2)]
STREAM_FILE = pd.DataFrame(COUNTS, columns=list("abcdef"))
STREAM_FLAGS = {"online": ["--drift"], "counts": ["--family", "poisson"]}
EXPORT = "case;site;size;visits;bus\n;;cm;a year;ticked\n" + "".join(
    f"{100 + n};{n % 2};{170 + row[4]},5;{99 if n == 1 else row[5]};{'x' * int(row[3] > 2)}\n"
    for n, row in enumerate(ROWS)
)
ESTIMATORS = [name for name in anypca.__all__ if hasattr(getattr(anypca, name), "top_features")]


def case(name):
    """The rows of an example, and the other arguments that go with them."""
    if name == "mixed":
        return MIXED, {"covariates": LABELS, "offset": np.arange(24) / 50}
    if name == "survey":
        return SURVEY, {}
    if name in ("text", "ThemeModel"):
        return TEXTS, {}
    if name in ("BinaryPCA", "SparseLogisticPCA"):
        return ROWS % 3 == 0, {}
    return ROWS / 200 if hasattr(getattr(anypca, name, None), "regret") else ROWS, {}


def fitted(name):
    if name == "counts-stream":
        return anypca.ExponentialPCA(family="poisson", random_state=0).partial_fit(COUNTS[:260])
    model, (X, arguments) = getattr(anypca, name, anypca.ExponentialPCA)(), case(name)
    small = {"random_state": 0, "n_warmup": 6, "n_draws": 4, "n_atoms": 4}
    small |= {"rotation": "varimax"} if name == "text" else {}
    small |= {"family": "ordinal", "rotation": "oblimin"} if name == "survey" else {}
    if name == "ThemeModel":
        small |= {"n_components": 2, "text": anypca.Text(phrases=["pear plum"])}
    model.set_params(**{key: value for key, value in small.items() if key in model.get_params()})
    return model.fit(X, X[:, ::-1] if name == "ExponentialCCA" else LABELS, **arguments)


EXAMPLES = [*ESTIMATORS, "counts-stream", "mixed", "survey", "text"]


def results(model, name):
    X, arguments = case(name)
    few = {key: value[:3] for key, value in arguments.items()}
    means = model.reconstruct(
        X[:3], **few, **({"probabilities": True} if name in ("mixed", "survey") else {})
    )
    top = model.top_features(3)
    return {
        "scores": model.transform(X[:3], **few).tolist(),
        "means": np.asarray(means).tolist(),
        "top_loadings": top["loading"].tolist(),
        "top_features": top["feature"].tolist(),
    }


def fitted_attributes(model):
    named = (name for name in dir(model) if name.endswith("_") and not name.startswith("_"))
    return [name for name in named if hasattr(model, name)]


def pipeline():
    steps = anypca.DevianceSelector(5), anypca.ExponentialPCA(random_state=0), LogisticRegression()
    return make_pipeline(*steps).set_output(transform="pandas").fit(ROWS, LABELS)


def other_pickles():
    """What only a pickle can hold."""
    search = anypca.PCA(), COUNTS
    return {
        "pipeline": pipeline(),
        "unfitted": anypca.SparseExponentialPCA(3, family=anypca.families.Binomial(4)),
        "comparison": anypca.compare(COUNTS[:60], ["pca", "log-pca"], n_components=2),
        "rank-selection": anypca.select_rank(*search, [1, 2], random_state=0),
        "tuning": anypca.tune(*search, "n_components", [1, 2], random_state=0),
        "sparsity-path": anypca.SparseExponentialPCA(1).sparsity_path(ROWS, [1, 2]),
    }


def arguments_of(function):
    """As they are written, with a ``:`` before those that must be given by name."""
    return [
        ":" * (one.kind is one.KEYWORD_ONLY) + str(one.replace(annotation=one.empty))
        for one in inspect.signature(function).parameters.values()
    ]


def public_names(owner=anypca, prefix=""):
    """Each public name, with its arguments if it can be called."""
    found = {}
    for name in getattr(owner, "__all__", None) or dir(owner):
        member = getattr(owner, name, None)
        if name.startswith("_") or name.endswith("_request"):
            continue
        if inspect.ismodule(member):
            found |= public_names(member, f"{prefix}{name}.") if owner is anypca else {}
        elif inspect.isclass(owner) or getattr(member, "__module__", "").startswith("anypca"):
            found[prefix + name] = arguments_of(member) if callable(member) else None
            found |= public_names(member, f"{prefix}{name}.") if inspect.isclass(member) else {}
    for field in fields(owner) if is_dataclass(owner) else ():
        found |= {} if field.name.startswith("_") else {prefix + field.name: None}
    return found


def flags():
    """Each command's arguments and options. ``=`` marks one with a value, ``!`` a needed one."""
    group = typer.main.get_command(app)
    return {
        name: [
            spelling + "=" * (not getattr(one, "is_flag", True)) + "!" * one.required
            for one in command.params
            for spelling in (*one.opts, *one.secondary_opts)
        ]
        for name, command in {"anypca": group, **group.commands}.items()
    }


def record(folder):
    folder.mkdir()
    models = {name: fitted(name) for name in EXAMPLES}
    for name, model in models.items():
        model.save(folder / f"{name}.anypca")
    others = other_pickles()
    for name, held in {"models": models, **others}.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(held))
    anypca.ExponentialPCA(
        family="negative_binomial", alpha=2.0, max_iter=3, checkpoint=folder / "fit.checkpoint"
    ).fit(ROWS)
    for name, own in STREAM_FLAGS.items():
        words = ["stream", "-", "-k", "2", *own, "--checkpoint", folder / f"{name}.checkpoint"]
        rows = STREAM_FILE[:270].to_csv(index=False).encode()
        subprocess.run([sys.executable, "-m", "anypca", *words], input=rows, check=True)
    if "--missing=" in flags()["fit"]:
        (folder / "export.csv").write_text(EXPORT)
        words = [
            "fit",
            "export.csv",
            "--batch",
            "site",
            "--missing",
            "99",
            "--set",
            "alpha=0.5",
            "-o",
            "export",
        ]
        subprocess.run([sys.executable, "-m", "anypca", *words], cwd=folder, check=True)
        for path in (folder / "export").iterdir():
            if path.name not in ("model.anypca", "scores.csv"):
                path.unlink()
    records = {
        "names": public_names(),
        "flags": flags(),
        "attributes": {name: fitted_attributes(model) for name, model in models.items()},
        "results": {name: results(model, name) for name, model in models.items()}
        | {"pipeline": others["pipeline"].predict_proba(ROWS[:3]).tolist()},
    }
    for name, entries in records.items():
        lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        (folder / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    record(Path(sys.argv[1]))
