"""Lining up a file's columns with a model's, and a second file's rows with the first's."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from anypca._base.method import Method
from anypca._cli.terminal import note
from anypca._data.genes import matched_genes
from anypca._data.source import Source, any_source, flat_name
from anypca._data.text.documents import Documents
from anypca._io.dataset import Dataset, column_names, numbered
from anypca._io.options import FittedReading, ReadOptions
from anypca._io.read import read_dataset
from anypca._notice import some


def read_second(path: Path, reading: ReadOptions, first: Dataset) -> Dataset:
    """The options that name columns, other than the row names', are the first file's alone."""
    shared = ("id", "encoding", "separator", "decimal", "header", "transpose")
    second = read_dataset(path, ReadOptions(**{name: getattr(reading, name) for name in shared}))
    names, wanted = second.row_names, first.row_names
    notes = [f"In {path.name}: {note}" for note in second.notes]
    if names != wanted and all(own != numbered(len(own)) for own in (names, wanted)):
        return replace(_by_name(second, wanted, path), notes=[*notes, "Rows are matched by name."])
    if len(names) != len(wanted):
        raise ValueError(f"{path} has {len(names):,} rows, but the first file has {len(wanted):,}.")
    if set(names) == set(wanted) and names != wanted:  # names that count up are names too
        return replace(_by_name(second, wanted, path), notes=[*notes, "Rows are matched by name."])
    return replace(second, notes=[*notes, "The two files' rows are matched in order."])


def _by_name(second: Dataset, wanted: list[str], path: Path) -> Dataset:
    places = {name: place for place, name in enumerate(second.row_names)}
    if unpaired := sorted(places.keys() ^ set(wanted)):
        raise ValueError(
            f"The row(s) {some(unpaired)} are in only one of {path} and the first file."
        )
    if not len(places) == len(wanted) == len(second.row_names):
        raise ValueError(f"Row names repeat, so {path} must have the first file's order.")
    order, X = [places[name] for name in wanted], second.X
    if isinstance(X, list):
        return replace(second, X=[X[place] for place in order], row_names=wanted)
    return replace(
        second, X=X.iloc[order] if isinstance(X, pd.DataFrame) else X[order], row_names=wanted
    )


def options_for(reading: ReadOptions, model: Method, data: Path) -> ReadOptions:
    text = model._vocabulary
    fitted = FittedReading.from_saved(
        model._reading,
        columns=() if text else tuple(map(flat_name, model._input_names or ())),
        levels={} if text else model._text_levels(),
        text=text and text.column,
        n_features=model.n_features_in_,
    )
    if reading.layer is None and data.suffix.lower() in (".h5ad", ".zarr"):
        reading = replace(reading, layer=fitted.layer)
    return replace(reading, wants_text=text is not None, fitted=fitted)


def matched_columns(dataset: Dataset, model: Method, path: Path) -> Any:
    """The data with the model's columns, in the model's order."""
    X, wanted = dataset.X, model._input_names
    if dataset._is_text:
        return Documents(X, shows_progress=True)
    names = dataset.feature_names
    if names is None and X.shape[1] == model._reading.get("n_unnamed"):
        names = column_names(X.shape[1])  # of which --features may have kept some
    if wanted is None or names is None:
        if X.shape[1] != model.n_features_in_:
            raise ValueError(
                f"{path} has {X.shape[1]} columns, but the model has {model.n_features_in_}."
            )
        note("Columns are matched by position, since the model or the file has no names for them.")
        return X.to_numpy() if isinstance(X, pd.DataFrame) else Source(any_source(X).cells, wanted)
    own = {name.casefold(): j for j, name in enumerate(names)} | {n: j for j, n in enumerate(names)}
    found = [own.get(name, own.get(name.casefold())) for name in map(flat_name, wanted)]
    if missing := [name for name, match in zip(wanted, found, strict=True) if match is None]:
        if model._alignment and not isinstance(X, pd.DataFrame):  # cells on a reference
            source = replace(any_source(X), names=names)
            return matched_genes(source, wanted, takes_gaps=model._takes_gaps)
        raise ValueError(f"{path} lacks the model's column(s) {some(missing)}.")
    return replace(any_source(X).take_columns(np.array(found)), names=wanted)
