"""Lining up a file's columns with a model's, and a second file's rows with the first's."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from anypca._cli.terminal import note
from anypca._data.genes import matched_genes
from anypca._data.source import Source, any_source, flat_name
from anypca._data.text.documents import Documents
from anypca._interface.data import Input
from anypca._interface.model import Model
from anypca._io.dataset import column_names, numbered
from anypca._io.options import ReadOptions
from anypca._notice import some


def read_second(path: Path, reading: ReadOptions, first: Input) -> Input:
    """Returns the second file in the first's order of rows, and adds its notes to the first's."""
    # The options that name columns, other than the row names', are the first file's alone.
    shared = ("id", "encoding", "separator", "decimal", "header", "transpose")
    second = Input.read(path, ReadOptions(**{name: getattr(reading, name) for name in shared}))
    first.notes += [f"In {path.name}: {note}" for note in second.notes]
    names, wanted = second.row_names, first.row_names
    are_named = names != numbered(len(names)) and wanted != numbered(len(wanted))
    # Names that count up are names too, if the other file has them in another order.
    if names != wanted and (are_named or sorted(names) == sorted(wanted)):
        first.notes.append("Rows are matched by name.")
        return _by_name(second, wanted, path)
    if len(names) != len(wanted):
        raise ValueError(f"{path} has {len(names):,} rows, but the first file has {len(wanted):,}.")
    first.notes.append("The two files' rows are matched in order.")
    return second


def _by_name(second: Input, wanted: list[str], path: Path) -> Input:
    places = {name: place for place, name in enumerate(second.row_names)}
    if unpaired := sorted(places.keys() ^ set(wanted)):
        raise ValueError(
            f"The row(s) {some(unpaired)} are in only one of {path} and the first file."
        )
    if not len(places) == len(wanted) == len(second.row_names):
        raise ValueError(f"Row names repeat, so {path} must have the first file's order.")
    order, X = [places[name] for name in wanted], second.X
    rows = [X[place] for place in order] if second.is_text else getattr(X, "iloc", X)[order]
    return replace(second, X=rows, row_names=wanted)


def options_for(reading: ReadOptions, model: Model, data: Path) -> ReadOptions:
    fitted, is_text = model.fitted_reading()
    if reading.layer is None and data.suffix.lower() in (".h5ad", ".zarr"):
        reading = replace(reading, layer=fitted.layer)
    return replace(reading, wants_text=is_text, fitted=fitted)


def matched_columns(dataset: Input, model: Model, path: Path) -> Any:
    """The data with the model's columns, in the model's order."""
    X, wanted, n_fitted = dataset.X, model.input_names(), model.estimator.n_features_in_
    if dataset.is_text:
        return Documents(X, shows_progress=True)
    names = dataset.feature_names
    if names is None and X.shape[1] == model.reading.get("n_unnamed"):
        names = column_names(X.shape[1])  # of which --features may have kept some
    if wanted is None or names is None:
        if X.shape[1] != n_fitted:
            raise ValueError(f"{path} has {X.shape[1]} columns, but the model has {n_fitted}.")
        note("Columns are matched by position, since the model or the file has no names for them.")
        return X.to_numpy() if isinstance(X, pd.DataFrame) else Source(any_source(X).cells, wanted)
    places = {name.casefold(): j for j, name in enumerate(names)}
    places |= {name: j for j, name in enumerate(names)}
    found = [places.get(name, places.get(name.casefold())) for name in map(flat_name, wanted)]
    if missing := [name for name, match in zip(wanted, found, strict=True) if match is None]:
        if model.is_aligned and not isinstance(X, pd.DataFrame):  # cells on a reference
            source = replace(any_source(X), names=names)
            return matched_genes(source, wanted, takes_gaps=model.takes_gaps)
        raise ValueError(f"{path} lacks the model's column(s) {some(missing)}.")
    return replace(any_source(X).take_columns(np.array(found)), names=wanted)
