"""``anypca fit``."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from anypca._cli import options
from anypca._cli.results import fit_and_report
from anypca._cli.second_view import read_second
from anypca._cli.settings import build_estimator, default_rank
from anypca._data.text import MAX_TERMS, Documents
from anypca._io.dataset import Dataset, ReadOptions
from anypca._io.read import read
from anypca._methods.open_problems.exponential_cca import ExponentialCCA
from anypca._methods.registry import METHODS

_SPARSE_METHOD = "sparse-simple-exponential"
_PAIRED_METHOD = "exponential-cca"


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
    second: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help=f"More columns of the same rows. [method: {_PAIRED_METHOD}]"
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
    usual = _PAIRED_METHOD if second else "exponential" if nonzero is None else _SPARSE_METHOD
    chosen, method = method is not None, method or usual
    trial = build_estimator(method, {"family": family}, settings or [])
    known = trial.get_params()
    if isinstance(trial, ExponentialCCA) != (second is not None):
        raise ValueError(f"The method {_PAIRED_METHOD!r}, and no other, needs --second FILE.")
    if family != "auto" and "family" not in known:
        raise ValueError(f"The method {method!r} has no family.")
    if nonzero is not None and "n_nonzero" not in known:
        sparse = [name for name, one in METHODS.items() if "n_nonzero" in one().get_params()]
        raise ValueError(f"--nonzero needs a sparse method, not {method!r}: {', '.join(sparse)}.")
    reading = ReadOptions(
        label, text, id_column, tuple(ignore or ()), encoding, separator, decimal, header
    )
    datasets = [dataset := read(data, reading)]
    if second is not None:
        datasets.append(read_second(second, reading, dataset))
    X, *others = (
        Documents(one.X, max_terms, min_documents, stop_words, one.text_column)
        if one.is_text
        else one.X
        for one in datasets
    )
    if components is None:
        components = default_rank(
            min(len(one.X) if one.is_text else min(one.X.shape) for one in datasets)
        )
    defaults = {
        **command_defaults(dataset, components, seed),
        "family": family,
        "n_nonzero": nonzero,
    }
    if nonzero is not None and not chosen:
        defaults["penalty"] = "l1"  # its words read best
    model = build_estimator(method, defaults, settings or [])
    paired = (others[0], datasets[1]) if others else None
    fit_and_report(model, X, dataset, data.resolve().name, output, paired)


def command_defaults(dataset: Dataset, n_components: int, seed: int) -> dict[str, Any]:
    defaults = {"n_components": n_components, "random_state": seed, "verbose": sys.stderr.isatty()}
    return {**defaults, "rotation": "varimax"} if dataset.is_text else defaults
