"""Each row's best normal posterior, given the columns. The best point mass is its mode."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from anypca._data.table import Link, Table
from anypca._factors.covariance import CovarianceForm
from anypca._factors.plan.sizes import has_large_hessians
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


class Evaluation(NamedTuple):
    values: Array  # each row's share of minus the ELBO; for a mode, of minus the log posterior
    gradients: Array
    implied: Array  # the precisions that would be best if the curvature stayed as it is
    from_loadings: Array  # their part that is due to the loadings' uncertainty


@dataclass(frozen=True)
class RowPosteriors(RowProblems):
    prior: ScorePrior
    form: CovarianceForm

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
        if form.follows_turns and size == form.rank:
            return form.symmetric((found or self.evaluate(rows)).implied)
        prior = self.prior.terms(rows, self.link.covariates).precisions
        # Rounding only slows the steps down, as long as the prior outweighs it.
        dtype = self._dtype(size) if np.diagonal(prior, 0, -2, -1).all() else np.float64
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

    def _dtype(self, size: int) -> DTypeLike:
        is_large = has_large_hessians(size, self.table.shape[1])
        return np.float32 if is_large and np.abs(self.columns.means).max() < 1e3 else np.float64

    def _batches(self, rows: Array, start: Array) -> tuple[list[Array], bool]:
        height = max(1, _BUFFER_NUMBERS // 2 // max(1, start.shape[1] - self.form.n_entries) ** 2)
        # A GPU's sweeps leave the cores idle, so there they take a batch each.
        in_threads = self.table.blocks[0].cells.is_on_gpu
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
        return self.evaluate(narrow, self._dtype(means.shape[1])).implied + form.of_diagonal(floor)

    def _solve_batch(self, start: Array) -> Array:
        """Takes Newton steps within a radius, while each precision moves towards the implied one.

        Near the end, BFGS updates take the place of new Hessians.
        """
        form, n_rows, is_quadratic = self.form, len(start), self.table.is_quadratic
        size = start.shape[1] - form.n_entries
        # A mode's last digits cost few steps, and a Gaussian noise may be tiny.
        dtype = self._dtype(size) if form.is_uncertain and not is_quadratic else np.float64
        last_steps = _LAST_STEPS_TO_A_POSTERIOR if form.is_uncertain else _LAST_STEPS_TO_A_MODE
        last_step = last_steps[has_large_hessians(size, self.table.shape[1])]
        precisions = self._first_precisions(means := start[:, :size])
        covariances, now = self._at(means, precisions, dtype)
        check_finite(now.values)
        radii, shares = np.full(n_rows, np.inf if is_quadratic else FIRST_RADIUS), np.ones(n_rows)
        hessians, ages = np.empty((n_rows, size, size)), np.full(n_rows, _MOST_UPDATES)
        active = np.arange(n_rows)
        for _ in range(MOST_STEPS):
            if len(stale := active[ages[active] >= _MOST_UPDATES]):
                rows = Side(means[stale], form, covariances[stale])
                found = Evaluation(*(part[stale] for part in now))
                hessians[stale], ages[stale] = self.take(stale).hessians(rows, found), 0
            steps = -np.linalg.solve(hessians[active], now.gradients[active, :, None])[..., 0]
            steps /= np.maximum(1, np.linalg.norm(steps, axis=1) / radii[active])[:, None]
            slopes = np.einsum("ij,ij->i", steps, now.gradients[active])
            changes = shares[active, None] * (now.implied[active] - precisions[active])
            scales = np.sqrt(form.outer(precisions[active][:, form.on_diagonal]))
            is_unseen = -slopes < 1e-15 * (1 + np.abs(now.values[active]))
            moves = np.hstack([steps * ~is_unseen[:, None], changes / scales])
            done = ~(np.linalg.norm(moves, axis=1) > last_step)
            means[active[done]] += np.nan_to_num(steps[done])
            precisions[active[done]] += np.nan_to_num(changes[done])
            active, steps, slopes, changes, scales = (
                part[~done] for part in (active, steps, slopes, changes, scales)
            )
            if not len(active):
                break

            trial = means[active] + steps, precisions[active] + changes
            new_covariances, new = self.take(active)._at(*trial, dtype)
            gains, lengths = now.values[active] - new.values, np.linalg.norm(steps, axis=1)
            magnitudes = 1 + np.abs(now.values[active])
            better = gains >= -1e-4 * slopes - 100 * rounding_error(dtype) * magnitudes
            # By convexity, a slope that is still downhill proves a gain too small to be seen.
            downhill = np.einsum("ij,ij->i", steps, new.gradients) <= 0
            better |= downhill & (gains > -1e-6 * magnitudes)  # not every problem is convex
            radii[active] = np.where(
                better, np.maximum(radii[active], 2 * lengths), lengths / 3 + 1e-300
            )
            wanted = _relaxation(changes / scales, (new.implied - now.implied[active]) / scales)
            shares[active] = np.where(better, wanted, shares[active] / 3)
            moved = active[better]
            slope_changes = new.gradients[better] - now.gradients[moved]
            update_hessians(hessians, moved, steps[better], slope_changes)
            ages[moved] += np.where(gains[better] < _NEAR_GAIN, 1, _MOST_UPDATES)
            for kept, fresh in zip(
                (means, precisions, covariances, *now), (*trial, new_covariances, *new), strict=True
            ):
                kept[moved] = fresh[better]
        return np.hstack([means, precisions])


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
    slopes = (changes * responses).sum(axis=1) / ((changes**2).sum(axis=1) + 1e-300)
    return np.maximum(1 / (1 - np.minimum(slopes, 0)), _LEAST_SHARE)


def update_hessians(hessians: Array, rows: Array, steps: Array, changes: Array) -> None:
    predicted = np.einsum("nij,nj->ni", hessians[rows], steps)
    actual, expected = (np.einsum("ij,ij->i", steps, part) for part in (changes, predicted))
    curved = (actual > 1e-6 * expected) & (expected > 0)
    added, removed = (
        part[curved] / np.sqrt(product[curved, None])
        for part, product in ((changes, actual), (predicted, expected))
    )
    hessians[rows[curved]] += np.stack([added, removed], 2) @ np.stack([added, -removed], 1)
    # A huge change, as under an exponential's large loadings, would round all the rest away.
    hessians[rows[curved]] *= 1 + 1e-12 * np.eye(hessians.shape[1])
