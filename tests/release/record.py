"""Records what a release offers and what it saves: ``python tests/release/record.py FOLDER``.

It uses the public interface alone, so that it runs under any release's checkout, whose manual it
reads too. It replaces no file.
"""

import inspect
import json
import pickle
import re
import shlex
import subprocess
import sys
import warnings
from dataclasses import fields, is_dataclass
from functools import cache
from itertools import combinations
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
# The sampled solver learns its prior only on a wide table.
WIDE = np.arange(24 * 70).reshape(24, 70) ** 2 % 23 // 8 * (1 + (np.c_[:24] + np.r_[:70]) % 2 * 3)
LABELS = ["a", "b"] * 12
TEXTS = ["apple pear plum apple", "hammer nail saw saw", "pear pear plum nail", "saw apple"] * 6
SUBJECTS = "apple pear plum fig nail", "hammer nail saw drill cow", "cat dog hen apple cow"
VARIED_TEXTS = [" ".join(words) for text in SUBJECTS for words in combinations(text.split(), 3)]
EMBEDDINGS = np.eye(4)[np.arange(24) % 2] + np.sin(np.arange(96).reshape(24, 4)) / 5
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
# The tables that the commands read, and the runs whose folders are kept.
TABLES = {
    "survey.csv": SURVEY,
    "texts.csv": pd.DataFrame({"text": TEXTS, "kind": LABELS}),
    "rows.csv": STREAM_FILE[:24],
}
RUNS = {
    "factors": "fit survey.csv -k 2 --family ordinal",
    "clusters": "fit rows.csv -k 1 --method bayesian-mixture",
    "themes": "themes texts.csv --text text -k 2 --by kind",
    "comparison": "compare rows.csv -k 1 --methods pca",
}
CHECKOUT = Path(anypca.__file__).parents[2]
ESTIMATORS = [name for name in anypca.__all__ if hasattr(getattr(anypca, name), "top_features")]


def case(name):
    """The rows of an example, and the other arguments that go with them."""
    if name == "mixed":
        return MIXED, {"covariates": LABELS, "offset": np.arange(24) / 50}
    if name.startswith("sampled"):
        return WIDE, {}
    if name == "survey":
        return SURVEY, {}
    if name in ("text", "ThemeModel"):
        return TEXTS, {}
    if name == "revised-themes":
        return VARIED_TEXTS, {}
    if name == "embedded-themes":
        return TEXTS, {"embeddings": EMBEDDINGS}
    if name in ("BinaryPCA", "SparseLogisticPCA"):
        return ROWS % 3 == 0, {}
    return ROWS / 200 if hasattr(getattr(anypca, name, None), "regret") else ROWS, {}


def fitted(name):
    if name == "revised-themes":
        model = anypca.ThemeModel(3, random_state=0).fit(VARIED_TEXTS)
        return model.revise(VARIED_TEXTS, names={1: "Second"}, merge=[[1, 2]], split={0: 2})
    if name == "embedded-themes":
        return anypca.ThemeModel(2, random_state=0).fit(TEXTS, embeddings=EMBEDDINGS)
    if name.endswith("-stream"):
        ridge = {"alpha": 2.0} if name == "ridge-stream" else {}
        model = anypca.ExponentialPCA(family="poisson", random_state=0, **ridge)
        return model.partial_fit(COUNTS[:260])
    if name in ("sampled", "sampled-ridge"):
        ridge = {"alpha": 2.0} if name == "sampled-ridge" else {}
        model = anypca.ExponentialPCA(family="poisson", solver="sampled", random_state=0, **ridge)
        return model.fit(WIDE)
    model, (X, arguments) = getattr(anypca, name, anypca.ExponentialPCA)(), case(name)
    small = {"random_state": 0, "n_warmup": 6, "n_draws": 4, "n_atoms": 4}
    small |= {"alpha": 2.0} if name == "ridge" else {}
    small |= {"rotation": "varimax"} if name == "text" else {}
    small |= {"family": "ordinal", "rotation": "oblimin"} if name == "survey" else {}
    if name == "ThemeModel":
        small |= {"n_components": 2, "text": anypca.Text(phrases=["pear plum"])}
    model.set_params(**{key: value for key, value in small.items() if key in model.get_params()})
    return model.fit(X, X[:, ::-1] if name == "ExponentialCCA" else LABELS, **arguments)


EXAMPLES = [*ESTIMATORS, "mixed", "survey", "text", "ridge", "sampled", "sampled-ridge"]
EXAMPLES += ["counts-stream", "ridge-stream", "revised-themes", "embedded-themes"]
EDITED = ["survey", "counts-stream", "ThemeModel", "PoissonLognormalPCA", "ExponentialCCA"]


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


def edited(name):
    """A model that no longer hangs together is pickled by its attributes."""
    model = fitted(name)
    del model.explained_deviance_ratio_
    return model


def pipeline():
    steps = anypca.DevianceSelector(5), anypca.ExponentialPCA(random_state=0), LogisticRegression()
    return make_pipeline(*steps).set_output(transform="pandas").fit(ROWS, LABELS)


def other_pickles():
    """What only a pickle can hold."""
    search = anypca.PCA(), COUNTS
    return {
        "pipeline": pipeline(),
        "edited": {name: edited(name) for name in EDITED},
        "unfitted": anypca.SparseExponentialPCA(3, family=anypca.families.Binomial(4)),
        "comparison": anypca.compare(COUNTS[:60], ["pca", "log-pca"], n_components=2),
        "rank-selection": anypca.select_rank(*search, [1, 2], random_state=0),
        "tuning": anypca.tune(*search, "n_components", [1, 2], random_state=0),
        "sparsity-path": anypca.SparseExponentialPCA(1).sparsity_path(ROWS, [1, 2]),
    }


def checkpointed(path, **parameters):
    """The fit whose checkpoints are kept."""
    model = anypca.ExponentialPCA(family="negative_binomial", random_state=0, checkpoint=path)
    return model.set_params(**parameters).fit(ROWS)


def compared(path):
    """The comparison whose checkpoint is kept."""
    methods = ["exponential", "pca", "log-pca"]
    return anypca.compare(COUNTS[:24], methods, n_components=1, random_state=0, checkpoint=path)


def arguments_of(function):
    """Their names, after ``:`` if they must be given by name, and before ``=`` if they need not."""
    marks = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    return [
        marks.get(argument.kind)
        or ":" * (argument.kind is argument.KEYWORD_ONLY)
        + argument.name
        + "=" * (argument.default is not argument.empty)
        for argument in inspect.signature(function).parameters.values()
        if not argument.name.startswith("_")
    ]


def public_members(owner=anypca, prefix=""):
    """Each name without a leading underscore, and what it stands for."""
    found = {}
    for name in getattr(owner, "__all__", None) or dir(owner):
        member = getattr(owner, name, None)
        if name.startswith("_") or name.endswith("_request"):
            continue
        if inspect.ismodule(member):
            found |= public_members(member, f"{prefix}{name}.") if owner is anypca else {}
        elif inspect.isclass(owner) or getattr(member, "__module__", "").startswith("anypca"):
            found[prefix + name] = member
            found |= public_members(member, f"{prefix}{name}.") if inspect.isclass(member) else {}
    for field in fields(owner) if is_dataclass(owner) else ():
        found |= {} if field.name.startswith("_") else {prefix + field.name: None}
    return found


def users_pages():
    pages = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("**/*.md"))]
    return [page for page in pages if page.stem != "development"]


def is_in_reference(member):
    """Whether the API reference has an entry for it."""
    function = member.fget if isinstance(member, property) else member
    is_ours = (getattr(function, "__module__", None) or "").startswith("anypca")
    return is_ours and callable(function) and bool(inspect.getdoc(member))


@cache
def shown_words():
    """Those of the manual's code, and the names that its docstrings describe."""
    members = filter(is_in_reference, public_members().values())
    text = "\n".join([*map(Path.read_text, users_pages()), *map(inspect.getdoc, members)])
    code = re.findall(r"(?s:```.*?```)|``.+?``|`.+?`|^[\w, ]+ :|^\w+$", text, re.MULTILINE)
    return set(re.findall(r"\w+", " ".join(code)))


def shown_names():
    """Each name that the manual shows, with its arguments if it can be called."""
    return {
        name: arguments_of(member) if callable(member) else None
        for name, member in public_members().items()
        if is_in_reference(member) or name.rpartition(".")[2] in shown_words()
    }


def examples_in(page):
    """A page's Python, block by block, and its commands. A synopsis is no command."""
    found = {"python": [], "pycon": [], "commands": []}
    for kind, block in re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.DOTALL):
        if kind == "python":
            found[kind].append(block)
        elif kind == "pycon":
            found[kind].append("\n".join(re.findall(r"^>>> (.*)", block, re.MULTILINE)))
        elif kind in ("sh", "console") and "[-o DIR]" not in block:
            prompt = r"\$ " * (kind == "console")
            found["commands"] += re.findall(rf"^{prompt}((?:.*\| )?anypca .*)", block, re.MULTILINE)
    return {kind: examples for kind, examples in found.items() if examples}


def flags():
    """Each command's arguments and options. ``=`` marks one with a value, ``!`` a needed one."""
    group = typer.main.get_command(app)
    return {
        name: [
            spelling + "=" * (not getattr(option, "is_flag", True)) + "!" * option.required
            for option in command.params
            for spelling in (*option.opts, *option.secondary_opts)
        ]
        for name, command in {"anypca": group, **group.commands}.items()
    }


def run(words, folder, **options):
    subprocess.run([sys.executable, "-m", "anypca", *words], cwd=folder, check=True, **options)


def record_commands(folder):
    for name, chosen in STREAM_FLAGS.items():
        rows = STREAM_FILE[:270].to_csv(index=False).encode()
        words = ["stream", "-", "-k", "2", *chosen, "--checkpoint", f"{name}.checkpoint"]
        run(words, folder, input=rows)
    (folder / "export.csv").write_text(EXPORT)
    run(shlex.split("fit export.csv --batch site --missing 99 --set alpha=0.5 -o export"), folder)
    for path in (folder / "export").iterdir():
        if path.name not in ("model.anypca", "scores.csv"):
            path.unlink()
    (runs := folder / "runs").mkdir()
    for name, table in TABLES.items():
        table.to_csv(runs / name, index=False)
    for name, words in RUNS.items():
        run([*words.split(), "-o", name], runs)
        report = runs / name / "report.html"  # its pictures would outweigh all the other files
        report.write_text(report.read_text().partition("<style>")[0])


def record(folder):
    folder.mkdir()
    models = {name: fitted(name) for name in EXAMPLES}
    for name, model in models.items():
        model.save(folder / f"{name}.anypca")
    others = other_pickles()
    for name, held in {"models": models, **others}.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(held))
    checkpointed(folder / "fit.checkpoint", alpha=2.0, max_iter=3)
    checkpointed(folder / "learnt.checkpoint", max_iter=3)
    compared(folder / "comparison.checkpoint")
    record_commands(folder)
    records = {
        "names": shown_names(),
        "manual": {
            page.relative_to(CHECKOUT).as_posix(): examples
            for page in users_pages()
            if (examples := examples_in(page))
        },
        "flags": flags(),
        "attributes": {
            name: sorted(shown_words().intersection(fitted_attributes(model)))
            for name, model in models.items()
        },
        "results": {name: results(model, name) for name, model in models.items()}
        | {"pipeline": others["pipeline"].predict_proba(ROWS[:3]).tolist()}
        | {"comparison": compared(None).table.set_index("method")["held_out_gain"].to_dict()},
    }
    for name, entries in records.items():
        lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        (folder / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    record(Path(sys.argv[1]))
