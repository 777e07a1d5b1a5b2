"""What `ExponentialPCA.partial_fit` carries from one call to the next."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state

from anypca._data.cells import as_cells
from anypca._data.design import Design, SizeFactor
from anypca._data.errors import CellError, NoInformation
from anypca._data.gap_codes import GapCodes
from anypca._data.source import Source, weight_of_a_row
from anypca._data.table import Table
from anypca._factors.factors import Factors
from anypca._factors.fitted_link import FittedLink
from anypca._factors.memory import ColumnMemory
from anypca._factors.null_model import likelihood_of
from anypca._factors.plan.plan import built_in_prior, first_block_settings, make_plan, stream_forms
from anypca._factors.plan.settings import Settings
from anypca._factors.prepared import prepare
from anypca._factors.priors import LearntPrior, Ridge
from anypca._factors.score_priors import RowPrior
from anypca._factors.scoring import Scoring
from anypca._factors.solve import solve
from anypca._methods.exponential.solvers.stream_block import learn_block
from anypca._methods.exponential.solvers.stream_noise import BlockNoise, loosened
from anypca._numerics.loop import Trace
from anypca._saved import Saved
from anypca._sweep.sweep import Sweep
from anypca._types import Array

BLOCK_ROWS = 256
_MOST_REFITS = 8  # of a block that is noisier than the past
_PSEUDO_ROWS = 0.3  # at the link 0, for a column that has not yet left the edge of its support


@dataclass(frozen=True)
class Learned(Saved):
    design: Design
    memory: ColumnMemory
    sums: Array  # of each column's values, and of its observed rows' weights
    trace: Trace
    earlier_weight: float = 0  # of a batch fit that is not yet in the memory
    weight_unit: float = 1  # the given weight that counts as one row
    # Of the squared errors and observed rows, faded like the memory.
    noise_sums: Array | None = None

    @classmethod
    def from_fit(cls, fitted: FittedLink, sums: Array, rank: int) -> Self:
        """The columns that a batch fit set aside may yet come to life."""
        columns, aside = fitted.fitted_columns, ~fitted.design.free_columns
        design, found = _with_means(fitted.design, sums), columns.shape[1] - 1
        columns[aside, -1] = _mean_links(design)[aside]
        memory = ColumnMemory.blank(np.insert(columns, [found] * (rank - found), 0, axis=1))
        return cls(design, memory, sums, Trace([0.0], 0.0, "converged"))

    def after(self, sweep: Sweep, block: Source, weights: Array, settings: Settings) -> "Learned":
        prior, table = built_in_prior(settings), self.design.columns.table(block)
        sums = self.sums + _sums(table, weights)
        if not weights.any():
            return self
        design = loosened(_with_means(self.design, sums), block, weights, settings)
        table = table.with_families([family for family, _ in design.columns.placed()])
        rows = design.rows(table, None, None)
        if not len(used := np.flatnonzero(rows.informative & (weights > 0))):
            return self
        rows, rank = rows.take(used), len(self.memory.scores_gram)
        likelihood = likelihood_of(sweep, design, rows, weights[used])
        noise = BlockNoise(likelihood, design, settings)
        for _ in range(_MOST_REFITS):
            memory, point, trace = learn_block(
                self.memory, noise.own, rows.start(rank), prior, self.earlier_weight
            )
            if not noise.rises(point):
                break
        null = Factors(rows.intercepts, _mean_links(design)[:, None], 0)
        losses = np.array([likelihood.swept(own).row_loss for own in (null, point.parameters)])
        deviances = memory.deviances + rows.table.deviances(losses) @ likelihood.weights
        memory = replace(memory, deviances=deviances)
        past = self.memory.weight + self.earlier_weight
        design, noise_sums = noise.pooled(point, self.noise_sums, past, memory.faded_weight)
        return Learned(design, memory, sums, trace, 0, self.weight_unit, noise_sums)

    def reported(self, prior: LearntPrior | Ridge) -> tuple[FittedLink, Array]:
        """Returns the model so far, and the share of the deviance that each component explains."""
        memory, units, rank = self.memory, self.design.units, len(self.memory.scores_gram)
        if isinstance(prior, LearntPrior):
            is_kept = np.isin(np.arange(rank), kept := memory.supported())
            loadings, explained = memory.principal_loadings(memory.loadings * is_kept, 0)
            kept = kept[: loadings.any(axis=0).sum()]
            axes = np.linalg.lstsq(loadings, memory.loadings[:, kept], rcond=None)[0].T
            variances = memory.variances[:, kept] if len(kept) else loadings[:, :0]
            scoring = Scoring.standard(
                axes, stream_forms(len(units)), variances * units[:, None] ** 2
            )
        else:
            loadings, explained = memory.principal_loadings(memory.loadings, prior.alpha)
            scoring = Scoring(RowPrior(prior.alpha * np.eye(rank)), np.eye(rank))
        components = np.ascontiguousarray(loadings.T * units)
        intercept = memory.columns[:, -1] * units
        return FittedLink(self.design, components, intercept, components[:0], scoring), explained


@dataclass(frozen=True)
class StreamState(Saved):
    """Blocks start at fixed rows, so that how the stream is cut into calls changes nothing."""

    begun_with: dict[str, Any]  # the parameters that cannot change
    learned: Learned | None = None  # from the whole blocks
    waiting: tuple[Any, Array] | None = None  # the rows since, and their weights

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "StreamState":
        if learned := state["learned"]:
            parts = {
                "design": Design.from_state(learned["design"]),
                "memory": ColumnMemory(**learned["memory"]),
                "trace": Trace(**learned["trace"]),
            }
            learned = Learned(**learned | parts)
        return cls(state["begun_with"], learned, state["waiting"])

    def with_waiting(self, source: Source, weights: Array) -> tuple[Source, Array]:
        """Returns the waiting rows and then these, with their weights."""
        matrix = sparse.csr_array(source.cells.matrix, dtype=np.float64)
        if self.waiting is not None:
            matrix = sparse.vstack([self.waiting[0], matrix], format="csr")
            weights = np.r_[self.waiting[1], weights]
        return Source(as_cells(matrix), source.names), weights

    def extended(
        self,
        sweep: Sweep,
        source: Source,
        weights: Array,
        settings: Settings,
        seed: Any,
        codes_in: Callable[[Source, Array], GapCodes | None],
    ) -> tuple["StreamState", Learned, GapCodes | None]:
        """Returns the state after these rows, and the model that reflects the waiting rows too.

        If the first block is among them, it also returns that block's codes for gaps.
        """
        n_new, learned, codes = len(weights), self.learned, None
        source, weights = self.with_waiting(source, weights)
        for start in range(0, len(weights), BLOCK_ROWS):
            block = source.take_rows(rows := slice(start, start + BLOCK_ROWS))
            if learned is None and weights[rows].any():
                codes = codes_in(block, weights[rows])
            block = codes.applied(block)[0] if codes else block
            try:
                latest = _after(sweep, learned, block, weights[rows], settings, seed)
            except CellError as error:
                row = error.row + start + n_new - len(weights)
                raise CellError(error.rule, row, *error.args[2:]) from None
            if rows.stop <= len(weights) and latest.memory.weight:
                learned = latest
        left = slice(len(weights) - len(weights) % BLOCK_ROWS, None)
        # The first block waits as it was given, since its further rows may change the codes.
        last = block if learned and len(weights[left]) else source.take_rows(left)
        waiting = last.cells.matrix, weights[left].copy()
        return replace(self, learned=learned, waiting=waiting), latest, codes


def _after(
    sweep: Sweep,
    learned: Learned | None,
    block: Source,
    weights: Array,
    settings: Settings,
    seed: Any,
) -> Learned:
    has_rows = learned and (learned.memory.weight or learned.earlier_weight)
    unit = learned.weight_unit if learned and has_rows else weight_of_a_row(weights, block)
    weights = weights / unit
    if learned is None:
        try:
            learned = _first_fit(sweep, block, weights, settings, seed)
        except NoInformation:  # zero components stand in until a row says something
            flat = Source(as_cells(np.eye(2)[:, [0] * block.cells.shape[1]]), block.names)
            return _first_fit(sweep, flat, np.ones(2), settings, seed)
    return replace(learned, weight_unit=unit).after(sweep, block, weights, settings)


def _first_fit(
    sweep: Sweep, block: Source, weights: Array, settings: Settings, seed: Any
) -> Learned:
    """An ordinary fit settles the families, and gives the columns their start."""
    if not weights.any():
        raise NoInformation
    brief = first_block_settings(settings, len(weights))
    copies = np.arange(len(weights)).repeat(2 if len(weights) == 1 else 1)
    prepared = prepare(block.take_rows(copies), weights[copies], brief)
    # The first block is fitted anew in each call until it is full, and must start alike each time.
    solution = solve(
        prepared, make_plan(prepared, brief), sweep, check_random_state(deepcopy(seed))
    )
    sums = _sums(prepared.design.columns.table(block), weights)
    learned = Learned.from_fit(
        FittedLink.of(prepared.design, solution), sums, settings.n_components
    )
    return replace(learned, sums=0 * sums)


def _mean_links(design: Design) -> Array:
    """Returns the intercepts of the model without components, in the columns' units."""
    means, size = design.column_means, design.size_factor
    links = design.columns.per_column(lambda family, own: family._finite_link(means[own]))
    return (links - size.columns * size.typical_log_total) / design.units


def _sums(table: Table, weights: Array) -> Array:
    return np.stack([table.column_totals(weights), table.observed(weights)])


def _with_means(design: Design, sums: Array) -> Design:
    """Returns it with the column means so far, and with every column free."""
    totals, observed = sums
    means = totals / np.maximum(observed, 1e-300)
    acts, logarithmic = np.zeros((2, len(means)))
    for family, places in design.columns.placed():
        with np.errstate(all="ignore"):
            inside = np.isfinite(family.link(means[places] * (1 + 1e-12))) & (observed[places] > 0)
        added = totals[places] + _PSEUDO_ROWS * family.mean(np.zeros(len(places)))
        means[places] = np.where(inside, means[places], added / (observed[places] + _PSEUDO_ROWS))
        acts[places] = design.size_factor.columns[places].any()
        logarithmic[places] = family._has_log_link()
    size = SizeFactor.of_means(design.size_factor.kind, acts, logarithmic * means)
    return replace(
        design, size_factor=size, column_means=means, free_columns=np.ones(len(means), bool)
    )
