"""Cells that a model never sees: lone wild values, new labels, and what no family takes."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from anypca._data.cells import CellFunction, Cells, sparse_matrix
from anypca._data.columns import Columns
from anypca._data.errors import CellError
from anypca._data.gap_codes import GapCodes
from anypca._data.source import Source
from anypca._notice import recorded
from anypca._types import Array


@dataclass(frozen=True, kw_only=True)
class WithGaps(Source):
    """Input in which some values were taken for gaps."""

    given: Cells


def without_impossible(
    source: Source, columns: Columns, codes: GapCodes | None
) -> tuple[Source, Array]:
    """Returns it with gaps for such cells, and for each row the column of one, or -1."""
    places = np.full(source.shape[0], -1)
    for place, levels in columns.levels.items():
        labels = source.column(place)
        places[(labels.notna() & ~labels.isin(levels)).to_numpy()] = place
    if codes and isinstance(source, WithGaps) and not np.isnan(codes.stray).all():
        places = np.maximum(places, _find(source.given, partial(_is_stray, codes.stray)))
    try:
        with recorded():  # its notices come again when the rows are prepared
            columns.table(source)
    except CellError:
        is_refused = partial(_is_refused, columns)
        places = np.maximum(places, _find(source.cells, is_refused))
        source = replace(source, cells=source.cells.changed(partial(_or_gap, is_refused)))
    return source, places


def _find(cells: Cells, test: CellFunction) -> Array:
    return cells.map_rows(partial(_last_passing, test))


def _last_passing(test: CellFunction, cells: Cells) -> Array:
    stored, places = sparse_matrix(cells), np.full(cells.shape[0], -1)
    found = np.flatnonzero(test(stored.data, stored.indices))
    places[np.searchsorted(stored.indptr, found, side="right") - 1] = stored.indices[found]
    return places


def _is_stray(strays: Array, values: Array, places: Array) -> Array:
    return values == strays[places]


def _is_refused(columns: Columns, values: Array, places: Array) -> Array:
    is_refused, places = np.isinf(values), np.broadcast_to(places, values.shape)
    for family, held in columns.groups:
        chosen = np.isin(places, held) & np.isfinite(values)
        within = family._take(np.searchsorted(held, places[chosen]))
        is_refused[chosen] = ~within.in_support(values[chosen])
    return is_refused


def _or_gap(test: CellFunction, values: Array, places: Array) -> Array:
    return np.where(test(values, places), np.nan, values)
