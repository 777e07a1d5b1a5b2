"""Learners that forget at different speeds, weighted by AdaHedge and fed in blocks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from anypca._data.centred import ShiftedRows
from anypca._methods.online.solvers.adaptive import Learner, Settings
from anypca._methods.online.solvers.sketch import Sketch
from anypca._methods.online.solvers.spectrum import Mixture
from anypca._types import Array

# Takes some rows' losses and scores, as they were before those rows were learned.
Observer = Callable[[Array, Array], None]

_HALF_LIVES_IN_BLOCKS = (64, 8, 1)
# A block is played blind, so it is kept to this share of the rows seen.
_RAMP = 8


@dataclass(frozen=True)
class Hedge:
    learners: tuple[Learner, ...]  # the first never forgets
    behind: Array  # each one's loss less the leader's, since a common part would swamp it
    n_learned: int = 0
    loss: float = 0.0
    gap: float = 0.0
    waiting: tuple[Any, ...] = ()  # the chunks of a block that is not yet full

    @classmethod
    def start(cls, settings: Settings, n_columns: int, drift: bool) -> "Hedge":
        finite = [blocks * settings.block_size for blocks in _HALF_LIVES_IN_BLOCKS if drift]
        empty, origin = Sketch.empty(n_columns), np.zeros(n_columns)
        learners = tuple(Learner(settings, life, empty, origin) for life in [None, *finite])
        return cls(learners, np.zeros(len(learners)))

    @property
    def n_seen(self) -> int:
        return self.n_learned + sum(chunk.shape[0] for chunk in self.waiting)

    @cached_property
    def shares(self) -> Array:
        return self._weigh(self.behind)[0]

    @property
    def leader(self) -> Learner:
        return self.learners[int(self.shares.argmax())]

    @property
    def mixtures(self) -> list[tuple[float, Mixture]]:
        return [(share, one.mixture) for share, one in zip(self.shares, self.learners, strict=True)]

    @property
    def settled(self) -> "Hedge":
        """As it would be if the block ended now."""
        return self._with_waiting_rows if self.waiting else self

    def feed(self, rows: Any, observe: Observer | None = None) -> "Hedge":
        state, start, largest = self, 0, self.learners[0].settings.block_size
        while start < rows.shape[0]:
            room = min(largest, max(1, state.n_learned // _RAMP)) - (state.n_seen - state.n_learned)
            chunk = rows[start : start + room].astype(np.float64)  # a copy: callers reuse buffers
            if observe is not None:
                losses = state.shares @ [learner.losses(chunk) for learner in state.learners]
                leader = state.leader
                observe(losses, ShiftedRows.of(chunk, leader.mean).times(leader.components.T))
            state, start = replace(state, waiting=(*state.waiting, chunk)), start + room
            if chunk.shape[0] == room:
                state = state._learn_block()
        return state

    @cached_property
    def _with_waiting_rows(self) -> "Hedge":
        return self._learn_block()

    def _learn_block(self) -> "Hedge":
        block = stack_rows(self.waiting)
        learners, own_losses = zip(*(one.learn(block) for one in self.learners), strict=True)
        losses = np.array(own_losses)
        extra = losses - losses.min()
        extra[extra < 1e-13 * learners[0].sketch.trace] = 0  # rounding must not pick the leader
        behind = self.behind + extra
        least = self._weigh(behind)[1] - self._weigh(self.behind)[1]
        gap = self.gap + max(0.0, float(self.shares @ extra) - least)
        loss = self.loss + float(self.shares @ losses)
        return Hedge(learners, behind - behind.min(), self.n_seen, loss, gap)

    def _weigh(self, losses: Array) -> tuple[Array, float]:
        """The learners' shares, and the soft minimum of their losses, at the present rate."""
        best, behind = float(losses.min()), losses - losses.min()
        if len(losses) == 1 or not self.gap:
            leading = behind == 0
            return leading / leading.sum(), best
        scale = self.gap / np.log(len(losses))
        weights = np.exp(-behind / scale)
        return weights / weights.sum(), best - scale * float(np.log(weights.mean()))


def stack_rows(chunks: tuple[Any, ...]) -> Any:
    if len(chunks) == 1:
        return chunks[0]
    if any(map(sparse.issparse, chunks)):
        return sparse.vstack([sparse.csr_array(chunk) for chunk in chunks], format="csr")
    return np.vstack(chunks)
