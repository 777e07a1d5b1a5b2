"""What a family must provide."""

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from functools import cache, partial
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from anypca._types import Array
from anypca.families._quadrature import least_variance, normal_rule

# A column that never leaves the edge of its support (all 0, all 1) has its link held here.
LINK_BOUND = 20.0
# The logistic curve is nearest to the normal one at this scale.
LOGISTIC_VARIANCE = 1.702**2


class ColumnSummary(Protocol):
    """What a family may ask about its training columns, wherever their cells are."""

    @property
    def n_columns(self) -> int: ...

    def largest(self) -> float: ...

    def moments(self) -> tuple[Array, Array]:
        """Each column's mean and variance."""

    def tally(self) -> "Tally": ...


class Tally(NamedTuple):
    """Each distinct value of each column, with its rows' total weight."""

    columns: Array
    values: Array
    weights: Array


class Family(ABC):
    """A distribution for one cell, given the cell's link value.

    A subclass defines `mean`, `link`, `loss` and `derivatives` on NumPy arrays, elementwise. Its
    constructor stores each argument under the argument's name; an array holds one value per
    column. A family compares equal to its name, as a NumPy dtype does.

    Examples
    --------
    >>> import numpy as np
    >>> class Exponential(Family):
    ...     def mean(self, link): return np.exp(link)
    ...     def link(self, mean): return np.log(mean)
    ...     def loss(self, x, link): return x * np.exp(-link) + link
    ...     def derivatives(self, x, link): return 1 - x * np.exp(-link), x * np.exp(-link)
    >>> Exponential().name
    'Exponential'
    """

    #: Identifies the family in messages and model files. The default is the class's name.
    name: ClassVar[str]
    #: Completes the sentence "the family takes ..." in the error for a value outside the support.
    support: ClassVar[str] = "finite numbers"

    _counts: ClassVar[bool] = False  # fractions get a notice
    _takes_size_factor: ClassVar[bool] = False
    _quadratic: ClassVar[bool] = False  # Newton steps are exact, so need no cap
    _takes_labels: ClassVar[bool] = False  # each label is then a column of 0s and 1s
    _takes_order: ClassVar[bool] = False  # labels are then replaced by their ranks
    _given_total: ClassVar[bool] = False  # the likelihood is conditional on the row's total
    # `_evaluate` for the compiled sweep: (x, link, parameter, parameter) -> (loss, gradient,
    # curvature), all runs of lanes. It may use +, - and *, and call `_compiled.functions`.
    _formula: ClassVar[Callable[..., Any] | None] = None
    # Whether the sampled solver and the GPU may rely on the formula, as the compiled sweep does.
    _formula_travels: ClassVar[bool] = True
    # `_expected` in closed form, where there is one: as `_formula`, with half the link's variance
    # after the link. It runs on arrays too.
    _expected_formula: ClassVar[Callable[..., Any] | None] = None

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = cls.__name__
        # A subclass that changes the loss must not inherit the old loss's shortcuts.
        if {"_formula", "loss", "derivatives"} & vars(cls).keys():
            cls._expected_formula = vars(cls).get("_expected_formula")
        if "_formula" not in vars(cls) and {"loss", "derivatives"} & vars(cls).keys():
            cls._formula = None
            if "_saturated_loss" not in vars(cls):
                cls._saturated_loss = Family._saturated_loss  # type: ignore[method-assign]

    @abstractmethod
    def mean(self, link: Array) -> Array:
        """The expected value of a cell."""

    @abstractmethod
    def link(self, mean: Array) -> Array:
        """The inverse of `mean`. It may be infinite at the edge of the support."""

    @abstractmethod
    def loss(self, x: Array, link: Array) -> Array:
        """The negative log-likelihood, less `constant`. It must be convex in ``link``."""

    @abstractmethod
    def derivatives(self, x: Array, link: Array) -> tuple[Array, Array]:
        """The first and second derivatives of `loss` in ``link``."""

    def constant(self, x: Array) -> Array:
        """The part of the negative log-likelihood that does not depend on the link."""
        return np.zeros_like(x, float)

    def in_support(self, x: Array) -> Array:
        """Which finite values the family can fit."""
        return np.ones_like(x, bool)

    def sample(self, link: Array, random: np.random.Generator) -> Array:
        """Draw one value for each link."""
        raise NotImplementedError(f"The {self.name} family does not define sample().")

    def _settled(self, columns: ColumnSummary) -> Self:
        """With numbers in place of the words among its parameters."""
        return self

    @property
    def _is_estimated(self) -> bool:
        """Whether the fit improves on what `_settled` gives, by the next two methods."""
        return False

    def _newton_step(
        self, tally: Tally, column_sums: Callable[["Family"], tuple[Array, Array]], free: Array
    ) -> Array:
        """A step towards the likeliest parameters, with the links held and ``free`` columns only.

        ``column_sums`` adds up any family's two `derivatives` over each column, at those links.
        """
        raise NotImplementedError

    def _moved(self, step: Array) -> Self:
        raise NotImplementedError

    def _total_constant(self, tally: Tally) -> float:
        """The sum of `constant` over the cells."""
        return float(tally.weights @ self._take(tally.columns).constant(tally.values))

    def _row_constant(self, totals: Array) -> Array:
        """What conditioning on the rows' totals adds to their negative log-likelihoods."""
        raise NotImplementedError

    def _grouped(self, inputs: Array) -> Self:
        """Told which input column each of its columns came from."""
        return self

    def _finite_link(self, mean: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.nan_to_num(self.link(mean), posinf=LINK_BOUND, neginf=-LINK_BOUND)

    def _saturated_loss(self, x: Array) -> Array:
        """The least loss that any link gives."""
        return self.loss(x, self._finite_link(x))

    def _has_log_link(self) -> bool:
        with np.errstate(all="ignore"):
            return bool(np.allclose(self._take(0).link(np.exp([-1.0, 2.0])), [-1, 2]))

    def _link_unit(self) -> Array | float:
        """The change of link that counts as one unit, for the ridge and for ranking loadings."""
        return 1.0

    def _link_noise(self, means: Array) -> Array:
        """The variance that a cell's own noise amounts to on the link's scale, for each column."""
        with np.errstate(all="ignore"):
            variance = 1 / self.derivatives(means, self._finite_link(means))[1]
        return np.log1p(variance) if self._has_log_link() else variance

    def _linearised(self, means: Array) -> tuple[Array, Array]:
        """At the columns' means: how the loss's slope falls as x rises, and its curvature."""
        link, nudge = self._finite_link(means), 1e-3 * (np.abs(means) + self._link_unit())
        slope, curvature = self.derivatives(means, link)
        return (slope - self.derivatives(means + nudge, link)[0]) / nudge, curvature

    def _nearest_possible(self, values: Array) -> Array:
        """For a family whose support has holes that rounding would not avoid."""
        return values

    def _formula_operands(self, x: Array) -> tuple[Array, Array] | None:
        """What `_formula` gets in place of x, and a shift of each link, if it needs those."""
        return None

    def _evaluate(self, x: Array, link: Array) -> tuple[Array, Array, Array]:
        return self.loss(x, link), *self.derivatives(x, link)

    def _given(self, x: Array) -> Callable[[Array], tuple[Array, Array, Array]]:
        """`_evaluate` for several links. A family may do its work on the cells just once."""
        return partial(self._evaluate, x)

    def _expected(
        self, x: Array, mean: Array, variance: Array, n_nodes: int
    ) -> tuple[Array, Array, Array]:
        """The loss under a normal link, its slope in the mean, and twice that in the variance."""
        if (closed_form := type(self)._expected_formula) is not None:
            first, second, *_ = *self._formula_parameters(), 0, 0
            loss, slope, curvature = closed_form(x, mean, variance / 2, first, second)
            return loss, slope, curvature + np.zeros_like(slope)
        spread = np.sqrt(np.maximum(variance, 0) + least_variance(mean.dtype))
        loss = slope = moment = 0 * mean
        evaluate = self._given(x)
        for node, weight in zip(*normal_rule(n_nodes), strict=True):
            own_loss, own_slope, _ = evaluate(mean + node * spread)
            loss, slope = loss + weight * own_loss, slope + weight * own_slope
            moment = moment + weight * node * own_slope
        return loss, slope, np.maximum(moment / spread, 0)

    def _expected_mean(self, mean: Array, variance: Array) -> Array:
        """That of a cell whose link is normal."""
        if self._quadratic or self._has_log_link():
            return self.mean(mean if self._quadratic else mean + variance / 2)
        spread, rule = np.sqrt(np.abs(variance)), zip(*normal_rule(12), strict=True)
        return sum((weight * self.mean(mean + node * spread) for node, weight in rule), 0 * mean)

    def _formula_parameters(self) -> Sequence[Array | float]:
        """Up to two values per column, which `_formula` gets as its last arguments."""
        return ()

    def _compress_tail(self, x: Array) -> Array:
        """The data with its long tail drawn in, for the starting point only."""
        return x

    def _shift_groups(self) -> list[slice]:
        """Runs of columns whose links can all shift together without changing the likelihood."""
        return []

    def _tile_edges(self, n_columns: int, width: int) -> list[int]:
        """Where the columns may be cut into tiles of about this width."""
        return [*range(0, n_columns, width), n_columns]

    def _take(self, columns: Array | slice | int) -> Self:
        """The family of some of its columns."""
        part = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray) and value.ndim == 1:
                if hasattr(columns, "__array_function__"):  # they may be on a GPU
                    value = np.asarray(value, like=columns)
                taken = value[columns]
                setattr(part, name, taken.item() if isinstance(columns, int) else taken)
        return part

    def _parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _argument_names(type(self))}

    def _with(self, **parameters: Any) -> Self:
        return type(self)(**self._parameters() | parameters)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):
            return other == self.name
        if not isinstance(other, Family) or type(other) is not type(self):
            return False
        theirs = other._parameters()
        return all(np.array_equal(value, theirs[key]) for key, value in self._parameters().items())

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        with np.printoptions(threshold=6, precision=3):
            arguments = ", ".join(f"{key}={value!r}" for key, value in self._parameters().items())
        return f"{type(self).__name__}({arguments})"


@cache
def _argument_names(kind: Any) -> list[str]:
    arguments = inspect.signature(kind).parameters.values()
    return [one.name for one in arguments if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]


def positive_parameter(name: str, value: Any, words: Collection[str] = ()) -> Any:
    """Check a family's parameter: a positive number, one per column, or one of some words."""
    if isinstance(value, str) and value in words:
        return value
    numbers = np.asarray(value)
    if (
        numbers.dtype.kind not in "iuf"
        or numbers.ndim > 1
        or not (np.isfinite(numbers) & (numbers > 0)).all()
    ):
        choices = "".join(f", {word!r}" for word in words)
        raise ValueError(
            f"{name} must be a positive number{choices} or one number per column; got {value!r}."
        )
    return numbers.astype(float) if numbers.ndim else numbers.item()
