"""Scores that stay a Dask array, for more rows than one machine could hold."""

from copy import copy
from typing import Any
from uuid import uuid4

import numpy as np
from sklearn.utils.validation import check_is_fitted

from anypca._base.method import Method
from anypca._data.cluster import block_cells, whole_rows
from anypca._data.errors import RowError
from anypca._data.source import Source, is_dask_collection
from anypca._threads import leaving_blas
from anypca._types import Array, Data


def transform_dask(
    X: Data, estimator: Method, *, offset: Any = None, covariates: Any = None
) -> Any:
    """An estimator's ``transform`` as a Dask array, with a block of scores for each block of rows.

    Nothing is computed until you ask, as with ``.to_zarr(path)`` or ``.compute()``. A block of X
    can leave memory as soon as it is scored, and no score passes through the client.

    Parameters
    ----------
    X : Dask array
        With NumPy or SciPy sparse blocks, and the columns in the order of the fit.
    estimator : anypca estimator
        Any fitted one, whatever it was fitted on.
    offset, covariates : optional
        As for ``transform``, in memory.

    Returns
    -------
    Dask array of shape (rows, components)
    """
    check_is_fitted(estimator)
    if not is_dask_collection(X):
        raise TypeError(f"X must be a Dask array; got {type(X).__name__}. Use transform.")
    from dask import array
    from dask.highlevelgraph import HighLevelGraph
    from dask.task_spec import DataNode, Task, TaskRef

    X = whole_rows(X)
    if X.shape[1] != estimator.n_features_in_:
        raise ValueError(f"X has {X.shape[1]} columns, and the fit {estimator.n_features_in_}.")
    given = {"offset": offset, "covariates": covariates}
    given = {key: own for key, own in given.items() if own is not None}
    by_row = {key: own for key, own in given.items() if np.shape(own)[:1] not in ((), (1,))}
    if by_row and np.isnan(X.shape[0]):
        X = X.copy().compute_chunk_sizes()
    for key, own in by_row.items():
        if (length := np.shape(own)[0]) != X.shape[0]:
            raise ValueError(f"{key} has {length} rows, but X has {X.shape[0]}.")

    model = copy(estimator)
    if "n_jobs" in model.get_params(deep=False):
        model.set_params(n_jobs=1)  # each of Dask's threads takes a block
    name, edges = f"scores-{uuid4().hex}", np.cumsum([0, *X.chunks[0]]).tolist()
    graph: dict[Any, Any] = {(common := f"model-{name}"): DataNode(common, model)}
    for k, start in enumerate(edges[:-1]):
        own = given | {key: one[start : edges[k + 1]] for key, one in by_row.items()}
        arguments = TaskRef(common), TaskRef((X.name, k, 0)), start, own
        graph[name, k, 0] = Task((name, k, 0), _block_scores, *arguments)
    chunks = X.chunks[0], (estimator._n_features_out,)
    whole = HighLevelGraph.from_collections(name, graph, [X])
    return array.Array(whole, name, chunks, meta=np.empty((0, 0)))


@leaving_blas()
def _block_scores(model: Method, block: Any, start: float, given: dict[str, Any]) -> Array:
    """``start`` is NaN where the blocks' heights are not known."""
    if not block.shape[0]:
        return np.empty((0, model._n_features_out))
    try:
        return np.asarray(model.transform(Source(block_cells(block), model._input_names), **given))
    except RowError as error:
        if np.isnan(start):
            raise ValueError(f"In one block of X: {error}") from None
        raise type(error)(error.rule, error.row + int(start), *error.args[2:]) from None
