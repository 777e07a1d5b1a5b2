"""The themes' mean shares over time or by group, with intervals, and their charts' values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from anypca._report.groups import Grouping
from anypca._types import Array

_MOST_GROUPS = 15
# The other groups' dispersion counts as eight documents with a mean share of a half.
_BORROWED = 2.0


@dataclass(frozen=True)
class Charts:
    """One for each theme."""

    grouping: Grouping
    n_left_out: int  # the smaller groups, where there are too many to show
    top: list[float]  # the share at the far edge of each theme's chart
    points: list[list[dict[Any, Any]]]


def charts_of(grouping: Grouping, shares: Array) -> Charts:
    table, n_left_out = mean_shares(grouping, shares), 0
    if grouping.positions is None:
        sizes = table.groupby("group")["documents"].first()
        n_left_out = max(0, len(sizes) - _MOST_GROUPS)
        table = table[table["group"].isin(sizes.nlargest(_MOST_GROUPS).index)]
    else:
        positions = dict(zip(grouping.groups, grouping.positions, strict=True))
        table["position"] = table["group"].map(positions)
    tops, points = [], []
    for _, own in table.groupby("theme"):
        # The wide interval of one small group must not flatten all the others.
        highest = np.fmin(own["upper"], 2 * own["share"].max()).max()
        tops.append(min(1.0, np.ceil(20 * max(highest, own["share"].max(), 0.01)) / 20))
        points.append(own.drop(columns=["by", "theme"]).to_dict("records"))
    return Charts(grouping, n_left_out, tops, points)


def mean_shares(grouping: Grouping, shares: Array) -> pd.DataFrame:
    """A row for each group and theme. Documents without shares are left out."""
    counted = shares.any(axis=1) & (grouping.codes >= 0)
    groups = pd.DataFrame(shares[counted]).groupby(grouping.codes[counted])
    sizes, means = groups.size(), groups.mean().to_numpy()
    lower, upper = intervals(sizes.to_numpy(), means, groups.var().fillna(0).to_numpy())
    n_themes = shares.shape[1]
    return pd.DataFrame(
        {
            "by": grouping.name,
            "group": np.array(grouping.groups, dtype=object)[sizes.index].repeat(n_themes),
            "documents": sizes.to_numpy().repeat(n_themes),
            "theme": np.tile(1 + np.arange(n_themes), len(sizes)),
            "share": means.ravel(),
            "lower": lower.ravel(),
            "upper": upper.ravel(),
        }
    )


def intervals(sizes: Array, means: Array, variances: Array) -> tuple[Array, Array]:
    """95% for each group's mean share of each theme: Wilson's, for a quasi-binomial variance.

    Shares pile up at 0, where a t interval would be far too short. So a share's variance is taken
    to be a dispersion times mean * (1 - mean). A small group borrows the others' dispersion.
    """
    n_rows = sizes[:, None]
    if (degrees := (sizes - 1).sum()) < 1:
        return means * np.nan, means * np.nan
    most = means * np.maximum(1 - means, 0)
    squares, most_squares = (n_rows - 1) * variances, (n_rows - 1) * most
    pooled = (squares.sum(axis=0) + 0.01) / (most_squares.sum(axis=0) + 0.01)  # 1 without evidence
    dispersions = np.minimum((squares + _BORROWED * pooled) / (most_squares + _BORROWED), 1)
    pull = stats.t.ppf(0.975, degrees) ** 2 * dispersions / n_rows
    centres, halves = means + pull / 2, np.sqrt(pull * most + pull**2 / 4)
    return np.maximum((centres - halves) / (1 + pull), 0), np.minimum(
        (centres + halves) / (1 + pull), 1
    )
