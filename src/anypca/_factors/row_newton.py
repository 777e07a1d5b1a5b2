"""Each row's best parameters, given the columns'. The rows' problems are independent.

Every decision is made row by row, and the precision depends on the model alone, so a row's result
does not depend on the rows that come with it.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from anypca._data.cells import Cells
from anypca._data.partitioned import PartitionedCells
from anypca._data.table import Block, Link, Table
from anypca._numerics.block_curvature import hessians_from_pairs
from anypca._saved import Saved
from anypca._sweep.request import LinkVariance, Products
from anypca._sweep.sweep import ONE_THREAD, Sweep
from anypca._types import Array
from anypca.families import Family

MOST_STEPS = 200
FIRST_RADIUS = 2.0
# A row stops after a step this short. Convergence is superlinear, so the error is far smaller.
_LAST_STEP = 1e-6
_LAST_STEP_OF_LARGE_MODELS = 1e-4
# After a step that gains less than this, a BFGS update does as well as a new Hessian.
NEAR_GAIN = 0.5
MOST_UPDATES = 8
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
class RowProblems:
    sweep: Sweep
    table: Table
    link: Link
    right: Array  # the link's other factor

    def _solve_batch(self, start: Array) -> Array:
        raise NotImplementedError

    def is_large(self, size: int) -> bool:
        return size * (size + 1) / 2 * self.table.shape[1] > _LARGE_HESSIAN

    def take(self, rows: Array) -> Self:
        if len(rows) == self.table.shape[0]:
            return self
        consecutive = rows[-1] - rows[0] + 1 == len(rows)  # a slice of dense data copies nothing
        chosen = slice(rows[0], rows[-1] + 1) if consecutive else rows
        return replace(self, table=self.table.take_rows(chosen), link=self.link.take_rows(chosen))

    def solve(self, start: Array, wanted: Array) -> Array:
        """Improve on each row of ``start``. The rows that are not ``wanted`` keep it."""
        block, *others = self.table.blocks
        solution = start.copy()
        if not others and isinstance(block.cells, PartitionedCells):
            # Each part solves its own rows, so that it is read once and not at every step.
            bare = replace(
                self, sweep=ONE_THREAD, table=Table([]), link=self.link.take_rows(slice(0))
            )
            by_row = (
                start,
                wanted,
                self.table.cell_offset,
                self.link.covariates,
                self.link.offset_rows,
            )
            for run, solved in block.cells.map(partial(_solve_part, bare, block.family), *by_row):
                solution[run] = solved
            return solution
        rows = np.flatnonzero(wanted) if start.size else np.zeros(0, int)
        batch = max(1, _BUFFER_NUMBERS // 2 // max(1, self._size(start)) ** 2)
        # A GPU's sweeps leave the cores idle, so there they take a batch each.
        on_gpu = block.cells.location == "gpu"
        outer, inner = (self.sweep, ONE_THREAD) if on_gpu else (ONE_THREAD, self.sweep)

        @np.errstate(all="ignore")  # the steps that overflow are rejected
        def improve(first: int) -> None:
            chosen = rows[first : first + batch]
            solution[chosen] = replace(self.take(chosen), sweep=inner)._solve_batch(start[chosen])

        list(outer.each(improve, range(0, len(rows), batch)))
        return solution

    def _size(self, start: Array) -> int:
        """Of a row's Hessian."""
        return int(start.shape[1])

    def _curvature_sums(
        self, parameters: Array, *, rough: bool, variance: LinkVariance | None = None
    ) -> Array:
        """The upper triangles of the loss's Hessians. ``rough`` allows float32."""
        size, left = parameters.shape[1], self.link.left(parameters)
        first, second = np.triu_indices(size)
        dtype = self._dtype(size) if rough else np.float64
        design: Array = self.right[:, :size].astype(dtype)
        n_parts = -(-len(first) * len(design) // _BUFFER_NUMBERS)
        sums = []
        for pairs in np.array_split(np.arange(len(first)), min(n_parts, -(-len(first) // 64))):
            thin = Products(design[:, first[pairs]] * design[:, second[pairs]])
            swept = self.sweep(
                self.table, left, self.right, curvature=thin, dtype=dtype, variance=variance
            )
            sums.append(swept.curvature.for_rows)
        return np.hstack(sums)

    def _dtype(self, size: int) -> DTypeLike:
        return np.float32 if self.is_large(size) and np.abs(self.right).max() < 1e3 else np.float64


def _solve_part(bare: RowProblems, family: Family, cells: Cells, *by_row: Array) -> Array:
    start, wanted, cell_offset, covariates, offset_rows = by_row
    table = Table([Block(family, cells, np.arange(cells.shape[1]))], cell_offset)
    link = replace(bare.link, covariates=covariates, offset_rows=offset_rows)
    return replace(bare, table=table, link=link).solve(start, wanted)


class RowMinima(RowProblems, ABC):
    """Smooth problems, for Newton's method."""

    @abstractmethod
    def evaluate(self, parameters: Array) -> tuple[Array, Array]:
        """Each row's value and gradient."""

    @abstractmethod
    def hessians(self, parameters: Array) -> Array:
        """Positive definite, and near the true ones."""

    def _solve_batch(self, start: Array) -> Array:
        return _minima(self, start)


@dataclass(frozen=True)
class RowModes(RowMinima):
    """The loss under a normal prior."""

    prior: RowPrior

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
        # Errors here only slow the steps down, as long as the ridge outweighs them.
        sums = self._curvature_sums(parameters, rough=all(np.diag(self.prior.precision) > 0))
        return hessians_from_pairs(sums, parameters.shape[1], self.prior.precision)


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
    return RowModes(sweep, table, link, link.right(columns), prior).solve(start, wanted)


def check_finite(values: Array) -> None:
    if not np.isfinite(values).all():
        raise FloatingPointError(
            "A row's likelihood overflows: its values or offset are too large."
        )


def _minima(problems: RowMinima, parameters: Array) -> Array:
    """Newton steps within a radius, with BFGS updates in place of Hessians near the end."""
    n_rows, size = parameters.shape
    values, gradients = problems.evaluate(parameters)
    check_finite(values)
    last_step = _LAST_STEP_OF_LARGE_MODELS if problems.is_large(size) else _LAST_STEP
    radii = np.full(n_rows, np.inf if problems.table.is_quadratic else FIRST_RADIUS)
    hessians, ages = np.empty((n_rows, size, size)), np.full(n_rows, MOST_UPDATES)
    active = np.arange(n_rows)
    for _ in range(MOST_STEPS):
        if len(stale := active[ages[active] >= MOST_UPDATES]):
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
        update_hessians(hessians, moved, steps, new_gradients[better] - gradients[moved])
        ages[moved] += np.where(gains[better] < NEAR_GAIN, 1, MOST_UPDATES)
        parameters[moved] += steps
        values[moved], gradients[moved] = new_values[better], new_gradients[better]
    return parameters


def update_hessians(hessians: Array, rows: Array, steps: Array, changes: Array) -> None:
    predicted = np.einsum("nij,nj->ni", hessians[rows], steps)
    actual, expected = (np.einsum("ij,ij->i", steps, part) for part in (changes, predicted))
    curved = (actual > 1e-6 * expected) & (expected > 0)
    added, removed = (
        part[curved] / np.sqrt(product[curved, None])
        for part, product in ((changes, actual), (predicted, expected))
    )
    hessians[rows[curved]] += np.stack([added, removed], 2) @ np.stack([added, -removed], 1)
    # A huge change, as under an exponential's large loadings, would round all the rest away.
    hessians[rows[curved]] *= 1 + 1e-12 * np.eye(hessians.shape[1])
