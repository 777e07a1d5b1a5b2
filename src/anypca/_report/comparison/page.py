"""Filling the page."""

from typing import Any

import numpy as np
import pandas as pd

from anypca._interface.data import Input
from anypca._interface.model import best_for_command
from anypca._report.groups import label_grouping
from anypca._report.names import without_stems
from anypca._report.page import filled, mapped_rows
from anypca._selection.compare import Comparison

_SHOWN_COMPONENTS = 5
_SHOWN_FEATURES = 6
_MOST_MAPPED = 10_000  # since each method has a map


def render_comparison(result: Comparison, dataset: Input, **shown: Any) -> str:
    """Returns the page. ``shown`` goes in as it is."""
    mapped = mapped_rows(len(result.rows), most=_MOST_MAPPED)
    rows, payloads = result.rows[mapped], dict[str, Any]()
    labels = label_grouping("label", dataset.labels).for_page(rows) if dataset.labels else None
    payloads["facts"] = {"names": [dataset.row_names[row] for row in rows], "labels": labels}
    tops = [top for top in result.top_features.values() if top is not None]
    features = list(dict.fromkeys(name for top in tops for name in top["feature"]))
    names, stems = without_stems(list(map(str, features)))
    table = result.table.astype(object).where(result.table.notna(), None)
    methods: list[dict[Any, Any]] = table.to_dict("records")
    for place, method in enumerate(methods):
        if (scores := result.scores.get(method["method"])) is not None:
            payloads[f"scores-{place}"] = scores[mapped, :2].T.astype(np.float32)
            method["place"] = place
            method["features"] = _listed(result.top_features.get(method["method"]))
    return filled(
        "comparison/page.html",
        payloads,
        **shown,
        has_coherence="coherence" in table,
        result=result,
        methods=methods,
        label_measure=next((name for name in ("accuracy", "r_squared") if name in table), None),
        best_gain=max(np.nan_to_num(result.table["held_out_gain"].to_numpy(float)).max(), 0.01),
        names=dict(zip(features, names, strict=True)),
        stems=stems,
        n_mapped=len(mapped),
        best=best_for_command(result),
        assumptions=dataset.notes + result.notes,
    )


def _listed(top: pd.DataFrame | None) -> list[tuple[Any, list[tuple[Any, float]]]]:
    groups = [] if top is None else list(top.groupby("component"))[:_SHOWN_COMPONENTS]
    return [
        (number, list(zip(rows["feature"], rows["loading"], strict=True))[:_SHOWN_FEATURES])
        for number, rows in groups
    ]
