"""The preconditioner of a projection.

To the columns' own curvatures, Woodbury's identity adds two kinds of stiff direction: the normals
of the constraints, and for each component the direction that shifts all its scores together.
Loadings and intercepts both make that shift, and good steps let them cancel.
"""

import numpy as np

from anypca._factors.penalised.objective import Curvature
from anypca._types import Array


class ProjectionSteps:
    def __init__(
        self,
        loadings: Array,
        gaps: Array,
        curvature: Curvature,
        compliance: Array,
        crossing_softness: Array,
        shift_softness: Array,
    ) -> None:
        """``gaps`` are the columns' mean saturated links less their intercepts.

        A softness is one over a stiffness: of component k (row) against moving along component l,
        and of each component against a shift.
        """
        self._loadings = basis = np.ascontiguousarray(loadings)
        self._gaps, self._curvature, self._compliance = gaps, curvature, compliance
        rank = basis.shape[1]
        mean, others = np.hsplit(curvature.mean, [rank])
        # How far each shift's direction gives under each one's force, before the constraints.
        give = (compliance * mean**2).sum(axis=1) + 1 / curvature.mass[:, 0]
        give += (others**2 / curvature.spread[:, rank:]).sum(axis=1)
        cross = (gaps[:, None] * compliance * mean).T @ basis
        shifts = basis.T * give @ basis + cross + cross.T
        shifts += np.diag(gaps**2 @ compliance + shift_softness)
        self._normals = np.empty((rank, rank, rank))
        across, by_component = (
            np.ascontiguousarray(basis.T),
            np.array([compliance.T, mean.T], order="C"),
        )
        for k, (own, own_mean) in enumerate(by_component.swapaxes(0, 1)):
            weighted = across * own
            normals = weighted @ basis + np.diag(crossing_softness[k])
            self._normals[k] = np.linalg.inv(normals + np.diag(1e-10 * np.diag(normals) + 1e-300))
            coupling = weighted * own_mean @ basis
            coupling[:, k] += weighted @ gaps
            shifts -= coupling.T @ self._normals[k] @ coupling
        self._shifts = np.linalg.inv(shifts)

    def __call__(self, targets: Array) -> Array:
        basis, rank = self._loadings, len(self._shifts)
        steps = self._curvature.solve_columns(targets, rank, self._solve_loadings)
        forces = self._shifts @ (self._gaps @ steps[:, :rank] - steps[:, rank] @ basis)
        targets = targets.copy()
        targets[:, :rank] -= np.outer(self._gaps, forces)
        targets[:, rank] += basis @ forces
        return self._curvature.solve_columns(targets, rank, self._solve_loadings)

    def _solve_loadings(self, targets: Array) -> Array:
        moved = self._loadings.T @ (self._compliance * targets)
        forces = np.einsum("kab,bk->ak", self._normals, moved)
        return self._compliance * (targets - self._loadings @ forces)
