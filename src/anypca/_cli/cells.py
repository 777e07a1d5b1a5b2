"""What ``anypca fit`` does for single cells: choosing genes, and writing an AnnData."""

import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd

from anypca._base.method import Method
from anypca._cli.written import ANNDATA_FILE
from anypca._data.disk import is_on_disk
from anypca._data.source import any_source
from anypca._interface.data import Input
from anypca._io.dataset import column_names
from anypca._storage.atomic import Content
from anypca._types import Array


def _check_numbers(dataset: Input, flag: str) -> None:
    if dataset.is_text or (isinstance(dataset.X, pd.DataFrame) and any_source(dataset.X).labels):
        raise ValueError(f"{flag} needs a matrix of numbers, not documents or columns of labels.")


def with_features(dataset: Input, n_features: int) -> tuple[Input, Array]:
    """Returns the dataset with only its most deviant columns, and their places."""
    from anypca._selection.deviance_selector import most_deviant  # slow to import

    _check_numbers(dataset, "--features")
    source = any_source(dataset.X)
    kept = most_deviant(source.cells, n_features)
    names = dataset.feature_names or column_names(source.cells.shape[1])
    if dataset.feature_names is None:  # so that the same columns are found in a matrix as wide
        dataset.reading["n_unnamed"] = len(names)
    dataset.notes.append(f"Of {len(names):,} features, the {len(kept):,} most deviant are fitted.")
    is_table = isinstance(dataset.X, pd.DataFrame)
    X = dataset.X.iloc[:, kept] if is_table else source.take_columns(kept)
    return replace(dataset, X=X, feature_names=[names[place] for place in kept]), kept


def anndata_writer(
    path: Path, whole: Input, kept: Array | None
) -> Callable[[Method, Array], Content]:
    """Returns what makes the file of a fit to all or the ``kept`` columns, or raises now."""
    if find_spec("anndata") is None:
        raise ImportError("--h5ad needs anypca's 'io' extra: pip install \".[io]\".")
    _check_numbers(whole, "--h5ad")
    if is_on_disk(whole.X) or not any_source(whole.X).cells.is_in_memory:
        raise ValueError("--h5ad needs the data in memory: leave out --backed and --scheduler.")
    import anndata

    from anypca._annotated import store_fit
    from anypca._io.formats.annotated import as_anndata

    def content(model: Method, scores: Array) -> Content:
        adata = as_anndata(path, whole)
        places = np.arange(adata.n_vars) if kept is None else kept
        store_fit(adata, model, scores, places, whole.reading.get("layer"), None)

        def write(stream: BinaryIO) -> None:
            # The library takes only a path, and writes the nullable strings that it read if asked.
            allowed = anndata.settings.override(allow_write_nullable_strings=True)
            with tempfile.TemporaryDirectory() as folder, allowed:
                adata.write_h5ad(draft := Path(folder) / ANNDATA_FILE)
                with draft.open("rb") as written:
                    shutil.copyfileobj(written, stream)

        return write

    return content
