"""Matrix exponentiated gradient on the gains."""

import math

from anypca._methods.online.fixed_rate import FixedRateMethod, Game
from anypca._methods.online.solvers.capping import cap_gain
from anypca._methods.online.solvers.sketch import Sketch


class GainMEG(FixedRateMethod):
    """Multiplicative updates of P: the least regret possible on dense instances with k <= n / 2.

    With E = k ln(n / k), the regret is at most sqrt(2 G E) when the best subspace gains at most
    G. From Nie, Kotlowski and Warmuth (2013), "Online PCA with optimal regrets", which gives no
    rate, and swaps the two cases in which each MEG is the better one.

    Parameters
    ----------
    n_components : int
    learning_rate : float, optional
    horizon : int, optional
        The number of instances to tune the rate for. With no rate or budget either, it is 1,000.
    budget : float, optional
        A bound on the best subspace's total **gain**, to tune the rate for.
    instances : "rows", "matrices" or "experts"
        What X holds: rows x, each standing for x x'; positive semi-definite matrices, stacked as
        (instances, n, n); or rows of losses, each standing for a diagonal matrix.
    max_trace : float, optional
        A bound on each instance's trace: by default 1 for rows, and else the number of columns.
    random_state : int, RandomState or None
        For `sample_components` only.
    text : Text, optional
        How documents become word counts.

    Attributes
    ----------
    components_, intercept_, explained_variance_ratio_, cumulative_loss_, regret_bounds_
        As in `OnlinePCA`, without centring. The components span the directions of most weight.
    learning_rate_ : float
    theoretical_bound_ : float
        The most regret that any sequence within the horizon or budget can cause. Otherwise it is
        the bound for this rate and the instances so far.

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
