"""How every sparse method reads ``n_nonzero`` and ``sparsity``."""

from typing import Any

import numpy as np

from anypca._types import Array


def asked_sparsity(model: Any, rank: int, usable: Array) -> tuple[Array | None, Array | None]:
    """The counts and the weights, one per component; at least one of the two is None.

    ``usable`` marks the columns that can have loadings.
    """
    if model.n_nonzero is not None and model.sparsity is not None:
        raise ValueError("Give n_nonzero or sparsity, not both: each one decides the other.")
    counts, weights = (_per_component(model, name, rank) for name in ("n_nonzero", "sparsity"))
    n_usable, aside = int(usable.sum()), int((~usable).sum())
    if counts is not None and counts.max() > n_usable:
        raise ValueError(
            f"n_nonzero={counts.max()} is above the limit of {n_usable}, the number of columns"
            + f" once {aside} empty or constant one(s) are set aside" * bool(aside)
            + f" (n_features={len(usable)})."
        )
    return counts, None if weights is None else weights.astype(float)


def check_shared(model: Any, *names: str) -> None:
    for name in names:
        if np.ndim(getattr(model, name)):
            raise ValueError(
                f"{name} must be one number, since the components of {type(model).__name__} then "
                "share one support. ElasticNetPCA takes one per component."
            )


def check_room(count: int, rank: int) -> None:
    if count < rank:
        raise ValueError(
            f"n_nonzero={count} features cannot hold {rank} components that share them."
        )


def _per_component(model: Any, name: str, rank: int) -> Array | None:
    if (given := getattr(model, name)) is None:
        return None
    if np.ndim(given) and len(given) != rank:
        raise ValueError(f"{name} has {len(given)} values, for {rank} components.")
    return np.broadcast_to(given, rank)
