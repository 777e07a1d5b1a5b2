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
        return self.alpha == "auto"
