"""AnnData, as .h5ad or as Zarr, and plain Zarr arrays."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from anypca._data.source import as_source, unique_names
from anypca._io.cell_values import as_cell
from anypca._io.column import Column
from anypca._io.column_names import required_column
from anypca._io.dataset import Dataset, column_names
from anypca._io.formats.matrix import bare_dataset, blaming_the_file, checked_matrix
from anypca._io.limits import check_shape
from anypca._io.options import ReadOptions
from anypca._notice import recorded, some

_SAMPLED_NUMBERS = 100_000


def _opened(path: Path) -> Any:
    """It stays open for as long as one of its matrices is in use."""
    if path.is_dir():
        import zarr

        return zarr.open(path, mode="r")
    import h5py

    return h5py.File(path)


def _matrices(root: Any) -> dict[str, Any]:
    """Each as it is stored, and not yet read."""
    if hasattr(root, "shape"):
        return {"X": root}
    places = {"X": "X", "raw": "raw.X" if "raw.X" in root else "raw/X"}
    places |= {name: f"layers/{name}" for name in root.get("layers", ())}
    return {name: root[place] for name, place in places.items() if place in root}


def _unread(stored: Any) -> Any:
    from anndata.io import sparse_dataset

    return stored if hasattr(stored, "shape") else sparse_dataset(stored)


def annotated_matrix(path: Path, layer: str | None) -> Any:
    return _unread(_matrices(_opened(path))[layer or "X"])


def read_annotated(path: Path, options: ReadOptions) -> Dataset:
    # The library's warnings are about older layouts.
    with blaming_the_file("AnnData"), recorded():
        root, name = _opened(path), options.layer or "X"
        if name not in (matrices := _matrices(root)):
            raise ValueError(
                f"it has no matrix {name!r}. --layer takes {some(list(matrices), 12)}."
            )
        matrix = _unread(matrices[name])
        check_shape(matrix.shape, 0 if options.backed else _numbers(matrices[name]).size)
        if not options.backed:
            matrix = matrix[...] if hasattr(matrices[name], "shape") else matrix.to_memory()
        if hasattr(root, "shape"):
            return bare_dataset(matrix, options)
        in_raw = name == "raw" and "layers/raw" not in root
        sides = [_frame(root, "obs"), _frame(root, "raw/var" if in_raw else "var")]
        if matrix.shape != tuple(map(len, sides)):
            raise ValueError(f"the shape {matrix.shape} does not match the names of its sides.")
        samples = {key: _sample(stored) for key, stored in matrices.items()}

    matrix = checked_matrix(matrix, bool(options.transpose))
    rows, columns = sides[::-1] if options.transpose else sides
    label = required_column(rows.columns.tolist(), options.label)
    labels = None if label is None else Column.of(map(as_cell, rows[label].tolist())).without_gaps()
    notes = [f"The matrix is {name!r}, with {matrix.shape[0]:,} rows. {_content(samples[name])}"]
    if counted := [key for key, values in samples.items() if key != name and _are_counts(values)]:
        notes.append(f"There are counts in {some(counted)} (choose with --layer).")
    dataset = Dataset(
        matrix, list(map(str, rows.index)), unique_names(columns.index), labels, notes
    )
    for name in options.beside(rows.columns.tolist()):
        dataset._columns[name] = list(map(as_cell, rows[name].tolist()))
    return dataset


def as_anndata(path: Path, dataset: Dataset) -> Any:
    """An AnnData file with all that it holds, or else the dataset's matrix and names."""
    import anndata

    if path.suffix.lower() == ".h5ad":
        with recorded():
            whole = anndata.read_h5ad(path)
        if dataset._reading.get("layer") == "raw" and "raw" not in whole.layers:
            whole = whole.raw.to_adata()
        if whole.shape == dataset.X.shape:  # unless the matrix was turned
            return whole
    beside = dataset._columns | ({"label": dataset.labels} if dataset.labels else {})
    genes = pd.DataFrame(index=dataset.feature_names or column_names(dataset.X.shape[1]))
    matrix = as_source(dataset.X).cells.matrix
    return anndata.AnnData(matrix, pd.DataFrame(beside, dataset.row_names), genes)


def _frame(root: Any, place: str) -> Any:
    from anndata import io

    stored = root[place if place in root else place.replace("/", ".")]
    if not hasattr(stored, "shape"):
        return io.read_elem(stored).rename(index=_text)
    # Before AnnData 0.7: a record array, whose categories are codes into a list in uns.
    check_shape((stored.shape[0], 1))
    frame = pd.DataFrame(io.read_elem(stored)).map(_text)
    for name in frame.columns:
        if (levels := f"uns/{name}_categories") in root:
            classes: Any = pd.Index(np.ravel(io.read_elem(root[levels]))).map(_text)
            frame[name] = pd.Categorical.from_codes(frame[name], classes)
    return frame.set_index(frame.columns[0])


def _text(value: Any) -> Any:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _numbers(stored: Any) -> Any:
    return stored if hasattr(stored, "shape") else stored["data"]


def _sample(stored: Any) -> Any:
    numbers = _numbers(stored)
    values = np.ravel(numbers[: max(1, _SAMPLED_NUMBERS // int(np.prod(numbers.shape[1:])))])
    return values[np.isfinite(values)]


def _are_counts(values: Any) -> bool:
    return bool(((values >= 0) & (values % 1 == 0)).all())


def _content(values: Any) -> str:
    if _are_counts(values):
        return "It holds counts."
    if (values < 0).any():
        return "It has negative values, as after scaling: these are not counts."
    return "It has fractions, as after normalising: these are not counts."
