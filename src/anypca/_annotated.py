"""Fitting an AnnData object, and leaving the result where scanpy looks for it."""

from typing import Any

import numpy as np

from anypca._base.method import Method, explained_ratios
from anypca._base.parameters import check_parameters
from anypca._data.source import Source, any_source, unique_names
from anypca._methods.exponential.exponential_pca import ExponentialPCA
from anypca._notice import some
from anypca._selection.deviance_selector import column_deviances, highest
from anypca.families import Family

_USUAL_RANK = 20


def fit_anndata(
    adata: Any,
    estimator: Method | None = None,
    *,
    layer: str | None = None,
    n_features: int | None = None,
    covariates: str | list[str] | None = None,
    label: str | None = None,
    key_added: str | None = None,
) -> Method:
    """Fit an AnnData's counts in place of ``scanpy.pp.pca``, and fill the same slots.

    Those are ``obsm["X_pca"]``, ``varm["PCs"]`` and ``uns["pca"]``, so ``scanpy.pp.neighbors`` and
    UMAP run next. Give it raw counts: they need no normalising and no logarithm.

    Parameters
    ----------
    adata : AnnData
        In memory, backed by a file, or holding a Dask array.
    estimator : anypca estimator, optional
        It is fitted, and returned. By default it is `ExponentialPCA` with 20 components.
    layer : str, optional
        The layer to fit, in place of ``X``.
    n_features : int, optional
        Fit only the genes that `DevianceSelector` ranks highest. The others' loadings are 0.
    covariates : str or list of str, optional
        Columns of ``obs``, such as a batch, whose effect the components are to leave out.
    label : str, optional
        A column of ``obs``, for a supervised method.
    key_added : str, optional
        The name of all three slots, which leaves an earlier PCA as it is. Pass it to
        ``scanpy.pp.neighbors`` as ``use_rep``.

    Returns
    -------
    estimator
    """
    if not hasattr(adata, "obsm"):
        raise TypeError(f"adata must be an AnnData; got {type(adata).__name__}.")
    terms = [covariates] if isinstance(covariates, str) else list(covariates or ())
    for wanted, held, place in (
        ([layer], adata.layers, "layers"),
        ([*terms, label], adata.obs, "obs"),
    ):
        if absent := [name for name in wanted if name is not None and name not in held]:
            raise ValueError(
                f"adata.{place} has no {some(absent)}. It has {some(list(held), 12) or 'nothing'}."
            )
    if layer is None and not adata.isbacked and adata.X is None:
        raise ValueError("adata.X is empty. Name a layer.")
    cells = any_source(adata if layer is None else adata.layers[layer]).cells
    source, kept = Source(cells, unique_names(adata.var_names)), np.arange(adata.n_vars)
    if n_features is not None:
        check_parameters({"n_features": n_features})
        if cells.first_where(lambda x, _: x < 0):
            raise ValueError("Ranking by deviance needs counts, and there are negative values.")
        kept = np.flatnonzero(highest(column_deviances(cells), n_features))
    if estimator is None:
        estimator = ExponentialPCA(
            max(1, min(_USUAL_RANK, adata.n_obs - 1, len(kept) - 1)), random_state=0
        )
    y = adata.obs[label] if label is not None and estimator._takes_as_y == "labels" else None
    arguments = {"covariates": adata.obs[terms]} if terms else {}
    scores = np.asarray(estimator.fit_transform(source.take_columns(kept), y, **arguments))

    loadings = np.zeros((adata.n_vars, scores.shape[1]))
    loadings[kept] = estimator.components_.T
    # Only text and numbers, so that the object can still be saved.
    described = {
        "method": type(estimator).__name__,
        "estimator": repr(estimator),
        "layer": layer or "X",
    }
    adata.obsm[key_added or "X_pca"], adata.varm[key_added or "PCs"] = scores, loadings
    adata.uns[key_added or "pca"] = {
        "params": described
        | (
            {"family": str(estimator.family_)}
            if isinstance(getattr(estimator, "family_", None), Family)
            else {}
        ),
        "variance": scores.var(axis=0, ddof=1),
        "variance_ratio": explained_ratios(estimator)[1],
    }
    return estimator
