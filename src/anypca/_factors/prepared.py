"""The data of a fit, checked and split into blocks by family."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from anypca._data.columns import Columns
from anypca._data.damping import Damping
from anypca._data.design import Design, Rows, SizeFactor
from anypca._data.errors import NoInformation
from anypca._data.source import Source
from anypca._data.table import Link, Table
from anypca._factors.fitted_link import FittedLink
from anypca._factors.null_model import FitProblem, ProblemOutline, Solution
from anypca._factors.plan.columns import choose_size_factor, noisy_blocks, with_first_noise
from anypca._factors.plan.families import NO_GUESS, Choice, choose_families
from anypca._factors.plan.settings import Settings
from anypca._numerics.loop import Limits, Report
from anypca._sweep.sweep import Sweep
from anypca._types import Array
from anypca.families import Family


@dataclass(frozen=True)
class Prepared:
    design: Design
    table: Table
    link: Link  # without a size factor
    weights: Array
    estimated_blocks: list[int]  # those whose dispersion is left to the fit
    noisy_blocks: list[int]  # the Gaussian ones whose variance is not given
    earlier: FittedLink | None  # a fit to start from
    choice: Choice = NO_GUESS
    ridge: float | None = None  # one that hidden cells chose in place of the learnt prior
    damping: Damping | None = None  # which they chose with it
    weight_unit: float = 1.0  # the given weight that counts as one row

    @cached_property
    def damped(self) -> Self:
        """The same with the counts that a solver is to fit."""
        if not (damping := self.damping):
            return self
        design, table = self.design.times(1 / damping.ratios), damping.table(self.table)
        return replace(self, design=design, table=table, damping=None)

    @cached_property
    def rows(self) -> Rows:
        """Made only on demand, since a cluster's client need not hold anything for each row."""
        return self.design.sized(self.table, self.link)

    @property
    def used(self) -> Array:
        return np.flatnonzero(self.rows.informative & (self.weights > 0))

    def with_families(self, families: list[Family]) -> Self:
        """Returns the same data under other variances, which become the columns' units."""
        design = replace(self.design, columns=self.design.columns.with_families(families))
        link = replace(self.link, units=design.units)
        return replace(self, design=design, table=self.table.with_families(families), link=link)

    def with_units(self, units: Array) -> Self:
        design, link = replace(self.design, first_units=units), replace(self.link, units=units)
        return replace(self, design=design, link=link)

    def because(self, reason: str) -> Self:
        choice = self.choice._replace(reason=f"{self.choice.reason} {reason}".strip())
        return replace(self, choice=choice)

    def without_size_factor(self) -> Self:
        design = self.design
        size = SizeFactor.learn(None, self.table, design.column_means, design.free_columns)
        return replace(self, design=replace(design, size_factor=size))

    def outline(self, rank: int, limits: Limits, random: np.random.RandomState) -> ProblemOutline:
        earlier = (self.earlier.components.T, self.earlier.coefficients) if self.earlier else None
        return ProblemOutline(
            design=self.design,
            estimated_blocks=self.estimated_blocks,
            limits=limits,
            rank=rank,
            random=random,
            earlier=earlier,
            starts_alike=self.ridge is not None,  # words have many directions of nearly one size
        )

    def problem(
        self, outline: ProblemOutline, used: Array, sweep: Sweep, report: Report
    ) -> FitProblem:
        return outline.problem(sweep, self.rows.take(used), self.weights[used], report)

    def fitted_link(self, solution: Solution) -> FittedLink:
        return FittedLink.of(self.damped.design, solution).undamped(self.damping)

    def fitted_rows(self, solution: Solution) -> tuple[Rows, Array | None]:
        """Returns the rows, and their fitted parameters if the solution holds them all."""
        rows, fitted = self.rows, None
        if len(solution.used) == len(self.used):
            fitted = rows.start(solution.loadings.shape[1])
            fitted[solution.used] = solution.row_parameters
        return replace(rows, table=rows.table.with_families(solution.families)), fitted


def prepare(
    source: Source,
    weights: Array,
    settings: Settings,
    *,
    offset: Any = None,
    covariates: Any = None,
    earlier: FittedLink | None = None,
    notice_fractions: bool = False,
    check: Callable[[Table], None] = lambda _: None,
) -> Prepared:
    """Settles the families and the size factor. ``earlier`` is kept if it means the same.

    ``check`` may refuse the table, as soon as its shape is known.
    """
    choice = choose_families(
        settings.family,
        source,
        weights,
        learns_prior=settings.learns_prior,
        may_disperse=settings.may_disperse,
        allows_pca=settings.allows_pca and offset is None and covariates is None,
        presumes_counts=offset is not None or settings.size_factor in ("fit", "total"),
    )
    columns, estimated = Columns.learn(
        choice.groups, source, weights, earlier.design.columns if earlier else None
    )
    table = columns.table(source, notice_fractions=notice_fractions)
    check(table)
    constant = choice.constant[columns.inputs]
    size_factor = choose_size_factor(table, settings, constant, has_offset=offset is not None)
    constant &= not choice.constant.all()
    design = Design.learn(columns, table, weights, size_factor, offset, covariates, constant)
    link, cell_offset = design.link(len(weights), offset, covariates)
    if not design.free_columns.any():
        raise NoInformation("X holds no information: every cell is missing, or every count is 0.")
    table, noisy = replace(table, cell_offset=cell_offset), noisy_blocks(table, settings.family)
    earlier = earlier if earlier and design.continues(earlier.design) else None
    prepared = Prepared(design, table, link, weights, estimated, noisy, earlier, choice)
    if settings.learns_prior and noisy:
        return prepared.with_families(with_first_noise(table, noisy, weights))
    return prepared
