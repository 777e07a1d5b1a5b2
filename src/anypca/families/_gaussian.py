"""Real numbers with constant noise."""

from typing import Any, Self

import numpy as np

from anypca._types import Array
from anypca.families._base import ColumnSummary, Family, positive_parameter


def _gaussian_cell(x: Any, link: Any, precision: Any, half: Any) -> tuple[Any, Any, Any]:
    error = link - x
    return half * error * error, precision * error, precision


def _expected_cell(x: Any, link: Any, half_variance: Any, precision: Any, half: Any) -> Any:
    error = link - x
    return half * error * error + precision * half_variance, precision * error, precision


class Gaussian(Family):
    """Real numbers, with the identity link. Its fit is ordinary PCA.

    Parameters
    ----------
    variance : float, array with one per column, or "per_column"
        The fit is that of the columns divided by their square roots, ridge included, reported in
        the original units. "per_column" takes each column's own variance, which standardises it.
    """

    name = "gaussian"
    _quadratic = True
    _formula = _gaussian_cell
    _expected_formula = _expected_cell

    def __init__(self, variance: float | Array | str = 1.0) -> None:
        self.variance = positive_parameter("variance", variance, ["per_column"])

    def mean(self, link: Array) -> Array:
        return link

    def link(self, mean: Array) -> Array:
        return mean

    def loss(self, x: Array, link: Array) -> Array:
        return (link - x) ** 2 / (2 * self.variance)

    def derivatives(self, x: Array, link: Array) -> tuple[Array, Array]:
        slope = (link - x) / self.variance
        return slope, np.ones_like(slope) / self.variance

    def constant(self, x: Array) -> Array:
        return np.zeros_like(x, float) + np.log(2 * np.pi * self.variance) / 2

    def sample(self, link: Array, random: np.random.Generator) -> Array:
        return random.normal(link, np.sqrt(self.variance))

    def _settled(self, columns: ColumnSummary) -> Self:
        if not isinstance(self.variance, str):
            return self
        means, variances = columns.moments()
        constant = ~(variances > 1e-24 * means**2)
        return self._with(variance=np.where(constant | np.isinf(variances), 1.0, variances))

    def _link_unit(self) -> Array | float:
        return np.sqrt(self.variance)

    def _formula_parameters(self) -> tuple[Any, ...]:
        return 1 / self.variance, 0.5 / self.variance


def _squared_error_cell(x: Any, link: Any, precision: Any, half: Any) -> tuple[Any, Any, Any]:
    squared = (link - x) * (link - x)
    return squared, squared, squared


def _expected_squared_error_cell(
    x: Any, link: Any, half_variance: Any, precision: Any, half: Any
) -> Any:
    squared = (link - x) * (link - x) + half_variance + half_variance
    return squared, squared, squared


class SquaredErrors(Gaussian):
    """Makes a sweep return each cell's squared error in the place of its slope."""

    _formula = _squared_error_cell
    _expected_formula = _expected_squared_error_cell

    def derivatives(self, x: Array, link: Array) -> tuple[Array, Array]:
        return (link - x) ** 2, (link - x) ** 2
