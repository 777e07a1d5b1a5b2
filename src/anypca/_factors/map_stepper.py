"""Lowering the objective of point masses, whose minimum is the maximum a posteriori (MAP) fit."""

from anypca._factors.dispersion import DispersionFit
from anypca._factors.factors import Factors
from anypca._factors.likelihood import Likelihood
from anypca._factors.objective import Objective
from anypca._factors.priors import Prior
from anypca._numerics.quasi_newton import Point, QuasiNewton
from anypca._sweep.request import Products
from anypca._types import Array


class MapStepper(QuasiNewton[Factors]):
    """The families' and the prior's own parameters take turns with the factors."""

    objective: Objective

    def __init__(
        self,
        likelihood: Likelihood,
        prior: Prior,
        start: Factors,
        dispersions: DispersionFit | None = None,
    ) -> None:
        """Without ``dispersions``, the families stay as they are."""
        self.prior, self._dispersions = prior, dispersions
        prior.begin(likelihood, start)
        super().__init__(Objective(likelihood, prior), start)

    def _refitted(self, point: Point[Factors]) -> Point[Factors]:
        objective, likelihood, factors = self.objective, self.objective.likelihood, point.parameters

        def curvatures() -> Array:
            sums = likelihood.curvature(factors, Products(for_columns=factors.scores**2))
            return sums.for_columns + self.prior.precisions(likelihood, factors)[1]

        if self._dispersions is not None:
            point = self._dispersions.improve(
                likelihood, point, lambda: objective.evaluate(factors)
            )
        updated = self.prior.update(likelihood, factors, curvatures)
        return point if updated is None else objective.evaluate(updated)
