"""Each row's best normal posterior, given the columns. As for modes, every row goes its own way."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from anypca._factors.row_newton import (
    FIRST_RADIUS,
    MOST_STEPS,
    MOST_UPDATES,
    NEAR_GAIN,
    check_finite,
    update_hessians,
)
from anypca._factors.variational.rows import RowBounds
from anypca._numerics.block_curvature import hessians_from_pairs
from anypca._sweep.request import rounding_error
from anypca._types import Array

_LEAST_SHARE = 0.2
# In prior standard deviations. The step is still taken, which leaves a small part of it as error.
_LAST_STEP = 1e-7
_LAST_STEP_OF_LARGE_MODELS = 1e-3


class RowPosteriors(NamedTuple):
    parameters: Array  # the scores' means, then any free intercept
    precisions: Array


class Found(NamedTuple):
    """What a sweep says of some posteriors."""

    values: Array
    gradients: Array
    implied: Array  # the precisions that would be best if the curvature stayed as it is
    ridges: Array  # their part that does not come from the loadings' means


class RowSolver(RowBounds):
    def at(self, posteriors: RowPosteriors, dtype: DTypeLike = np.float64) -> Found:
        covariances, log_determinants = self.form.inverted(posteriors.precisions)
        terms = self.terms(posteriors.parameters, covariances, dtype=dtype)
        ridges = terms.priors + np.zeros(covariances.shape)
        if self.loadings is not None:
            ridges += self.loadings.form.converted(terms.blur, self.form)
        return Found(terms.values - log_determinants / 2, terms.gradients, terms.precisions, ridges)

    def hessians(self, posteriors: RowPosteriors, implied: Array, ridges: Array) -> Array:
        """In the rows' parameters, with their covariances held."""
        form, rows = self.form, posteriors.parameters
        if form.follows_turns and rows.shape[1] == form.rank:
            return form.symmetric(implied)
        variance = self.variance(rows, form.inverted(posteriors.precisions)[0])
        sums = self._curvature_sums(rows, rough=True, variance=variance)
        return hessians_from_pairs(sums, rows.shape[1], form.symmetric(ridges))

    def posteriors(self, start: Array, informative: Array) -> RowPosteriors:
        """The other rows keep the prior mean."""
        solved = np.hstack([start, np.zeros((len(start), len(self.form.first)))])
        solved = self.solve(solved, np.ones(len(start), bool))
        solved[~informative, : self.form.rank] = 0
        return RowPosteriors(*np.hsplit(solved, [start.shape[1]]))

    def _size(self, start: Array) -> int:
        return int(start.shape[1] - len(self.form.first))

    def _solve_batch(self, start: Array) -> Array:
        """Newton steps on the means, while each precision moves towards the implied one."""
        (n_rows, _), size, is_exact = start.shape, self._size(start), self.table.is_quadratic
        dtype = np.float64 if is_exact else self._dtype(size)  # the noise may be tiny
        rows = start[:, :size]
        precisions = self.first_precisions(rows)
        values, gradients, implied, ridges = now = self.at(RowPosteriors(rows, precisions), dtype)
        check_finite(values)
        radii, shares = np.full(n_rows, np.inf if is_exact else FIRST_RADIUS), np.ones(n_rows)
        hessians, ages = np.empty((n_rows, size, size)), np.full(n_rows, MOST_UPDATES)
        active = np.arange(n_rows)
        for _ in range(MOST_STEPS):
            if len(stale := active[ages[active] >= MOST_UPDATES]):
                own = RowPosteriors(rows[stale], precisions[stale])
                hessians[stale] = self.take(stale).hessians(own, implied[stale], ridges[stale])
                ages[stale] = 0
            steps = -np.linalg.solve(hessians[active], gradients[active, :, None])[..., 0]
            steps /= np.maximum(1, np.linalg.norm(steps, axis=1) / radii[active])[:, None]
            changes = shares[active, None] * (implied[active] - precisions[active])
            scales = self.form.outer(np.sqrt(self.form.diagonal(precisions[active])))
            lengths = np.linalg.norm(np.hstack([steps, changes / scales]), axis=1)
            done = ~(lengths > (_LAST_STEP_OF_LARGE_MODELS if self.is_large(size) else _LAST_STEP))
            rows[active[done]] += np.nan_to_num(steps[done])
            precisions[active[done]] += np.nan_to_num(changes[done])
            active, steps, changes, scales = (
                one[~done] for one in (active, steps, changes, scales)
            )
            if not len(active):
                break

            trial = RowPosteriors(rows[active] + steps, precisions[active] + changes)
            new = self.take(active).at(trial, dtype)
            gains, lengths = values[active] - new.values, np.linalg.norm(steps, axis=1)
            better = gains > -100 * rounding_error(dtype) * (1 + np.abs(values[active]))
            radii[active] = np.where(
                better, np.maximum(radii[active], 2 * lengths), lengths / 3 + 1e-300
            )
            wanted = _relaxation(changes / scales, (new.implied - implied[active]) / scales)
            shares[active] = np.where(better, wanted, shares[active] / 3)
            moved = active[better]
            update_hessians(
                hessians, moved, steps[better], (new.gradients - gradients[active])[better]
            )
            ages[moved] += np.where(gains[better] < NEAR_GAIN, 1, MOST_UPDATES)
            for kept, fresh in zip((rows, precisions, *now), (*trial, *new), strict=True):
                kept[moved] = fresh[better]
        return np.hstack([rows, precisions])


def _relaxation(changes: Array, responses: Array) -> Array:
    """Aitken's rule: where the implied precision fled from the last change, go less of the way."""
    slopes = (changes * responses).sum(axis=1) / ((changes**2).sum(axis=1) + 1e-300)
    return np.maximum(1 / (1 - np.minimum(slopes, 0)), _LEAST_SHARE)
