"""``anypca fit``."""

import sys
import time
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer
from sklearn.utils import get_tags

from anypca._cli import options
from anypca._cli.describe import explained_ratios, fit_facts, model_assumptions
from anypca._cli.settings import build_estimator, default_rank
from anypca._cli.terminal import collecting_warnings, note, say
from anypca._data.text import MAX_TERMS, Documents
from anypca._io.cell_values import plain_number, present
from anypca._io.dataset import Dataset, ReadOptions
from anypca._io.read import read
from anypca._io.write import components_csv, write_text
from anypca._methods.base import Method
from anypca._methods.registry import METHODS, command_name
from anypca._types import Array

_TOP_FEATURES = 10
_MOST_LISTED = 100  # of a component whose number of features was asked for
_SPARSE_METHOD = "sparse-simple-exponential"


def fit(
    data: options.DataPath,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder for the results.")
    ],
    components: Annotated[
        int | None,
        typer.Option(
            "--components",
            "-k",
            min=1,
            metavar="N",
            help="How many components. [default: 10, or fewer for a small table]",
        ),
    ] = None,
    method: Annotated[
        str | None, typer.Option(metavar="M", help="See 'anypca methods'. [default: exponential]")
    ] = None,
    family: Annotated[
        str,
        typer.Option(
            metavar="F", help="A family, with its parameter after a colon if wanted: binomial:2."
        ),
    ] = "auto",
    nonzero: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            help=f"Exactly this many features per component. [method: {_SPARSE_METHOD}]",
        ),
    ] = None,
    label: Annotated[
        str | None,
        typer.Option(
            metavar="COL", help="A column that colours the plots. Only supervised methods fit it."
        ),
    ] = None,
    seed: Annotated[
        int, typer.Option(metavar="S", min=0, max=2**32 - 1, help="The random seed.")
    ] = 0,
    settings: options.Settings = None,
    text: options.Text = None,
    id_column: options.Id = None,
    ignore: options.Ignore = None,
    max_terms: Annotated[
        int, typer.Option(metavar="N", min=1, help="Keep this many of the commonest words.")
    ] = MAX_TERMS,
    min_documents: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            help="Keep the words in this many documents. [default: 5, or fewer for few texts]",
        ),
    ] = None,
    stop_words: Annotated[bool, typer.Option(help="Whether to remove English stop words.")] = True,
    encoding: options.Encoding = "utf-8",
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
) -> None:
    """Fit components, print their top features and write the model, scores, loadings and report."""
    chosen, method = (
        method is not None,
        method or ("exponential" if nonzero is None else _SPARSE_METHOD),
    )
    known = build_estimator(method, {"family": family}, settings or []).get_params()
    if family != "auto" and "family" not in known:
        raise ValueError(f"The method {method!r} has no family.")
    if nonzero is not None and "n_nonzero" not in known:
        sparse = [name for name, one in METHODS.items() if "n_nonzero" in one().get_params()]
        raise ValueError(f"--nonzero needs a sparse method, not {method!r}: {', '.join(sparse)}.")
    reading = ReadOptions(
        label, text, id_column, tuple(ignore or ()), encoding, separator, decimal, header
    )
    dataset = read(data, reading)
    X = (
        Documents(dataset.X, max_terms, min_documents, stop_words, dataset.text_column)
        if dataset.is_text
        else dataset.X
    )
    if components is None:
        smaller_side = len(dataset.X) if dataset.is_text else min(dataset.X.shape)
        components = default_rank(smaller_side)
    defaults = {
        **command_defaults(dataset, components, seed),
        "family": family,
        "n_nonzero": nonzero,
    }
    if nonzero is not None and not chosen:
        defaults["penalty"] = "l1"  # its words read best
    fit_and_report(
        build_estimator(method, defaults, settings or []), X, dataset, data.resolve().name, output
    )


def command_defaults(dataset: Dataset, n_components: int, seed: int) -> dict[str, Any]:
    defaults = {"n_components": n_components, "random_state": seed, "verbose": sys.stderr.isatty()}
    return {**defaults, "rotation": "varimax"} if dataset.is_text else defaults


def _target(model: Method, dataset: Dataset) -> Any:
    """The labels, for a supervised method: as numbers if they all are, and missing where empty."""
    if not get_tags(model).target_tags.required:
        return None
    if dataset.labels is None:
        raise ValueError(
            f"The method {command_name(type(model))!r} needs labels: give --label COL."
        )
    labels = pd.Series(dataset.labels)
    labels = labels.where(labels.isin(present(labels)))
    for decimal in ".,":
        numbers = labels.map(partial(plain_number, decimal=decimal), na_action="ignore")
        if numbers.count() == labels.count():
            return numbers.astype(float)
    return labels


def fit_and_report(model: Method, X: Any, dataset: Dataset, title: str, output: Path) -> None:
    from anypca._report.page import (
        Component,
        FitSummary,
        render_report,
    )  # matplotlib is slow to import

    if not next(path for path in (output, *output.absolute().parents) if path.exists()).is_dir():
        raise ValueError(f"-o needs a folder, and {output} is a file or lies under one.")
    for assumption in dataset.notes:
        note(assumption)
    started = time.monotonic()
    with collecting_warnings() as warnings, dataset.locating_errors():
        scores: Array = model.fit_transform(X, _target(model, dataset))
        assumptions = model_assumptions(model)
        for assumption in assumptions:
            note(assumption)
    seconds = time.monotonic() - started

    names = model._input_names or [f"column_{place + 1}" for place in range(model.n_features_in_)]
    n_listed = min(np.max(getattr(model, "n_nonzero", None) or _TOP_FEATURES), _MOST_LISTED)
    top = model.top_features(n_listed, feature_names=names)
    components = []
    for place, explained in enumerate(explained_ratios(model)[1]):
        own = top[top["component"] == place]
        components.append(
            Component(place + 1, explained, list(zip(own["feature"], own["loading"], strict=True)))
        )
    facts = {
        "Documents" if dataset.is_text else "Rows": f"{len(scores):,}",
        "Words" if dataset.is_text else "Columns": f"{model.n_features_in_:,}",
        "Method": type(model).__name__,
        "Components": str(len(components)),
        **fit_facts(model),
        "Time": f"{seconds:.1f} s",
    }
    summary = FitSummary(
        title,
        facts,
        components,
        scores,
        dataset.labels,
        explained_ratios(model)[0],
        getattr(model, "objective_history_", None),
        dataset.notes + assumptions,
        warnings,
        get_tags(model).target_tags.required,
    )
    # Everything is made before anything is written, so that a failure leaves an earlier run whole.
    files = {
        "scores.csv": components_csv("row", dataset.row_names, scores),
        "loadings.csv": components_csv("feature", model._loading_names(names), model.components_.T),
        "report.html": render_report(summary),
    }
    output.mkdir(parents=True, exist_ok=True)
    model.save(output / "model.anypca")
    for name, content in files.items():
        write_text(output / name, content)

    for component in components:
        features = ", ".join(
            f"{name} (-)" if loading < 0 else name for name, loading in component.features
        )
        say(f"{component.number:>2} {component.explained:6.1%}  {features or '(zero)'}")
    note(
        f"The fit {facts['Fit']}, in {facts['Time']}. "
        f"Wrote model.anypca, {', '.join(files)} to {output}."
    )
    note(f"Open {output / 'report.html'}")
