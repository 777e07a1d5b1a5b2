"""Lazy Loss MEG on a sketch, with an AdaHedge rate: it needs no horizon, budget or norm bound."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from anypca._data.centred import ShiftedRows
from anypca._methods.online.solvers.capping import loss_threshold
from anypca._methods.online.solvers.sketch import Sketch
from anypca._methods.online.solvers.spectrum import Mixture, as_components
from anypca._saved import Saved
from anypca._types import Array

# The rate is this times rank / gap. Larger is closer to following the leader.
_BOLDNESS = 4


@dataclass(frozen=True)
class Settings(Saved):
    rank: int
    sketch_size: int
    block_size: int
    center: bool
    shrink: bool


@dataclass(frozen=True)
class Learner(Saved):
    settings: Settings
    half_life: float | None  # in rows
    sketch: Sketch
    mean: Array
    count: float = 0.0
    gap: float = 0.0  # how far the losses so far exceed the regularised optimum's
    _saved = "half_life", "sketch", "mean", "count", "gap"

    @cached_property
    def mixture(self) -> Mixture:
        return Mixture(self.sketch.basis, self._played[0])

    @cached_property
    def _played(self) -> tuple[Array, float]:
        return self._play(self.sketch.values)

    @cached_property
    def components(self) -> Array:
        return as_components(self.sketch.leading(self.settings.rank).T, self.settings.rank)

    def losses(self, rows: Any) -> Array:
        """Each row's expected compression loss, about the mean so far."""
        centred = ShiftedRows.of(rows, self.mean)
        return np.maximum(
            centred.squared_norms() - self._gains(self.sketch.coordinates(centred)), 0
        )

    def _gains(self, inside: Array) -> Array:
        return inside**2 @ self._played[0]

    def learn(self, rows: Any) -> tuple["Learner", float]:
        """Also returns the sum of `losses`, which the same products give."""
        settings, n_rows = self.settings, rows.shape[0]
        count, mean, origin = self.count + n_rows, self.mean, self.mean
        if settings.center:
            block_mean = rows.sum(axis=0) / n_rows
            step, earlier_share = block_mean - mean, self.count / count
            # About this point, the blocks' scatters add up to exactly the centred scatter.
            origin = block_mean - np.sqrt(earlier_share) * step
            mean = mean + n_rows / count * step
        instance = ShiftedRows.of(rows, origin)
        inside = self.sketch.coordinates(instance)
        gain = float(self._gains(inside).sum())
        loss = instance.sum_of_squares - gain
        if settings.center:  # the rows were played about the old mean, not about the origin
            step_gain = self._gains(inside.mean(axis=0)) / (earlier_share or 1)
            loss += n_rows**2 / count * float(step @ step - step_gain)
        sketch, uncut = self.sketch.absorb(
            instance, inside, settings.sketch_size, settings.rank, settings.shrink
        )
        gap = self.gap + max(0.0, self._play(uncut)[1] - self._played[1] - gain)
        if self.half_life is not None:
            kept = 2 ** (-n_rows / self.half_life)
            sketch = replace(sketch, values=kept * sketch.values, trace=kept * sketch.trace)
            count, gap = kept * count, kept * gap
        return Learner(settings, self.half_life, sketch, mean, count, gap), max(loss, 0)

    def _play(self, values: Array) -> tuple[Array, float]:
        """The weights for a falling spectrum, and its regularised sum of top values."""
        rank = self.settings.rank
        if not len(values) or self.gap <= max(1e-14 * values[0], 1e-290):
            return 1.0 * (np.arange(len(values)) < rank), float(values[:rank].sum())
        rate = _BOLDNESS * rank / self.gap
        weights, level = np.ones(len(values)), 0.0
        if len(values) > rank:
            shifted = rate * (values - values[rank])  # subtracted first, as the rate may be huge
            threshold = loss_threshold(shifted, weights, rank)
            weights = -np.expm1(-np.maximum(shifted - threshold, 0))
            level = max(values[rank] + threshold / rate, 0)
        excess = np.maximum(values - level, 0)
        return weights, float(rank * level + (excess + np.expm1(-rate * excess) / rate).sum())
