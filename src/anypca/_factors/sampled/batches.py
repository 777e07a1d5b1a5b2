"""Rows made ready for a solver where they are needed, so that no one place holds all of them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from anypca._data.cells import SparseCells
from anypca._data.design import Design, Rows
from anypca._data.draw import Draw
from anypca._data.table import Block, Link, Table
from anypca._data.workers import Call, Gather, Workers, shared
from anypca._factors.sampled.rates import narrowed
from anypca._types import Array
from anypca.families import Family


class Batch(NamedTuple):
    """The informative rows of positive weight, among some that were drawn."""

    rows: Rows
    weights: Array
    places: Array  # among those drawn

    def __sizeof__(self) -> int:
        return self.rows.table.blocks[0].cells.__sizeof__()

    @property
    def matrix(self) -> Any:
        return self.rows.table.blocks[0].cells.matrix

    def size(self) -> int:
        return len(self.weights)


@dataclass(frozen=True)
class Batches:
    design: Design
    table: Table  # of one block
    link: Link  # without a size factor
    weights: Array

    @property
    def workers(self) -> Workers:
        return self.table.blocks[0].cells.workers

    @cached_property
    def _common(self) -> Any:
        common = self.design, self.table.families[0], self.link.take_rows(slice(0))
        return self.workers.keep(shared(common))

    def call(self, draw: Draw) -> Call:
        """It gives a `Batch`."""
        by_row = self.link.covariates, self.link.offset_rows, self.weights
        given = [
            part[draw.rows()] if part.size and part.strides[0] else part[:1] for part in by_row
        ]
        return Gather(_batch, self._common, given, *self.table.blocks[0].cells.drawn(draw))


def _batch(common: tuple[Design, Family, Link], given: list[Array], *pieces: Any) -> Batch:
    """An array that is the same for all rows is ``given`` for one."""
    design, family, link = common
    matrix = narrowed(sparse.vstack(pieces, format="csr") if len(pieces) > 1 else pieces[0])
    covariates, offset_rows, weights = (
        np.broadcast_to(part, (matrix.shape[0], *part.shape[1:])).copy() for part in given
    )
    table = Table([Block(family, SparseCells(matrix), np.arange(matrix.shape[1]))])
    rows = design.sized(table, replace(link, covariates=covariates, offset_rows=offset_rows))
    places = np.flatnonzero(rows.informative & (weights > 0))
    return Batch(rows.take(places), weights[places], places)
