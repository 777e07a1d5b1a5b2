"""Parquet files."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from anypca._io.cell_values import as_cell
from anypca._io.column_names import ID_NAMES
from anypca._io.column_roles import assign_roles
from anypca._io.dataset import Dataset
from anypca._io.limits import check_table_size
from anypca._io.matrix import blaming_the_file
from anypca._io.options import ReadOptions


def read_parquet(path: Path, options: ReadOptions) -> Dataset:
    import pyarrow
    from pyarrow import parquet

    with blaming_the_file("Parquet", OSError, pyarrow.ArrowException):
        file = parquet.ParquetFile(path)
        check_table_size(file.metadata.num_rows * file.metadata.num_columns)
        frame = file.read().to_pandas(integer_object_nulls=True).rename(columns=str)
    if frame.index.names != [None] or not frame.index.equals(pd.RangeIndex(len(frame))):
        name = as_cell(frame.index.name)
        frame.insert(0, name, list(map(as_cell, frame.index.tolist())), allow_duplicates=True)
        options = replace(options, id=options.id or (None if options.label == name else name))
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    roles = (options.label, options.text, options.id, *ID_NAMES, *frame.columns[:1])
    as_typed = {name.casefold() for name in (*roles, *options.model_levels) if name is not None}
    # Numbers skip the trip through text, unless they may be names or labels.
    columns = [
        column.astype(np.float64)
        if column.dtype.kind in "biuf"
        and not (options.transpose or str(name).casefold() in as_typed)
        else pd.Series(map(as_cell, column.tolist()), frame.index, dtype=object, name=name)
        for name, column in frame.items()
    ]
    cells = pd.concat(columns, axis="columns") if columns else frame
    return assign_roles(cells, options, decimal=".", notes=[], unit="row")
