"""``anypca fit``."""

import inspect
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from anypca._cli import options
from anypca._cli.outputs import Outputs
from anypca._cli.written import ANNDATA_FILE, FACTOR_FILES, FIT_FILES, METHOD_FILES
from anypca._io.options import ReadOptions

_SPARSE_METHOD = "sparse-simple-exponential"
_PAIRED_METHOD = "exponential-cca"


@options.grouped()
def fit(
    data: options.DataPath,
    *,
    output: options.Folder,
    components: options.Rank = None,
    method: Annotated[
        str | None, typer.Option(metavar="M", help="See 'anypca methods'. [default: exponential]")
    ] = None,
    family: options.FamilyName = "auto",
    nonzero: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            help=f"Exactly this many features per component. [method: {_SPARSE_METHOD}]",
        ),
    ] = None,
    second: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help=f"More columns of the same rows. [method: {_PAIRED_METHOD}]"
        ),
    ] = None,
    weights: Annotated[
        str | None, typer.Option(metavar="COL", help="The rows' weights, such as a survey's.")
    ] = None,
    covariates: Annotated[
        list[str] | None,
        typer.Option(metavar="COLS", help="Columns whose effects the components leave out."),
    ] = None,
    batch: Annotated[
        str | None, typer.Option(metavar="COL", help="Align these batches, cell type by cell type.")
    ] = None,
    features: Annotated[
        int | None,
        typer.Option(metavar="N", min=2, help="Fit only the N genes with the highest deviance."),
    ] = None,
    h5ad: Annotated[
        bool, typer.Option("--h5ad", help="Also write the data and the results as an AnnData.")
    ] = False,
    keep: options.Keep = None,
    seed: options.Seed = 0,
    settings: options.Settings = None,
    checkpoint: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Keep the fit here, and resume from it.")
    ] = None,
    scheduler: options.Scheduler = None,
    reading: ReadOptions,
    words: options.Words,
) -> None:
    """Fit components, print their top features and write the model, scores, loadings and report."""
    from anypca._base.registry import all_methods, command_name
    from anypca._base.typed_settings import build_estimator
    from anypca._cli.cells import anndata_writer, with_features
    from anypca._cli.factor_results import count_factors, is_narrow_table, is_questionnaire
    from anypca._cli.matching import read_second
    from anypca._cli.results import RowColumns, fit_and_report
    from anypca._cli.row_columns import batches_to_fit, covariates_to_fit, named_cells, row_weights
    from anypca._cli.settings import (
        command_defaults,
        given_rank,
        model_input,
        text_rules,
    )
    from anypca._io.cluster import connected, read_for

    usual = _PAIRED_METHOD if second else "exponential" if nonzero is None else _SPARSE_METHOD
    chosen, method = method is not None, method or usual
    trial = build_estimator(method, {"family": family}, settings or [])
    known = trial.get_params()
    if (trial._takes_as_y == "table") != (second is not None):
        raise ValueError(f"The method {_PAIRED_METHOD!r}, and no other, needs --second FILE.")
    if family != "auto" and "family" not in known:
        raise ValueError(f"The method {method!r} has no family.")
    if checkpoint is not None and "checkpoint" not in known:
        raise ValueError(f"--checkpoint needs the method 'exponential', not {method!r}.")
    if nonzero is not None and "n_nonzero" not in known:
        sparse = [name for name, one in all_methods().items() if "n_nonzero" in one().get_params()]
        raise ValueError(f"--nonzero needs a sparse method, not {method!r}: {', '.join(sparse)}.")
    takes = inspect.signature(trial.fit).parameters
    for flag, argument, given in (
        ("weights", "sample_weight", weights),
        ("covariates", "covariates", covariates),
    ):
        if given and (argument not in takes or not getattr(trial, "_takes_weights", True)):
            raise ValueError(f"--{flag} does not apply to the method {method!r}.")
    if components == "auto" and second is not None:
        raise ValueError(f"-k auto does not apply to {_PAIRED_METHOD!r}: give a number.")
    outputs = Outputs(output, [data, second, checkpoint, *options.files(reading, words)])
    method_files = METHOD_FILES.get(command_name(type(trial)), ())
    outputs.check([*FIT_FILES, *method_files, *[ANNDATA_FILE] * h5ad])
    rules = text_rules(words, reading.encoding)
    if checkpoint is not None and checkpoint.resolve().parent == output.resolve():
        output.mkdir(parents=True, exist_ok=True)
    with connected(scheduler):
        aside = *(keep or ()), *(covariates or ()), *filter(None, [weights, batch])
        datasets = [dataset := read_for(scheduler, data, replace(reading, keep=aside))]
        by_row = RowColumns(
            named_cells(dataset, keep or ()),
            row_weights(dataset, weights, reading.decimal) if weights else None,
            covariates_to_fit(dataset, covariates, reading.decimal) if covariates else None,
            batches_to_fit(dataset, batch) if batch else None,
        )
        whole = dataset
        datasets = [dataset := with_features(whole, features)] if features else datasets
        if is_narrow_table(dataset) and hasattr(type(trial), "communalities_"):
            outputs.check(FACTOR_FILES)
        anndata = anndata_writer(data, whole, dataset) if h5ad else None
        if second is not None:
            datasets.append(read_second(second, reading, dataset))
        X, *others = (model_input(one, rules) for one in datasets)
        defaults = {
            **command_defaults(dataset, given_rank(components, *datasets), seed),
            "family": family,
            "n_nonzero": nonzero,
            "checkpoint": checkpoint,
            "text": rules if dataset._is_text else None,
            "nonnegative": dataset._is_text and nonzero is not None,
        }
        if nonzero is not None and not chosen:
            defaults["penalty"] = "l0" if dataset._is_text else "l1"  # L1 favours common words
        rank_seed = seed if components == "auto" else None
        if known.get("alpha") == "auto" and is_questionnaire(
            dataset, known.get("family", "probit")
        ):
            defaults["rotation"] = "oblimin"
            if components in (None, "auto") and (
                analysis := count_factors(dataset, by_row.covariates)
            ):
                defaults["n_components"], rank_seed = max(analysis.n_factors, 1), None
                dataset.notes.append(
                    f"Parallel analysis finds {analysis.n_factors} factor(s) (-k overrides this)."
                )
        model = build_estimator(method, defaults, settings or [])
        paired = (others[0], datasets[1]) if others else None
        fit_and_report(
            model, X, dataset, by_row, data.resolve().name, outputs, paired, rank_seed, anndata
        )
