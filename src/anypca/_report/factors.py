"""The report's sections for a table: loadings, the number of factors, columns and groups."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from anypca._io.column import Column
from anypca._numerics.parallel_analysis import ParallelAnalysis
from anypca._report.page import pairs_of, picture
from anypca._types import Array
from anypca.plot._style import ACCENT, NEGATIVE, axes_or_new, literally, shortened, whole_ticks

SALIENT = 0.3
_MOST_CIRCLES = 3
_MOST_ARROWS = 14
_MOST_GROUPS = 20
_MOST_EIGENVALUES = 15


class Group(NamedTuple):
    name: str
    size: int
    means: Array
    margins: Array  # half the widths of 95% intervals


def describe_factors(
    model: Any,
    X: pd.DataFrame,
    scores: Array,
    groups: dict[str, list[str]],
    weights: Array | None,
    analysis: ParallelAnalysis | None,
) -> dict[str, Any] | None:
    """Returns what factors.html shows of the components that are not zero, if there are any."""
    if not len(live := np.flatnonzero(model.components_.any(axis=1))):
        return None
    loadings, names = model.standardized_loadings_[live].T, list(map(str, X.columns))
    correlations = model.factor_correlations_[np.ix_(live, live)]
    numbers, structure = (live + 1).tolist(), loadings @ correlations
    circles = [
        picture(partial(_circle, names=names, pair=pair, numbers=numbers), loadings, (4.6, 4.6))
        for pair in pairs_of(len(live))[: _MOST_CIRCLES * (len(live) > 1)]
    ]
    weights = np.ones(len(scores)) if weights is None else weights
    means = {name: _group_means(cells, scores[:, live], weights) for name, cells in groups.items()}
    determinacy = getattr(model, "factor_determinacy_", None)
    return {
        "numbers": numbers,
        "columns": _columns(model, X, loadings).to_dict("records"),
        "salient": SALIENT,
        "variance_shares": (structure * loadings).mean(axis=0),
        "determinacy": None if determinacy is None else determinacy[live],
        "correlations": correlations if np.abs(np.tril(correlations, -1)).max() > 0.05 else None,
        "circles": circles,
        "analysis": analysis,
        "evidence": analysis and picture(_eigenvalues, analysis),
        "groups": {name: rows for name, rows in means.items() if rows},
    }


def _columns(model: Any, X: pd.DataFrame, loadings: Array) -> pd.DataFrame:
    """Returns them by the factor on which each loads most, then by that loading, the weak last."""
    largest, is_mixed = np.abs(loadings).max(axis=1), isinstance(model.family_, dict)
    blocks = np.where(largest >= SALIENT, np.abs(loadings).argmax(axis=1), loadings.shape[1])
    families = (model.family_[name] if is_mixed else model.family_ for name in X.columns)
    table = pd.DataFrame({"name": X.columns, "loadings": list(loadings)})
    table["family"] = [family.name.replace("_", " ") for family in families]
    table["communality"], table["gaps"] = model.communalities_, X.isna().mean().to_numpy()
    order = np.lexsort([-largest, blocks])
    return table.iloc[order].assign(starts_block=np.diff(blocks[order], prepend=-1) > 0)


def _group_means(cells: list[str], scores: Array, weights: Array) -> list[Group]:
    """Returns each group's, or nothing for a column with too many values, such as an age."""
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
            (np.abs(spot - other) < [(width + taken) / 2, 0.07]).all() for other, taken in placed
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
