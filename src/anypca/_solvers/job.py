"""What every solver of a linear link is given."""

from dataclasses import dataclass

import numpy as np

from anypca._solvers.baseline import Baseline
from anypca._solvers.loop import Report
from anypca._types import Array


@dataclass(frozen=True)
class Job:
    baseline: Baseline
    rank: int
    random: np.random.RandomState
    report: Report
    earlier: Array | None  # the columns' parameters to start from, of any rank
    target: Array | None = None  # the rows' labels as numbers, for a supervised method
