"""The report's sections for a table: loadings, the number of factors, columns and groups."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from anypca._io.column import Column
from anypca._numerics.parallel_analysis import ParallelAnalysis
from anypca._report.page import picture
from anypca._types import Array
from anypca.plot._style import ACCENT, NEGATIVE, axes_or_new, literally, shortened, whole_ticks

SALIENT = 0.3
_MOST_CIRCLES = 3
_MOST_ARROWS = 14
_MOST_GROUPS = 20
_MOST_EIGENVALUES = 15


class Item(NamedTuple):
    name: str
    loadings: Array
    communality: float
    family: str
    gaps: float
    starts_block: bool


class Group(NamedTuple):
    name: str
    size: int
    means: Array
    margins: Array  # half the widths of 95% intervals


@dataclass(frozen=True)
class Factors:
    numbers: list[int]  # of the components that are not zero
    items: list[Item]
    variance_shares: Array
    determinacy: Array | None
    correlations: Array | None  # None where all are near 0
    circles: list[str]
    n_beyond_chance: int | None
    evidence: str | None
    groups: dict[str, list[Group]]
    salient: float = SALIENT


def describe_factors(
    model: Any,
    X: pd.DataFrame,
    scores: Array,
    groups: dict[str, list[str]],
    weights: Array | None,
    analysis: ParallelAnalysis | None,
) -> Factors | None:
    if not len(live := np.flatnonzero(model.components_.any(axis=1))):
        return None
    loadings, names = model.standardized_loadings_[live].T, list(map(str, X.columns))
    correlations = model.factor_correlations_[np.ix_(live, live)]
    numbers, structure = (live + 1).tolist(), loadings @ correlations
    pairs = [
        (first, first + 1) if first + 1 < len(live) else (0, first)
        for first in range(0, len(live), 2)
    ]
    circles = [
        picture(partial(_circle, names=names, pair=pair, numbers=numbers), loadings, (4.6, 4.6))
        for pair in pairs[: _MOST_CIRCLES * (len(live) > 1)]
    ]
    weights = np.ones(len(scores)) if weights is None else weights
    means = {name: _group_means(own, scores[:, live], weights) for name, own in groups.items()}
    return Factors(
        numbers=numbers,
        items=_items(model, X, loadings),
        variance_shares=(structure * loadings).mean(axis=0),
        determinacy=model.factor_determinacy_[live] if model.alpha == "auto" else None,
        correlations=correlations if np.abs(np.tril(correlations, -1)).max() > 0.05 else None,
        circles=circles,
        n_beyond_chance=analysis.n_factors if analysis else None,
        evidence=picture(_eigenvalues, analysis) if analysis else None,
        groups={name: own for name, own in means.items() if own},
    )


def _items(model: Any, X: pd.DataFrame, loadings: Array) -> list[Item]:
    """By the factor on which each loads most, and then by that loading. Weak ones come last."""
    largest, gaps, communalities = (
        np.abs(loadings).max(axis=1),
        X.isna().mean(),
        model.communalities_,
    )
    blocks = np.where(largest >= SALIENT, np.abs(loadings).argmax(axis=1), loadings.shape[1])
    order, families = np.lexsort([-largest, blocks]), model.family_
    return [
        Item(
            str(name := X.columns[place]),
            loadings[place],
            communalities[place],
            (families[name] if isinstance(families, dict) else families).name.replace("_", " "),
            gaps.iloc[place],
            bool(is_first),
        )
        for place, is_first in zip(order, np.diff(blocks[order], prepend=-1), strict=True)
    ]


def _group_means(cells: list[str], scores: Array, weights: Array) -> list[Group]:
    """Nothing for a column with too many values, such as an age or an id."""
    labels = pd.Series(Column.of(cells).as_labels())
    if len(names := sorted(set(labels) - {""})) > _MOST_GROUPS:
        return []
    groups = []
    for name in names:
        if not (rows := (labels == name).to_numpy() & (weights > 0)).any():
            continue
        shares, size = weights[rows] / weights[rows].sum(), int(rows.sum())
        means = shares @ scores[rows]
        errors = np.sqrt(shares**2 @ (scores[rows] - means) ** 2 * size / max(size - 1, 1))
        groups.append(Group(name, size, means, stats.t.ppf(0.975, size - 1) * errors))
    return groups


def _circle(
    loadings: Array, ax: Any, names: list[str], pair: tuple[int, int], numbers: list[int]
) -> None:
    tips, angles = loadings[:, pair], np.linspace(0, 2 * np.pi, 200)
    ax.plot(np.cos(angles), np.sin(angles), color="0.8", linewidth=1)
    ax.plot([-1, 1, np.nan, 0, 0], [0, 0, np.nan, -1, 1], color="0.85", linewidth=0.8)
    ax.scatter(*tips.T, s=8, color="0.6", linewidths=0)
    lengths, placed = np.hypot(*tips.T), list[tuple[Array, float]]()
    for place in np.argsort(-lengths, kind="stable")[: min(_MOST_ARROWS, (lengths > 0.2).sum())]:
        tip, width = tips[place], 0.04 * len(shortened(names[place])) + 0.03
        ax.annotate("", tip, (0, 0), arrowprops={"arrowstyle": "->", "color": ACCENT, "shrinkB": 0})
        spot = np.array([tip[0] + np.copysign(width / 2 + 0.01, tip[0]), tip[1] + 0.04 * tip[1]])
        spot[0] = np.clip(spot[0], width / 2 - 1.1, 1.1 - width / 2)
        while any(
            (np.abs(spot - other) < [(width + own) / 2, 0.07]).all() for other, own in placed
        ):
            spot[1] += np.copysign(0.02, tip[1])  # names must not overlap
        placed.append((spot, width))
        literally(ax.text(*spot, "", ha="center", va="center", size=8.5), names[place])
    ax.set(xlim=(-1.1, 1.1), ylim=(-1.1, 1.1), aspect="equal", xticks=[-1, 0, 1], yticks=[-1, 0, 1])
    ax.set(xlabel=f"Component {numbers[pair[0]]}", ylabel=f"Component {numbers[pair[1]]}")
    axes_or_new(ax)


def _eigenvalues(analysis: ParallelAnalysis, ax: Any) -> None:
    shown = slice(max(_MOST_EIGENVALUES, analysis.n_factors + 3))
    numbers = 1 + np.arange(len(analysis.eigenvalues))[shown]
    ax.plot(numbers, analysis.eigenvalues[shown], color=ACCENT, marker="o", ms=4, label="The data")
    ax.plot(numbers, analysis.by_chance[shown], color=NEGATIVE, ls="--", label="Shuffled")
    axes_or_new(ax).set(xlabel="Number", ylabel="Eigenvalue", ylim=(0, None))
    whole_ticks(ax.xaxis)
    ax.legend(frameon=False)
