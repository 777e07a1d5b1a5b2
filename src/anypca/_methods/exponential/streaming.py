"""``ExponentialPCA.partial_fit``."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone

from anypca._base.parameters import check_parameters
from anypca._base.scoring import FreeScores
from anypca._data.cells import as_cells
from anypca._data.design import Design
from anypca._data.errors import CellError, NoInformation
from anypca._data.size_factor import SizeFactor
from anypca._data.source import Source, any_source, check_weights
from anypca._data.table import Table
from anypca._data.text import Documents, Hashing, is_text
from anypca._factors.deviance import row_deviances
from anypca._factors.row_newton import RowPrior
from anypca._methods.exponential.solvers.stream_factors import Memory, learn_block, mean_links
from anypca._notice import recorded
from anypca._numerics.loop import Trace
from anypca._saved import Saved
from anypca._sweep.sweep import Sweep, open_sweep
from anypca._types import Array, Data

BLOCK_ROWS = 256
_PSEUDO_ROWS = 0.3  # at the link 0, for a column that has not yet left the edge of its support
_FIRST_FIT = {"max_iter": 40, "n_init": 1, "max_time": None, "checkpoint": None, "verbose": False}
_FIXED = ("n_components", "family", "alpha", "size_factor")


@dataclass(frozen=True)
class _Learned(Saved):
    design: Design
    memory: Memory
    sums: Array  # of each column's values, and of its observed rows' weights
    trace: Trace
    earlier_weight: float = 0  # of a batch fit that is not yet in the memory
    _saved = "design", "memory", "sums", "trace", "earlier_weight"


class Streaming(FreeScores):
    alpha: float
    n_samples_seen_: int
    # The whole blocks so far, and the rows since, which the fitted attributes also reflect.
    _learned: _Learned | None = None
    _waiting: tuple[Any, Array] | None = None
    _stream: dict[str, Any]  # where `anypca stream` is in its input

    def _keep(self, prepared: Any, solution: Any) -> None:
        super()._keep(prepared, solution)
        self.n_samples_seen_, self._stream = len(prepared.weights), {}
        self._learned = self._waiting = None
        self._batch_weight = float(prepared.weights.sum())

    def partial_fit(self, X: Data, y: Any = None, *, sample_weight: Any = None) -> Self:
        """Learn any number of further rows, in memory that does not grow. ``y`` is ignored.

        Unlike `OnlinePCA`, it carries **no regret bound**. The family's parameters, and the
        choice of "auto", come from the first 256 rows, so name the family. How a stream is cut into
        calls changes nothing, but calls with a few hundred rows are the quickest. After `fit`, it
        goes on from that fit. After an error the model is as it was before the call.
        """
        check_parameters(self.get_params(deep=False))
        if getattr(X, "shape", (1,))[0] == 0 and self.__sklearn_is_fitted__():
            return self
        with self._unchanged_on_error(), open_sweep(self.n_jobs) as sweep:
            source = self._chunk(X)
            n_new, n_columns = source.cells.shape
            if self.n_components > n_columns:
                raise ValueError(f"n_components is above the {n_columns} columns of X.")
            matrix = sparse.csr_array(source.cells.matrix, dtype=np.float64)
            weights, learned = check_weights(sample_weight, n_new), self._continued()
            if self._waiting is not None:
                matrix = sparse.vstack([self._waiting[0], matrix], format="csr")
                weights = np.r_[self._waiting[1], weights]
            for start in range(0, len(weights), BLOCK_ROWS):
                rows = slice(start, start + BLOCK_ROWS)
                block = Source(as_cells(matrix[rows]), source.names)
                try:
                    latest = self._after(sweep, learned, block, weights[rows])
                except CellError as error:
                    row = error.row + start + n_new - len(weights)
                    raise CellError(error.rule, row, *error.args[2:]) from None
                if rows.stop <= len(weights) and latest.memory.weight:
                    learned = latest
            left = slice(len(weights) - len(weights) % BLOCK_ROWS, None)
            self._learned, self._waiting = learned, (matrix[left], weights[left].copy())
            self.n_samples_seen_ += n_new
            self._publish(latest)
        return self

    def _chunk(self, X: Data) -> Source:
        if not is_text(X):
            X = any_source(X, refuser="partial_fit")
        if self.__sklearn_is_fitted__():
            source = self._read_input(X)
        elif is_text(X) and (not isinstance(X, Documents) or X.hash_size is not None):
            # A stream's vocabulary is not known at its start.
            hashing = replace(Hashing.for_documents(X), counts=True)
            source = self._learn_input(self._from_word_counts(hashing.count(X)), least_rows=1)
            self._vocabulary = hashing
        else:
            source = self._learn_input(X, least_rows=1)
        if (
            source.labels
            or getattr(self, "rotation", None)
            or getattr(self, "device", "") == "cuda"
        ):
            raise ValueError("partial_fit takes no columns of labels, rotation or GPU. Use fit.")
        return source

    def _continued(self) -> _Learned | None:
        """What the next block is learned on top of."""
        settings = {name: getattr(self, name) for name in _FIXED}
        if not self.__sklearn_is_fitted__():
            self.n_samples_seen_, self._stream, self._begun_with = 0, {}, settings
            return None
        if self._waiting is None:
            if self._design.has_offset or self._design.covariates.n_columns:
                raise ValueError(
                    "partial_fit cannot go on from a fit with an offset or covariates."
                )
            self._begun_with = settings | {"n_components": len(self.components_)}
        if changed := [name for name in _FIXED if settings[name] != self._begun_with[name]]:
            raise ValueError(f"{changed[0]} cannot change during a stream. Start with a new model.")
        if self._waiting is not None:
            return self._learned
        means, weight = self._design.column_means, self._batch_weight
        sums = weight * np.stack([means, np.ones(len(means))])
        return replace(self._begun(self, sums), earlier_weight=weight)

    def _begun(self, batch: "Streaming", sums: Array) -> _Learned:
        """From a batch fit. The columns that it set aside may yet come to life."""
        design, columns = _with_means(batch._design, sums), batch._column_parameters()
        aside = ~batch._design.free_columns
        columns[aside, -1] = mean_links(design)[aside]
        lacking = [len(batch.components_)] * (self.n_components - len(batch.components_))
        memory = Memory.blank(np.insert(columns, lacking, 0, axis=1))
        return _Learned(design, memory, sums, Trace([0.0], 0.0, "converged"))

    def _first(self, block: Source, weights: Array) -> _Learned:
        """An ordinary fit settles the families, and gives the columns their start."""
        if not weights.any():
            raise NoInformation
        rank = min(self.n_components, len(weights))
        first = clone(self).set_params(n_components=rank, **_FIRST_FIT)
        copies = np.arange(len(weights)).repeat(2 if len(weights) == 1 else 1)
        with recorded():  # that so few rows support few components
            first.fit(block.take_rows(copies), sample_weight=weights[copies])
        sums = _sums(first._design.columns.table(block), weights)
        return replace(self._begun(first, sums), sums=0 * sums)

    def _after(
        self, sweep: Sweep, learned: _Learned | None, block: Source, weights: Array
    ) -> _Learned:
        if learned is None:
            try:
                learned = self._first(block, weights)
            except NoInformation:  # zero components stand in until a row says something
                flat = Source(as_cells(np.eye(2)[:, [0] * block.cells.shape[1]]), block.names)
                return self._first(flat, np.ones(2))
        table = learned.design.columns.table(block)
        sums = learned.sums + _sums(table, weights)
        design = _with_means(learned.design, sums)
        rows = design.rows(table, None, None)
        if not len(used := np.flatnonzero(rows.informative & (weights > 0))):
            return learned
        block_rows = rows.take(used), weights[used]
        memory, trace = learn_block(
            learned.memory, sweep, design, *block_rows, self.alpha, learned.earlier_weight
        )
        return _Learned(design, memory, sums, trace)

    def _publish(self, learned: _Learned) -> None:
        self._set_design(learned.design)
        units = learned.design.units
        loadings, self.explained_deviance_ratio_ = learned.memory.axes(self.alpha)
        self.components_ = np.ascontiguousarray(loadings.T * units)
        self.intercept_ = learned.memory.columns[:, -1] * units
        self.covariate_coefficients_ = np.zeros((0, len(units)))
        self._prior, self._one_sided = RowPrior(self.alpha * np.eye(self.n_components)), False
        self._record(learned.trace)

    def _scores_and_deviances(self, X: Data) -> Array:
        rows = self._rows(X, None, None)
        with open_sweep(self.n_jobs) as sweep:
            parameters = self._row_parameters(sweep, rows)
            losses = sweep(rows.table, *self._factors(rows.link, parameters)).row_loss
        deviances = row_deviances(rows.table, losses) * rows.informative
        return np.column_stack([parameters[:, : len(self.components_)], deviances])

    def _fitted_state(self) -> dict[str, Any]:
        state = super()._fitted_state() | {"n_samples_seen": self.n_samples_seen_}
        if self._waiting is None:
            return state | {"batch_weight": self._batch_weight}
        learned = self._learned and self._learned.state()
        own = {"learned": learned, "waiting": self._waiting, "begun_with": self._begun_with}
        return state | own | {"stream": self._stream}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self.n_samples_seen_, self._stream = state.get("n_samples_seen", 0), state.get("stream", {})
        self._learned, self._waiting = None, state.get("waiting")
        if self._waiting is None:
            self._batch_weight = state.get("batch_weight", 0.0)
        else:
            self._begun_with = state["begun_with"]
        if own := state.get("learned"):
            parts = Design.from_state(own["design"]), Memory(**own["memory"])
            self._learned = _Learned(
                *parts, own["sums"], Trace(**own["trace"]), own["earlier_weight"]
            )


def _sums(table: Table, weights: Array) -> Array:
    return np.stack([table.margins(lambda _, x: x, weights)[1], table.observed(weights)])


def _with_means(design: Design, sums: Array) -> Design:
    """With the column means so far, and with every column free."""
    totals, observed = sums
    means = totals / np.maximum(observed, 1e-300)
    acts, logarithmic = np.zeros((2, len(means)))
    for family, own in design.columns.placed():
        with np.errstate(all="ignore"):
            inside = np.isfinite(family.link(means[own] * (1 + 1e-12))) & (observed[own] > 0)
        added = totals[own] + _PSEUDO_ROWS * family.mean(np.zeros(len(own)))
        means[own] = np.where(inside, means[own], added / (observed[own] + _PSEUDO_ROWS))
        acts[own], logarithmic[own] = design.size_factor.columns[own].any(), family._has_log_link()
    size = SizeFactor.of_means(design.size_factor.kind, acts, logarithmic * means)
    return replace(
        design, size_factor=size, column_means=means, free_columns=np.ones(len(means), bool)
    )
