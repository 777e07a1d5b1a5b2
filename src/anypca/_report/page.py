"""Filling in the report's template."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import colormaps
from matplotlib.colors import to_hex

from anypca._report import figures
from anypca._types import Array

_MOST_SCORE_PLOTS = 6
_OTHER_COLOUR = "#cccccc"


@dataclass(frozen=True)
class Component:
    number: int
    explained: float
    features: list[tuple[str, float]]


@dataclass(frozen=True)
class FitSummary:
    title: str
    facts: dict[str, str]
    components: list[Component]
    scores: Array
    labels: list[str] | None
    measure: str  # "deviance" or "variance"
    history: Array | None
    assumptions: list[str]
    warnings: list[str]
    supervised: bool = False


def render_report(summary: FitSummary) -> str:
    colours, legend = _colour_by_label(summary.labels, len(summary.scores))
    rank = len(summary.components)
    pairs = [(first, first + 1) if first + 1 < rank else (0, first) for first in range(0, rank, 2)]
    ratios = np.array([component.explained for component in summary.components])
    environment = Environment(
        loader=PackageLoader("anypca._report", "."), autoescape=True, undefined=StrictUndefined
    )
    return environment.get_template("report.html").render(
        summary=summary,
        legend=legend,
        score_plots=[
            (pair, figures.score_plot(summary.scores, pair, colours))
            for pair in pairs[:_MOST_SCORE_PLOTS]
        ],
        most_points=figures.MOST_POINTS,
        total_explained=ratios.sum(),
        deviance_plot=figures.deviance_plot(ratios, summary.measure),
        convergence_plot=None
        if summary.history is None
        else figures.convergence_plot(summary.history),
    )


def _colour_by_label(
    labels: list[str] | None, n_rows: int
) -> tuple[Array, list[tuple[str, str, int]]]:
    """The commonest labels get a colour each, and the rest share a grey."""
    if labels is None:
        return np.full(n_rows, figures.ACCENT), []
    shades: Any = colormaps["tab20"]
    palette = [
        to_hex(shades(place)) for place in [*range(0, 20, 2), *range(1, 20, 2)] if place != 15
    ]
    common = Counter(labels).most_common(len(palette))
    colour_of = dict(zip(sorted(label for label, _ in common), palette, strict=False))
    legend = [(label or "(no label)", colour_of[label], count) for label, count in sorted(common)]
    if others := n_rows - sum(count for _, count in common):
        legend.append(("all others", _OTHER_COLOUR, others))
    return np.array([colour_of.get(label, _OTHER_COLOUR) for label in labels]), legend
