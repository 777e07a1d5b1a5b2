"""Filling the page."""

from typing import Any

import numpy as np
import pandas as pd

from anypca._interface.model import best_for_command
from anypca._report.groups import Grouping
from anypca._report.names import without_stems
from anypca._report.page import filled
from anypca._selection.compare import Comparison

_SHOWN_COMPONENTS = 5
_SHOWN_FEATURES = 6
_MOST_MAPPED = 10_000  # since each method has a map


def render_comparison(
    result: Comparison,
    title: str,
    ranks: list[int],
    row_names: list[str],
    labels: Grouping | None,
    command: str | None,
    assumptions: list[str],
    warnings: list[str],
) -> str:
    mapped = np.sort(np.random.default_rng(0).permutation(len(result.rows))[:_MOST_MAPPED])
    rows, payloads = result.rows[mapped], dict[str, Any]()
    payloads["facts"] = {
        "names": [row_names[row] for row in rows],
        "labels": labels and labels.for_page(rows),
    }
    tops = [top for top in result.top_features.values() if top is not None]
    features = list(dict.fromkeys(name for top in tops for name in top["feature"]))
    names, stems = without_stems(list(map(str, features)))
    table = result.table.astype(object).where(result.table.notna(), None)
    methods: list[dict[Any, Any]] = table.to_dict("records")
    for place, method in enumerate(methods):
        if (scores := result.scores.get(method["method"])) is not None:
            method["place"], payloads[f"scores-{place}"] = (
                place,
                scores[mapped, :2].T.astype(np.float32),
            )
            method["features"] = _listed(result.top_features.get(method["method"]))
    return filled(
        "comparison/page.html",
        payloads,
        title=title,
        ranks=ranks,
        has_coherence="coherence" in table,
        result=result,
        methods=methods,
        label_measure=next((name for name in ("accuracy", "r_squared") if name in table), None),
        best_gain=max(np.nan_to_num(result.table["held_out_gain"].to_numpy(float)).max(), 0.01),
        names=dict(zip(features, names, strict=True)),
        stems=stems,
        n_mapped=len(mapped),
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
