"""Plots of rows and of features."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils import check_array

from anypca._data.target import coded_target
from anypca._notice import shortened
from anypca._types import Array
from anypca.plot._style import ACCENT, NEGATIVE, axes_or_new, colour_by_label, literally

# More points than this add to the file's size and not to the picture.
_MOST_POINTS = 20_000


def _check_components(components: Sequence[int], rank: int) -> None:
    if not all(0 <= component < rank for component in components):
        raise ValueError(f"Components are counted from 0 to {rank - 1}; got {list(components)}.")


def _draw_points(ax: Any, Z: Array, pair: Sequence[int], colours: Array) -> Any:
    """A lone component is drawn against the row number."""
    # Shuffled, so that the last group in the file does not cover the others.
    shown, (across, up) = np.random.default_rng(0).permutation(len(Z))[:_MOST_POINTS], pair
    x, size = shown + 1 if across == up else Z[shown, across], np.clip(12_000 / len(shown), 3, 26)
    ax.set(
        xlabel="Row" if across == up else f"Component {across + 1}", ylabel=f"Component {up + 1}"
    )
    return ax.scatter(x, Z[shown, up], s=size, c=colours[shown], alpha=0.75, linewidths=0)


def scores(
    Z: Any, labels: Any = None, *, components: Sequence[int] | None = None, ax: Any = None
) -> Any:
    """One point per row, for at most 20,000 rows.

    Parameters
    ----------
    Z : array of shape (rows, components)
        What ``transform`` gave.
    labels : array of shape (rows,), optional
        Classes get a legend, and numbers a colour bar.
    components : pair of int, optional
        By default the first two.
    ax : matplotlib axes, optional
    """
    Z = check_array(Z, input_name="Z")
    pair = (0, min(1, Z.shape[1] - 1)) if components is None else components
    _check_components(pair, Z.shape[1])
    if labels is not None and len(labels) != len(Z):
        raise ValueError(f"There are {len(labels)} labels for {len(Z)} rows.")
    ax = axes_or_new(ax)
    if labels is None:
        _draw_points(ax, Z, pair, np.full(len(Z), ACCENT))
        return ax
    if np.asarray(labels).dtype.kind in "iuf":
        values, classes = coded_target(labels, "auto", len(Z))
        if classes is None:
            ax.figure.colorbar(_draw_points(ax, Z, pair, values[:, 0]), ax=ax)
            return ax
    colours, entries = colour_by_label(labels)
    _draw_points(ax, Z, pair, colours)
    handles = [ax.scatter([], [], c=colour, linewidths=0) for _, colour in entries]
    legend = ax.legend(
        handles, ["-"] * len(handles), frameon=False, loc="upper left", bbox_to_anchor=(1, 1)
    )
    for text, (name, _) in zip(legend.get_texts(), entries, strict=True):
        literally(text, name)
    return ax


def biplot(
    model: Any,
    Z: Any,
    labels: Any = None,
    *,
    components: Sequence[int] = (0, 1),
    n_features: int = 8,
    ax: Any = None,
) -> Any:
    """`scores`, with an arrow for each of the most telling features.

    The arrows are the loadings times one common factor, so only their directions and relative
    lengths mean anything.

    Parameters
    ----------
    model : fitted anypca estimator
    Z : array of shape (rows, components)
    labels : array of shape (rows,), optional
    components : pair of int
    n_features : int
    ax : matplotlib axes, optional
    """
    _check_components(components, len(model.components_))
    ax, pair = scores(Z, labels, components=components, ax=ax), list(components)
    chosen = np.argsort(-np.hypot(*model._relevance()[pair].clip(0)), kind="stable")[:n_features]
    arrows = (model.components_ / model._loading_units())[pair].T[chosen]
    names = model._loading_names(model._shown_names())
    reach = np.abs(np.asarray(Z)[:, pair]).max(axis=0)
    arrows = 0.85 * arrows / max(np.abs(arrows / np.where(reach > 0, reach, np.inf)).max(), 1e-300)
    ax.update_datalim(1.25 * arrows)
    ax.autoscale_view()
    placed: list[Array] = []
    for place, tip in zip(chosen, arrows, strict=True):
        if not tip.any():
            continue
        ax.annotate("", tip, (0, 0), arrowprops={"arrowstyle": "->", "color": "0.2"})
        spot = 1.04 * tip
        while any((np.abs(spot - other) < [0.35, 0.08] * reach).all() for other in placed):
            spot[1] += 0.04 * reach[1] * (1 if tip[1] >= 0 else -1)  # names must not overlap
        placed.append(spot)
        box = {"facecolor": "white", "alpha": 0.7, "pad": 1, "linewidth": 0}
        literally(
            ax.text(
                *spot, "", ha="left" if tip[0] >= 0 else "right", va="center", size=9, bbox=box
            ),
            names[place],
        )
    return ax


def loadings(
    model: Any,
    component: int = 0,
    *,
    n_features: int = 15,
    feature_names: Any = None,
    ax: Any = None,
) -> Any:
    """Bars for the loadings that ``top_features`` lists.

    Parameters
    ----------
    model : fitted anypca estimator
    component : int
    n_features : int
    feature_names : sequence, optional
        For input that had none.
    ax : matplotlib axes, optional
    """
    top = model.top_features(n_features, feature_names=feature_names)
    _check_components([component], len(model.components_))
    ax, top = axes_or_new(ax), top[top["component"] == component]
    places = np.arange(len(top))
    ax.barh(places, top["loading"], color=np.where(top["loading"] < 0, NEGATIVE, ACCENT))
    ax.set_yticks(
        places, [shortened(name) for name in top["feature"]], parse_math=False, usetex=False
    )
    ax.set(xlabel=f"Loading on component {component + 1}", ylim=(max(len(top), 1) - 0.4, -0.6))
    return ax
