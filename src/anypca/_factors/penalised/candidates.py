"""A model of the few columns that can have loadings, which spares most of each sweep."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from anypca._data.cells import DenseCells
from anypca._data.link import Link
from anypca._data.table import Block, Table
from anypca._factors.factors import Factors
from anypca._factors.likelihood import Likelihood
from anypca._factors.null_model import NullModel
from anypca._factors.penalised.objective import SmoothObjective
from anypca._sweep.request import Products
from anypca._types import Array
from anypca.families import Poisson


class Candidates:
    """The other columns stay as they are in the model without components.

    They then matter only through free row intercepts, so one Poisson column stands in for them,
    with their slope and curvature in each row's intercept. For Poisson counts that is exact.
    """

    def __init__(self, null_model: NullModel, whole: SmoothObjective, support: Array) -> None:
        self._chosen = whole.likelihood.table.whole_groups(support.max(axis=1))
        self._null, part = null_model.factors, self._taken(whole.likelihood)
        if self._null.rows.size:
            part = self._with_stand_in(part, whole.likelihood)
        self._n_columns = part.table.shape[1]
        start = replace(self._null, columns=self._narrowed(self._null.columns))
        # So that its values can be compared with the null model's.
        part.constant += whole.likelihood.value(self._null) - part.value(start)
        self.smooth = whole.on(part)

    def _taken(self, null: Likelihood) -> Likelihood:
        link, chosen = null.link, self._chosen
        link = replace(
            link,
            offset_columns=link.offset_columns[chosen],
            row_intercept=link.row_intercept[chosen],
            units=link.units[chosen],
        )
        table = null.table.take_columns(chosen)
        return replace(null, table=table, link=link, free_columns=null.free_columns[chosen])

    def _with_stand_in(self, part: Likelihood, whole: Likelihood) -> Likelihood:
        link, table, intercepts = part.link, part.table, self._null.rows
        others = whole.designs(self._null).for_rows[:, :1] * ~self._chosen[:, None]
        swept = whole.swept(self._null, gradient=Products(others), curvature=Products(others**2))
        mass = swept.curvature.for_rows.astype(np.float64) + 1e-9
        counts = DenseCells(np.maximum(mass - swept.gradient.for_rows, 0))
        block = Block(Poisson(), counts, np.array([table.shape[1]]))
        offset = None if table.cell_offset is None else np.pad(table.cell_offset, ((0, 0), (0, 1)))
        link = Link(
            link.covariates,
            np.hstack([link.offset_rows, np.log(mass) - intercepts]),
            block_diag(link.offset_columns, 1),
            np.vstack([link.row_intercept, 1]),
            np.append(link.units, 1),
        )
        free = np.append(part.free_columns, False)
        return replace(
            part, table=Table([*table.blocks, block], offset), link=link, free_columns=free
        )

    def _narrowed(self, by_column: Array) -> Array:
        own = by_column[self._chosen]
        return np.pad(own, ((0, self._n_columns - len(own)), (0, 0)))

    def narrowed(self, factors: Factors, support: Array) -> tuple[Factors, Array]:
        """These columns' parameters and support, from the whole table's factors and support."""
        own = replace(factors, columns=self._narrowed(factors.columns))
        return self.smooth.from_factors(own), self._narrowed(support)

    def widened(self, parameters: Factors, support: Array) -> tuple[Factors, Array]:
        """The way back."""
        own, n_own = self.smooth.as_factors(parameters), self._chosen.sum()
        columns = self._null.padded(own.rank).columns
        whole_support = np.zeros((len(columns), own.rank), bool)
        columns[self._chosen], whole_support[self._chosen] = own.columns[:n_own], support[:n_own]
        return replace(own, columns=columns), whole_support
