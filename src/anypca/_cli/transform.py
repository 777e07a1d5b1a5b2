"""``anypca transform``."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from anypca._cli import options
from anypca._cli.outputs import Outputs
from anypca._cli.terminal import collecting_warnings, note, without_controls
from anypca._cli.written import holds_scores, model_file_in
from anypca._io.options import ReadOptions
from anypca._notice import plain


@options.grouped("label", "label_file", "ignore", "use", "order")
def transform(
    model_path: options.ModelPath,
    data: options.DataPath,
    *,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="The CSV to write. [default: standard output]"
        ),
    ] = None,
    predict: Annotated[
        bool,
        typer.Option("--predict", help="Give labels, clusters or main themes, not the scores."),
    ] = False,
    second: Annotated[
        bool, typer.Option("--second", help="DATA is like the second file of exponential-cca.")
    ] = False,
    keep: options.Keep = None,
    scheduler: options.Scheduler = None,
    reading: ReadOptions,
) -> None:
    """Score new rows or documents with a fitted model. Columns are matched by name."""
    import numpy as np

    from anypca._base.batches import covariate_names
    from anypca._base.registry import load
    from anypca._cli.matching import matched_columns, options_for
    from anypca._interface.data import Input
    from anypca._interface.model import Model
    from anypca._interface.row_columns import batches_for, covariates_for, named_cells
    from anypca._interface.themes import Themes
    from anypca._io.cluster import connected
    from anypca._io.dataset import locating_errors
    from anypca._io.write import component_names, table_csv

    model = Model(load(model_file := model_file_in(model_path)))
    for flag, needed in (("--predict" * predict, "predict"), ("--second" * second, "second_view_")):
        if flag and not hasattr(model.estimator, needed):
            raise ValueError(f"{flag} does not apply to the method {model.name!r}.")
    model = Model(model.estimator.second_view_) if second else model
    if "device" in model.estimator.get_params():
        model.estimator.set_params(device="cpu")  # this machine need not be the one that fitted it
    if output is not None:
        outputs = Outputs(output.parent, [model_file, data, reading.feature_file], holds_scores)
        outputs.check([output.name])
    aside = *(keep or ()), *covariate_names(model.reading)
    dataset = Input.read(data, replace(options_for(reading, model, data), keep=aside), scheduler)
    dataset.leave_codes_to(model.estimator)
    note(*dataset.notes)
    with connected(scheduler), collecting_warnings(), locating_errors(dataset.places):
        X = matched_columns(dataset, model, data)
        kept, heading = named_cells(dataset, keep or ()), model.score_name
        if model.has_themes:
            found = Themes.place(model, X)
            values = found.placed.document_shares[:, : 0 if predict else None]
            kept = found.beside(kept)
            note(*found.unusual_notes("the column 'unusual'"))
        elif predict:
            heading, values = model.predictions(X)
            if values.dtype.kind in "OU":
                values, kept = np.empty((len(values), 0)), kept | {heading: list(map(str, values))}
        else:
            covariates = covariates_for(model, dataset, reading.decimal)
            values = model.scores(X, batches_for(model, dataset), covariates)
    as_shown = str if output else plain
    names = list(map(as_shown, dataset.row_names))
    kept = {name: list(map(as_shown, cells)) for name, cells in kept.items()}
    headings = component_names(values.shape[1], heading) if values.ndim > 1 else [heading]
    content = table_csv("row", names, values, headings, kept)
    if output is None:
        sys.stdout.write(without_controls(content))
    else:
        outputs.write({output.name: content})
        what = "predictions" if predict else "scores"
        note(f"Wrote the {what} of {len(names):,} row(s) to {output}.")
