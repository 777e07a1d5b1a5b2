"""The paper's learners, exactly and one instance at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from anypca._data.centred import ShiftedRows, dense
from anypca._methods.online.solvers.capping import Capping
from anypca._methods.online.solvers.sketch import Sketch
from anypca._methods.online.solvers.spectrum import Mixture, Spectrum, as_components
from anypca._saved import Saved
from anypca._types import Array

# Up to this many columns the instances' sum is kept whole, so the regret is known exactly.
_MOST_WHOLE_COLUMNS = 256
_SKETCH_MARGIN = 30
_STEPS_BETWEEN_POLISHES = 500


@dataclass(frozen=True)
class Rule(Saved):
    rank: int
    instances: str  # "rows", "matrices" or "experts"
    rate: float
    lazy: bool  # whether the capping is left out of the stored matrix
    noise_seed: int | None = None  # for the perturbed leader


@dataclass(frozen=True)
class ExactLearner(Saved):
    rule: Rule
    cap: Capping
    spectrum: Spectrum
    total: Array | Sketch  # the instances' sum; for experts, its diagonal
    n_seen: int = 0
    loss: float = 0.0

    _saved = "rule", "spectrum", "total", "n_seen", "loss"

    @classmethod
    def start(cls, rule: Rule, cap: Capping, n_columns: int) -> "ExactLearner":
        if rule.instances == "experts":
            return cls(rule, cap, Spectrum(None, np.zeros(n_columns)), np.zeros(n_columns))
        whole = (
            n_columns <= _MOST_WHOLE_COLUMNS
            or rule.instances != "rows"
            or rule.noise_seed is not None
        )
        total = np.zeros((n_columns, n_columns)) if whole else Sketch.empty(n_columns)
        return cls(rule, cap, Spectrum(np.empty((n_columns, 0)), np.empty(0)), total)

    @cached_property
    def mixture(self) -> Mixture:
        """What is played next."""
        perturbed = self.rule.noise_seed is not None and self.n_seen > 0
        spectrum = self._perturbed() if perturbed else self.spectrum
        return spectrum.capped(self.cap, self.rule.rank)[1]

    def _perturbed(self) -> Spectrum:
        assert isinstance(self.total, np.ndarray)
        assert self.rule.noise_seed is not None
        # Seeded by the step, so that neither chunking nor resuming changes the noise.
        random = np.random.default_rng([self.rule.noise_seed, self.n_seen])
        scale = np.sqrt((self.n_seen + 1) / (self.rule.rank * np.sqrt(len(self.total))))
        noise = scale * random.standard_normal(self.total.shape)
        if self.total.ndim == 1:
            return Spectrum(None, self.total + noise)
        values, basis = np.linalg.eigh(self.total + (noise + noise.T) / 2)
        return Spectrum(basis, values)

    def step(self, instance: Array) -> "ExactLearner":
        rule, played, spectrum, total = self.rule, self.mixture, self.spectrum, self.total
        if rule.instances == "experts":
            loss = (1 - played.weights) @ instance
            spectrum = Spectrum(None, spectrum.values + rule.rate * instance)
        elif rule.instances == "matrices":
            loss = np.trace(instance) - (played.matrix() * instance).sum()
            if rule.noise_seed is None:
                spectrum = spectrum.plus_matrix(rule.rate * instance)
        else:
            inside = (instance @ played.basis) ** 2 @ (played.weights - played.background)
            loss = (1 - played.background) * instance @ instance - inside
            if rule.noise_seed is None:
                spectrum = spectrum.plus_dyad(np.sqrt(rule.rate) * instance)
        if isinstance(total, Sketch):
            row, size = ShiftedRows(instance[None], None), rule.rank + _SKETCH_MARGIN
            total = total.absorb(row, total.coordinates(row), size, rule.rank, shrink=False)[0]
        else:
            total = total + (np.outer(instance, instance) if rule.instances == "rows" else instance)
        if not rule.lazy:
            spectrum = spectrum.capped(self.cap, rule.rank)[0]
        if (self.n_seen + 1) % _STEPS_BETWEEN_POLISHES == 0:
            spectrum = spectrum.straightened()
        return ExactLearner(
            rule, self.cap, spectrum.merged(), total, self.n_seen + 1, self.loss + float(loss)
        )

    @cached_property
    def summary(self) -> Sketch:
        """The instances' sum, by its eigenpairs. Experts' have no basis: it is the axes."""
        if isinstance(self.total, Sketch):
            return self.total
        if self.total.ndim == 1:
            none = np.empty((0, 0))
            return Sketch(none, none, np.sort(self.total)[::-1], float(self.total.sum()))
        values, basis = np.linalg.eigh(self.total)
        return Sketch(basis[:, ::-1], np.eye(len(values)), values[::-1], float(values.sum()))

    @cached_property
    def axes(self) -> tuple[Array, Array]:
        """The subspace of most weight, as principal axes, and the variance along each.

        For the perturbed leader it is the leader, since the noise favours no direction.
        """
        rank, summary = self.rule.rank, self.summary
        by_leader = self.rule.noise_seed is not None and self.spectrum.basis is not None
        ranked = Spectrum(summary.basis, summary.values) if by_leader else self.spectrum
        best = np.argsort(-ranked.values, kind="stable")[:rank]
        directions = Mixture(ranked.basis, ranked.values).directions(best)
        if ranked.basis is None:
            scatter = np.diag(directions @ self.total)
        else:
            along = directions @ summary.basis
            scatter = along * summary.values @ along.T
        variances, turn = np.linalg.eigh(scatter)
        real = np.flatnonzero(variances > 1e-12 * summary.trace)[::-1]
        return as_components(turn[:, real].T @ directions, rank), np.pad(
            variances[real], (0, rank - len(real))
        )


def each_instance(X: Any) -> Iterator[Array]:
    height = max(1, (1 << 16) // X.shape[1])
    for start in range(0, X.shape[0], height):
        yield from np.asarray(dense(X[start : start + height]), np.float64)
