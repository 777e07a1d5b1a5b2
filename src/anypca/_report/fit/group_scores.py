"""The mean scores of the groups of a column that goes with the rows."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from anypca._report.groups import Grouping
from anypca._types import Array

_MOST_GROUPS = 30


class GroupScores(NamedTuple):
    name: str
    size: int
    means: Array
    margins: Array  # half the widths of 95% intervals


def group_scores(grouping: Grouping, scores: Array, weights: Array | None) -> list[GroupScores]:
    """Returns each group's. The smallest of very many are one, and so are the rows in none."""
    weights = np.ones(len(scores)) if weights is None else weights
    codes = grouping.codes
    sizes = np.bincount(codes[codes >= 0], minlength=len(grouping.groups))
    listed = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_GROUPS])
    members = [(grouping.groups[code], codes == code) for code in listed]
    members.append((f"{len(sizes) - len(listed):,} others", ~np.isin(codes, [*listed, -1])))
    members.append(("(no value)", codes < 0))
    groups = []
    for name, is_member in members:
        if size := len(rows := np.flatnonzero(is_member & (weights > 0))):
            shares = weights[rows] / weights[rows].sum()
            means = shares @ scores[rows]
            errors = np.sqrt(shares**2 @ (scores[rows] - means) ** 2 * size / max(size - 1, 1))
            groups.append(GroupScores(name, size, means, stats.t.ppf(0.975, size - 1) * errors))
    return groups
