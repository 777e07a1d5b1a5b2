"""The leading directions of any scatter matrix: dense, of given sizes, or under an L1 weight."""

import numpy as np

from anypca._solvers.loop import Limits
from anypca._solvers.scatter import fantope
from anypca._solvers.scatter.eigen import principal_directions, top_eigen
from anypca._solvers.scatter.truncated_power import sparse_directions
from anypca._types import Array

# Up to this size, the relaxation is cheap enough to serve as one more start.
_MOST_RELAXED_COLUMNS = 200
_ROUGH = Limits(50, 1e-3)


def semidefinite(scatter: Array) -> Array:
    """Shifted by a multiple of the identity, which changes no sparse direction."""
    shortfall = max(float(top_eigen(-scatter, 1)[0][0]), 0)
    return scatter + shortfall * np.diag(np.diag(scatter) > 0)


def of_given_sizes(scatter: Array, counts: Array) -> Array:
    shifted, rank = semidefinite(scatter), len(counts)
    guesses = principal_directions(scatter, min(rank + 2, len(scatter)))
    if len(scatter) <= _MOST_RELAXED_COLUMNS:
        relaxed = fantope.relax(scatter, rank, fantope.default_weight(scatter), _ROUGH)
        guesses = np.hstack([relaxed.directions(scatter, rank), guesses])
    return sparse_directions(shifted.__matmul__, np.diag(shifted), guesses, counts)
