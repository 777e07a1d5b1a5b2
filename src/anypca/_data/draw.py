"""A random choice of rows that takes no list of them, so that each part can find its own."""

from typing import NamedTuple

import numpy as np

from anypca._types import Array


class Draw(NamedTuple):
    """Each row has a lot from 0 to 1, which depends on the seed and on its place alone.

    The rows from ``start`` to ``stop`` are drawn if their lots are from ``low`` to ``high``.
    """

    start: int
    stop: int
    seed: int = 0
    low: float = 0.0
    high: float = 1.0
    joined: tuple[int, ...] = ()  # these are drawn whatever their lots

    def within(self, run: slice) -> "Draw":
        return self._replace(start=max(self.start, run.start), stop=min(self.stop, run.stop))

    def lots(self) -> Array:
        random = np.random.Generator(np.random.PCG64(self.seed).advance(self.start))
        return random.random(self.stop - self.start)

    def rows(self) -> Array:
        lots = self.lots()
        is_drawn = (self.low <= lots) & (lots < self.high)
        is_drawn[[row - self.start for row in self.joined if self.start <= row < self.stop]] = True
        return self.start + np.flatnonzero(is_drawn)
