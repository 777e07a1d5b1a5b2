"""What the learners with a fixed rate share: choosing it, and checking their instances."""

from abc import abstractmethod
from typing import NamedTuple

from anypca._base.parameters import with_keywords
from anypca._data.errors import RowError
from anypca._methods.online.exact_base import SLACK, ExactMethod
from anypca._methods.online.solvers.exact import Rule
from anypca._methods.online.solvers.sketch import Sketch
from anypca._types import Array

DEFAULT_HORIZON = 1000


class Game(NamedTuple):
    n_columns: int
    rank: int
    n_instances: int
    max_trace: float


@with_keywords
class FixedRateMethod(ExactMethod):
    """Instances have eigenvalues up to 1 and traces up to ``max_trace``.

    Parameters
    ----------
    learning_rate : float, optional
    horizon : int, optional
        The number of instances to tune the rate for. With no rate or budget either, it is 1,000.
    lazy : bool
        Cap the sum of all instances afresh at each step (the paper's "incremental off-line" form).
    max_trace : float, optional
        A bound on each instance's trace: by default 1 for rows, and else the number of columns.

    Attributes
    ----------
    learning_rate_ : float
    theoretical_bound_ : float
        The most regret that any sequence within the horizon or budget can cause. Otherwise it is
        the bound for this rate and the instances so far.
    """

    _meant_for = "unit rows"
    _accepts = "rows of length up to 1, matrices or experts' losses"
    lazy = False

    learning_rate: float | None = None
    horizon: int | None = None
    budget: float | None = None
    max_trace: float | None = None

    @abstractmethod
    def _tuned(self, game: Game, budget: float | None) -> tuple[float, float | None]:
        """The best rate for the budget, or else for the game's length, and any bound."""

    @abstractmethod
    def _bound_at(self, game: Game, rate: float) -> float:
        """The regret bound for any rate."""

    def _budget_spent(self, total: Sketch) -> float:
        """At least the best subspace's loss so far."""
        return total.trace - float(total.values[: self.n_components].sum())

    def _game(self, n_columns: int, n_instances: int) -> Game:
        most = self.max_trace or (1 if self.instances == "rows" else n_columns)
        return Game(n_columns, self.n_components, n_instances, most)

    def _rule(self, n_columns: int) -> Rule:
        if [self.learning_rate, self.horizon, self.budget].count(None) < 2:
            raise ValueError("Give only one of learning_rate, horizon and budget.")
        game = self._game(n_columns, self.horizon or DEFAULT_HORIZON)
        rate = self.learning_rate or (
            self._tuned(game, self.budget)[0] if self.n_components < n_columns else 1.0
        )
        return Rule(self.n_components, self.instances, float(rate), self.lazy)

    def _check_sizes(self, largest: Array, traces: Array) -> None:
        most_trace = self._game(self.n_features_in_, 0).max_trace
        for sizes, limit, size in (
            (largest, 1, "largest eigenvalue"),
            (traces, most_trace, "trace"),
        ):
            if (over := sizes > limit * (1 + SLACK)).any():
                what = {"rows": "squared norm", "experts": size.replace("eigenvalue", "loss")}.get(
                    self.instances, size
                )
                raise RowError(
                    f"The rate of {type(self).__name__} holds for a {what} of at most {limit:g}",
                    int(over.argmax()),
                    f"has {sizes[over][0]:.6g}. Scale the data down, or use OnlinePCA",
                )

    @property
    def learning_rate_(self) -> float:
        return self._learner.rule.rate

    @property
    def theoretical_bound_(self) -> float:
        played = self._game(self.n_features_in_, self.n_samples_seen_)
        if played.rank == played.n_columns:
            return 0.0
        planned = played._replace(n_instances=self.horizon or DEFAULT_HORIZON)
        as_planned = played.n_instances <= planned.n_instances
        if self.budget is not None:
            as_planned = self._budget_spent(self._learner.summary) <= self.budget * (1 + 1e-9)
        tuned = (
            self._tuned(planned, self.budget)[1] if as_planned and not self.learning_rate else None
        )
        return float(self._bound_at(played, self.learning_rate_) if tuned is None else tuned)


@with_keywords
class OptionallyLazyMethod(FixedRateMethod):
    """A learner that caps small weights to zero, unless it is lazy."""

    lazy: bool = False

    @property
    def _sheds_directions(self) -> bool:  # type: ignore[override]
        return not self.lazy
