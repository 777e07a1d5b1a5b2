"""AnnData's .h5ad files."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from anypca._data.source import unique_names
from anypca._io.cell_values import as_cell
from anypca._io.column_names import required_column
from anypca._io.dataset import Dataset, ReadOptions
from anypca._io.limits import check_shape
from anypca._io.matrix import blaming_the_file, checked_matrix
from anypca._notice import recorded, some

_SAMPLED_ROWS = 1000


def read_h5ad(path: Path, options: ReadOptions) -> Dataset:
    import anndata
    import h5py

    def check_claim(_name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            check_shape((1, 1), item.size or 0)
        elif (shape := item.attrs.get("shape", item.attrs.get("h5sparse_shape"))) is not None:
            check_shape(np.maximum(shape, 1), 0)

    # Its warnings are about older layouts. What it raises on damage has no common class.
    with blaming_the_file("AnnData", Exception), recorded():
        with h5py.File(path) as file:
            file.visititems(check_claim)
        adata = anndata.read_h5ad(path)

    matrices = {"X": adata.X, "raw": adata.raw and adata.raw.X, **adata.layers}
    matrices = {name: own for name, own in matrices.items() if own is not None}
    if (name := options.layer or "X") not in matrices:
        raise ValueError(f"it has no matrix {name!r}. --layer takes {some(list(matrices), 12)}.")
    matrix = checked_matrix(matrices[name], options.transpose)
    sides = [adata.obs, adata.raw.var if name == "raw" and name not in adata.layers else adata.var]
    rows, columns = sides[::-1] if options.transpose else sides
    label = required_column(rows.columns.tolist(), options.label)
    labels = None if label is None else [as_cell(own) for own in rows[label].tolist()]
    notes = [f"The matrix is {name!r}, with {matrix.shape[0]:,} rows. {_content(matrix)}"]
    if counted := [one for one in matrices if one != name and _are_counts(matrices[one])]:
        notes.append(f"There are counts in {some(counted)} (choose with --layer).")
    return Dataset(matrix, list(map(str, rows.index)), unique_names(columns.index), labels, notes)


def _sample(matrix: Any) -> Any:
    rows = matrix[:_SAMPLED_ROWS]
    values = rows.data if sparse.issparse(rows) else np.asarray(rows)
    return values[np.isfinite(values)]


def _are_counts(matrix: Any) -> bool:
    return bool((((values := _sample(matrix)) >= 0) & (values % 1 == 0)).all())


def _content(matrix: Any) -> str:
    if _are_counts(matrix):
        return "It holds counts."
    if (_sample(matrix) < 0).any():
        return "It has negative values, as after scaling: these are not counts."
    return "It has fractions, as after normalising: these are not counts."
