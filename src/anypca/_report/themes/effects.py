"""The charts of adjusted effects: one for each term, with a row for each theme."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

_MOST_TERMS = 12


@dataclass(frozen=True)
class EffectChart:
    """Effects are in percentage points."""

    term: str
    against: str  # the level with which a label's is compared
    per: str  # the unit of a slope
    reach: float  # the farthest from zero
    rows: list[dict[Any, Any]]


def against(effects: pd.DataFrame) -> list[str]:
    """For each row, the level with which its term is compared, or "" for a slope."""
    references = effects.attrs["references"].items()
    return [
        next((str(level) for name, level in references if term.startswith(f"{name}=")), "")
        for term in effects["term"]
    ]


def effect_charts(effects: pd.DataFrame, covariates: Any) -> list[EffectChart]:
    charts, table = [], effects.assign(against=against(effects))
    # A label's best-known levels come first, and the slopes last but for terms without intervals.
    widths = (table["high"] - table["low"]).where(table["against"] != "", np.inf)
    for term in (
        widths.groupby(table["term"], sort=False)
        .mean()
        .sort_values(kind="stable")
        .index[:_MOST_TERMS]
    ):
        own = table[table["term"] == term]
        points = 100 * own[["estimate", "low", "high"]]
        rows = points.assign(isClear=(points["low"] > 0) | (points["high"] < 0))
        reach = max(np.nanmax(points.abs()), 1e-12)
        per = "year" if term in covariates and covariates[term].dtype.kind == "M" else "unit"
        charts.append(
            EffectChart(str(term), own["against"].iloc[0], per, reach, rows.to_dict("records"))
        )
    return charts
