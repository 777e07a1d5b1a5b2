"""A projection whose constraint is kept in a way that leaves zero loadings at zero."""

from dataclasses import replace

import numpy as np

from anypca._factors.factors import Factors
from anypca._factors.likelihood import Likelihood
from anypca._factors.penalised.objective import Curvature, Measured
from anypca._factors.penalised.projection import Projection
from anypca._numerics.eigen import symmetric_power
from anypca._types import Array

_STIFFNESS = 3.0  # against overlaps, over the loss's against turning
# A loading that only the constraint brings to zero approaches it without arriving.
_NEGLIGIBLE = 1e-5
_MOST_POLISHES = 300


class SparseProjection(Projection):
    """Components are rescaled to unit length, and an augmented Lagrangian parts them.

    Orthonormalising would mix their supports.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        rank: int,
        intercepts: Array,
        saturation: float,
        stiffness: float,
    ) -> None:
        super().__init__(likelihood, rank, intercepts, saturation)
        self._stiffness = stiffness
        # With gaps, the intercept of a column that is nearly a component would otherwise run off.
        self._centres = True
        self._multipliers: Array | None = np.zeros((rank, rank))

    @classmethod
    def of(cls, dense: Projection, parameters: Factors, pressure: float) -> "SparseProjection":
        """``pressure`` is the penalty's weight, if the constraint has to withstand a large one."""
        curvature, loadings = dense.measure(parameters, True).curvature, parameters.loadings
        assert curvature is not None
        turning = (curvature.spread[:, : dense.rank] * loadings**2).sum(axis=0).mean()
        stiffness = _STIFFNESS * (turning + pressure * np.abs(loadings).sum(axis=0).max())
        return cls(dense.likelihood, dense.rank, dense.intercepts, dense.saturation, stiffness)

    def on(self, likelihood: Likelihood) -> "SparseProjection":
        return SparseProjection(
            likelihood, self.rank, self.intercepts, self.saturation, self._stiffness
        )

    def fix_support(self) -> None:
        """Overlaps are then only discouraged: on given supports, zero may be out of reach."""
        self._multipliers = None

    def _constrained(self, loadings: Array) -> Array:
        return loadings / np.linalg.norm(loadings, axis=0)

    def along_constraints(self, parameters: Factors, gradient: Array) -> Array:
        loadings = parameters.loadings
        return gradient - loadings * (loadings * gradient).sum(axis=0)

    def measure(self, parameters: Factors, curvature: bool) -> Measured:
        measured = super().measure(parameters, curvature)
        point = measured.point
        loadings = point.parameters.loadings
        overlaps, multipliers = _overlaps(loadings), self._multipliers
        fixed = 0 if multipliers is None else multipliers
        point.gradient.loadings[:] += loadings @ (fixed + self._stiffness * overlaps)
        extra = float(((fixed + self._stiffness / 2 * overlaps) * overlaps).sum() / 2)
        return replace(measured, point=replace(point, value=point.value + extra))

    def adjust(self, parameters: Factors, curvature: Curvature) -> Factors | None:
        changed = super().adjust(parameters, curvature)
        overlaps = _overlaps(parameters.loadings)
        if self._multipliers is None or not overlaps.any():
            return changed
        self._multipliers = self._multipliers + self._stiffness * overlaps
        return parameters

    def _crossing_softness(self) -> Array:
        return (1 - np.eye(self.rank)) / self._stiffness

    def polished(self, parameters: Factors) -> Factors | None:
        """With the overlaps that a loose tolerance has left removed, and no zero filled in."""
        if self._multipliers is None:
            return None
        parameters = parameters.copy()
        loadings = parameters.loadings
        for _ in range(_MOST_POLISHES):
            support = np.abs(loadings) > _NEGLIGIBLE
            loadings[:] = self._constrained(loadings * support)
            if np.abs(_overlaps(loadings)).max() < 1e-13:
                break
            loadings[:] = support * (loadings @ symmetric_power(loadings.T @ loadings, -0.5))
        return self.centred(parameters)


def _overlaps(loadings: Array) -> Array:
    gram = loadings.T @ loadings
    np.fill_diagonal(gram, 0)
    return gram
