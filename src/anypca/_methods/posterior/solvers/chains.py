"""Hamiltonian Monte Carlo through mici, in coordinates that the block Hessians whiten."""

import importlib.util
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg import expm

from anypca._methods.posterior.solvers.energy import Energy
from anypca._numerics.quasi_newton import pack, unpack
from anypca._types import Array

# The number of leapfrog steps is drawn anew each time, so that no period of the dynamics is hit.
_LEAPFROG_STEPS = (10, 31)
_ACCEPTANCE = 0.8
_TURN_SIZES = (0.1, 0.3, 1.0, 3.0)  # in radians; one of each is proposed in every step


def check_installed() -> None:
    if not all(map(importlib.util.find_spec, ("mici", "arviz_stats"))):
        raise ImportError('Sampling needs mici and arviz-stats: pip install ".[bayes]".')


class Chain:
    """Its metric is the mean curvature at ``earlier``. The step adapts until `end_warmup`."""

    def __init__(
        self, energy: Energy, earlier: Sequence[Array], scatter: float, random: np.random.Generator
    ) -> None:
        """The chain begins ``scatter`` conditional standard deviations from the last of them."""
        import mici

        start = earlier[-1]
        self._energy, self._start, self._random = energy, start, random
        self._roots, self._turn = energy.roots(earlier), np.eye(energy.rank)
        self._shapes = [(*root.shape[:2], 1) for root in self._roots]
        self._held = pack(*(np.abs(root).sum(axis=1) == 0 for root in self._roots))
        system = mici.systems.EuclideanMetricSystem(
            lambda position: self._measure(position)[1], grad_neg_log_dens=self._measure
        )
        self._refresh = mici.transitions.IndependentMomentumTransition(system)
        self._move = mici.transitions.MetropolisRandomIntegrationTransition(
            system, mici.integrators.LeapfrogIntegrator(system), _LEAPFROG_STEPS
        )
        position, momentum = random.standard_normal((2, len(start)))
        # Where the curvature grows fast, as for a rare word, a full scatter could overflow.
        position *= min(scatter, 1 / np.abs(self._mapped(position)).max())
        self._state = mici.states.ChainState(pos=position, mom=momentum, dir=1)
        self._adapter: Any = mici.adapters.DualAveragingStepSizeAdapter(_ACCEPTANCE)
        with np.errstate(all="ignore"):
            self._adapting = self._adapter.initialize(self._state, self._move)

    def _mapped(self, position: Array) -> Array:
        return pack(*map(np.matmul, self._roots, unpack(position, *self._shapes)))

    @property
    def unturned(self) -> Array:
        """The parameters without the rotations, and so comparable from one draw to the next."""
        return self._start + self._mapped(self._state.pos)

    def successor(self, unturned: Sequence[Array]) -> "Chain":
        """A chain that goes on from the last of these draws, with their metric."""
        turned = [self._turned(draw, self._turn) for draw in unturned]
        return Chain(self._energy, turned, 0, self._random)

    @property
    def parameters(self) -> Array:
        return self._turned(self.unturned, self._turn)

    def _turned(self, vector: Array, turn: Array) -> Array:
        self._energy.split(turned := vector.copy())[0].turn(turn)
        return turned

    def _try_turns(self) -> None:
        """Metropolis steps on a rotation of both factors, which leaves the likelihood as it is.

        The priors do feel it, and with them the columns that have large loadings. The leapfrog
        steps alone would take hundreds of draws to go round. The metric turns along.
        """
        unturned, value = self.unturned, self._energy(self.parameters)[1]
        for size in _TURN_SIZES:
            draw = self._random.normal(0, size / len(self._turn) ** 0.5, self._turn.shape)
            turn = self._turn @ expm(draw - draw.T)
            trial = self._energy(self._turned(unturned, turn))[1]
            if trial - value < self._random.exponential():
                self._turn, value = turn, trial
        self._state.pos = self._state.pos  # mici then drops the energy that it has cached

    def _measure(self, position: Array) -> tuple[Array, float]:
        """The coordinates of the columns that are set aside are standard normal."""
        gradient, value = self._energy(
            self._turned(self._start + self._mapped(position), self._turn)
        )
        gradient = self._turned(gradient, self._turn.T)
        parts, held = unpack(gradient, *self._shapes), self._held * position
        whitened = pack(*(part.mT @ root for part, root in zip(parts, self._roots, strict=True)))
        return whitened + held, value + held @ held / 2

    @np.errstate(all="ignore")  # the Metropolis test rejects an energy that is not finite
    def step(self) -> float:
        """Returns the probability of acceptance."""
        self._try_turns()
        self._state, _ = self._refresh.sample(self._state, self._random)
        self._state, statistics = self._move.sample(self._state, self._random)
        assert statistics is not None
        if self._adapting is not None:
            self._adapter.update(self._adapting, self._state, statistics, self._move)
        return float(statistics["accept_stat"])

    def end_warmup(self) -> None:
        self._adapter.finalize(self._adapting, self._state, self._move, self._random)
        self._adapting = None


def diagnose(traces: Array) -> tuple[float, float]:
    """The largest R-hat and the least bulk sample size, of chains x draws x quantities."""
    from arviz_stats.base import array_stats

    # Where every chain is stuck, the quantities do not vary and the diagnostics are not defined.
    with np.errstate(all="ignore"):
        r_hats = array_stats.rhat(traces, chain_axis=0, draw_axis=1)
        sizes = array_stats.ess(traces, chain_axis=0, draw_axis=1)
    return float(np.nan_to_num(r_hats, nan=np.inf, posinf=np.inf).max()), float(
        np.nan_to_num(sizes).min()
    )
