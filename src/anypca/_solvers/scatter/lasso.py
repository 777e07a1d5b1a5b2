"""The exact minimum of b'Gb / 2 - c'b + weight |b|_1, at a weight or at a number of non-zeros."""

from typing import NamedTuple

import numpy as np

from anypca._types import Array

_MOST_GUESSES = 8


class Lasso(NamedTuple):
    solution: Array
    weight: float


class _Segment:
    """On a given support and signs, the solution and the pulls are linear in the weight."""

    def __init__(self, gram: Array, pull: Array, active: Array, signs: Array) -> None:
        rows, self.active, self.signs = gram[active], active, signs
        solved = np.linalg.solve(rows[:, active], np.column_stack([pull[active], signs]))
        (self.base, self.rate), (used, self.pull_rate) = solved.T, solved.T @ rows
        self.pull = pull - used
        # The weight at which each other column would enter, as the weight falls.
        room = 1 - np.sign(self.pull) * self.pull_rate
        self.entries = np.abs(self.pull) / np.maximum(room, 1e-12)
        self.entries[active] = 0
        self.entries[np.abs(self.pull) <= 1e-13 * np.abs(pull).max()] = 0

    def at(self, weight: float) -> Lasso:
        solution = np.zeros(len(self.pull))
        solution[self.active] = self.base - weight * self.rate
        return Lasso(solution, weight)

    def pulls(self, weight: float) -> Array:
        return self.pull + weight * self.pull_rate


def lasso(gram: Array, pull: Array, start: Array, weight: float, count: int | None) -> Lasso:
    """With a ``count``, the weight is instead the one at which a further column would enter."""
    if count is None and weight >= np.abs(pull).max():
        return Lasso(np.zeros(len(pull)), weight)
    if count is None or start.any():
        guess = _by_guessing(gram, pull, start, weight, count)
        if guess is not None:
            return guess
    return _by_path(gram, pull, weight, count)


def _by_guessing(
    gram: Array, pull: Array, solution: Array, weight: float, count: int | None
) -> Lasso | None:
    """The primal-dual active-set method. From a nearby solution it needs a step or two."""
    held, diagonal = np.flatnonzero(solution), np.diag(gram)
    pulls = pull - solution[held] @ gram[held]
    for _ in range(_MOST_GUESSES):
        wishes = diagonal * solution + pulls
        if count is None:
            active = np.flatnonzero(np.abs(wishes) > weight)
        else:
            active = np.argpartition(-np.abs(wishes), count - 1)[:count]
        segment = _Segment(gram, pull, active, np.sign(wishes[active]))
        if count is not None:
            weight = min(float(segment.entries.max()), float(np.abs(pull).max()))
        solution, pulls = segment.at(weight).solution, segment.pulls(weight)
        slack = 1e-9 * np.abs(pull).max()
        if (solution[active] * segment.signs > 0).all() and np.abs(pulls).max() <= weight + slack:
            return Lasso(solution, weight)
    return None


def _by_path(gram: Array, pull: Array, least: float, count: int | None) -> Lasso:
    """Follows the solution from zero as the weight falls (Efron et al., 2004)."""
    active = np.array([np.abs(pull).argmax()])
    signs, weight = np.sign(pull[active]), float(np.abs(pull).max())
    for _ in range(10 * len(pull)):
        segment = _Segment(gram, pull, active, signs)
        if len(active) == count:  # a twin of an active column must not end the path at once
            segment.entries[segment.entries >= (1 - 1e-6) * weight] = 0
        entering = int(segment.entries.argmax())
        entry = min(float(segment.entries[entering]), weight)
        shrinking = segment.rate * signs < 0
        exits = np.divide(segment.base, segment.rate, out=np.zeros(len(signs)), where=shrinking)
        if (weight := max(entry, float(exits.max()))) <= least:
            break
        if weight > entry:
            active, signs = np.delete(active, exits.argmax()), np.delete(signs, exits.argmax())
        elif len(active) == count:
            break
        else:
            active = np.append(active, entering)
            signs = np.append(signs, np.sign(segment.pull[entering]))
    return segment.at(max(weight, least))
