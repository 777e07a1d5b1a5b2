"""Labels as columns of numbers, with NaN where a label is missing."""

from typing import Any

import numpy as np
import pandas as pd

from anypca._data.frames import as_pandas
from anypca._types import Array

_MOST_GUESSED_CLASSES = 20
_MOST_CLASSES = 1000


def coded_target(y: Any, kind: str, n_rows: int) -> tuple[Array, list[Any] | None]:
    """Numbers as they are, or one column per class. Also returns the classes, if there are any."""
    y = list(y) if isinstance(y, tuple) else as_pandas(y)
    frame = pd.DataFrame(y if isinstance(y, pd.Series | pd.DataFrame | list) else np.asarray(y))
    if len(frame) != n_rows:
        raise ValueError(f"y has {len(frame)} rows, but X has {n_rows}.")
    frame = frame.infer_objects()
    numeric = all(pd.api.types.is_numeric_dtype(own) for own in frame.dtypes)
    labels = frame.iloc[:, 0].dropna()
    if numeric and np.isinf(frame.to_numpy(np.float64, na_value=np.nan)).any():
        raise ValueError("y holds infinity. A missing label is NaN or None.")
    if kind == "auto":
        few = (
            numeric
            and (labels.astype(float) % 1 == 0).all()
            and labels.nunique() <= _MOST_GUESSED_CLASSES
        )
        kind = (
            "classes" if frame.shape[1] == 1 and len(labels) and (few or not numeric) else "numbers"
        )
    if kind == "numbers":
        if not numeric and frame.notna().any(axis=None):
            raise ValueError("y must be numbers, or one column of classes.")
        return frame.to_numpy(np.float64, na_value=np.nan), None
    classes = sorted(set(labels.tolist()), key=lambda label: (isinstance(label, str), label))
    if frame.shape[1] != 1 or not 1 <= len(classes) <= _MOST_CLASSES:
        raise ValueError(
            f"Classes must be one column with 1 to {_MOST_CLASSES:,} distinct labels; y has "
            f"{frame.shape[1]} column(s) and {len(classes):,}."
        )
    codes = pd.Index(classes).get_indexer(pd.Index(frame.iloc[:, 0].tolist()))[:, None]
    return np.where(codes < 0, np.nan, codes == np.arange(len(classes))), classes
