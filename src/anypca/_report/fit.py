"""The report of a fit."""

from typing import Any, NamedTuple

from anypca import plot
from anypca._base.method import explained_ratios
from anypca._interface.model import Model
from anypca._report.page import filled, pairs_of, picture, score_plot
from anypca._types import Array
from anypca.plot._maps import MOST_POINTS
from anypca.plot._style import colour_by_label

_MOST_SCORE_PLOTS = 6


class Component(NamedTuple):
    number: int
    explained: float
    features: list[tuple[str, float]]
    is_weak: bool


def render_report(
    model: Model,
    components: list[Component],
    scores: Array,
    labels: list[str] | None,
    selection: Any,
    **shown: Any,
) -> str:
    """Returns the page. ``selection`` is any search for the rank. ``shown`` goes in as it is."""
    estimator, (colours, legend) = model.estimator, colour_by_label(labels, len(scores))
    rank = max((component.number for component in components if component.features), default=0)
    measure, ratios = explained_ratios(estimator)
    return filled(
        "fit.html",
        **shown,
        model=model,
        components=components,
        legend=legend,
        score_plots=[
            (pair, score_plot(scores, pair, colours)) for pair in pairs_of(rank)[:_MOST_SCORE_PLOTS]
        ],
        n_sampled=MOST_POINTS if len(scores) > MOST_POINTS else None,
        measure=measure,
        total_explained=ratios.sum(),
        deviance_plot=picture(plot.scree, estimator),
        convergence_plot=len(getattr(estimator, "objective_history_", ())) > 1
        and picture(plot.convergence, estimator),
        selection_plot=selection and picture(plot.selection, selection),
    )
