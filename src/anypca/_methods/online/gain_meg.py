"""Matrix exponentiated gradient on the gains."""

import math

from anypca._base.parameters import with_keywords
from anypca._methods.online.fixed_rate import FixedRateMethod, Game
from anypca._methods.online.solvers.capping import cap_gain
from anypca._methods.online.solvers.sketch import Sketch


@with_keywords
class GainMEG(FixedRateMethod):
    """Multiplicative updates of P: the least regret possible on dense instances with k <= n / 2.

    With E = k ln(n / k), the regret is at most sqrt(2 G E) when the best subspace gains at most
    G. From Nie, Kotlowski and Warmuth (2013), "Online PCA with optimal regrets", which gives no
    rate, and swaps the two cases in which each MEG is the better one.

    Parameters
    ----------
    budget : float, optional
        A bound on the best subspace's total **gain**, to tune the rate for.

    Examples
    --------
    >>> from anypca import GainMEG
    >>> round(GainMEG(1, learning_rate=1).fit([[1, 0], [1, 0]]).cumulative_loss_, 4)
    0.7689
    """

    _purpose = "The paper's learner with optimal regret on dense instances"
    _cap = cap_gain

    def _tuned(self, game: Game, budget: float | None) -> tuple[float, float | None]:
        gain, distance = budget or _most_gain(game), _distance(game)
        return math.log1p(math.sqrt(2 * distance / gain)), math.sqrt(2 * gain * distance)

    def _budget_spent(self, total: Sketch) -> float:
        return float(total.values[: self.n_components].sum()) + total.dropped

    def _bound_at(self, game: Game, rate: float) -> float:
        factor = math.exp(-rate) / -math.expm1(-rate)  # 1 / (e^rate - 1), without overflow
        return _most_gain(game) * (1 - rate * factor) + _distance(game) * factor


def _most_gain(game: Game) -> float:
    return game.n_instances * min(game.rank, game.max_trace)


def _distance(game: Game) -> float:
    """The relative entropy from the start to any projection."""
    return game.rank * math.log(game.n_columns / game.rank)
