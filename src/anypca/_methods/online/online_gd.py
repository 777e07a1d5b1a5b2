"""Projected gradient descent on the mean projection."""

import math

from anypca._base.parameters import with_keywords
from anypca._methods.online.fixed_rate import Game, OptionallyLazyMethod
from anypca._methods.online.solvers.capping import cap_euclidean


@with_keywords
class OnlineGD(OptionallyLazyMethod):
    """Additive updates of P: the least regret possible for a given horizon, but not for a budget.

    On T rows the regret is at most sqrt(k (n - k) T / n). With a loss budget B, some sequences
    force k sqrt(B), where `LossMEG` has sqrt(k B). From Nie, Kotlowski and Warmuth (2013),
    "Online PCA with optimal regrets".

    Parameters
    ----------
    budget : float, optional
        A bound on the best subspace's total loss. The rate is then 1 / sqrt(budget), the best
        order against the paper's adversary; it has no bound of its own.

    Examples
    --------
    >>> from anypca import OnlineGD
    >>> round(OnlineGD(1, learning_rate=0.5).fit([[1, 0], [1, 0]]).cumulative_loss_, 4)
    0.75
    """

    _purpose = "The paper's gradient descent, with optimal regret for a horizon"
    _cap = cap_euclidean

    def _tuned(self, game: Game, budget: float | None) -> tuple[float, float | None]:
        if budget is not None:
            return 1 / math.sqrt(budget), None
        rate = math.sqrt(_squared_distance(game) / (game.n_instances * game.max_trace))
        return rate, self._bound_at(game, rate)

    def _bound_at(self, game: Game, rate: float) -> float:
        # With eigenvalues up to 1, the trace bounds the squared Frobenius norm.
        return (_squared_distance(game) / rate + rate * game.n_instances * game.max_trace) / 2


def _squared_distance(game: Game) -> float:
    """From the start to any projection."""
    return game.rank * (1 - game.rank / game.n_columns)
