"""The report of a fit."""

from dataclasses import dataclass
from typing import Any

from anypca import plot
from anypca._base.method import Method, explained_ratios
from anypca._report.factors import Factors
from anypca._report.page import filled, picture, score_plot
from anypca._types import Array
from anypca.plot._maps import MOST_POINTS
from anypca.plot._style import colour_by_label

_MOST_SCORE_PLOTS = 6


@dataclass(frozen=True)
class Component:
    number: int
    explained: float
    features: list[tuple[str, float]]


@dataclass(frozen=True)
class FitReport:
    title: str
    facts: dict[str, str]
    components: list[Component]
    scores: Array
    labels: list[str] | None
    model: Method
    assumptions: list[str]
    warnings: list[str]
    supervised: bool
    factors: Factors | None  # for a table of few columns
    selection: Any  # a RankSelection, if the rank was chosen


def render_report(summary: FitReport) -> str:
    colours, legend = colour_by_label(summary.labels, len(summary.scores))
    model = summary.model
    rank = max((one.number for one in summary.components if one.features), default=0)
    pairs = [(first, first + 1) if first + 1 < rank else (0, first) for first in range(0, rank, 2)]
    measure, ratios = explained_ratios(model)
    return filled(
        "fit.html",
        title=summary.title,
        warnings=summary.warnings,
        summary=summary,
        factors=summary.factors,
        legend=legend,
        score_plots=[
            (pair, score_plot(summary.scores, pair, colours)) for pair in pairs[:_MOST_SCORE_PLOTS]
        ],
        most_points=MOST_POINTS,
        measure=measure,
        total_explained=ratios.sum(),
        deviance_plot=picture(plot.scree, model),
        convergence_plot=hasattr(model, "objective_history_") and picture(plot.convergence, model),
        selection_plot=summary.selection and picture(plot.selection, summary.selection),
    )
