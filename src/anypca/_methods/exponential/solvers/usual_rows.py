"""What a model keeps for `diagnose`."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from anypca._data.cells import as_cells, sparse_matrix
from anypca._data.design import Design, Rows
from anypca._data.source import Source
from anypca._data.table import Link, Table
from anypca._factors.fitted_link import FittedLink
from anypca._factors.prepared import Prepared
from anypca._factors.unusual.misfit import misfits
from anypca._factors.unusual.reference import LEAST_ROWS, Reference, sample_table
from anypca._methods.exponential.solvers.stream_state import BLOCK_ROWS
from anypca._sweep.sweep import open_sweep
from anypca._types import Array

_RECENT_ROWS = 2 * BLOCK_ROWS


@dataclass
class UsualRows:
    """A fit only sets some rows aside. The first `diagnose` or saving learns the reference.

    The rows themselves are never saved.
    """

    reference: Reference | None = None
    sample: tuple[Table, Link] | None = None
    recent: Any = None  # a stream's last rows, as a sparse matrix

    @classmethod
    def of_fit(cls, prepared: Prepared) -> Self:
        table, places = sample_table(prepared.table, prepared.weights)
        return cls(sample=(table, prepared.link.take_rows(places)))

    def with_recent(self, source: Source, weights: Array, design: Design, n_seen: int) -> Self:
        """A stream that goes on from a file or a fit keeps that reference for its first block."""
        rows = sparse_matrix(source.cells.take_rows(np.flatnonzero(weights)[-_RECENT_ROWS:]))
        if self.recent is not None:
            rows = sparse.vstack([self.recent, rows], format="csr")[-_RECENT_ROWS:]
        if rows.shape[0] < min(BLOCK_ROWS, n_seen):
            return replace(self, recent=rows)
        table = design.columns.table(Source(as_cells(rows)))
        return replace(self, recent=rows, sample=(table, design.link(rows.shape[0], None, None)[0]))

    def learnt_reference(self, fitted: FittedLink, n_jobs: int | None) -> Reference | None:
        if self.sample is not None:
            (table, link), design = self.sample, fitted.design
            table = table.with_families([family for family, _ in design.columns.placed()])
            rows = design.sized(table, replace(link, units=design.units))
            if rows.informative.sum() >= LEAST_ROWS:
                rows = rows.take(np.flatnonzero(rows.informative))
                measures = scores_and_misfits(fitted, rows, None, n_jobs)
                self.reference = Reference.learn(rows.table, design.columns.inputs, *measures)
            self.sample = None
        return self.reference


def scores_and_misfits(
    fitted: FittedLink, rows: Rows, scores: Array | None, n_jobs: int | None
) -> tuple[Array, Array]:
    """The rows' ``scores``, if they are known, save time."""
    with open_sweep(n_jobs, is_brief=bool(fitted.scoring.projection)) as sweep:
        if scores is None:
            scores = np.asarray(fitted.row_parameters(rows, sweep, None))
            scores = scores[:, : len(fitted.components)]
        return scores, misfits(fitted, rows, scores, sweep)
