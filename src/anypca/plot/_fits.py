"""Plots of how well, and how soon, a model fits."""

from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from anypca._base.method import explained_ratios
from anypca._notice import shortened
from anypca.plot._style import ACCENT, NEGATIVE, axes_or_new, percent_ticks, whole_ticks

_REGRET_POINTS = 25


def scree(model: Any, *, ax: Any = None) -> Any:
    """Each component's share of the variance, or of the deviance."""
    check_is_fitted(model)
    ax, (measure, ratios) = axes_or_new(ax), explained_ratios(model)
    ax.bar(np.arange(1, len(ratios) + 1), ratios, color=ACCENT)
    ax.set(
        xlabel="Component",
        ylabel=f"{measure.capitalize()} explained",
        xlim=(0.4, len(ratios) + 0.6),
    )
    whole_ticks(ax.xaxis)
    percent_ticks(ax.yaxis)
    return ax


def convergence(model: Any, *, ax: Any = None) -> Any:
    """How far the objective was above its final value at each iteration."""
    check_is_fitted(model)
    if not hasattr(model, "objective_history_"):
        raise ValueError(f"{type(model).__name__} does not iterate on an objective.")
    ax, excess = axes_or_new(ax), model.objective_history_ - model.objective_history_[-1]
    falling = np.flatnonzero(excess > 0)
    ax.plot(falling + 1, excess[falling], color=ACCENT, marker="." if len(falling) < 40 else "")
    ax.set(
        xlabel="Iteration",
        ylabel="Objective above its final value",
        yscale="log" if len(falling) else "linear",
    )
    whole_ticks(ax.xaxis)
    return ax


def regret(learner: Any, X: Any, *, ax: Any = None) -> Any:
    """The exact regret as a fresh copy of an online learner goes through X, at 25 points.

    Several learners can share one ``ax``.
    """
    if not hasattr(learner, "regret"):
        raise ValueError(f"{type(learner).__name__} is not an online learner.")
    X = X.tocsr() if hasattr(X, "tocsr") else X
    n_rows, copy, regrets = X.shape[0] if hasattr(X, "shape") else len(X), clone(learner), [0.0]
    ends = np.unique(np.linspace(0, n_rows, _REGRET_POINTS + 1).astype(int))
    for start, end in pairwise(ends):
        copy.partial_fit(_rows(X, slice(start, end)))
        regrets.append(copy.regret(_rows(X, slice(end))))
    ax = axes_or_new(ax)
    ax.plot(ends, regrets, label=type(learner).__name__)
    ax.set(xlabel="Rows learned", ylabel="Regret")
    ax.legend(frameon=False)
    return ax


def _rows(X: Any, rows: slice) -> Any:
    return getattr(X, "iloc", X)[rows]


def selection(result: Any, *, ax: Any = None) -> Any:
    """The table of `anypca.select_rank` or `anypca.tune`, with the choice ringed.

    The bars are one paired error of each value's gap to the best.
    """
    ax, table = axes_or_new(ax), result.table
    name, measure = table.columns[:2]
    by_rank, values = hasattr(result, "best_rank"), table[name].tolist()
    places = np.array(values) if by_rank else np.arange(len(values))
    chosen = values.index(result.best_rank if by_rank else result.best_value)
    ax.errorbar(places, table[measure], table.get("paired_error"), color=ACCENT, marker=".")
    ax.plot(places[chosen], table[measure][chosen], "o", ms=12, mfc="none", color=NEGATIVE)
    captions = {
        "held_out_gain": "Held-out deviance explained",
        "explained": "Explained",
        "bic": "BIC",
    }
    ax.set(xlabel="Components" if by_rank else name, ylabel=captions[measure])
    if by_rank:
        whole_ticks(ax.xaxis)
    else:
        ax.set_xticks(
            places,
            [f"{one:.3g}" if isinstance(one, float) else shortened(one) for one in values],
            parse_math=False,
        )
    if measure != "bic":
        percent_ticks(ax.yaxis)
    return ax
