"""Each row's best normal posterior, given the columns. The best point mass is its mode."""

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from anypca._data.table import Link, Table
from anypca._factors.covariance import CovarianceForm
from anypca._factors.plan.sizes import MAX_NARROW_COLUMNS, has_large_hessians
from anypca._factors.row_problems import FIRST_RADIUS, MOST_STEPS, RowProblems, check_finite
from anypca._factors.score_priors import RowPrior, ScorePrior
from anypca._factors.side import Side, SideTerms, link_variance
from anypca._numerics.block_curvature import hessians_from_pairs
from anypca._sweep.request import Products, rounding_error
from anypca._sweep.sweep import Sweep
from anypca._types import Array

# A row stops after a step this short, for small models and for large ones. A mode converges
# superlinearly, so its error is far smaller. A posterior's is a small part of the last step.
_LAST_STEPS_TO_A_MODE, _LAST_STEPS_TO_A_POSTERIOR = (1e-6, 1e-4), (1e-7, 1e-3)
# After a step that gains less than this, a BFGS update does as well as a new Hessian.
_NEAR_GAIN = 0.5
_MOST_UPDATES = 8
_LEAST_SHARE = 0.2  # of the way to the implied precision
_BUFFER_NUMBERS = 1 << 22
_SHORT_ROWS_AT_ONCE = 2048


class Evaluation(NamedTuple):
    values: Array  # each row's share of minus the ELBO; for a mode, of minus the log posterior
    gradients: Array
    implied: Array  # the precisions that would be best if the curvature stayed as it is
    from_loadings: Array  # their part that is due to the loadings' uncertainty


@dataclass(frozen=True)
class RowPosteriors(RowProblems):
    prior: ScorePrior
    form: CovarianceForm
    is_rough: bool = field(default=False, kw_only=True)  # as a large model's scores always are

    def posteriors(self, start: Array, informative: Array) -> Side:
        """Scores each row. One without information keeps the prior mean."""
        wanted = informative | self.form.is_uncertain  # even such a row has a covariance
        solved = self.solve(np.pad(start, ((0, 0), (0, self.form.n_entries))), wanted)
        solved[~informative, : self.form.rank] = 0
        means, precisions = np.hsplit(solved, [start.shape[1]])
        return Side(means, self.form, self.form.inverted(precisions)[0])

    def evaluate(self, rows: Side, dtype: DTypeLike = np.float64) -> Evaluation:
        """Leaves the entropies out of the values."""
        form, columns = self.form, self.columns
        swept = self.sweep(
            self.table,
            self.link.left(rows.means),
            columns.means,
            gradient=Products(columns.means[:, : rows.means.shape[1]]),
            curvature=Products(columns.thin(form)),
            dtype=dtype,
            variance=link_variance(rows, columns),
        )
        loss = SideTerms.of(rows, columns.form, swept.gradient.for_rows, swept.curvature.for_rows)
        prior = self.prior.terms(rows, self.link.covariates)
        loss.gradients[:, : form.rank] += prior.gradients
        return Evaluation(
            swept.row_loss + prior.costs,
            loss.gradients,
            loss.precisions + form.entries(prior.precisions),
            loss.precisions_from_other_side,
        )

    def hessians(self, rows: Side, found: Evaluation | None = None) -> Array:
        """Returns those in the means, with the covariances held. ``found`` spares a sweep."""
        form, size = self.form, rows.means.shape[1]
        if self._implies_hessians:
            return form.symmetric((found or self.evaluate(rows)).implied)
        prior = self.prior.terms(rows, self.link.covariates).precisions
        # Rounding only slows the steps down, as long as the prior outweighs it.
        dtype = self._dtype if np.diagonal(prior, 0, -2, -1).all() else np.float64
        if self.columns.form.is_uncertain:
            prior = prior + self.columns.form.symmetric(
                (found or self.evaluate(rows)).from_loadings
            )
        left, variance = self.link.left(rows.means), link_variance(rows, self.columns)
        (first, second), design = np.triu_indices(size), self.columns.means[:, :size].astype(dtype)
        n_parts = -(-len(first) * len(design) // _BUFFER_NUMBERS)
        sums = []
        for pairs in np.array_split(np.arange(len(first)), min(n_parts, -(-len(first) // 64))):
            thin = Products(design[:, first[pairs]] * design[:, second[pairs]])
            swept = self.sweep(
                self.table, left, self.columns.means, curvature=thin, dtype=dtype, variance=variance
            )
            sums.append(swept.curvature.for_rows)
        return hessians_from_pairs(np.hstack(sums), size, prior)

    @property
    def _size(self) -> int:
        """The number of a row's parameters."""
        return self.form.rank + self.link.row_intercept.shape[1]

    @property
    def _implies_hessians(self) -> bool:
        return self.form.follows_turns and self._size == self.form.rank

    @property
    def _is_large(self) -> bool:
        return self.is_rough or has_large_hessians(self._size, self.table.shape[1])

    @property
    def _dtype(self) -> DTypeLike:
        largest = np.abs(self.columns.means / np.minimum(self.link.units, 1)[:, None]).max()
        return np.float32 if self._is_large and largest < 1e3 else np.float64

    def _batches(self, rows: Array, start: Array) -> tuple[list[Array], bool]:
        height = max(1, _BUFFER_NUMBERS // 2 // max(1, self._size) ** 2)
        # A GPU's sweeps leave the cores idle, so there they take a batch each.
        in_threads = self.table.blocks[0].cells.is_on_gpu
        # Short rows cost more in their steps than in their sweeps, and gain from the cache.
        if self.table.shape[1] <= MAX_NARROW_COLUMNS and len(rows) > _SHORT_ROWS_AT_ONCE:
            height, in_threads = min(height, _SHORT_ROWS_AT_ONCE), True
        return np.split(rows, range(height, len(rows), height)), in_threads

    def _at(self, means: Array, precisions: Array, dtype: DTypeLike) -> tuple[Array, Evaluation]:
        covariances, entropies = self.form.inverted(precisions)
        found = self.evaluate(Side(means, self.form, covariances), dtype)
        return covariances, found._replace(values=found.values - entropies)

    def _first_precisions(self, means: Array) -> Array:
        """Returns Laplace's, but never so low that an exponential's expectation could overflow."""
        form = self.form
        if not form.n_entries:
            return means[:, :0]
        floor = ((self.columns.factors / self.link.units[:, None]) ** 2).max(axis=0)
        narrow = Side(means, form, np.full((len(means), 1), 1e-12) * form.on_diagonal)
        return self.evaluate(narrow, self._dtype).implied + form.of_diagonal(floor)

    def _solve_batch(self, start: Array) -> Array:
        """Takes Newton steps within a radius, while each precision moves towards the implied one.

        Near the end, BFGS updates take the place of new Hessians. The precisions come back only if
        ``start`` has room for them.
        """
        form, n_rows, is_quadratic = self.form, len(start), self.table.is_quadratic
        size = self._size
        # A mode's last digits cost few steps, and a Gaussian noise may be tiny.
        dtype = self._dtype if form.is_uncertain and not is_quadratic else np.float64
        last_steps = _LAST_STEPS_TO_A_POSTERIOR if form.is_uncertain else _LAST_STEPS_TO_A_MODE
        last_step = last_steps[self._is_large]
        precisions = self._first_precisions(means := start[:, :size])
        covariances, now = self._at(means, precisions, dtype)
        check_finite(now.values)
        radii, shares = np.full(n_rows, np.inf if is_quadratic else FIRST_RADIUS), np.ones(n_rows)
        hessians, ages = np.empty((n_rows, size, size)), np.full(n_rows, _MOST_UPDATES)
        solved, active = np.empty((n_rows, size + form.n_entries)), np.arange(n_rows)
        for _ in range(MOST_STEPS):  # the arrays but for the Hessians hold the active rows alone
            if self._implies_hessians:
                steps = -form.times(form.inverted(now.implied)[0], now.gradients)
            else:
                if len(places := active[stale := ages >= _MOST_UPDATES]):
                    rows = Side(means[stale], form, covariances[stale])
                    found = Evaluation(*(part[stale] for part in now))
                    hessians[places], ages[stale] = self.take(places).hessians(rows, found), 0
                steps = -np.linalg.solve(hessians[active], now.gradients[..., None])[..., 0]
            steps /= np.maximum(1, np.sqrt(_dots(steps, steps)) / radii)[:, None]
            slopes, lengths = _dots(steps, now.gradients), np.sqrt(_dots(steps, steps))
            changes = shares[:, None] * (now.implied - precisions)
            scales = form.outer(precisions[:, form.on_diagonal] ** -0.5)
            is_unseen, scaled = -slopes < 1e-15 * (1 + np.abs(now.values)), changes * scales
            done = ~((lengths * ~is_unseen) ** 2 + _dots(scaled, scaled) > last_step**2)
            if done.any():
                last = np.nan_to_num(np.hstack([steps[done], changes[done]]))
                solved[active[done]] = np.hstack([means[done], precisions[done]]) + last
                left = partial(np.compress, ~done, axis=0)
                active, means, precisions, covariances, radii, shares, ages = map(
                    left, (active, means, precisions, covariances, radii, shares, ages)
                )
                steps, slopes, lengths, changes, scales, scaled = map(
                    left, (steps, slopes, lengths, changes, scales, scaled)
                )
                now = Evaluation(*map(left, now))
            if not len(active):
                break

            trial = means + steps, precisions + changes
            new_covariances, new = self.take(active)._at(*trial, dtype)
            gains, magnitudes = now.values - new.values, 1 + np.abs(now.values)
            better = gains >= -1e-4 * slopes - 100 * rounding_error(dtype) * magnitudes
            # By convexity, a slope that is still downhill proves a gain too small to be seen.
            downhill = _dots(steps, new.gradients) <= 0
            better |= downhill & (gains > -1e-6 * magnitudes)  # not every problem is convex
            radii = np.where(better, np.maximum(radii, 2 * lengths), lengths / 3 + 1e-300)
            wanted = _relaxation(scaled, (new.implied - now.implied) * scales)
            shares = np.where(better, wanted, shares / 3)
            if not self._implies_hessians:
                slope_changes = (new.gradients - now.gradients)[better]
                update_hessians(hessians, active[better], steps[better], slope_changes)
                ages += better * np.where(gains < _NEAR_GAIN, 1, _MOST_UPDATES)
            worse = np.flatnonzero(~better)
            for old, fresh in zip(
                (means, precisions, covariances, *now), (*trial, new_covariances, *new), strict=True
            ):
                fresh[worse] = old[worse]
            (means, precisions), covariances, now = trial, new_covariances, new
        solved[active] = np.hstack([means, precisions])
        return solved[:, : start.shape[1]]


def _dots(first: Array, second: Array) -> Array:
    return np.einsum("ij,ij->i", first, second)


def solve_rows(
    sweep: Sweep,
    table: Table,
    link: Link,
    columns: Array,
    prior: RowPrior,
    start: Array,
    wanted: Array | None = None,
) -> Array:
    """Returns each row's mode, given the columns' parameters. Only ``wanted`` rows move."""
    wanted = np.ones(len(start), bool) if wanted is None else wanted
    return row_modes(sweep, table, link, link.right(columns), prior).solve(start, wanted)


def row_modes(
    sweep: Sweep, table: Table, link: Link, right: Array, prior: RowPrior
) -> RowPosteriors:
    columns = Side.certain(right, len(prior.precision))
    return RowPosteriors(sweep, table, link, columns, prior, columns.form)


def _relaxation(changes: Array, responses: Array) -> Array:
    """Aitken's rule: where the implied precision fled from the last change, go less of the way."""
    slopes = _dots(changes, responses) / (_dots(changes, changes) + 1e-300)
    return np.maximum(1 / (1 - np.minimum(slopes, 0)), _LEAST_SHARE)


def update_hessians(hessians: Array, rows: Array, steps: Array, changes: Array) -> None:
    predicted = np.einsum("nij,nj->ni", hessians[rows], steps)
    actual, expected = _dots(steps, changes), _dots(steps, predicted)
    curved = (actual > 1e-6 * expected) & (expected > 0)
    added, removed = (
        part[curved] / np.sqrt(product[curved, None])
        for part, product in ((changes, actual), (predicted, expected))
    )
    hessians[rows[curved]] += np.stack([added, removed], 2) @ np.stack([added, -removed], 1)
    # A huge change, as under an exponential's large loadings, would round all the rest away.
    hessians[rows[curved]] *= 1 + 1e-12 * np.eye(hessians.shape[1])
