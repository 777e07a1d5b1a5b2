"""Lazy Loss MEG on a sketch, with an AdaHedge rate: it needs no horizon, budget or norm bound."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from anypca._solvers.online.capping import loss_threshold
from anypca._solvers.online.mixture import Mixture, as_components
from anypca._solvers.online.rows import ShiftedRows
from anypca._solvers.online.sketch import Sketch
from anypca._types import Array

# The rate is this times rank / gap. Larger is closer to following the leader.
_BOLDNESS = 4


@dataclass(frozen=True)
class Settings:
    rank: int
    sketch_size: int
    block_size: int
    center: bool
    shrink: bool


@dataclass(frozen=True)
class Learner:
    settings: Settings
    half_life: float | None  # in rows
    sketch: Sketch
    mean: Array
    count: float = 0.0
    gap: float = 0.0  # how far the losses so far exceed the regularised optimum's

    @cached_property
    def mixture(self) -> Mixture:
        return Mixture(self.sketch.basis, self._play(self.sketch.values)[0])

    @cached_property
    def components(self) -> Array:
        return as_components(self.sketch.basis[:, : self.settings.rank].T, self.settings.rank)

    def losses(self, rows: Any) -> Array:
        """Each row's expected compression loss, about the mean so far."""
        centred = ShiftedRows.of(rows, self.mean)
        return np.maximum(
            centred.squared_norms() - self._gains(centred.times(self.sketch.basis)), 0
        )

    def _gains(self, inside: Array) -> Array:
        return inside**2 @ self.mixture.weights

    def learn(self, rows: Any) -> "Learner":
        settings, n_rows = self.settings, rows.shape[0]
        count, mean, origin = self.count + n_rows, self.mean, self.mean
        if settings.center:
            block_mean = rows.sum(axis=0) / n_rows
            # About this point, the blocks' scatters add up to exactly the centred scatter.
            origin = block_mean - np.sqrt(self.count / count) * (block_mean - mean)
            mean = mean + n_rows / count * (block_mean - mean)
        instance = ShiftedRows.of(rows, origin)
        inside = instance.times(self.sketch.basis)
        sketch, uncut = self.sketch.absorb(
            instance, inside, settings.sketch_size, settings.rank, settings.shrink
        )
        possible = self._play(uncut)[1] - self._play(self.sketch.values)[1]
        gap = self.gap + max(0.0, possible - float(self._gains(inside).sum()))
        if self.half_life is not None:
            kept = 2 ** (-n_rows / self.half_life)
            sketch = replace(sketch, values=kept * sketch.values, trace=kept * sketch.trace)
            count, gap = kept * count, kept * gap
        return Learner(settings, self.half_life, sketch, mean, count, gap)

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
