"""The geometry of the small charts of each theme's share, which the page draws as SVG and CSS."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from anypca._report.themes.groups import Grouping
from anypca._types import Array

_MOST_GROUPS = 15


@dataclass(frozen=True)
class Charts:
    """One for each theme. Positions and heights are per cent of the chart's sides."""

    name: str
    on_axis: bool
    period: str  # an example, if each point is one
    n_left_out: int  # the smaller groups, where there are too many to show
    top: list[float]  # the share at the far edge of each theme's chart
    points: list[list[dict[Any, Any]]]


def charts_of(grouping: Grouping, shares: Array) -> Charts:
    table, n_left_out = grouping.mean_shares(shares), 0
    if grouping.positions is None:
        sizes = table.groupby("group")["documents"].first()
        n_left_out = max(0, len(sizes) - _MOST_GROUPS)
        table = table[table["group"].isin(sizes.nlargest(_MOST_GROUPS).index)]
    else:
        along = 100 * (grouping.positions - grouping.positions[0]) / np.ptp(grouping.positions)
        table["along"] = table["group"].map(dict(zip(grouping.groups, along, strict=True)))
    tops, points = [], []
    for _, own in table.groupby("theme"):
        # The wide interval of one small group must not flatten all the others.
        highest = np.fmin(own["upper"], 2 * own["share"].max()).max()
        tops.append(top := min(1.0, np.ceil(20 * max(highest, own["share"].max(), 0.01)) / 20))
        heights = (100 * own[["share", "lower", "upper"]] / top).clip(0, 100).round(2)
        rows = own.assign(**{f"{name}_at": heights[name].to_numpy() for name in heights})
        points.append(rows.astype(object).where(rows.notna(), None).to_dict("records"))
    on_axis = grouping.positions is not None
    return Charts(grouping.name, on_axis, grouping.period * on_axis, n_left_out, tops, points)
