"""A model of the few columns that can have loadings, which spares most of each sweep."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from anypca._data.cells import DenseCells
from anypca._data.link import Link
from anypca._data.table import Block, Table
from anypca._factors.likelihood import RidgeFactors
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
        intercepts, self._coefficients = null_model.parameters
        null = replace(whole.likelihood, rank=0)
        part = self._taken(null)
        if intercepts.size:
            part = self._with_stand_in(part, null, intercepts)
        self._n_columns = part.table.shape[1]
        start = part.join(intercepts, self._narrowed(self._coefficients))
        # So that its values can be compared with the baseline's.
        missing = (
            null.measure(null.join(*null_model.parameters))[0].value - part.measure(start)[0].value
        )
        self.smooth = whole.on(
            replace(part, rank=whole.likelihood.rank, constant=part.constant + missing)
        )

    def _taken(self, null: RidgeFactors) -> RidgeFactors:
        link, chosen = null.link, self._chosen
        link = replace(
            link,
            offset_columns=link.offset_columns[chosen],
            row_intercept=link.row_intercept[chosen],
            units=link.units[chosen],
        )
        table = null.table.take_columns(chosen)
        return replace(null, table=table, link=link, free_columns=null.free_columns[chosen])

    def _with_stand_in(
        self, part: RidgeFactors, null: RidgeFactors, intercepts: Array
    ) -> RidgeFactors:
        link, table = part.link, part.table
        left, right = null.link.left(intercepts), null.link.right(self._coefficients)
        others = right[:, :1] * ~self._chosen[:, None]
        swept = null.sweep(
            null.table,
            left,
            right,
            gradient=Products(others),
            curvature=Products(others**2),
            dtype=null.dtype,
        )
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

    def narrowed(self, rows: Array, columns: Array, support: Array) -> tuple[Array, Array]:
        """This model's parameters and support, from the whole table's factors and support."""
        return self.smooth.from_factors(rows, self._narrowed(columns)), self._narrowed(support)

    def widened(self, parameters: Array, support: Array) -> tuple[Array, Array, Array]:
        """The way back."""
        rows, own = self.smooth.as_factors(parameters)
        columns = np.pad(self._coefficients, ((0, 0), (support.shape[1], 0)))
        whole_support, n_own = np.zeros((len(columns), support.shape[1]), bool), self._chosen.sum()
        columns[self._chosen], whole_support[self._chosen] = own[:n_own], support[:n_own]
        return rows, columns, whole_support
