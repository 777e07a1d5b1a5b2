"""``anypca transform``."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer

from anypca._base.method import Method
from anypca._base.registry import command_name, load
from anypca._cli import options
from anypca._cli.outputs import Outputs, encoded
from anypca._cli.results import predictions
from anypca._cli.terminal import collecting_warnings, note, plain
from anypca._data.source import Source, any_source
from anypca._io.cluster import connected, read_for
from anypca._io.dataset import Dataset, ReadOptions, locating_errors
from anypca._io.write import components_csv, predictions_csv
from anypca._notice import some
from anypca._storage.atomic import write_files


@options.grouped("label", "label_file", "ignore")
def transform(
    model_path: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A model file, or the folder that 'fit' wrote.")
    ],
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
        typer.Option("--predict", help="Give the predicted labels or clusters, not the scores."),
    ] = False,
    second: Annotated[
        bool, typer.Option("--second", help="DATA is like the second file of exponential-cca.")
    ] = False,
    scheduler: options.Scheduler = None,
    reading: ReadOptions,
) -> None:
    """Score new rows or documents with a fitted model. Columns are matched by name."""
    model_file = model_path / "model.anypca" if model_path.is_dir() else model_path
    model = load(model_file)
    for flag, needed in (("--predict" * predict, "predict"), ("--second" * second, "second_view_")):
        if flag and not hasattr(model, needed):
            raise ValueError(f"{flag} does not apply to the method {command_name(type(model))!r}.")
    model = model.second_view_ if second else model
    if "device" in model.get_params():
        model.set_params(device="cpu")  # this machine need not be the one that fitted it
    if output is not None:
        Outputs(output.parent, [model_file, data, reading.feature_file]).check([output.name])
    dataset = read_for(scheduler, data, _for_model(reading, model, data))
    for assumption in dataset.notes:
        note(assumption)
    names = dataset.row_names if output else [plain(name) for name in dataset.row_names]
    with connected(scheduler), collecting_warnings(), locating_errors(dataset._places):
        X = _matched(dataset, model, data)
        if predict:
            heading, values = predictions(model, X)
            if output is None and values.dtype.kind in "OU":
                values = np.array([plain(str(label)) for label in values])
            content = predictions_csv(names, heading, values)
        else:
            content = components_csv("row", names, model.transform(X))
    if output is None:
        sys.stdout.write(content)
    else:
        write_files({output: encoded(content)})
        what = "predictions" if predict else "scores"
        note(f"Wrote the {what} of {len(names):,} row(s) to {output}.")


def _for_model(reading: ReadOptions, model: Method, data: Path) -> ReadOptions:
    reading = replace(reading, model_id=model._reading.get("id"))
    if reading.layer is None and data.suffix.lower() in (".h5ad", ".zarr"):
        reading = replace(reading, layer=model._reading.get("layer"))
    if model._vocabulary is not None:
        return replace(reading, wants_text=True, model_text_column=model._vocabulary.column)
    names = tuple(map(str, model._input_names or ()))
    return replace(
        reading,
        wants_text=False,
        model_columns=names,
        model_levels=model._text_levels(),
    )


def _matched(dataset: Dataset, model: Method, path: Path) -> Any:
    """The data with the model's columns, in the model's order."""
    X, wanted = dataset.X, model._input_names
    if dataset._is_text:
        return X
    if wanted is None or (names := dataset.feature_names) is None:
        if X.shape[1] != model.n_features_in_:
            raise ValueError(
                f"{path} has {X.shape[1]} columns, but the model has {model.n_features_in_}."
            )
        note("Columns are matched by position, since the model or the file has no names for them.")
        return X.to_numpy() if isinstance(X, pd.DataFrame) else Source(any_source(X).cells, wanted)
    own = {name.casefold(): j for j, name in enumerate(names)} | {n: j for j, n in enumerate(names)}
    found = [own.get(str(name), own.get(str(name).casefold())) for name in wanted]
    if missing := [name for name, match in zip(wanted, found, strict=True) if match is None]:
        raise ValueError(f"{path} lacks the model's column(s) {some(missing)}.")
    return replace(any_source(X).take_columns(np.array(found)), names=wanted)
