"""The second file of ``exponential-cca``, with its rows lined up with the first's."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from anypca._io.dataset import Dataset, ReadOptions, numbered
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
