"""What the sparse methods share: how sparsity is asked for, reported and traced."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from anypca._base.link_model import LinkModel
from anypca._base.parameters import LinkParameters, asked_sparsity, with_keywords
from anypca._data.cells import as_cells
from anypca._data.design import Rows
from anypca._data.table import Block
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.penalised.support import Sparsity
from anypca._factors.prepared import Prepared
from anypca._methods.sparse.path import SparsityPath, trace_path
from anypca._numerics.loop import Report
from anypca._penalties import as_penalty
from anypca._sweep.sweep import Sweep
from anypca._types import Array, Data
from anypca.families import Poisson


def _presence(rows: Rows) -> Rows:
    """1 for each count above 0. As Poisson counts, the words that most rows have gain little."""
    (block,) = rows.table.blocks
    cells = as_cells(sparse.csr_array(block.cells.matrix).sign())
    return replace(rows, table=replace(rows.table, blocks=[Block(Poisson(), cells, block.columns)]))


@with_keywords
class SparseMethod(LinkModel, LinkParameters):
    """A link model with a penalty on its loadings.

    Parameters
    ----------
    n_nonzero : int, or one per component
        Exactly this many features in each component. The penalty picks them, and the fit is then
        redone on them without it.
    sparsity : float, or one per component
        The penalty's weight, in place of ``n_nonzero``. With neither, it is the weight at which a
        typical loading stays if it lies sqrt(2 log p) standard errors from zero.
    nonnegative : bool
        Keep every loading at 0 or above, so that a component is one theme and not two opposed ones.
    penalty : "l1", "scad", "l1+scad" or "l0"
    scad_knot : float
        SCAD is L1 up to a loading of this size, and flat from 3.7 times it.
    l1_ratio : float
        L1's share of "l1+scad".
    """

    _saved = ("sparsity_",)
    _is_sparse = True

    n_nonzero: int | Sequence[int] | None = None
    sparsity: float | Sequence[float] | None = None
    nonnegative: bool = False
    penalty: str = "l1"
    scad_knot: float = 0.1
    l1_ratio: float = 0.5
    warm_start: bool = False

    def _asked(self, problem: FitProblem) -> Sparsity:
        counts, weights = asked_sparsity(self, problem.rank, problem.null_model.design.free_columns)
        penalty = as_penalty(self.penalty, self.scad_knot, self.l1_ratio)
        return Sparsity(penalty, weights, counts, bool(self.nonnegative))

    def _solution(
        self, prepared: Prepared, target: Array | None, sweep: Sweep, report: Report, started: float
    ) -> Solution:
        """A theme's words are chosen by which rows have them, so that bursts do not decide."""
        is_themes = self.nonnegative and self.n_nonzero is not None
        if not (is_themes and prepared.table.holds_rare_counts):
            return super()._solution(prepared, target, sweep, report, started)
        used, outline = prepared.used, self._outline(prepared, started)
        rows, weights = _presence(prepared.rows).take(used), prepared.weights[used]
        chosen = self._solve(
            replace(outline, estimated_blocks=[]).problem(sweep, rows, weights, report)
        )
        problem = prepared.problem(self._outline(prepared, started), used, sweep, report)
        earlier = problem.null_model.column_parameters(chosen.loadings, chosen.coefficients)
        refitted = self._solve(replace(problem, earlier=earlier, keeps_support=True))
        return replace(refitted, sparsity=chosen.sparsity[refitted.order], used=used)

    def _keep(self, prepared: Prepared, solution: Solution) -> None:
        super()._keep(prepared, solution)
        self.sparsity_ = solution.sparsity

    def sparsity_path(
        self, X: Data, sparsities: Iterable[float] | None = None, **fit_arguments: Any
    ) -> SparsityPath:
        """Fit at rising weights of the penalty, each fit starting from the last.

        This estimator stays as it is; its ``n_nonzero`` and ``sparsity`` are ignored.

        Parameters
        ----------
        sparsities : sequence of float, optional
            By default they start at a quarter of the default weight, and rise until no component
            has more than one feature.
        **fit_arguments
            ``sample_weight``, ``offset`` and ``covariates``, as for `fit`.

        Returns
        -------
        SparsityPath
            With ``table``, ``components``, ``models`` and ``plot()``.
        """
        model = clone(self).set_params(n_nonzero=None, sparsity=None, warm_start=False)
        weights = None if sparsities is None else np.sort(np.array(list(sparsities), dtype=float))
        if weights is not None and (weights.ndim != 1 or not len(weights)):
            raise ValueError("sparsities must hold one or more numbers.")
        return trace_path(model, X, weights, fit_arguments)
