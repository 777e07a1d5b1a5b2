"""What the rows, or the columns, carry from one sampled step to the next."""

import numpy as np

from anypca._factors.covariance import Diagonal
from anypca._factors.side import Side
from anypca._numerics.block_curvature import DAMPING, MomentBlocks
from anypca._types import Array

_SHARE_OF_NEWTON_STEP = 0.6  # both sides correct the same residual, and overshoot together
_MOMENTUM = 0.6
_LEAST_MASS = 0.1  # a rare column's sample may hold next to no curvature
_MOST_LINK_VARIANCE = 50  # at the start, summed over the components
_SHARE = 0.7  # of the way to the implied precisions; the whole way can oscillate


class Momentum:
    """One side's velocity, running curvature and variances. Its means stay with the factors."""

    def __init__(
        self, weights: Array, precision: Array, velocity: Array, radius: Array | float
    ) -> None:
        """One of weight 0 stays where it is. ``precision`` is the prior's, per component."""
        self.weights, self.precision, self.velocity = weights, precision, velocity
        self._radius = radius
        self.sums = velocity[:, :0]  # a running mean of those that `MomentBlocks` asks for
        self.gram = velocity[:0]  # of the other side, for the shared correlations
        self.variances = velocity[:, :0]  # of the posteriors, once the prior is learnt
        self._from_other_side = velocity[:, :0]  # what its variances add to the precisions

    def posteriors(self, means: Array) -> Side:
        rank = len(self.precision)
        if not self.variances.size:
            return Side.certain(means, rank)
        return Side(means, Diagonal.of_rank(rank), self.variances)

    @property
    def ridges(self) -> Array:
        return (
            self.precision + self._from_other_side if self._from_other_side.size else self.precision
        )

    @property
    def _implied_precisions(self) -> Array:
        first = 1 + self.sums.shape[1] // 2
        return self.sums[:, first : first + len(self.precision)] + self.ridges

    def remember(self, sums: Array) -> None:
        """Takes in a sweep's products of the curvature, with those of any variances last."""
        sums, from_other_side = np.hsplit(sums, [sums.shape[1] - self.variances.shape[1]])
        self.sums = (2 * self.sums + sums) / 3 if self.sums.size else sums
        self._from_other_side = (
            (2 * self._from_other_side + from_other_side) / 3
            if self._from_other_side.size
            else from_other_side
        )

    @property
    def masses(self) -> Array:
        return self.sums[:, :1] * self.weights[:, None]

    def precondition(self, blocks: MomentBlocks, masses: Array) -> None:
        """``masses`` are the other side's weighted sums of the curvature."""
        self.gram = blocks.gram(masses)
        self._build_solver(blocks)

    def _build_solver(self, blocks: MomentBlocks) -> None:
        sums = self.sums.copy()
        sums[:, 0] += _LEAST_MASS
        self._solve = blocks.solver_from(sums, self.ridges, self.weights, self.gram)

    def move(self, parameters: Array, gradient: Array, rate: float) -> None:
        """Steps in place. ``gradient`` is the loss's."""
        rank = len(self.precision)
        gradient[:, :rank] += self.ridges * parameters[:, :rank]
        self.velocity *= _MOMENTUM * min(1, 1.5 * rate)  # at the end it would only carry noise
        self.velocity -= self._newton_steps(gradient, rate * _SHARE_OF_NEWTON_STEP, rate)
        parameters += self.velocity

    def _newton_steps(self, gradient: Array, share: float, rate: float) -> Array:
        """The radius is what keeps a rarely drawn cell, with its huge weight, from doing harm."""
        steps = self._solve(gradient)
        lengths = np.sqrt(np.einsum("ij,ij->i", steps, steps)) + 1e-30
        steps *= (np.minimum(share, rate * self._radius / lengths) * (self.weights > 0))[:, None]
        return steps

    def absorb(self, parameters: Array, gradient: Array, sums: Array, gram: Array) -> None:
        """Adds further data's curvature, and takes a whole Newton step for their gradient."""
        sums, from_other_side = np.hsplit(sums, [self.sums.shape[1]])
        self.sums, self.gram = self.sums + sums, self.gram + gram
        if from_other_side.size:
            gradient[:, : from_other_side.shape[1]] += (
                from_other_side * parameters[:, : from_other_side.shape[1]]
            )
            self._from_other_side = self._from_other_side + from_other_side
            self.variances = (self.weights > 0)[:, None] / self._implied_precisions
        self._build_solver(MomentBlocks(parameters[:0], len(self.precision)))
        parameters -= self._newton_steps(gradient, 1, 1)

    def begin_posteriors(self, means: Array, other_means: Array) -> None:
        """Takes Laplace's, but never so wide that an exponential's mean could overflow."""
        floor = np.max(other_means**2, axis=0) * max(1, means.shape[1] / _MOST_LINK_VARIANCE)
        self.variances = (self.weights > 0)[:, None] / (self._implied_precisions + floor)
        self._learn_precision(means)

    def update_posteriors(self, means: Array) -> None:
        self.variances /= 1 - _SHARE + _SHARE * self.variances * self._implied_precisions
        self._learn_precision(means)

    def _learn_precision(self, means: Array) -> None:
        self.precision = self.weights.sum() / (self.weights @ (means**2 + self.variances))

    def turn(self, means: Array, matrix: Array, other: Array) -> None:
        """Multiplies the means in place, as the other side's are by ``other``. Correlations go."""
        rank, first = len(matrix), 1 + self.sums.shape[1] // 2
        mass = self.sums[:, :1] + DAMPING
        products, squares = self.sums[:, 1 : 1 + rank], self.sums[:, first : first + rank]
        spread = np.maximum(squares - products**2 / mass, 0) @ other**2
        products[:] = products @ other
        squares[:] = spread + products**2 / mass
        for vectors in (means, self.velocity[:, :rank]):
            vectors[:] = vectors @ matrix
        self.variances = self.variances @ matrix**2
        self._from_other_side = self._from_other_side @ other**2
        self._learn_precision(means)

    def cost(self, means: Array) -> float:
        """Returns the ridge, or the posteriors' divergence from the prior."""
        total = self.weights @ (means * means) @ self.precision
        if self.variances.size:
            shares = np.maximum(self.precision * self.variances, 1e-30)
            total += (self.weights @ (shares - 1 - np.log(shares))).sum()
        return float(total) / 2

    def keep(self, components: Array) -> None:
        rank, n_terms = len(self.precision), self.sums.shape[1] // 2
        terms = np.r_[components, rank:n_terms]
        self.sums = self.sums[:, np.r_[0, 1 + terms, 1 + n_terms + terms]]
        self.velocity = self.velocity[:, np.r_[components, rank : self.velocity.shape[1]]]
        self.precision, self.variances = self.precision[components], self.variances[:, components]
        self._from_other_side = self._from_other_side[:, components]
