"""Choosing the saturation of a projection by cross-validation over the rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from anypca._solvers.job import Job
from anypca._solvers.loop import Limits
from anypca._solvers.penalised.projection import projected_rows
from anypca._solvers.penalised.recipes import projection_fit

CANDIDATES = (0.5, 1.0, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0)
_FOLDS = 5
_ITERATIONS = 100


def cross_validated(job: Job, candidates: Sequence[float]) -> float:
    """The candidate whose dense fits give held-out rows the least deviance, as in the paper."""
    baseline, limits = job.baseline, job.baseline.limits
    whole = baseline.problem(job.rank, 0)
    if len(whole.weights) < _FOLDS:
        raise ValueError(f"Choosing the saturation needs {_FOLDS} rows or more. Give a number.")
    brief = Limits(min(limits.max_iter, _ITERATIONS), max(limits.tol, 1e-5), limits.deadline)
    folds, losses = job.random.permutation(len(whole.weights)) % _FOLDS, np.zeros(len(candidates))
    for fold in range(_FOLDS):
        held_out = np.flatnonzero(folds == fold)
        part = replace(job, baseline=baseline.of_rows(np.flatnonzero(folds != fold), brief))
        rows = baseline.rows.take(held_out)
        rows = replace(rows, table=rows.table.with_families([b.family for b in whole.table.blocks]))
        for place, saturation in enumerate(candidates):
            fit = projection_fit(replace(part, earlier=None), None, saturation, False).solution
            columns = np.hstack([fit.loadings, fit.coefficients]) / rows.link.units[:, None]
            left = rows.link.left(projected_rows(whole.sweep, rows, columns, saturation))
            swept = whole.sweep(rows.table, left, rows.link.right(columns))
            losses[place] += whole.weights[held_out] @ swept.row_loss
    return float(candidates[int(np.nan_to_num(losses, nan=np.inf).argmin())])
