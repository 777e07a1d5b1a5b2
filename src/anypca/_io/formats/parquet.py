"""Parquet files, folders of their parts, and Arrow's own files."""

from base64 import b64decode
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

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

    notes, form = [], "Arrow" if path.suffix.lower() in (".arrow", ".feather") else "Parquet"
    with blaming_the_file(form):
        partitions = dataset.HivePartitioning.discover(infer_dictionary=True)
        parts = dataset.dataset(
            path, format=form.lower(), partitioning=partitions if path.is_dir() else None
        )
        sizes = [part.metadata for part in parts.get_fragments() if form == "Parquet"]
        groups = (
            metadata.row_group(k) for metadata in sizes for k in range(metadata.num_row_groups)
        )
        check_table_size(
            sum(group.column(k).num_values for group in groups for k in range(group.num_columns))
        )
        check_table_size(parts.count_rows() * len(parts.schema))
        table = parts.to_table()
        frame = table.to_pandas(integer_object_nulls=True)
        # Parquet itself keeps only a categorical of text, but its writers note their own types.
        columns = (table.schema.pandas_metadata or {}).get("columns", ())
        kinds = {own["name"]: (own.get("metadata") or {}).get("ordered") for own in columns}
        if noted := sizes and (sizes[0].metadata or {}).get(b"ARROW:schema"):
            schema = pa.ipc.read_schema(pa.py_buffer(b64decode(noted)))
            kinds |= {own.name: getattr(own.type, "ordered", None) for own in schema}
    for name, is_ordered in kinds.items():
        if is_ordered is not None and name in frame:
            frame[name] = pd.Categorical(frame[name], ordered=is_ordered)
    if path.is_dir():
        notes.append(f"The folder's {len(sizes):,} Parquet file(s) are read as one table.")
        if frame.index.names == [None] and frame.index.dtype.kind == "i":
            frame = frame.reset_index(drop=True)  # each part may count its own rows
    # Where the type has a second label, a null does not stand for it, as a box's blank would.
    declared_gaps = {
        flat_name(name): np.flatnonzero(column.isna())
        for name, column in frame.items()
        if (column.dtype == "category" and len(column.cat.categories) > 1)
        or pd.api.types.infer_dtype(column) == "boolean"
    }
    return frame_dataset(frame, options, notes, declared_gaps)
