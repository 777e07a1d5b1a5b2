"""Columns of labels, as one 0/1 indicator per level."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from anypca._notice import notify, some
from anypca._types import Array

MOST_LEVELS = 1000
_FEW_LEVELS = 20
_MOST_CODES = 11


def are_codes(column: "pd.Series[Any]") -> bool:
    """Codes such as 1 to 5 may stand for regions, so no line should join them. Two are a line."""
    is_few = column.dtype.kind in "iuf" and column.dropna().isin(range(_MOST_CODES)).all()
    return bool(is_few and column.nunique() > 2)


def find_levels(column: "pd.Series[Any]", name: Any) -> list[Any]:
    found = column.dropna().unique()
    if len(found) > MOST_LEVELS:
        raise ValueError(
            f"Column {name!r} has {len(found):,} different labels, and the limit is "
            f"{MOST_LEVELS:,}. Drop it if it holds ids or free text."
        )
    if len(found) > _FEW_LEVELS and (
        column.dtype == object or isinstance(column.dtype, pd.StringDtype)
    ):
        _refuse_accidental_labels(column.dropna().astype(object), name)
    levels = pd.Categorical(found).remove_unused_categories().categories.tolist()
    # A code read as 2.0 because its column has gaps is still the level 2.
    return [int(x) if isinstance(x, float) and x.is_integer() else x for x in levels] or ["(none)"]


def _refuse_accidental_labels(column: "pd.Series[Any]", name: Any) -> None:
    words = column[pd.to_numeric(column, errors="coerce").isna()]
    if 2 * len(words) < len(column):
        example = words.iloc[0] if len(words) else column.iloc[0]
        raise ValueError(
            f"Column {name!r} holds numbers as text, such as {example!r}. Convert it with "
            "pandas.to_numeric, or give it the 'category' dtype if these are labels."
        )
    if column.nunique() > 0.9 * len(column):
        raise ValueError(f"Column {name!r} has another label in almost every row. Drop it.")


def level_codes(column: "pd.Series[Any]", levels: list[Any], name: Any) -> Array:
    """Each cell's place among the levels: -1 if it is missing or new."""
    codes = pd.Index(levels, dtype=object).get_indexer(pd.Index(column, dtype=object))
    new = column[(codes < 0) & column.notna().to_numpy()]
    if len(new):
        notify(
            f"Column {name!r}: ignored {len(new):,} cell(s) with {new.nunique():,} new level(s) "
            f"that the model has not seen: {some(new.unique().tolist())}."
        )
    return np.asarray(codes)


def indicators(codes: Array, n_levels: int) -> Any:
    """A sparse matrix with a 1 at each row's level, and a row of NaN where there is none."""
    known, unknown = np.flatnonzero(codes >= 0), np.flatnonzero(codes < 0)
    rows = np.concatenate([known, unknown.repeat(n_levels)])
    columns = np.concatenate([codes[known], np.tile(np.arange(n_levels), len(unknown))])
    values = np.where(codes[rows] >= 0, 1.0, np.nan)
    return sparse.csr_array((values, (rows, columns)), (len(codes), n_levels))
