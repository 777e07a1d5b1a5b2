"""Ordered answers: Samejima's graded response model."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit

from anypca._compiled.functions import logistic_parts
from anypca._types import Array
from anypca.families._base import LOGISTIC_VARIANCE, ColumnSummary, Family, Tally

MOST_LEVELS = 30
_FAR = 40.0  # the first and the last level reach this far beyond their one threshold
_BISECTIONS = 55
_LARGEST_LOG_ODDS = 700.0


def _graded_cell(half_width: Any, link: Any, _first: Any, _second: Any) -> tuple[Any, Any, Any]:
    """The link is measured from the middle of the two thresholds that enclose the cell's level."""
    too_low, _, low, not_low = logistic_parts(-half_width - link)
    too_high, _, high, not_high = logistic_parts(link - half_width)
    return too_low + too_high, high - low, low * not_low + high * not_high


def _graded_cells(half_widths: Array, shifts: Array, link: Array) -> tuple[Array, Array, Array]:
    """The same for NumPy, on which odds take a tenth of the time. At most one of them is large."""
    link = link + shifts
    beyond = np.abs(link) - half_widths
    bounded = np.minimum(beyond, _LARGEST_LOG_ODDS)
    near, far = np.exp(bounded), np.exp(-2 * half_widths - beyond)
    not_near, not_far = 1 / (1 + near), 1 / (1 + far)
    loss = np.log1p(near + far + near * far) + (beyond - bounded)
    near, far = near * not_near, far * not_far
    return loss, np.copysign(near - far, link), near * not_near + far * not_far


class Ordinal(Family):
    """Ordered answers: ``P(x >= levels[l + 1]) = logistic(link - thresholds[l])``.

    Only the order of the values matters. Labels must be an ordered ``pandas.Categorical``, or
    usual answer words such as "Agree". A value that the fit never saw counts as the nearest level.

    Parameters
    ----------
    levels, thresholds : arrays with a row for each column, optional
        Give both or neither. By default each column's levels are the values that it has, and its
        thresholds are estimated. A column with fewer levels is padded with infinity.
    """

    name = "ordinal"
    _takes_order = True
    _formula = _graded_cell
    _formula_travels = False
    levels: Any
    thresholds: Any

    def __init__(self, levels: Any = None, thresholds: Any = None) -> None:
        if (levels is None) != (thresholds is None):
            raise ValueError(
                "Give both levels and thresholds, or neither. To order labels, make their column "
                "an ordered pandas.Categorical."
            )
        self.levels, self.thresholds = (
            None if own is None else np.array(own, float, ndmin=2) for own in (levels, thresholds)
        )
        if levels is not None and not _are_rising(self.levels, self.thresholds):
            raise ValueError("The levels and thresholds must rise, with one threshold fewer.")

    def _steps(self) -> Array:
        """From each level to the next; 0 in the padding."""
        with np.errstate(invalid="ignore"):
            return np.nan_to_num(np.diff(self.levels), posinf=0)

    def _ranks(self, x: Array) -> Array:
        ranks = np.zeros(np.broadcast_shapes(np.shape(x), self.levels.shape[:1]), np.int8)
        for middle in ((self.levels[:, :-1] + self.levels[:, 1:]) / 2).T:
            ranks += x > middle
        return ranks

    def _looked_up(self, tables: list[Array], ranks: Array) -> list[Array]:
        places = ranks + np.arange(0, self.levels.size, self.levels.shape[1])
        return [table.take(places) for table in tables]

    def _formula_operands(self, x: Array) -> tuple[Array, Array]:
        end = np.full((len(self.thresholds), 1), np.inf)
        lower, upper = np.hstack([-end, self.thresholds]), np.hstack([self.thresholds, end])
        lower = np.where(np.isinf(lower), np.where(np.isinf(upper), 0, upper) - _FAR, lower)
        upper = np.where(np.isinf(upper), np.maximum(lower, 0) + _FAR, upper)
        tables = [(upper - lower) / 2, -(upper + lower) / 2]
        half_widths, shifts = self._looked_up(tables, self._ranks(x))
        return half_widths + 0 * x, shifts  # a gap stays one

    def _given(self, x: Array) -> Callable[[Array], tuple[Array, Array, Array]]:
        return partial(_graded_cells, *self._formula_operands(x))

    def _evaluate(self, x: Array, link: Array) -> tuple[Array, Array, Array]:
        return self._given(x)(link)

    def loss(self, x: Array, link: Array) -> Array:
        return self._evaluate(x, link)[0]

    def derivatives(self, x: Array, link: Array) -> tuple[Array, Array]:
        return self._evaluate(x, link)[1:]

    def constant(self, x: Array) -> Array:
        return -np.log(-np.expm1(-2 * self._formula_operands(x)[0]))

    def mean(self, link: Array) -> Array:
        pairs = zip(self._steps().T, self.thresholds.T, strict=True)
        return sum((step * expit(link - own) for step, own in pairs), self.levels[:, 0] + 0 * link)

    def link(self, mean: Array) -> Array:
        lowest = self.levels[:, 0]
        link, highest = 0.0 * (mean + lowest), lowest + self._steps().sum(axis=1)
        for halving in range(_BISECTIONS):
            link += np.sign(mean - self.mean(link)) * _FAR / 2**halving
        is_low = mean <= lowest + 1e-11 * np.abs(lowest)
        return np.where(is_low, -np.inf, np.where(mean >= highest, np.inf, link))

    def sample(self, link: Array, random: np.random.Generator) -> Array:
        latent = random.logistic(link)
        ranks = sum((latent > own for own in self.thresholds.T), np.zeros(latent.shape, int))
        return self._looked_up([self.levels], ranks)[0]

    @property
    def _is_estimated(self) -> bool:
        return self.levels is None

    def _settled(self, columns: ColumnSummary) -> Self:
        """At the thresholds that give each column's shares of its levels."""
        if not self._is_estimated:
            if len(self.levels) not in (1, columns.n_columns):
                raise ValueError(
                    f"levels has {len(self.levels)} rows, for {columns.n_columns} columns."
                )
            return self
        tally = columns.tally()
        order = np.lexsort([tally.values, tally.columns])
        places, values, weights = (part[order] for part in tally)
        ranks = np.arange(len(places)) - np.searchsorted(places, places)
        if (n_levels := ranks.max(initial=0) + 1) > MOST_LEVELS:
            raise ValueError(
                f"An ordinal column has {n_levels:,} different values, and the limit is "
                f"{MOST_LEVELS}. Give it another family, such as 'gaussian'."
            )
        levels, shares = np.full((2, columns.n_columns, n_levels), [[[np.inf]], [[0.0]]])
        levels[:, 0] = 0  # of a column without values
        levels[places, ranks], shares[places, ranks] = values, weights
        below = shares.cumsum(axis=1)[:, :-1] / np.maximum(shares.sum(axis=1), 1e-300)[:, None]
        return self._with(
            levels=levels, thresholds=np.where(np.isinf(levels[:, 1:]), np.inf, logit(below))
        )

    def _newton_step(
        self, tally: Tally, column_sums: Callable[[Family], tuple[Array, Array]], free: Array
    ) -> Array:
        """The constant couples neighbouring thresholds, so each column's Hessian is tridiagonal."""
        used, size = np.isfinite(self.thresholds) & free[:, None], self.thresholds.shape[1]
        if not used.any():
            return np.zeros(used.shape)
        swept = [column_sums(_OneThreshold(self, place)) for place in range(size)]
        link_slopes, curvatures = np.array(swept, float).transpose(1, 2, 0)
        counts = np.zeros(self.levels.shape)
        ranks = self._take(tally.columns)._ranks(tally.values)
        np.add.at(counts, (tally.columns, ranks), tally.weights)
        gaps = np.where(used[:, 1:], np.diff(np.where(used, self.thresholds, 0)), 2 * _FAR)
        pushes, differences = counts[:, 1:-1] / np.expm1(gaps), np.diff(np.eye(size), axis=0)
        slopes = used * (-link_slopes - pushes @ differences)
        hessians = np.einsum("ga,jg,gb->jab", differences, pushes / -np.expm1(-gaps), differences)
        hessians += np.where(used, curvatures + 1e-9, 1)[:, :, None] * np.eye(size)
        steps = used * -np.linalg.solve(hessians, slopes[:, :, None])[:, :, 0]
        # No threshold moves by more than 1, and no level loses more than half of its width.
        excess = np.hstack([np.abs(steps), -2 * np.diff(steps) / gaps]).max(axis=1)
        return steps / np.maximum(excess, 1)[:, None]

    def _moved(self, step: Array) -> Self:
        return self._with(thresholds=self.thresholds + step)

    def _saturated_loss(self, x: Array) -> Array:
        return 2 * np.log1p(np.exp(-self._formula_operands(x)[0]))

    def _has_log_link(self) -> bool:
        return False

    def _link_noise(self, means: Array) -> Array:
        return LOGISTIC_VARIANCE + 0 * means

    def _linearised(self, means: Array) -> tuple[Array, Array]:
        """The loss is a step function of x, so its expected curvature stands in."""
        above = expit(self._finite_link(means)[:, None] - self.thresholds)
        probabilities = -np.diff(above, prepend=1, append=0)
        information = (1 - (probabilities**3).sum(axis=1)) / 3
        gain = (self._steps() * above * (1 - above)).sum(axis=1)
        return information / np.maximum(gain, 1e-300), information

    def _nearest_possible(self, values: Array) -> Array:
        return self._looked_up([self.levels], self._ranks(values))[0]

    def _take(self, columns: Array | slice | int) -> Self:
        if self._is_estimated or len(self.levels) == 1:
            return self
        part, rows = copy(self), [columns] if np.isscalar(columns) else columns
        part.levels, part.thresholds = self.levels[rows], self.thresholds[rows]
        return part


class _OneThreshold(Ordinal):
    """The loss's terms in one threshold: a yes/no answer, for the two levels beside it."""

    def __init__(self, whole: Ordinal, place: int) -> None:
        self.levels, self.thresholds, self._place = whole.levels, whole.thresholds, place

    def _formula_operands(self, x: Array) -> tuple[Array, Array]:
        """The other levels lie in the middle of so wide a range that they have no slope."""
        sides = np.arange(self.levels.shape[1]) - self._place - 0.5
        threshold = np.nan_to_num(self.thresholds[:, [self._place]], posinf=0)
        shifts = -threshold - _FAR * sides * (is_beside := np.abs(sides) < 1)
        half_widths = np.where(is_beside, _FAR / 2, _FAR) + 0 * shifts
        half_widths, shifts = self._looked_up([half_widths, shifts], self._ranks(x))
        return half_widths + 0 * x, shifts

    def _given(self, x: Array) -> Callable[[Array], tuple[Array, Array, Array]]:
        """NumPy is spared the far threshold, and the loss, which no step looks at."""
        sides = self._ranks(x) - self._place
        is_above, is_beside = sides == 1, (sides == 0) | (sides == 1)
        threshold = np.nan_to_num(self.thresholds[:, self._place], posinf=0)

        def evaluate(link: Array) -> tuple[Array, Array, Array]:
            above = is_beside / (1 + np.exp(threshold - link))
            return 0 * link, above - is_above, above * (1 - above)

        return evaluate


def _are_rising(levels: Array, thresholds: Array) -> bool:
    if thresholds.shape != (len(levels), levels.shape[1] - 1):
        return False
    rising = all(
        ((own[:, 1:] > own[:, :-1]) | (own[:, 1:] == np.inf)).all() for own in (levels, thresholds)
    )
    return rising and np.array_equal(np.isfinite(thresholds), np.isfinite(levels[:, 1:]))
