"""Which prior suits a table of rare counts, such as words, by how it predicts hidden ones.

With a few words to a row, the learnt prior finds that no component pays for its scores, though a
ridge predicts well. So a tenth of a sample's ones are set to 0, a few candidates are fitted, and
each has to pick the hidden ones from among their rows' zeros. A Poisson cell's odds of 1 against 0
are its mean, whether the larger counts are damped or not.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from anypca._data.cells import as_cells
from anypca._data.damping import Damping
from anypca._data.sample import sample_of
from anypca._data.source import Source
from anypca._data.workers import Call
from anypca._factors.checkpoint import Start
from anypca._factors.factors import Factors
from anypca._factors.fit import MapFit, on_principal_axes
from anypca._factors.learnt.fit import LearntFit
from anypca._factors.null_model import NullModel, Solution
from anypca._factors.plan import sizes
from anypca._factors.plan.plan import make_plan
from anypca._factors.plan.settings import Settings
from anypca._factors.prepared import Prepared, prepare
from anypca._factors.priors import Prior
from anypca._sweep.sweep import ONE_THREAD, Sweep
from anypca._types import Array
from anypca.families import Bernoulli, Poisson

_N_ROWS = _N_COLUMNS = 2000
_RANK = 20  # whatever is asked for, so that the choice does not depend on that
_HIDDEN_SHARE, _LEAST_HIDDEN = 0.1, 50
# By then the gains on hidden cells have settled, though the objectives have not.
_COLD_ITERATIONS, _WARM_RIDGE_ITERATIONS = 10, 7
_LEARNT_ITERATIONS = 12
# Ones can speak for a table only if they are this share of its counts. Genes' are far fewer.
_LEAST_SHARE_OF_ONES = 1 / 3
# In units of the noise's largest singular value. Beyond the first, real components start to go.
_STRENGTHS = 0.7, 0.56, 0.45, 0.36
# The strongest ridge on damped counts gives the steadiest scores, so any other candidate has to
# gain this share more.
_LEAST_IMPROVEMENT = 0.05
# A column's ridge follows (its mean + 0.3 of a typical one) to this power, as in Salakhutdinov and
# Srebro (2010). One ridge for all would overfit the common words or silence the rare ones.
_FREQUENCY_POWER, _ADDED_FREQUENCY = 0.7, 0.3


def with_best_prior(
    prepared: Prepared, settings: Settings, sweep: Sweep, *, are_words: bool
) -> Prepared:
    """Returns it with a ridge, and any damping, unless the learnt prior predicts better."""
    if settings.alpha != "auto" or not (trial := _Trial.of(prepared, settings, are_words)):
        return prepared
    workers = prepared.table.blocks[0].cells.workers  # a cluster's client need not compile it
    verdict = workers.result(Call(trial.verdict, ONE_THREAD if workers.is_remote else sweep))
    strength, damps, evidence = verdict
    if strength is None:
        return prepared.because(f"The prior is learnt: {evidence}.")
    # Components that many more rows support need less of a ridge. The law fits hidden words in
    # news posts and in dictionary definitions, from 2,000 rows to 16,000.
    easing = np.clip((2 * _N_ROWS / prepared.weights.sum()) ** (1 / 3), 0.5, 1)
    prepared = _under_ridge(prepared, strength * easing, damps, trial.are_whole)
    counts = "damped counts" if damps else "the counts as they are"
    return prepared.because(f"A ridge of {prepared.ridge:.3g} on {counts}: {evidence}.")


def _is_clear(gains: Array) -> bool:
    return bool(gains.mean() > 2 * gains.std() / np.sqrt(len(gains)))


def _under_ridge(prepared: Prepared, strength: float, damps: bool, takes_logs: bool) -> Prepared:
    weights, means, damping = prepared.weights, prepared.design.column_means, None
    if damps:
        damping = Damping.learn(prepared.table, weights, takes_logs=takes_logs)
        means = means / damping.ratios
    frequencies = means / means[prepared.design.free_columns].mean()
    variances = ((frequencies + _ADDED_FREQUENCY) / (1 + _ADDED_FREQUENCY)) ** -_FREQUENCY_POWER
    # The roots of a typical row's and a typical column's sum of squared Poisson residuals.
    noise = np.sqrt([means @ variances, weights.sum() * (means**2 @ variances) / means.sum()]).sum()
    prepared = prepared.with_units(np.sqrt(variances))
    return replace(prepared, ridge=float(f"{strength * noise:.6g}"), damping=damping)


class _Candidate(NamedTuple):
    strength: float | None  # of the ridge; None for the learnt prior
    damps: bool
    null_model: NullModel
    solution: Solution
    gains: Array  # for each hidden one: its log-probability, over that by the columns' totals alone

    def improves_on(self, other: "_Candidate") -> bool:
        lead = self.gains - other.gains
        return _is_clear(lead) and lead.mean() > _LEAST_IMPROVEMENT * other.gains.mean()

    def start_for(self, null_model: NullModel) -> Factors:
        """Returns its factors for the same rows, in other units and perhaps without the damping."""
        solution, before = self.solution, self.null_model
        means, means_before = (own.design.column_means + 1e-30 for own in (null_model, before))
        coefficients = solution.coefficients + np.log(means / means_before)[:, None]
        columns = null_model.column_parameters(solution.loadings, coefficients)
        start = Factors(solution.row_parameters.copy(), columns, solution.loadings.shape[1])
        start.intercepts[:] += null_model.rows.intercepts - before.rows.intercepts
        return start


@dataclass(frozen=True)
class _Trial:
    seen: Any
    hidden: tuple[Array, Array]
    settings: Settings
    are_whole: bool  # if not, they have been damped or weighted already

    @classmethod
    def of(cls, prepared: Prepared, settings: Settings, are_words: bool) -> Self | None:
        """Returns None for a table that does not hold enough rare counts."""
        table, design = prepared.table, prepared.design
        kinds, means = [type(family) for family in table.families], design.column_means
        are_sized = kinds == [Poisson] and design.size_factor.kind == "fit"
        if (
            not (are_sized or (kinds in ([Poisson], [Bernoulli]) and sizes.are_rare(means)))
            or design.has_offset
            or table.shape[1] <= sizes.MAX_NARROW_COLUMNS
            or sizes.stored_shares(means).mean() > sizes.MAX_STORED_SHARE
        ):
            return None
        sample = sample_of(table.blocks[0].cells.on_host(), _N_ROWS, prepared.weights)
        values = np.nan_to_num(sample.data)
        # A few huge counts, as from a pasted file, must not decide.
        n_counts = values.clip(max=100).sum()
        if not are_words and (values == 1).sum() < _LEAST_SHARE_OF_ONES * n_counts:
            return None
        holders = np.bincount(sample.indices[values > 0], minlength=table.shape[1])
        commonest = np.argsort(-holders, kind="stable")[: min(_N_COLUMNS, (holders > 1).sum())]
        seen = as_cells(sample[:, np.sort(commonest)]).matrix
        # A copy of a row would give its hidden cells away.
        keys = seen @ np.random.default_rng(0).random(seen.shape[1])
        seen = seen[np.sort(np.unique(keys, return_index=True, equal_nan=False)[1])]
        seen.eliminate_zeros()
        is_hidden = (seen.data == 1) & (np.random.default_rng(0).random(seen.nnz) < _HIDDEN_SHARE)
        rows, columns = (places[is_hidden] for places in seen.tocoo().coords)
        seen.data[is_hidden] = 0
        seen.eliminate_zeros()
        present = seen > 0
        is_known = (present.sum(axis=1)[rows] > 0) & (present.sum(axis=0)[columns] > 0)
        if is_known.sum() < _LEAST_HIDDEN:
            return None
        hidden = rows[is_known], columns[is_known]
        brief = Settings(
            n_components=min(_RANK, *seen.shape),
            family=table.families[0],
            size_factor=design.size_factor.kind,
            may_damp=settings.may_damp and are_sized,
            solver="exact",
            n_init=1,
            tol=1e-3,
        )
        return cls(seen, hidden, brief, not (values % 1).any())

    def verdict(self, sweep: Sweep) -> tuple[float | None, bool, str]:
        """Returns the best ridge's strength or None, whether it damps, and the evidence."""
        first = self.fit(_STRENGTHS[0], sweep, damps=self.settings.may_damp)
        # Half of such small fits is outside the sweep, so the ridges take a thread of their own.
        pending = sweep.each(self.ridges, [first])
        learnt = self.fit(None, sweep, damps=False, earlier=first)
        ridge, *others = next(pending)
        evidence = (
            f"on hidden counts a ridge gains {max(ridge.gains.mean(), 0):.2f} nats each, and the "
            f"learnt prior {max(learnt.gains.mean(), 0):.2f}"
        )
        best = max([learnt, *others], key=lambda candidate: candidate.gains.mean())
        best = best if best.improves_on(ridge) else ridge
        return best.strength if _is_clear(best.gains) else None, best.damps, evidence

    def ridges(self, best: _Candidate) -> list[_Candidate]:
        """Returns the best from this one on, and if that damps the counts, the same without."""
        for strength in _STRENGTHS[1:]:
            weaker = self.fit(strength, ONE_THREAD, damps=best.damps, earlier=best)
            if not weaker.improves_on(best):
                break
            best = weaker
        if not best.damps:
            return [best]
        return [best, self.fit(best.strength, ONE_THREAD, damps=False, earlier=best)]

    def fit(
        self,
        strength: float | None,
        sweep: Sweep,
        *,
        damps: bool,
        earlier: _Candidate | None = None,
    ) -> _Candidate:
        n_warm = _WARM_RIDGE_ITERATIONS if strength else _LEARNT_ITERATIONS
        settings = replace(self.settings, max_iter=n_warm if earlier else _COLD_ITERATIONS)
        source, ones = Source(as_cells(self.seen), None), np.ones(self.seen.shape[0])
        prepared = prepare(source, ones, settings)
        if strength:
            prepared = _under_ridge(prepared, strength, damps, self.are_whole)
        damped, plan = prepared.damped, make_plan(prepared.damped, settings)
        outline = damped.outline(settings.n_components, plan.limits, np.random.RandomState(0))
        problem = damped.problem(outline, damped.used, sweep, None)
        null_model = problem.null_model
        start = earlier and earlier.start_for(null_model)
        if isinstance(plan.prior, Prior):
            fit = MapFit(problem, plan.prior)
            solution = fit.solve([Start(start or next(fit.starts(1)))], plan.limits)
        else:
            assert start is not None
            start = on_principal_axes(null_model.likelihood(), start.without_zero_components())
            solution = LearntFit(problem, plan, []).solve([Start(start)], plan.limits)
        scores = np.zeros((len(ones), settings.n_components))
        scores[damped.used] = solution.row_parameters[:, : settings.n_components]
        gains = self._log_probabilities(scores, solution.loadings.T, solution.coefficients[:, 0])
        gains -= self._log_probabilities_by_totals(damped.design.column_means + 1e-30)
        return _Candidate(strength, damps, null_model, solution, gains)

    def _log_probabilities_by_totals(self, means: Array) -> Array:
        (rows, columns), of_zeros = self.hidden, means.sum() - (self.seen != 0) @ means
        return np.log(means[columns] / of_zeros[rows])

    def _log_probabilities(self, scores: Array, components: Array, intercept: Array) -> Array:
        links = scores.astype(np.float32) @ components.astype(np.float32)
        links += intercept
        links[self.seen.nonzero()] = -1e4
        links -= links.max(axis=1, keepdims=True)
        picked = links[self.hidden].astype(np.float64)
        totals = np.exp(links, out=links).sum(axis=1)  # in place, as this is the largest array
        return picked - np.log(totals)[self.hidden[0]]
