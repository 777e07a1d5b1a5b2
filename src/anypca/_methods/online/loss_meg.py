"""Matrix exponentiated gradient on the losses."""

import math

from anypca._base.parameters import with_keywords
from anypca._methods.online.fixed_rate import Game, OptionallyLazyMethod
from anypca._methods.online.solvers.capping import cap_loss


@with_keywords
class LossMEG(OptionallyLazyMethod):
    """Multiplicative updates of I - P: the least regret possible for a given loss budget.

    With m = n - k and D = m ln(n / m), the regret is at most sqrt(2 B D) + D when the best
    subspace loses at most B. From Nie, Kotlowski and Warmuth (2013), "Online PCA with optimal
    regrets", which gives no rate; ours attains its bound.

    Parameters
    ----------
    budget : float, optional
        A bound on the best subspace's total loss, to tune the rate for.

    Examples
    --------
    >>> from anypca import LossMEG
    >>> round(LossMEG(1, learning_rate=1).fit([[1, 0], [1, 0]]).cumulative_loss_, 4)
    0.7689
    """

    _purpose = "The paper's learner with optimal regret for a loss budget"
    _cap = cap_loss

    def _tuned(self, game: Game, budget: float | None) -> tuple[float, float | None]:
        loss, distance = budget or _worst_loss(game), _distance(game)
        return math.log1p(math.sqrt(2 * distance / loss)), math.sqrt(2 * loss * distance) + distance

    def _bound_at(self, game: Game, rate: float) -> float:
        return (rate * _worst_loss(game) + _distance(game)) / -math.expm1(-rate) - _worst_loss(game)


def _worst_loss(game: Game) -> float:
    return game.n_instances * game.max_trace * (1 - game.rank / game.n_columns)


def _distance(game: Game) -> float:
    """The relative entropy from the start to any projection."""
    left_out = game.n_columns - game.rank
    return left_out * math.log(game.n_columns / left_out)
