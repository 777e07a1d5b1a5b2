"""``anypca fit``."""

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
    components: Annotated[
        str | None,
        options.rank(
            "How many components; auto keeps those that stand out from the noise. "
            "[default: 10, or fewer for a small table]"
        ),
    ] = None,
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
    from anypca._base.registry import all_methods
    from anypca._base.typed_settings import build_estimator
    from anypca._cli.cells import anndata_writer, with_features
    from anypca._cli.factor_results import count_factors
    from anypca._cli.matching import read_second
    from anypca._cli.results import Asked, RankRule, fit_and_report
    from anypca._cli.settings import command_defaults, given_rank, text_rules
    from anypca._interface import row_columns
    from anypca._interface.data import Input
    from anypca._interface.model import Model
    from anypca._io.cluster import connected

    usual = _PAIRED_METHOD if second else "exponential" if nonzero is None else _SPARSE_METHOD
    chosen, method = method is not None, method or usual
    trial = Model(build_estimator(method, {"family": family}, settings or []))
    known = trial.estimator.get_params()
    if (trial.takes_as_y == "table") != (second is not None):
        raise ValueError(f"The method {_PAIRED_METHOD!r}, and no other, needs --second FILE.")
    if family != "auto" and "family" not in known:
        raise ValueError(f"The method {method!r} has no family.")
    if checkpoint is not None and "checkpoint" not in known:
        raise ValueError(f"--checkpoint needs the method 'exponential', not {method!r}.")
    if nonzero is not None and "n_nonzero" not in known:
        sparse = [name for name, kind in all_methods().items() if hasattr(kind(), "n_nonzero")]
        raise ValueError(f"--nonzero needs a sparse method, not {method!r}: {', '.join(sparse)}.")
    if weights and not trial.takes_weights:
        raise ValueError(f"--weights does not apply to the method {method!r}.")
    if covariates and not trial.takes_covariates:
        raise ValueError(f"--covariates does not apply to the method {method!r}.")
    if components == "auto" and second is not None:
        raise ValueError(f"-k auto does not apply to {_PAIRED_METHOD!r}: give a number.")
    outputs = Outputs(output, [data, second, checkpoint, *options.files(reading, words)])
    outputs.check([*FIT_FILES, *METHOD_FILES.get(trial.name, ()), *[ANNDATA_FILE] * h5ad])
    rules = text_rules(words, reading.encoding)
    outputs.make_room_for(checkpoint)
    with connected(scheduler):
        aside = *(keep or ()), *(covariates or ()), *filter(None, [weights, batch])
        whole, decimal = Input.read(data, replace(reading, keep=aside), scheduler), reading.decimal
        by_row = row_columns.RowColumns(
            row_columns.named_cells(whole, keep or ()),
            row_columns.row_weights(whole, weights, decimal) if weights else None,
            row_columns.covariates_to_fit(whole, covariates, decimal) if covariates else None,
            row_columns.batches_to_fit(whole, batch) if batch else None,
            reading.label or "label",
        )
        dataset, fitted = with_features(whole, features) if features else (whole, None)
        dataset.take_codes_as_gaps(trial.estimator)
        if dataset.has_factors(trial):
            outputs.check(FACTOR_FILES)
        if dataset.is_narrow:
            outputs.check(["contributions.csv"])
        anndata = anndata_writer(data, whole, fitted) if h5ad else None
        paired = [] if second is None else [read_second(second, reading, dataset)]
        defaults = {
            **command_defaults(dataset, given_rank(components, dataset, *paired), seed),
            "family": family,
            "n_nonzero": nonzero,
            "checkpoint": checkpoint,
            "text": rules if dataset.is_text else None,
            "nonnegative": dataset.is_text and nonzero is not None,
        }
        if nonzero is not None and not chosen:
            defaults["penalty"] = "l0" if dataset.is_text else "l1"  # L1 favours common words
        rank_rule: RankRule = "given" if components else "default"
        rank_rule, analysis = "auto" if components == "auto" else rank_rule, None
        if dataset.is_questionnaire(trial):
            defaults["rotation"] = "oblimin"
            if rank_rule != "given" and (analysis := count_factors(dataset, by_row.covariates)):
                least, rank_rule = 1 if components else 2, "parallel analysis"
                defaults["n_components"] = max(analysis.n_factors, least)
                if analysis.n_factors < least:  # the second axis is only for the map
                    defaults["rotation"] = None
                dataset.notes.append(
                    f"Parallel analysis finds {analysis.n_factors} factor(s) (-k overrides this)."
                )
        model = Model(build_estimator(method, defaults, settings or []))
        X, Y = dataset.for_model(rules), paired[0].for_model(rules) if paired else None
        asked = Asked(rank_rule, seed, whole.X.shape[1] if features else None, analysis)
        title = data.resolve().name
        fit_and_report(model, X, Y, dataset, by_row, title, outputs, asked, anndata)
