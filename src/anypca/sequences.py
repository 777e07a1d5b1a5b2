"""The hard sequences of "Online PCA with optimal regrets", for testing online learners.

Each function returns one instance per row. Rows on the coordinate axes serve a learner of rows and,
squared, a learner of experts.
"""

import math
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import check_random_state

from anypca._methods.online.exact_base import ExactMethod
from anypca._types import Array

__all__ = [
    "budget_axes",
    "descent_adversary",
    "lazy_descent_adversary",
    "random_axes",
    "random_diagonals",
]

_MOST_RESTORING_ROWS = 1_000_000


def random_axes(
    n_rows: int, n_features: int, n_components: int, *, random_state: Any = None
) -> Any:
    """Theorems 3.1 and 3.2: unit rows on one of the first 2k axes, or of all if there are fewer.

    With m = n - k, every learner's expected regret is of order m sqrt(T ln(n / m) / n).
    """
    _check_rank(n_features, n_components)
    axes = check_random_state(random_state).randint(min(2 * n_components, n_features), size=n_rows)
    return _on_axes(axes, np.ones(n_rows), n_features)


def random_diagonals(n_rows: int, n_features: int, *, random_state: Any = None) -> Array:
    """Theorem 3.3: dense instances with fair coins on the diagonal, for ``instances="experts"``.

    With j = min(k, n - k), every learner's expected regret is of order j sqrt(T ln(n / j)).
    """
    return check_random_state(random_state).randint(2, size=(n_rows, n_features)).astype(float)


def budget_axes(
    budget: float, n_features: int, n_components: int, *, random_state: Any = None
) -> Any:
    """Corollary 3: as many `random_axes` as the best subspace is sure to lose at most B on."""
    _check_rank(n_features, n_components)
    used = min(2 * n_components, n_features)
    n_rows = math.floor(budget * used / (used - n_components))
    return random_axes(n_rows, n_features, n_components, random_state=random_state)


def descent_adversary(learner: ExactMethod, n_features: int, budget: int) -> Any:
    """Theorem 2.2: rows that force `OnlineGD` to a regret of order k sqrt(B).

    It hits the first k axes until the learner has given up the next one, then hits that one, and
    does so ``budget`` times. The rows are worked out on a copy of the learner, which needs a rate.
    """
    rank = learner.n_components
    _check_rank(n_features, 2 * rank - 1)
    if "learning_rate" not in learner.get_params():
        raise TypeError("descent_adversary needs a LossMEG, GainMEG or OnlineGD.")
    # On the axes, a learner of experts plays the same weights at less cost.
    twin = clone(learner).set_params(instances="experts", max_trace=learner.max_trace or 1)
    twin._begin(n_features)
    state, axes = twin._learner, []
    given_up = min(state.rule.rate, 1) / (4 * (n_features - rank))

    def hit(axis: int) -> None:
        nonlocal state
        axes.append(axis)
        state = state.step(np.eye(1, n_features, axis)[0])

    for round_number in range(budget + 1):
        if round_number:
            hit(rank)
        last_row = len(axes) + _MOST_RESTORING_ROWS
        while state.mixture.weights[rank] > given_up:
            if len(axes) == last_row:
                raise ValueError(
                    "The learning rate is too small: a round takes over a million rows."
                )
            hit(int(state.mixture.weights[:rank].argmin()))
    return _on_axes(np.array(axes), np.ones(len(axes)), n_features)


def lazy_descent_adversary(
    learning_rate: float, n_features: int, n_components: int, budget: int
) -> Any:
    """Rows that force ``OnlineGD(lazy=True)`` at this rate to a regret of order sqrt(k B ln k).

    Each of the first k axes gets the weight 1 / rate, in turn. Then, ``budget`` times, the next
    axis is hit and each of the first k after it. The order holds for k up to n / 2. This
    sequence is ours, not the paper's.
    """
    _check_rank(n_features, n_components)
    whole, part = divmod(1 / learning_rate, 1)
    weights = np.append(np.ones(int(whole)), [part] if part else [])
    first = np.arange(n_components)
    axes = np.append(first.repeat(len(weights)), np.tile(np.append(n_components, first), budget))
    lengths = np.append(
        np.tile(np.sqrt(weights), n_components), np.ones(budget * (n_components + 1))
    )
    return _on_axes(axes, lengths, n_features)


def _check_rank(n_features: int, used: int) -> None:
    if not 0 < used < n_features:
        raise ValueError(
            f"This sequence needs a component, and n_features above {used}; got {n_features}."
        )


def _on_axes(axes: Array, lengths: Array, n_features: int) -> Any:
    return sparse.csr_array((lengths, axes, np.arange(len(axes) + 1)), (len(axes), n_features))
