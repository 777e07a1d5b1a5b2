"""What a fit keeps, beside the columns' means, in order to score rows."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag

from anypca._factors.covariance import POINT_MASSES, Diagonal, Forms, Full, PointMass
from anypca._factors.score_priors import HeavyTailed, RowPrior
from anypca._numerics.gaussian.covariance import Normal
from anypca._saved import Saved
from anypca._types import Array

_FORMS = {form.__name__: form for form in (PointMass, Diagonal, Full)}


@dataclass(frozen=True)
class Projection(Saved):
    """Scores that are linear in a row, once its gaps are predicted from its other cells."""

    normal: Normal
    matrix: Array
    _saved = "normal", "matrix"

    def scores(self, values: Array) -> Array:
        return (self.normal.completed(values) - self.normal.mean) @ self.matrix


@dataclass(frozen=True)
class Scoring(Saved):
    """It is held in the axes of the fit, which may be fewer than the reported ones."""

    prior: RowPrior | HeavyTailed
    axes: Array  # from the fit's scores to the reported ones
    forms: Forms = POINT_MASSES
    loading_covariances: Array | None = None  # in the link's units
    is_sampled: bool = False
    n_weak: int = 0  # the last axes, which do not stand out from the noise
    projection: Projection | None = None
    _saved = "prior", "axes", "loading_covariances", "is_sampled", "n_weak", "projection"

    @classmethod
    def standard(cls, axes: Array, forms: Forms, covariances: Array | None = None) -> Self:
        """For scores with a standard normal prior."""
        return cls(RowPrior(np.eye(len(axes))), axes, forms, covariances)

    @property
    def is_uncertain(self) -> bool:
        return self.forms[0].is_uncertain

    @property
    def precision(self) -> float:
        """That of the scores' prior, if it is the same on all axes."""
        assert isinstance(self.prior, RowPrior)
        return float(self.prior.precision.max()) if len(self.axes) else 1.0

    def covariances_at_rank(self, rank: int) -> Array | None:
        """Returns the loadings' for the first axes, or with zeros for further ones."""
        form, covariances = self.forms[1].of_rank(len(self.axes)), self.loading_covariances
        return (
            None if covariances is None else form.transformed(covariances, np.eye(form.rank, rank))
        )

    def with_fewer_weak(self, n_weak: int) -> Self:
        if n_weak >= self.n_weak:
            return self
        rank, projection = len(self.axes) - self.n_weak + n_weak, self.projection
        return replace(
            self,
            prior=RowPrior(self.precision * np.eye(rank)),
            axes=self.axes[:rank],
            loading_covariances=self.covariances_at_rank(rank),
            n_weak=n_weak,
            projection=projection and replace(projection, matrix=projection.matrix[:, :rank]),
        )

    def reported(self, parameters: Array) -> Array:
        """Returns the rows' parameters with their scores on the reported axes."""
        return _turned(parameters, self.axes)

    def as_fitted(self, parameters: Array) -> Array:
        return _turned(parameters, np.linalg.pinv(self.axes))

    def state(self) -> dict[str, Any]:
        return super().state() | {"forms": [form.__name__ for form in self.forms]}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        state = state | {
            "prior": RowPrior(**state["prior"]) if state["prior"] else HeavyTailed(),
            "forms": tuple(_FORMS[name] for name in state["forms"]),
        }
        if saved := state["projection"]:
            state["projection"] = Projection(Normal(**saved["normal"]), saved["matrix"])
        return cls(**state)


def _turned(parameters: Array, axes: Array) -> Array:
    turned = parameters @ block_diag(axes, np.eye(parameters.shape[1] - len(axes)))
    turned += 0.0  # never minus zero
    return turned
