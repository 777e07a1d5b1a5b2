"""`ExponentialPCA.diagnose`, and what a model keeps for it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from anypca._data.cells import as_cells, sparse_matrix
from anypca._data.design import Rows
from anypca._data.gap_codes import GapCodes
from anypca._data.source import Source
from anypca._data.table import Link, Table
from anypca._factors.null_model import Solution
from anypca._factors.prepared import Prepared
from anypca._factors.unusual.impossible import without_impossible
from anypca._factors.unusual.misfit import misfits
from anypca._factors.unusual.reference import LEAST_ROWS, Reference, sample_table, shown
from anypca._methods.exponential.factor_model import FactorModel
from anypca._methods.exponential.solvers.stream_state import BLOCK_ROWS
from anypca._sweep.sweep import open_sweep
from anypca._types import Array, Data

_RECENT_ROWS = 2 * BLOCK_ROWS


class Diagnoses(FactorModel):
    """A fit only sets some rows aside. The first `diagnose` or saving learns the reference.

    The rows themselves are never saved.
    """

    n_samples_seen_: int
    _codes: GapCodes | None
    _reference: Reference | None = None
    _sample: tuple[Table, Link] | None = None
    _recent: Any = None  # a stream's last rows, as a sparse matrix

    def diagnose(self, X: Data, *, offset: Any = None, covariates: Any = None) -> pd.DataFrame:
        """Which rows are unusual beside the fitted ones, and which of their cells is to blame.

        Each row is judged on its own. See :doc:`/python`.

        Returns
        -------
        DataFrame
            ``misfit`` is the mean deviance of a row's cells. ``distance`` is that of its scores
            from the fitted rows' centre, in standard deviations. ``unusual`` marks a row in which
            either is far beyond theirs, or in which a cell is far from what the rest of its row
            predicts. ``feature`` is the column most to blame.
        """
        judged = self._judged(self._read_input(X), None, offset, covariates)
        table = shown(judged, self._shown_names())
        return table.set_axis(X.index) if isinstance(X, pd.Series | pd.DataFrame) else table

    def _judged(
        self, source: Source, scores: Array | None, offset: Any = None, covariates: Any = None
    ) -> pd.DataFrame:
        """Returns what `Reference.judge` does. The rows' ``scores`` only save time."""
        columns = self._design.columns
        source, impossible = without_impossible(source, columns, self._codes)
        rows = self._design.prepare(source, offset, covariates)
        reference = self._learnt_reference() or Reference.guess(self._fitted, self._ranges)
        judged = reference.judge(rows.table, columns.inputs, *self._measures(rows, scores))
        judged.loc[impossible >= 0, "excess"] = np.inf
        return judged.assign(feature=np.where(impossible >= 0, impossible, judged["feature"]))

    def _measures(self, rows: Rows, scores: Array | None = None) -> tuple[Array, Array]:
        with open_sweep(self.n_jobs) as sweep:
            if scores is None:
                scores = np.asarray(self._row_parameters(sweep, rows))[:, : len(self.components_)]
            return scores, misfits(self._fitted, rows, scores, sweep)

    def _learnt_reference(self) -> Reference | None:
        if self._sample is not None:
            (table, link), design = self._sample, self._design
            table = table.with_families([family for family, _ in design.columns.placed()])
            rows = design.sized(table, replace(link, units=design.units))
            if rows.informative.sum() >= LEAST_ROWS:
                rows = rows.take(np.flatnonzero(rows.informative))
                measures = self._measures(rows)
                self._reference = Reference.learn(rows.table, design.columns.inputs, *measures)
            self._sample = None
        return self._reference

    def _keep(self, prepared: Prepared, solution: Solution) -> None:
        table, places = sample_table(prepared.table, prepared.weights)
        self._sample, self._reference = (table, prepared.link.take_rows(places)), None
        self._recent = None
        super()._keep(prepared, solution)

    def _keep_recent(self, source: Source, weights: Array) -> None:
        """A stream that goes on from a file or a fit keeps that reference for its first block."""
        rows = sparse_matrix(source.cells.take_rows(np.flatnonzero(weights)[-_RECENT_ROWS:]))
        if self._recent is not None:
            rows = sparse.vstack([self._recent, rows], format="csr")[-_RECENT_ROWS:]
        self._recent = rows
        if rows.shape[0] >= min(BLOCK_ROWS, self.n_samples_seen_):
            table = self._design.columns.table(Source(as_cells(rows)))
            self._sample = table, self._design.link(rows.shape[0], None, None)[0]

    def _fitted_state(self) -> dict[str, Any]:
        reference = self._learnt_reference()
        return super()._fitted_state() | {"reference": reference and reference.state()}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        saved, self._sample, self._recent = state["reference"], None, None
        self._reference = saved and Reference.from_state(saved, self.components_.shape)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {name: part for name, part in state.items() if name not in ("_sample", "_recent")}
