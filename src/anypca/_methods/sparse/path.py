"""A sparse method's fits over a range of the penalty's weight."""

import copy
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from anypca._base.method import ZeroComponentsWarning
from anypca._types import Array, Data

_FACTOR = 1.6
_FIRST_SHARE = 0.25  # of the default weight
_MOST_STEPS = 40
# More lines than this in one panel only add to the grey.
_MOST_LINES = 200
_NAMED_LINES = 5


@dataclass(frozen=True)
class SparsityPath:
    """The fits at rising weights of the penalty.

    Attributes
    ----------
    models : list
        One fitted estimator per weight.
    components : ndarray of shape (weights, components, features)
        Their ``components_``, reordered and signed so that each continues the one before. A
        component that is gone is zero.
    table : DataFrame
        One row per weight: ``sparsity``, ``n_components`` (not zero), ``n_nonzero`` (in all),
        ``explained_deviance``, ``n_iter`` and ``converged``.
    """

    models: list[Any]
    components: Array
    table: pd.DataFrame

    def plot(self, component: int = 0, *, ax: Any = None) -> Any:
        """Draw one component's loadings against the weight, naming the last to go.

        Returns the matplotlib axes.
        """
        if not 0 <= component < self.components.shape[1]:
            raise ValueError(f"component must be from 0 to {self.components.shape[1] - 1}.")
        if ax is None:
            from matplotlib import pyplot  # slow to import

            ax = pyplot.subplots(layout="constrained")[1]
        weights, lines = self.table["sparsity"].to_numpy(), self.components[:, component]
        model = self.models[0]
        names = model._loading_names(model._shown_names())
        order = np.lexsort([-np.abs(lines).sum(axis=0), -(lines != 0).sum(axis=0)])
        shown = order[lines[:, order].any(axis=0)][:_MOST_LINES]
        if len(shown) > _NAMED_LINES:
            ax.plot(weights, lines[:, shown[_NAMED_LINES:]], color="0.75", linewidth=0.7)
        if len(named := shown[:_NAMED_LINES]):
            handles = ax.plot(weights, lines[:, named], marker=".")
            legend = ax.legend(handles, ["-"] * len(named), frameon=False)
            for text, place in zip(legend.get_texts(), named, strict=True):
                text.set(text=str(names[place]), parse_math=False)
        ax.set(
            xlabel="Weight of the penalty (sparsity)", ylabel=f"Loading on component {component}"
        )
        if weights[0] > 0:
            ax.set_xscale("log")
        return ax


def trace_path(
    model: Any, X: Data, weights: Array | None, arguments: dict[str, Any]
) -> SparsityPath:
    """Without ``weights``, it runs from below the default until nothing is left to remove."""
    automatic = weights is None
    models: list[Any] = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ZeroComponentsWarning)  # the table counts them
        if weights is None:
            default = copy.deepcopy(model).fit(X, **arguments).sparsity_.max()
            weights = _FIRST_SHARE * default * _FACTOR ** np.arange(_MOST_STEPS)
        for weight in weights.tolist():
            model.set_params(sparsity=weight, warm_start=bool(models)).fit(X, **arguments)
            models.append(copy.deepcopy(model).set_params(warm_start=False))
            if automatic and np.count_nonzero(model.components_, axis=1).max() <= 1:
                break
    table = pd.DataFrame(
        {
            "sparsity": one.sparsity,
            "n_components": int(one.components_.any(axis=1).sum()),
            "n_nonzero": np.count_nonzero(one.components_),
            "explained_deviance": one.explained_deviance_ratio_.sum(),
            "n_iter": one.n_iter_,
            "converged": one.converged_,
        }
        for one in models
    )
    return SparsityPath(models, _aligned([one.components_ for one in models]), table)


def _aligned(fits: list[Array]) -> Array:
    aligned = np.zeros((len(fits), max(map(len, fits)), fits[0].shape[1]))
    aligned[0, : len(fits[0])] = fits[0]
    for step, components in enumerate(fits[1:], 1):
        lengths = np.linalg.norm(aligned[step - 1], axis=1, keepdims=True)
        overlaps = aligned[step - 1] / np.where(lengths > 0, lengths, 1) @ components.T
        places, chosen = linear_sum_assignment(np.abs(overlaps), maximize=True)
        signs = np.where(overlaps[places, chosen] < 0, -1, 1)
        aligned[step, places] = signs[:, None] * components[chosen]
    return aligned
