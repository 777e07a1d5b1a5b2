"""What the rows, or the columns, carry from one sampled step to the next."""

import numpy as np

from anypca._factors.sampled.rates import P
from anypca._numerics.block_curvature import DAMPING, MomentBlocks
from anypca._types import Array

_SHARE_OF_NEWTON_STEP = 0.6  # both sides correct the same residual, and overshoot together
_MOMENTUM = 0.6
_SHARE = 0.7  # of the way to the implied precisions; the whole way can oscillate


class Side:
    def __init__(self, weights: Array, precision: Array, velocity: Array, radius: float) -> None:
        """One of weight 0 stays where it is. ``precision`` is the prior's, per component."""
        self.weights, self.precision, self.velocity = weights, precision, velocity
        self._radius = radius
        self.sums: Array | None = None  # a running mean of those that `MomentBlocks` asks for
        self.variances = velocity[:, :0]  # of the posteriors, once the prior is learnt
        self._blur: Array | None = None  # what the other side's variances add to the precisions

    @property
    def _ridges(self) -> Array:
        return self.precision if self._blur is None else self.precision + self._blur

    @property
    def _implied_precisions(self) -> Array:
        assert self.sums is not None
        first = 1 + self.sums.shape[1] // 2
        return self.sums[:, first : first + len(self.precision)] + self._ridges

    def remember(self, sums: Array) -> None:
        """A sweep's products of the curvature, with those of any variances last."""
        sums, blur = np.hsplit(sums, [sums.shape[1] - self.variances.shape[1]])
        self.sums = sums if self.sums is None else (self.sums + sums) / 2
        if blur.size:
            self._blur = blur if self._blur is None else (self._blur + blur) / 2

    def precondition(self, blocks: MomentBlocks, other: "Side", least_mass: float) -> None:
        assert self.sums is not None
        assert other.sums is not None
        sums, masses = self.sums.copy(), other.sums[:, :1] * other.weights[:, None]
        sums[:, 0] += least_mass
        self._solve = blocks.solver(sums, self._ridges, self.weights, masses)

    def move(self, parameters: Array, gradient: Array, rate: float) -> None:
        """In place. The radius is what keeps a rare cell with a huge weight from doing harm."""
        rank = len(self.precision)
        gradient[:, :rank] += self._ridges * parameters[:, :rank]
        steps = self._solve(gradient)
        lengths = np.sqrt(np.einsum("ij,ij->i", steps, steps)) + 1e-30
        shares = np.minimum(P["r"], self._radius / lengths) * (self.weights > 0)
        steps *= rate * shares[:, None]
        self.velocity *= P["b"]
        self.velocity -= steps
        parameters += self.velocity

    def scale_data(self, factor: float) -> None:
        assert self.sums is not None
        self.sums *= factor

    def absorb(self, parameters: Array, gradient: Array, sums: Array, blocks: MomentBlocks, masses: Array) -> None:
        """Add further data's curvature, and take a whole Newton step for their gradient."""
        assert self.sums is not None
        sums, blur = np.hsplit(sums, [sums.shape[1] - self.variances.shape[1]])
        self.sums = self.sums + sums
        if self._blur is not None:
            gradient[:, : blur.shape[1]] += blur * parameters[:, : blur.shape[1]]
            self._blur = self._blur + blur
            self.variances = (self.weights > 0)[:, None] / self._implied_precisions
        floored = self.sums.copy()
        floored[:, 0] += 0.1
        share = sums[:, 0].sum() / self.sums[:, 0].sum()
        steps = blocks.solver(floored, self._ridges, self.weights, masses / share)(gradient)
        lengths = np.linalg.norm(steps, axis=1) + 1e-30
        parameters -= (np.minimum(1, self._radius / lengths) * (self.weights > 0))[:, None] * steps

    def begin_posteriors(self, means: Array, other_means: Array) -> None:
        """Laplace's, but never so wide that an exponential's mean could overflow."""
        floor = np.max(other_means**2, axis=0)
        self.variances = (self.weights > 0)[:, None] / (self._implied_precisions + floor)
        self._learn_precision(means)

    def update_posteriors(self, means: Array) -> None:
        self.variances /= 1 - _SHARE + _SHARE * self.variances * self._implied_precisions
        self._learn_precision(means)

    def _learn_precision(self, means: Array) -> None:
        self.precision = self.weights.sum() / (self.weights @ (means**2 + self.variances))

    def moments(self, means: Array) -> Array:
        gram = means.T @ (self.weights[:, None] * means) + np.diag(self.weights @ self.variances)
        return gram.astype(np.float64)

    def turn(self, means: Array, own: Array, other: Array) -> None:
        """In place. The other side's means are multiplied by ``other``. Correlations are lost."""
        assert self.sums is not None
        rank, first = len(own), 1 + self.sums.shape[1] // 2
        mass = self.sums[:, :1] + DAMPING
        products, squares = self.sums[:, 1 : 1 + rank], self.sums[:, first : first + rank]
        spread = np.maximum(squares - products**2 / mass, 0) @ other**2
        products[:] = products @ other
        squares[:] = spread + products**2 / mass
        for vectors in (means, self.velocity[:, :rank]):
            vectors[:] = vectors @ own
        self.variances = self.variances @ own**2
        self._blur = self._blur @ other**2
        self._learn_precision(means)

    def cost(self, means: Array) -> float:
        """The ridge, or the posteriors' divergence from the prior."""
        total = self.weights @ (means * means) @ self.precision
        if self.variances.size:
            shares = np.maximum(self.precision * self.variances, 1e-30)
            total += (self.weights @ (shares - 1 - np.log(shares))).sum()
        return float(total) / 2

    def keep(self, components: Array) -> None:
        assert self.sums is not None
        rank, n_terms = len(self.precision), self.sums.shape[1] // 2
        terms = np.r_[components, rank:n_terms]
        self.sums = self.sums[:, np.r_[0, 1 + terms, 1 + n_terms + terms]]
        self.velocity = self.velocity[:, np.r_[components, rank : self.velocity.shape[1]]]
        self.precision, self.variances = self.precision[components], self.variances[:, components]
        self._blur = None if self._blur is None else self._blur[:, components]
