"""Lining up an AnnData's genes with those that a model was fitted on."""

from typing import Any

import numpy as np
from scipy import sparse

from anypca._data.cells import as_cells
from anypca._data.source import Source
from anypca._notice import notify, some

_LEAST_SHARE_FOUND = 0.2


def matched_genes(source: Source, wanted: list[Any], *, takes_gaps: bool) -> Source:
    """An absent gene is missing in every cell, which is not the same as a count of 0."""
    places = {name: place for place, name in enumerate(source.names or ())}
    found = np.array([places.get(name, -1) for name in wanted])
    if not (absent := [name for name in wanted if name not in places]):
        return source.take_columns(found)
    lack = f"The data lack {len(absent):,} of the model's {len(wanted):,} genes, {some(absent, 3)}"
    if np.mean(found >= 0) < _LEAST_SHARE_FOUND:
        raise ValueError(f"{lack}. Are var_names of the same kind, such as symbols, in both?")
    if not takes_gaps or not source.cells.is_in_memory:
        raise ValueError(
            f"{lack}. Only a method that takes gaps, on data in memory, can do without."
        )
    notify(f"{lack}. They are taken as missing.")
    gaps = sparse.csr_array(np.full((source.cells.shape[0], 1), np.nan, np.float32))
    matrix = sparse.hstack([sparse.csr_array(source.cells.matrix), gaps], format="csr")
    return Source(as_cells(matrix[:, found].sorted_indices()), wanted)
