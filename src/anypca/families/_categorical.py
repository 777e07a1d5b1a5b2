"""Columns that hold one of several labels."""

from itertools import pairwise
from typing import Any, Self

import numpy as np

from anypca._types import Array
from anypca.families._base import LOGISTIC_VARIANCE
from anypca.families._poisson import Poisson


class Categorical(Poisson):
    """One label per cell, with a softmax link over the column's levels.

    Each level gets an intercept and loadings of its own. Once the links of a column's levels are
    normalised, their 0/1 indicators have the Poisson loss plus a constant, which is how this
    class computes it. The curvature is then an upper bound: it leaves out the levels' coupling.
    """

    name = "categorical"
    support = "labels"
    _counts = _takes_size_factor = False
    _takes_labels = True
    # The kernel first normalises the links of each column's levels, so Poisson's formulas hold.
    _formula = Poisson._formula
    _expected_formula = Poisson._expected_formula
    _formula_travels = False

    def __init__(self) -> None:
        # The source column of each level. None means that all levels belong to one column.
        self._groups: Array | None = None

    def _grouped(self, inputs: Array) -> Self:
        grouped = type(self)()
        grouped._groups = inputs
        return grouped

    def _starts(self) -> Array:
        if self._groups is None:
            return np.zeros(1, dtype=int)
        return np.flatnonzero(np.diff(self._groups, prepend=-1))

    def _log_probabilities(self, link: Array) -> Array:
        starts = self._starts()
        sizes = np.diff(starts, append=link.shape[-1])
        link = link - np.maximum.reduceat(link, starts, axis=-1).repeat(sizes, axis=-1)
        return link - np.log(np.add.reduceat(np.exp(link), starts, axis=-1)).repeat(sizes, axis=-1)

    def mean(self, link: Array) -> Array:
        return np.exp(self._log_probabilities(link))

    def loss(self, x: Array, link: Array) -> Array:
        return super().loss(x, self._log_probabilities(link))

    def derivatives(self, x: Array, link: Array) -> tuple[Array, Array]:
        return super().derivatives(x, self._log_probabilities(link))

    def constant(self, x: Array) -> Array:
        return -x

    def sample(self, link: Array, random: np.random.Generator) -> Array:
        """Draw the 0/1 indicators of one level per column."""
        parts = np.split(self.mean(link), self._starts()[1:], axis=-1)
        return np.concatenate([random.multinomial(1, part) for part in parts], axis=-1)

    def _evaluate(self, x: Array, link: Array) -> tuple[Array, Array, Array]:
        normalised = self._log_probabilities(link)
        mean = np.exp(normalised)
        return mean - x * normalised, mean - x, mean

    def _expected(
        self, x: Array, mean: Array, variance: Array, n_nodes: int
    ) -> tuple[Array, Array, Array]:
        """Jensen's bound, which keeps an ELBO a bound."""
        loss, slope, curvature = self._evaluate(x, mean + variance / 2)
        return loss + x * variance / 2, slope, curvature

    def _saturated_loss(self, x: Array) -> Array:
        return x

    def _formula_parameters(self) -> tuple[Any, ...]:
        """1 at each column's last level. The kernel knows that the very last level is one."""
        return (0.0 if self._groups is None else np.diff(self._groups, append=-1) != 0,)

    def _link_noise(self, means: Array) -> Array:
        """Summed over two levels, it standardises them as the Bernoulli family does."""
        return LOGISTIC_VARIANCE * means * (1 - means) / 2

    def _compress_tail(self, x: Array) -> Array:
        return x

    def _shift_groups(self) -> list[slice]:
        return [slice(start, stop) for start, stop in pairwise([*self._starts(), None])]

    def _tile_edges(self, n_columns: int, width: int) -> list[int]:
        starts = self._starts()
        first_in_each_tile = np.unique(starts // width, return_index=True)[1]
        return [*starts[first_in_each_tile].tolist(), n_columns]
