"""Each row's best parameters, given the columns'. The rows' problems are independent.

Every decision is made row by row, and the precision depends on the model alone, so a row's result
does not depend on the rows that come with it.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from anypca._data.cells import Cells
from anypca._data.partitioned import PartitionedCells
from anypca._data.table import Block, Link, Table
from anypca._numerics.block_curvature import hessians_from_pairs
from anypca._saved import Saved
from anypca._sweep.request import Products
from anypca._sweep.sweep import ONE_THREAD, Sweep
from anypca._types import Array
from anypca.families import Family

_MOST_STEPS = 200
_FIRST_RADIUS = 2.0
# A row stops after a step this short. Convergence is superlinear, so the error is far smaller.
_LAST_STEP = 1e-6
_LAST_STEP_OF_LARGE_MODELS = 1e-4
# After a step that gains less than this, a BFGS update does as well as a new Hessian.
_NEAR_GAIN = 0.5
_MOST_UPDATES = 8
_BUFFER_NUMBERS = 1 << 22
# From this many multiplications per row, Hessians are worth computing in float32, and the last
# digits of the scores are not worth their sweeps.
_LARGE_HESSIAN = 1e5


@dataclass(frozen=True)
class RowPrior(Saved):
    """Adds ``z' precision z / 2 + (terms @ pull)' z`` to the loss of a row with scores z."""

    precision: Array
    pull: Array | None = None  # terms of the covariates x components
    _saved = "precision", "pull"


@dataclass(frozen=True)
class RowProblems(ABC):
    sweep: Sweep
    table: Table
    link: Link

    @abstractmethod
    def evaluate(self, parameters: Array) -> tuple[Array, Array]:
        """Each row's value and gradient."""

    @abstractmethod
    def hessians(self, parameters: Array) -> Array:
        """Positive definite, and near the true ones."""

    @property
    def is_quadratic(self) -> bool:
        return False

    def is_large(self, size: int) -> bool:
        return size * (size + 1) / 2 * self.table.shape[1] > _LARGE_HESSIAN

    def take(self, rows: Array) -> Self:
        if len(rows) == self.table.shape[0]:
            return self
        consecutive = rows[-1] - rows[0] + 1 == len(rows)  # a slice of dense data copies nothing
        chosen = slice(rows[0], rows[-1] + 1) if consecutive else rows
        return replace(self, table=self.table.take_rows(chosen), link=self.link.take_rows(chosen))

    def solve(self, start: Array, rows: Array) -> Array:
        """Improve on ``start`` in the given rows, which must be in order."""
        solution = start.copy()
        if not start.size:
            return solution
        batch = max(1, _BUFFER_NUMBERS // 2 // start.shape[1] ** 2)
        for first in range(0, len(rows), batch):
            chosen = rows[first : first + batch]
            with np.errstate(all="ignore"):  # the steps that overflow are rejected
                solution[chosen] = _solve_batch(self.take(chosen), start[chosen])
        return solution


@dataclass(frozen=True)
class RowModes(RowProblems):
    """The loss under a normal prior."""

    right: Array
    prior: RowPrior

    @property
    def is_quadratic(self) -> bool:
        return self.table.is_quadratic

    def evaluate(self, parameters: Array) -> tuple[Array, Array]:
        rank, design = self.link.rank(parameters), self.right[:, : parameters.shape[1]]
        swept = self.sweep(
            self.table, self.link.left(parameters), self.right, gradient=Products(design)
        )
        scores, gradients = parameters[:, :rank], swept.gradient.for_rows
        ridge, pull = scores @ self.prior.precision, self.prior.pull
        pulled = 0 if pull is None else self.link.covariates @ pull
        gradients[:, :rank] += ridge + pulled
        return swept.row_loss + (scores * (ridge / 2 + pulled)).sum(axis=1), gradients

    def hessians(self, parameters: Array) -> Array:
        size, left = parameters.shape[1], self.link.left(parameters)
        first, second = np.triu_indices(size)
        # Errors here only slow the steps down, as long as the ridge outweighs them.
        rough = self.is_large(size) and (np.diag(self.prior.precision) > 0).all()
        dtype = np.float32 if rough and np.abs(self.right).max() < 1e3 else np.float64
        design: Array = self.right[:, :size].astype(dtype)
        n_parts = -(-len(first) * len(design) // _BUFFER_NUMBERS)
        sums = []
        for pairs in np.array_split(np.arange(len(first)), min(n_parts, -(-len(first) // 64))):
            thin = Products(design[:, first[pairs]] * design[:, second[pairs]])
            swept = self.sweep(self.table, left, self.right, curvature=thin, dtype=dtype)
            sums.append(swept.curvature.for_rows)
        return hessians_from_pairs(np.hstack(sums), size, self.prior.precision)


def solve_rows(
    sweep: Sweep,
    table: Table,
    link: Link,
    columns: Array,
    prior: RowPrior,
    start: Array,
    wanted: Array | None = None,
) -> Array:
    """Each row's mode, given the columns' parameters. Rows not ``wanted`` keep the start."""
    wanted = np.ones(len(start), bool) if wanted is None else wanted
    (block, *others), right = table.blocks, link.right(columns)
    if others or not isinstance(block.cells, PartitionedCells):
        return RowModes(sweep, table, link, right, prior).solve(start, np.flatnonzero(wanted))
    # Each part solves its own rows, so that it is read once and not at every step.
    solution = np.empty_like(start)
    work = partial(_solve_part, block.family, link.take_rows(slice(0)), right, prior)
    by_row = start, wanted, table.cell_offset, link.covariates, link.offset_rows
    for run, solved in block.cells.map(work, *by_row):
        solution[run] = solved
    return solution


def _solve_part(
    family: Family, link: Link, right: Array, prior: RowPrior, cells: Cells, *by_row: Array
) -> Array:
    start, wanted, cell_offset, covariates, offset_rows = by_row
    table = Table([Block(family, cells, np.arange(cells.shape[1]))], cell_offset)
    link = replace(link, covariates=covariates, offset_rows=offset_rows)
    return RowModes(ONE_THREAD, table, link, right, prior).solve(start, np.flatnonzero(wanted))


def _solve_batch(problems: RowProblems, parameters: Array) -> Array:
    """Newton steps within a radius, with BFGS updates in place of Hessians near the end."""
    n_rows, size = parameters.shape
    values, gradients = problems.evaluate(parameters)
    if not np.isfinite(values).all():
        raise FloatingPointError(
            "A row's likelihood overflows: its values or offset are too large."
        )
    last_step = _LAST_STEP_OF_LARGE_MODELS if problems.is_large(size) else _LAST_STEP
    radii = np.full(n_rows, np.inf if problems.is_quadratic else _FIRST_RADIUS)
    hessians, ages = np.empty((n_rows, size, size)), np.full(n_rows, _MOST_UPDATES)
    active = np.arange(n_rows)
    for _ in range(_MOST_STEPS):
        if len(stale := active[ages[active] >= _MOST_UPDATES]):
            hessians[stale], ages[stale] = problems.take(stale).hessians(parameters[stale]), 0
        steps = -np.linalg.solve(hessians[active], gradients[active, :, None])[..., 0]
        lengths = np.linalg.norm(steps, axis=1)
        steps /= np.maximum(1, lengths / radii[active])[:, None]
        lengths = np.minimum(lengths, radii[active])
        slopes = np.einsum("ij,ij->i", steps, gradients[active])
        done = ~(lengths > last_step) | (-slopes < 1e-15 * (1 + np.abs(values[active])))
        parameters[active[done]] += np.nan_to_num(steps[done])
        active, steps, lengths, slopes = (part[~done] for part in (active, steps, lengths, slopes))
        if not len(active):
            break

        new_values, new_gradients = problems.take(active).evaluate(parameters[active] + steps)
        gains = values[active] - new_values
        # By convexity, a slope that is still downhill proves a gain too small to be seen.
        downhill = np.einsum("ij,ij->i", steps, new_gradients) <= 0
        downhill &= gains > -1e-6 * (1 + np.abs(new_values))  # not every problem is convex
        better = np.isfinite(new_values) & ((gains >= -1e-4 * slopes) | downhill)
        radii[active] = np.where(better, np.maximum(radii[active], 2 * lengths), lengths / 3)
        moved, steps = active[better], steps[better]
        _update_hessians(hessians, moved, steps, new_gradients[better] - gradients[moved])
        ages[moved] += np.where(gains[better] < _NEAR_GAIN, 1, _MOST_UPDATES)
        parameters[moved] += steps
        values[moved], gradients[moved] = new_values[better], new_gradients[better]
    return parameters


def _update_hessians(hessians: Array, rows: Array, steps: Array, changes: Array) -> None:
    predicted = np.einsum("nij,nj->ni", hessians[rows], steps)
    actual, expected = (np.einsum("ij,ij->i", steps, part) for part in (changes, predicted))
    curved = (actual > 1e-6 * expected) & (expected > 0)
    added, removed = (
        part[curved] / np.sqrt(product[curved, None])
        for part, product in ((changes, actual), (predicted, expected))
    )
    hessians[rows[curved]] += np.stack([added, removed], 2) @ np.stack([added, -removed], 1)
