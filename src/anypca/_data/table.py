"""The data as solvers see it: blocks of columns with a family each, and the parts of their link."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import add

import numpy as np

from anypca._data.cells import Cells, DenseCells
from anypca._data.centred import dense
from anypca._data.partitioned import PartitionedCells
from anypca._types import Array
from anypca.families import Family

_MOST_SHARE_OF_RARE_COUNTS = 0.2
_CELLS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Link:
    """link = offset + (row intercept) + covariates @ coefficients' + scores @ loadings'.

    A row's parameters are its scores, then its intercept if that is free. A column's are its
    loadings, then its coefficients, both in the column's own unit.
    """

    covariates: Array  # rows x terms; the first term is all ones
    offset_rows: Array  # the offset is offset_rows @ offset_columns.T
    offset_columns: Array
    row_intercept: Array  # columns x (0 or 1): 1 / unit where a free row intercept acts
    units: Array

    def rank(self, row_parameters: Array) -> int:
        return int(row_parameters.shape[1] - self.row_intercept.shape[1])

    def left(self, row_parameters: Array) -> Array:
        return np.hstack([row_parameters, self.covariates, self.offset_rows])

    def right(self, column_parameters: Array) -> Array:
        """Its first columns multiply the row parameters."""
        rank = column_parameters.shape[1] - self.covariates.shape[1]
        loadings, coefficients = column_parameters[:, :rank], column_parameters[:, rank:]
        right = np.hstack([loadings, self.row_intercept, coefficients, self.offset_columns])
        if (self.units != 1).any():
            right[:, : right.shape[1] - self.offset_columns.shape[1]] *= self.units[:, None]
        return right

    def take_rows(self, rows: Array | slice) -> "Link":
        return replace(self, covariates=self.covariates[rows], offset_rows=self.offset_rows[rows])


@dataclass(frozen=True)
class Block:
    family: Family
    cells: Cells
    columns: Array  # the places of the block's columns in the table


@dataclass(frozen=True)
class Table:
    blocks: list[Block]
    # Added to the link: one value per cell. Offsets of lower rank are folded into the factors.
    cell_offset: Array | None = None

    @cached_property
    def shape(self) -> tuple[int, int]:
        return self.blocks[0].cells.shape[0], sum(len(block.columns) for block in self.blocks)

    @property
    def holds_rare_counts(self) -> bool:
        """Whether it lies in memory and is like word counts: unbounded, and nearly all zero."""
        block, *others = self.blocks
        if others or not block.family._takes_size_factor or not block.cells.is_in_memory:
            return False
        above_zero = block.cells.margins(lambda x, _: x > 0, np.ones(self.shape[0]))[1]
        return bool(above_zero.sum() <= _MOST_SHARE_OF_RARE_COUNTS * self.shape[0] * self.shape[1])

    @property
    def is_quadratic(self) -> bool:
        """Whether Newton steps are exact in every column."""
        return all(block.family._quadratic for block in self.blocks)

    @property
    def families(self) -> list[Family]:
        return [block.family for block in self.blocks]

    def placed(self, array: Array) -> Array:
        """A solver's array follows the cells only if all blocks are in one place."""
        alike = len({block.cells.location for block in self.blocks}) == 1
        return self.blocks[0].cells.placed(array) if alike else np.asarray(array)

    def take_rows(self, rows: Array | slice) -> "Table":
        blocks = [replace(block, cells=block.cells.take_rows(rows)) for block in self.blocks]
        return Table(blocks, None if self.cell_offset is None else self.cell_offset[rows])

    def spread_rows(self, most: int, weights: Array | None = None) -> Array:
        """Returns a fixed random choice among the rows that have weight, in their order."""
        # A cluster's client must not list all the rows.
        rows = None if weights is None or weights.all() else np.flatnonzero(weights)
        n_rows = self.shape[0] if rows is None else len(rows)
        chosen = np.random.default_rng(0).choice(n_rows, min(max(most, 1), n_rows), replace=False)
        return np.sort(chosen if rows is None else rows[chosen])

    def dense(self) -> Array:
        values = np.empty(self.shape)
        for block in self.blocks:
            values[:, block.columns] = block.cells.map_rows(lambda cells: dense(cells.matrix))
        return values

    def map_dense(self, work: Callable[..., Array], *by_row: Array | range) -> Array:
        """Stacks ``work(values, *their share of by_row)`` over runs of rows, where they lie."""
        block, *others = self.blocks
        if block.cells.is_in_parts and not others:
            in_part = partial(_in_part, Table.map_dense, block.family, work)
            return block.cells.map_rows(in_part, *by_row)
        return np.concatenate(list(self._over_runs(work, *by_row)))

    def sum_dense(self, work: Callable[..., Array], *by_row: Array) -> Array:
        """Adds up what `map_dense` would stack, so that no one place holds it all."""
        block, *others = self.blocks
        if isinstance(block.cells, PartitionedCells) and not others:
            in_part = partial(_in_part, Table.sum_dense, block.family, work)
            return block.cells.total(in_part, add, *by_row)
        return reduce(add, self._over_runs(work, *by_row))

    def _over_runs(self, work: Callable[..., Array], *by_row: Array | range) -> Iterator[Array]:
        height = max(1, _CELLS_AT_ONCE // self.shape[1])
        for run in (slice(start, start + height) for start in range(0, self.shape[0], height)):
            yield work(self.take_rows(run).dense(), *(part[run] for part in by_row))

    def with_values(self, values: Array) -> "Table":
        blocks = [
            replace(block, cells=DenseCells(values[:, block.columns].copy()))
            for block in self.blocks
        ]
        return replace(self, blocks=blocks)

    def whole_groups(self, chosen: Array) -> Array:
        """A mask of columns, with every level of a categorical column that has one chosen."""
        chosen = chosen.copy()
        for block in self.blocks:
            for group in block.family._shift_groups():
                chosen[block.columns[group]] = chosen[block.columns[group]].any()
        return chosen

    def take_columns(self, chosen: Array) -> "Table":
        """``chosen`` is a mask of whole groups."""
        places, blocks = np.cumsum(chosen) - 1, []
        for block in self.blocks:
            if len(within := np.flatnonzero(chosen[block.columns])):
                cells = block.cells.take_columns(within)
                blocks.append(
                    Block(block.family._take(within), cells, places[block.columns[within]])
                )
        return Table(blocks, None if self.cell_offset is None else self.cell_offset[:, chosen])

    def alone(self, block: Block) -> "Table":
        """One of its blocks as a table."""
        offset = self.cell_offset
        if offset is not None and len(self.blocks) > 1:
            offset = offset[:, block.columns]
        return Table([replace(block, columns=np.arange(len(block.columns)))], offset)

    def beside(self, other: "Table") -> "Table":
        """With more columns, which have no offset per cell."""
        added = [replace(block, columns=block.columns + self.shape[1]) for block in other.blocks]
        offset, padding = self.cell_offset, ((0, 0), (0, other.shape[1]))
        return Table(self.blocks + added, None if offset is None else np.pad(offset, padding))

    def with_families(self, families: list[Family]) -> "Table":
        pairs = zip(self.blocks, families, strict=True)
        return replace(self, blocks=[replace(block, family=family) for block, family in pairs])

    def per_column(self, value: Callable[[Block], Array | float]) -> Array:
        """Put together one value per column from each block's."""
        result = np.empty(self.shape[1])
        for block in self.blocks:
            result[block.columns] = value(block)
        return result

    def margins(
        self,
        function: Callable[[Family, Array], Array],
        row_weights: Array,
        column_weights: Array | None = None,
    ) -> tuple[Array, Array]:
        """The weighted row sums and column sums of ``function(family, x)`` on observed cells."""

        def on_cells(family: Family, values: Array, columns: Array) -> Array:
            return function(family._take(columns), values)

        row_sums, column_sums = np.zeros(self.shape[0]), np.zeros(self.shape[1])
        for block in self.blocks:
            across = None if column_weights is None else column_weights[block.columns]
            rows, column_sums[block.columns] = block.cells.margins(
                partial(on_cells, block.family), row_weights, across
            )
            row_sums += rows
        return row_sums, column_sums

    def column_totals(self, row_weights: Array) -> Array:
        return self.per_column(lambda block: block.cells.column_totals(row_weights))

    def row_totals(self, column_weights: Array | None = None) -> Array:
        totals = np.zeros(self.shape[0])
        for block in self.blocks:
            across = None if column_weights is None else column_weights[block.columns]
            totals += block.cells.row_totals(across)
        return totals

    def row_constants(self) -> Array:
        """What to add to a sweep's row losses to get the negative log-likelihoods."""
        ones = np.ones(self.shape[0])
        constants = self.margins(lambda family, x: family.constant(x), ones)[0]
        for block in self.blocks:
            if block.family._given_total:
                totals = block.cells.row_totals()
                constants += block.family._row_constant(totals)
        return constants

    def saturated_losses(self) -> Array:
        """Each row's loss under a fit that matches every cell."""
        return self.margins(lambda family, x: family._saturated_loss(x), np.ones(self.shape[0]))[0]

    def deviances(self, row_losses: Array) -> Array:
        return 2 * (row_losses - self.saturated_losses())

    def observed(self, row_weights: Array | None = None) -> Array:
        """Each column's total weight of observed cells."""
        if all(block.cells.census for block in self.blocks):
            return np.full(
                self.shape[1], self.shape[0] if row_weights is None else row_weights.sum()
            )
        return self.per_column(
            lambda block: block.cells.column_sums(lambda x, _: np.ones_like(x), row_weights)
        )

    def observed_in_rows(self, column_weights: Array) -> Array:
        if all(block.cells.census for block in self.blocks):
            return np.full(self.shape[0], column_weights.sum())
        return self.margins(_ones, np.ones(self.shape[0]), column_weights)[0]


def _in_part(
    method: Callable[..., Array],
    family: Family,
    work: Callable[..., Array],
    cells: Cells,
    *by_row: Array,
) -> Array:
    return method(Table([Block(family, cells, np.arange(cells.shape[1]))]), work, *by_row)


def _ones(_family: Family, values: Array) -> Array:
    return np.ones_like(values)
