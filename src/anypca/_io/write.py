"""Results as CSV that a spreadsheet can open safely."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from anypca._io.cell_values import is_number_or_missing
from anypca._types import Array


def component_names(n_components: int, word: str = "component") -> list[str]:
    return [f"{word}_{number}" for number in range(1, n_components + 1)]


def table_csv(
    heading: str,
    rows: Sequence[Any],
    values: Array,
    columns: Sequence[Any] | None = None,
    beside: Mapping[str, Sequence[str]] | None = None,
) -> str:
    """Without names, the columns are components. Those ``beside`` the rows' names hold text."""
    columns = component_names(values.shape[1]) if columns is None else columns
    index = pd.Index([as_text(str(name)) for name in rows], name=heading)
    cells = values + 0.0 if values.dtype.kind == "f" else values  # never minus zero
    frame = pd.DataFrame(cells, index, [as_text(str(name)) for name in columns])
    for place, (name, texts) in enumerate((beside or {}).items()):
        name = as_text(name)
        while name in (heading, *frame.columns):
            name += "_"
        frame.insert(place, name, list(map(as_text, texts)))
    return frame.to_csv(float_format="%.10g", lineterminator="\n")


def frame_csv(table: pd.DataFrame) -> str:
    """For a table whose headings are ours, and whose cells may be the user's."""
    cells = table.select_dtypes(exclude=["number", "bool"])
    texts = cells.map(lambda cell: as_text(str(cell)), na_action="ignore")
    return table.assign(**texts).to_csv(index=False, float_format="%.6g", lineterminator="\n")


def diagnostics_csv(rows: Sequence[str], diagnostics: pd.DataFrame) -> str:
    return frame_csv(pd.DataFrame({"row": rows}).join(diagnostics))


def as_text(name: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the name as a formula."""
    runs = name.lstrip().startswith(("=", "+", "-", "@")) or name.startswith(("\t", "\r"))
    return f"'{name}" if runs and not is_number_or_missing(name) else name
