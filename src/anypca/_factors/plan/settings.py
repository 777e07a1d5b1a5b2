"""What a user asks of a fit, before any "auto" is settled."""

import os
from dataclasses import dataclass
from typing import Any

from anypca._factors.priors import Prior


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The names mean what they mean in `ExponentialPCA`."""

    n_components: int = 2
    family: Any = "auto"
    alpha: float | str | None = "auto"  # None for a method that has a solver of its own
    prior: Prior | None = None  # in place of the ridge
    may_damp: bool = False  # whether the counts may be damped, if hidden cells say so
    may_disperse: bool = False  # whether "auto" may be negative binomial without a learnt prior
    size_factor: str | None = "auto"
    rotation: str | None = None
    solver: str = "auto"
    n_init: int | str = "auto"
    max_iter: int = 1000
    tol: float | str = "auto"
    max_time: float | None = None
    checkpoint: str | os.PathLike[str] | None = None

    @property
    def learns_prior(self) -> bool:
        return isinstance(self.alpha, str)

    @property
    def ends_exactly(self) -> bool:
        """Samples neither reach a tolerance nor have a state that a checkpoint could hold."""
        return not isinstance(self.tol, str) or self.checkpoint is not None

    @property
    def allows_pca(self) -> bool:
        """Whether nothing is asked that only a fitted link model has."""
        return self.learns_prior and self.rotation is None and self.size_factor in ("auto", None)
