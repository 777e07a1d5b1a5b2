"""Matrix exponentiated gradient on the losses."""

import math

from anypca._methods.online.fixed_rate import Game, OptionallyLazyMethod
from anypca._methods.online.solvers.capping import cap_loss


class LossMEG(OptionallyLazyMethod):
    """Multiplicative updates of I - P: the least regret possible for a given loss budget.

    With m = n - k and D = m ln(n / m), the regret is at most sqrt(2 B D) + D when the best
    subspace loses at most B. From Nie, Kotlowski and Warmuth (2013), "Online PCA with optimal
    regrets", which gives no rate; ours attains its bound.

    Parameters
    ----------
    n_components : int
    learning_rate : float, optional
    horizon : int, optional
        The number of instances to tune the rate for. With no rate or budget either, it is 1,000.
    budget : float, optional
        A bound on the best subspace's total loss, to tune the rate for.
    lazy : bool
        Cap the sum of all instances afresh at each step (the paper's "incremental off-line" form).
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
