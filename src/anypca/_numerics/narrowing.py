"""Narrowing each component's support down to a given number of loadings."""

import time
from collections.abc import Callable

import numpy as np

from anypca._types import Array


def narrow_support(
    choose: Callable[[Array, bool], Array],
    refit: Callable[[], object],
    *,
    sizes: Array,
    counts: Array,
    deadline: float,
    most_exchanges: int = 5,
) -> Array:
    """Halve the ``sizes`` until they are the ``counts``, so that the other loadings can adapt.

    Loadings are then exchanged until the support stands still. ``choose(sizes, exchanging)`` keeps
    the best loadings and returns their mask, and ``refit`` takes a few steps on them. The last
    support is returned without a refit.
    """
    n_exchanges, earlier = 0, None
    while True:
        late = time.monotonic() >= deadline or n_exchanges >= most_exchanges
        sizes = counts if late else np.maximum(counts, sizes // 2)
        support, arrived = choose(sizes, n_exchanges > 0), np.array_equal(sizes, counts)
        if arrived and (late or (earlier is not None and np.array_equal(support, earlier))):
            return support
        n_exchanges, earlier = n_exchanges + arrived, support
        refit()


def places(merits: Array) -> Array:
    """Each loading's place in its column of merits, from 0 for the highest."""
    return np.argsort(-merits, axis=0, kind="stable").argsort(axis=0)
