"""Fitting an AnnData object, and leaving the result where scanpy looks for it."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from anypca._base import batches
from anypca._base.method import Method, explained_ratios
from anypca._data.genes import matched_genes
from anypca._data.source import Source, any_source, unique_names
from anypca._methods.exponential.exponential_pca import ExponentialPCA
from anypca._notice import notify, some
from anypca._selection.deviance_selector import most_deviant
from anypca._types import Array
from anypca.families import Family

_USUAL_RANK = 20
_SAMPLED_CELLS = 200
_NO_INGEST = "scanpy.tl.ingest does not suit these components: use anypca.transform_anndata"


def fit_anndata(
    adata: Any,
    estimator: Method | None = None,
    *,
    layer: str | None = None,
    n_features: int | None = None,
    covariates: str | list[str] | None = None,
    label: str | None = None,
    key_added: str | None = None,
    batch: str | None = None,
    mask_var: str | Array | None = None,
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
        Columns of ``obs``, such as age, whose effect on each gene the components are to leave out.
    label : str, optional
        A column of ``obs``, for a supervised method.
    key_added : str, optional
        The name of all three slots, which leaves an earlier PCA as it is. Pass it to
        ``scanpy.pp.neighbors`` as ``use_rep``.
    batch : str, optional
        A column of ``obs``. Its effect is removed, even where it differs between cell types.
    mask_var : str or array of bool, optional
        Fit only these genes, or those that this column of ``var`` marks, as in scanpy.

    Returns
    -------
    estimator
    """
    terms = [covariates] if isinstance(covariates, str) else list(covariates or ())
    batch = _one_column(batch)
    terms = [name for name in terms if name != batch]
    source = _counts(adata, layer, [*terms, label, batch])
    kept = _masked(adata, mask_var, is_chosen=n_features is not None)
    if layer is None and "counts" in adata.layers and _has_fractions(source):
        notify("adata.X does not hold counts. Pass layer='counts' to fit those.")
    if n_features is not None:
        kept = kept[most_deviant(source.cells.take_columns(kept), n_features)]
    if estimator is None:
        estimator = ExponentialPCA(
            max(1, min(_USUAL_RANK, adata.n_obs - 1, len(kept) - 1)), random_state=0
        )
    y = adata.obs[label] if label is not None and estimator._takes_as_y == "labels" else None
    effects = adata.obs[terms] if terms else None
    groups = None if batch is None else batches.batch_labels(adata.obs[batch], batch)
    arguments = batches.fit_arguments(estimator, effects, groups)
    scores = np.asarray(estimator.fit_transform(source.take_columns(kept), y, **arguments))
    reading = {"layer": layer, "covariates": "\n".join(map(str, terms)), "batch": batch}
    estimator._reading = {key: value for key, value in reading.items() if value}
    store_fit(adata, estimator, batches.align(estimator, scores, groups), kept, layer, key_added)
    return estimator


def transform_anndata(
    adata: Any,
    estimator: Method,
    *,
    layer: str | None = None,
    batch: str | None = None,
    key_added: str | None = None,
) -> Array:
    """Place new cells on the components of `fit_anndata`, in ``obsm["X_pca"]``.

    Use it in place of ``scanpy.tl.ingest``, whose linear projection does not suit counts. Genes
    are matched by name, and those that are absent are missing. A batch that the fit knew is
    corrected as it was there. Any other's effect is estimated from its cells.

    Parameters
    ----------
    adata : AnnData
    estimator : anypca estimator
        As `fit_anndata` returned it, or saved and loaded again.
    layer : str, optional
        By default the one that was fitted, if ``adata`` has it, and else ``X``.
    batch : str, optional
        A column of ``obs``. By default the fit's. Without one, the cells are one new batch.
    key_added : str, optional
        The key in ``obsm``.

    Returns
    -------
    ndarray of shape (cells, components)
    """
    check_is_fitted(estimator)
    batch = _one_column(batch)
    by_text = {str(name): name for name in getattr(adata, "obs", ())}
    terms = [by_text.get(name, name) for name in batches.covariate_names(estimator._reading)]
    fitted = estimator._reading.get("layer")
    if layer is None and fitted in list(getattr(adata, "layers", ())):
        layer = fitted
    source = _counts(adata, layer, [*terms, batch])
    if layer is None and fitted and _has_fractions(source):
        notify(
            f"The model was fitted on the layer {fitted!r}. adata lacks it, and X has no counts."
        )
    if estimator._input_names is None:
        source = Source(source.cells)
    else:
        source = matched_genes(source, estimator._input_names, takes_gaps=estimator._takes_gaps)
    if batch is not None and not estimator._alignment:
        raise ValueError("A batch's effect can be estimated only on a model from fit_anndata.")
    if batch is None and batches.batch_column(estimator) in adata.obs:
        batch = batches.batch_column(estimator)
    groups = None if batch is None else batches.batch_labels(adata.obs[batch], batch)
    scores = batches.placed(estimator, source, groups, adata.obs[terms] if terms else None)
    adata.obsm[key_added or "X_pca"] = scores
    return scores


def _one_column(batch: Any) -> Any:
    if np.size(batch) != 1:
        raise ValueError(
            "batch takes the name of one column of adata.obs. Give any others as covariates, or "
            "join them into one column."
        )
    return np.asarray(batch, object).item()


def _counts(adata: Any, layer: str | None, columns: list[str | None]) -> Source:
    """Returns the layer's cells. Raises if adata lacks it, or one of these columns of ``obs``."""
    if not hasattr(adata, "obsm"):
        raise TypeError(f"adata must be an AnnData; got {type(adata).__name__}.")
    _check_has(adata, "layers", [layer])
    _check_has(adata, "obs", columns)
    if layer is None and not adata.isbacked and adata.X is None:
        raise ValueError("adata.X is empty. Name a layer.")
    cells = any_source(adata if layer is None else adata.layers[layer]).cells
    return Source(cells, unique_names(adata.var_names))


def _check_has(adata: Any, place: str, wanted: list[str | None]) -> None:
    held = getattr(adata, place)
    if absent := [name for name in wanted if name is not None and name not in held]:
        raise ValueError(
            f"adata.{place} has no {some(absent)}. It has {some(list(held), 12) or 'nothing'}."
        )


def _masked(adata: Any, mask_var: str | Array | None, *, is_chosen: bool) -> Array:
    """The places of the genes that may be fitted."""
    if mask_var is None:
        if "highly_variable" in adata.var and not is_chosen:
            notify("All genes are fitted. mask_var='highly_variable' fits those that scanpy would.")
        return np.arange(adata.n_vars)
    if isinstance(mask_var, str):
        _check_has(adata, "var", [mask_var])
    mask = np.asarray(adata.var[mask_var] if isinstance(mask_var, str) else mask_var)
    if mask.dtype != bool or mask.shape != (adata.n_vars,) or not mask.any():
        raise ValueError("mask_var must be True or False for each gene, and True for some.")
    return np.flatnonzero(mask)


def _has_fractions(source: Source) -> bool:
    first = source.cells.take_rows(slice(0, _SAMPLED_CELLS))
    return first.first_where(lambda x, _: (x < 0) | (x != np.floor(x))) is not None


def store_fit(
    adata: Any, estimator: Method, scores: Array, kept: Array, layer: str | None, key: str | None
) -> None:
    """Fill scanpy's slots for a PCA. ``kept`` are the places of the genes that were fitted."""
    loadings = np.zeros((adata.n_vars, scores.shape[1]))
    loadings[kept] = estimator.components_.T
    # Only text and numbers, so that the object can still be saved.
    described = {
        "method": type(estimator).__name__,
        "estimator": repr(estimator),
        "layer": layer or "X",
        # scanpy.tl.ingest would project new cells linearly, so it has to stop. Before 1.13 it does
        # for lack of "zero_center", and from then on where this names no column, which it quotes.
        "mask_var": _NO_INGEST,
    }
    if isinstance(family := getattr(estimator, "family_", None), Family):
        described["family"] = str(family)
    adata.obsm[key or "X_pca"], adata.varm[key or "PCs"] = scores, loadings
    adata.uns[key or "pca"] = {
        "params": described,
        "variance": scores.var(axis=0, ddof=1),
        "variance_ratio": explained_ratios(estimator)[1],
    }
