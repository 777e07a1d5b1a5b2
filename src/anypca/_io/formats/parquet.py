"""Parquet files, and folders of their parts."""

from pathlib import Path

import numpy as np

from anypca._data.source import flat_name
from anypca._io.dataset import Dataset
from anypca._io.formats.matrix import blaming_the_file
from anypca._io.formats.typed_table import frame_dataset
from anypca._io.limits import check_table_size
from anypca._io.options import ReadOptions


def holds_parts(folder: Path) -> bool:
    documents = (path for kind in ("txt", "docx", "pdf") for path in folder.rglob(f"*.{kind}"))
    return any(folder.rglob("*.parquet")) and not any(documents)


def read_parquet(path: Path, options: ReadOptions) -> Dataset:
    from pyarrow import dataset

    notes = []
    with blaming_the_file("Parquet"):
        partitions = dataset.HivePartitioning.discover(infer_dictionary=True)
        parts = dataset.dataset(
            path, format="parquet", partitioning=partitions if path.is_dir() else None
        )
        sizes = [part.metadata for part in parts.get_fragments()]
        groups = (
            metadata.row_group(k) for metadata in sizes for k in range(metadata.num_row_groups)
        )
        check_table_size(
            sum(group.column(k).num_values for group in groups for k in range(group.num_columns))
        )
        table = parts.to_table()
        frame = table.to_pandas(integer_object_nulls=True)
    # Parquet itself keeps only a categorical of text.
    for saved in (table.schema.pandas_metadata or {}).get("columns", ()):
        if saved["pandas_type"] == "categorical" and saved["name"] in frame:
            column = frame[saved["name"]].astype("category")
            frame[saved["name"]] = (
                column.cat.as_ordered() if saved["metadata"]["ordered"] else column
            )
    if path.is_dir():
        notes.append(f"The folder's {len(sizes):,} Parquet file(s) are read as one table.")
        if frame.index.names == [None] and frame.index.dtype.kind == "i":
            frame = frame.reset_index(drop=True)  # each part may count its own rows
    # Where the type has a second label, a null does not stand for it, as a box's blank would.
    declared_gaps = {
        flat_name(name): np.flatnonzero(column.isna())
        for name, column in frame.select_dtypes("category").items()
        if len(column.cat.categories) > 1
    }
    return frame_dataset(frame, options, notes, declared_gaps)
