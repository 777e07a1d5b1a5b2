"""All that a fit learns about its input before any factor: it prepares new rows the same way."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from anypca._data.columns import Columns
from anypca._data.covariates import Covariates
from anypca._data.source import Source, check_offset
from anypca._data.table import Link, Table
from anypca._notice import notify
from anypca._saved import Saved
from anypca._types import Array
from anypca.families import Family
from anypca.families._base import LINK_BOUND


@dataclass(frozen=True)
class SizeFactor(Saved):
    """What accounts for the rows' different totals."""

    kind: str | None  # "total", "fit" or None
    columns: Array  # 1 where it acts
    shares: Array  # of a row's total; all zero where the link is not a logarithm
    typical_log_total: float

    @classmethod
    def learn(cls, choice: str | None, table: Table, means: Array, free: Array) -> "SizeFactor":
        kind, chosen = _columns_with_a_size(choice, table)
        columns = chosen * free
        logarithmic = table.per_column(lambda block: block.family._has_log_link())
        return cls.of_means(kind, columns, logarithmic * means)

    @classmethod
    def of_means(cls, kind: str | None, columns: Array, means: Array) -> "SizeFactor":
        """``means`` is 0 where the link is not a logarithm."""
        shares = columns * means
        if not shares.any():
            return cls(kind, columns, shares, 0.0)
        return cls(kind, columns, shares / shares.sum(), float(np.log(shares.sum())))

    def log_totals(self, table: Table) -> tuple[Array, Array]:
        """Each row's log total, scaled up for its gaps, and whether that total is above zero."""
        ones = np.ones(table.shape[0])
        if not self.shares.any():
            return 0 * ones, ones > 0
        totals = table.row_totals(self.columns)
        seen = table.observed_in_rows(self.shares)
        logs = np.where(seen > 1e-12, -LINK_BOUND, self.typical_log_total)
        positive = totals > 0
        logs[positive] = np.log(totals[positive] / np.maximum(seen[positive], 1e-12))
        return logs, positive


def _columns_with_a_size(choice: str | None, table: Table) -> tuple[str | None, Array]:
    multinomial = table.per_column(lambda block: block.family._given_total)
    if multinomial.any():
        return "fit", multinomial  # conditioning on the total absorbs any other size factor
    counts = table.per_column(lambda block: block.family._takes_size_factor)
    if choice is None:
        return None, 0 * counts
    if counts.any():
        return choice, counts
    family = table.blocks[0].family
    alone = len(table.blocks) == 1 and not family._takes_labels
    if alone and (choice == "fit" or family._has_log_link()):
        return choice, 1 + counts
    names = " and ".join(sorted({block.family.name for block in table.blocks}))
    raise ValueError(
        f"size_factor={choice!r} needs columns of counts, and these are {names}. "
        "Use size_factor=None, or pass an offset."
    )


@dataclass(frozen=True)
class Rows:
    """Rows made ready for a solver."""

    table: Table
    link: Link
    intercepts: Array  # rows x (0 or 1): where a free row intercept starts
    informative: Array  # the others are wholly missing, or have a zero total under a size factor

    def start(self, rank: int) -> Array:
        """The rows' parameters with all scores at the prior mean."""
        return np.hstack([np.zeros((len(self.intercepts), rank)), self.intercepts])

    def links(self, left: Array, right: Array) -> Array:
        """Returns every cell's link, given its two factors."""
        links, offset = left @ right.T, self.table.cell_offset
        return links if offset is None else np.add(links, offset, out=links)

    def with_terms(self, matrix: Array) -> "Rows":
        """With the covariates multiplied by this."""
        return replace(self, link=replace(self.link, covariates=self.link.covariates @ matrix))

    def take(self, rows: Array) -> "Rows":
        if len(rows) == len(self.informative):
            return self
        table, link = self.table.take_rows(rows), self.link.take_rows(rows)
        return Rows(table, link, self.intercepts[rows], self.informative[rows])


@dataclass(frozen=True)
class Design(Saved):
    columns: Columns
    size_factor: SizeFactor
    covariates: Covariates
    has_offset: bool
    column_means: Array
    # A column that is wholly missing, or never leaves the edge of its support, is set aside.
    free_columns: Array
    # The columns' units, unless the families give them: a learnt noise has replaced the variances
    # that did, or each column has a ridge of its own.
    first_units: Array | None = None

    @classmethod
    def learn(
        cls,
        columns: Columns,
        table: Table,
        weights: Array,
        size_factor: str | None,
        offset: Any,
        covariates: Any,
        set_aside: Array | bool = False,
    ) -> "Design":
        observed = table.observed(weights)
        seen = observed > 1e-12 * weights.sum()
        means = table.column_totals(weights) / np.where(seen, observed, 1)
        free = seen & np.logical_not(set_aside)
        for block in table.blocks:
            places, is_seen = block.columns, seen[block.columns]
            means[places[~is_seen]] = means[places[is_seen]].mean() if is_seen.any() else 0.5
            with np.errstate(all="ignore"):
                # Rounding can leave the mean of a constant column just short of the edge.
                free[places] &= np.isfinite(block.family.link(means[places] * (1 + 1e-12)))
        size = SizeFactor.learn(size_factor, table, means, free)
        return cls(
            columns,
            size,
            Covariates.learn(covariates, len(weights)),
            offset is not None,
            means,
            free,
        )

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Design":
        parts = {"columns": Columns, "size_factor": SizeFactor, "covariates": Covariates}
        design = cls(**state | {name: part(**state[name]) for name, part in parts.items()})
        size, placed = design.size_factor, [columns for _, columns in design.columns.placed()]
        per_column = (
            design.column_means,
            design.free_columns,
            size.columns,
            size.shares,
            np.concatenate(placed),
            design.units,
        )
        if {np.shape(values) for values in per_column} != {design.columns.inputs.shape}:
            raise ValueError("The parts of the design have different numbers of columns.")
        return design

    def continues(self, earlier: "Design") -> bool:
        """Whether parameters fitted under the earlier design mean the same under this one."""

        def meaning(design: Design) -> tuple[Any, ...]:
            groups = [(family.name, places.tolist()) for family, places in design.columns.groups]
            coding = design.columns.levels, design.covariates.levels, design.covariates.n_columns
            return groups, coding, design.size_factor.kind is None, design.has_offset

        return meaning(self) == meaning(earlier)

    def with_families(self, families: list[Family]) -> "Design":
        """With the fitted families, and the same units."""
        fitted = replace(self, columns=self.columns.with_families(families))
        same = np.array_equal(fitted.units, self.units)
        return fitted if same else replace(fitted, first_units=self.units)

    def times(self, ratios: Array) -> "Design":
        """Returns that of counts whose columns' means are multiplied by these."""
        means, size = self.column_means * ratios, self.size_factor
        size = SizeFactor.of_means(size.kind, size.columns, means)
        return replace(self, column_means=means, size_factor=size)

    @property
    def curvatures(self) -> Array:
        """Each column's loss's, at its mean."""
        means = self.column_means
        return self.columns.per_column(lambda family, own: family._linearised(means[own])[1])

    @property
    def n_free_inputs(self) -> int:
        return len(np.unique(self.columns.inputs[self.free_columns]))

    @property
    def units(self) -> Array:
        if self.first_units is not None:
            return self.first_units
        return self.columns.per_column(lambda family, _: family._link_unit())

    def prepare(self, source: Source, offset: Any, covariates: Any) -> Rows:
        if self.has_offset and offset is None:
            notify(
                "The model was fitted with an offset, and these rows have none: it is taken as 0."
            )
        return self.rows(self.columns.table(source), offset, covariates)

    def rows(self, table: Table, offset: Any, covariates: Any) -> Rows:
        link, cell_offset = self.link(table.shape[0], offset, covariates)
        return self.sized(replace(table, cell_offset=cell_offset), link)

    def sized(self, table: Table, link: Link) -> Rows:
        """The rows with their size factors. ``link`` has none yet."""
        size, cell_offset = self.size_factor, table.cell_offset
        terms, offsets = (
            np.require(part, requirements="W") for part in (link.covariates, link.offset_rows)
        )
        link = replace(link, covariates=terms, offset_rows=offsets)  # no longer broadcast
        log_totals, informative = size.log_totals(table)
        unsized = self.free_columns & (size.shares == 0)
        if unsized.any() or not size.shares.any():
            seen = table.observed_in_rows(unsized.astype(float)) > 0.5
            informative = seen | informative if size.shares.any() else seen
        intercepts = np.empty((table.shape[0], 0))
        if size.kind == "total":
            offset_rows = np.column_stack([link.offset_rows, log_totals])
            offset_columns = np.column_stack([link.offset_columns, size.columns])
            link = replace(link, offset_rows=offset_rows, offset_columns=offset_columns)
        elif size.kind == "fit":
            given = link.offset_rows @ (size.shares @ link.offset_columns)
            if cell_offset is not None:
                given += cell_offset @ size.shares.astype(cell_offset.dtype)
            link = replace(link, row_intercept=(size.columns / link.units)[:, None])
            intercepts = (log_totals - given)[:, None]
        return Rows(table, link, intercepts, informative)

    def link(self, n_rows: int, offset: Any, covariates: Any) -> tuple[Link, Array | None]:
        """The link without a size factor, and the offset if it has one value per cell."""
        inputs, cell_offset = self.columns.inputs, None
        n_columns = len(inputs)
        offset_rows, offset_columns = np.empty((n_rows, 0)), np.empty((n_columns, 0))
        if offset is not None:
            offset = check_offset(offset, (n_rows, inputs[-1] + 1))
            if offset.shape[1] == 1:
                offset_rows = np.broadcast_to(offset.astype(float), (n_rows, 1))
                offset_columns = np.ones((n_columns, 1))
            elif offset.shape[0] == 1:
                offset_rows = np.broadcast_to(1.0, (n_rows, 1))
                offset_columns = offset.T[inputs].astype(float)
            else:
                cell_offset = offset[:, inputs] if self.columns.levels else offset
        terms = self.covariates.terms(covariates, n_rows)
        no_intercept = np.empty((n_columns, 0))
        return Link(terms, offset_rows, offset_columns, no_intercept, self.units), cell_offset
