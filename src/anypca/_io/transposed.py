"""Turning a table that has a row for each feature."""

from dataclasses import replace

import pandas as pd

from anypca._data.source import unique_names
from anypca._io.cell_values import is_mostly_numbers, is_number_or_missing
from anypca._io.column_names import find_column, is_called_id, required_column
from anypca._io.dataset import Places
from anypca._io.options import ReadOptions

_POSITIONS = ["Chr", "Start", "End", "Strand", "Length"]  # as featureCounts writes them


def turned(
    cells: pd.DataFrame, options: ReadOptions, unit: str, notes: list[str]
) -> tuple[pd.DataFrame, ReadOptions, Places]:
    """``id`` names the file's column of feature names, and ``ignore`` its columns or its rows."""
    columns = cells.columns.tolist()
    naming = required_column(columns, options.id)
    if naming is None and (
        is_called_id(columns[0], is_first=True) or not is_mostly_numbers(cells[columns[0]])
    ):
        naming = columns[0]
    named = "No column names the features" if naming is None else f"{naming!r} names the features"
    notes.append(f"{'The first column names the features' if naming == '' else named} (see --id).")
    ignored = {name: find_column(columns, name) for name in options.ignore}
    rest = [name for name in columns if name != naming and name not in ignored.values()]
    # Such as a gene's symbol and description, beside its id.
    wordy = [name for name in rest if not _has_a_number(cells[name])]
    wordy = wordy if 2 * len(wordy) < len(rest) else []
    if wordy := _POSITIONS if rest[: len(_POSITIONS)] == _POSITIONS else wordy:
        notes.append(
            f"Left out the file's column(s) that describe features: {', '.join(map(repr, wordy))}."
        )
        rest = [name for name in rest if name not in wordy]
    if not rest:
        raise ValueError("it has no column of data beside the features' names.")
    given = [""] * len(cells) if naming is None else cells[naming].tolist()
    features = unique_names(name or f"feature_{place + 1}" for place, name in enumerate(given))
    notes.append(f"The file's {len(rest):,} columns are the observations.")

    table = pd.DataFrame(cells[rest].to_numpy().T, columns=features, dtype=object)
    table.insert(0, "", rest)
    left = tuple(name for name, column in ignored.items() if column is None)
    places = Places(rest, dict(zip(features, cells.index, strict=True)), unit)
    return table, replace(options, id="", ignore=left), places


def _has_a_number(column: "pd.Series[str]") -> bool:
    return any(cell[-1:].isdigit() and is_number_or_missing(cell) for cell in column) or all(
        map(is_number_or_missing, column)
    )
