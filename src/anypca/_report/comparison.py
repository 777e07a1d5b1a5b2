"""The report of a comparison."""

from typing import Any

import numpy as np
import pandas as pd

from anypca._interface.model import best_for_command
from anypca._report.page import filled, score_plot
from anypca._selection.compare import Comparison
from anypca.plot._style import colour_by_label

_SHOWN_COMPONENTS = 5
_SHOWN_FEATURES = 6
_QUANTILES = 5


def render_comparison(
    result: Comparison,
    title: str,
    ranks: list[int],
    labels: "pd.Series[Any] | None",
    command: str | None,
    assumptions: list[str],
    warnings: list[str],
) -> str:
    if labels is not None and labels.dtype.kind == "f":
        labels = pd.qcut(labels, _QUANTILES, duplicates="drop")
    colours, legend = colour_by_label(None if labels is None else labels.tolist(), len(result.rows))
    table = result.table.astype(object).where(result.table.notna(), None)
    methods: list[dict[Any, Any]] = table.to_dict("records")
    for method in methods:
        if (scores := result.scores.get(method["method"])) is not None:
            method["plot"] = score_plot(scores, (0, min(1, scores.shape[1] - 1)), colours)
            method["features"] = _listed(result.top_features.get(method["method"]))
    return filled(
        "comparison.html",
        title=title,
        ranks=ranks,
        has_coherence="coherence" in table,
        result=result,
        methods=methods,
        label_measure=next((name for name in ("accuracy", "r_squared") if name in table), None),
        best_gain=max(np.nan_to_num(result.table["held_out_gain"].to_numpy(float)).max(), 0.01),
        legend=legend,
        best=best_for_command(result),
        command=command,
        assumptions=assumptions + result.notes,
        warnings=warnings,
    )


def _listed(top: pd.DataFrame | None) -> list[tuple[Any, list[tuple[Any, float]]]]:
    groups = [] if top is None else list(top.groupby("component"))[:_SHOWN_COMPONENTS]
    return [
        (number, list(zip(rows["feature"], rows["loading"], strict=True))[:_SHOWN_FEATURES])
        for number, rows in groups
    ]
