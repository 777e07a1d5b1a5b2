"""The tables and columns of other libraries, such as Polars and Arrow, as those of pandas."""

from typing import Any

import narwhals.stable.v2 as nw
import pandas as pd
import pyarrow as pa


def as_pandas(given: Any) -> Any:
    """Returns a DataFrame or a Series. What is no library's table or column is left as it is."""
    if isinstance(given, pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(given)
    if isinstance(given, pa.Array | pa.RecordBatch):  # Narwhals knows only their chunked forms
        return given.to_pandas()
    if isinstance(given, pd.DataFrame | pd.Series):  # whose repeated names Narwhals would refuse
        return given
    own = nw.from_native(given, eager_only=True, allow_series=True, pass_through=True)
    return own.to_pandas() if isinstance(own, nw.DataFrame | nw.Series) else given
