"""The variances of Gaussian columns, given the posteriors.

They are equal, as in PCA, unless the data show that they differ. Then each column has its own, as
in factor analysis, under a gamma prior on its precision that is learnt from all of them. All is in
the columns' units, in which the data's variance is about 1.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import digamma, gammaln

from anypca._factors.factors import Factors
from anypca._factors.likelihood import Likelihood
from anypca._factors.objective import Objective, Posterior
from anypca._sweep.request import LinkVariance
from anypca._types import Array
from anypca.families import Family
from anypca.families._gaussian import Gaussian, SquaredErrors

_LEAST_VARIANCE = 1e-10
# Of the mean variance. A column that others determine would take its own to zero, ever more slowly
# (a Heywood case). Factor analysts stop it at the same 0.005.
_LEAST_SHARE = 0.005
_PRICE_OF_DIFFERING = 3.0  # in nats, so that chance alone seldom pays it
_LOG_SHAPES = np.log(0.1), np.log(1e5)


class NoiseFit:
    def __init__(self, likelihood: Likelihood, blocks: list[int]) -> None:
        """``blocks`` are those whose variances are to be learnt."""
        self.blocks, self._observed = blocks, np.zeros(0)
        if blocks:
            observed = likelihood.table.observed(np.asarray(likelihood.weights))
            self._observed = observed * likelihood.free_columns

    def first_families(self, likelihood: Likelihood, factors: Factors) -> list[Family]:
        """Starts each column at its error when these unit-scale factors predict it from the others.

        That is above its noise, so surplus components fall at once. From below, each would stand
        in for some column's noise, and give way to it only over hundreds of steps.
        """
        families = likelihood.table.families
        for place, errors in self._errors(likelihood, factors, None).items():
            columns = likelihood.table.blocks[place].columns
            residuals = np.maximum(
                errors / np.maximum(self._observed[columns], 1e-300), _LEAST_VARIANCE
            )
            scaled = factors.loadings[columns] / np.sqrt(residuals)[:, None]
            axes, singular, _ = np.linalg.svd(scaled, full_matrices=False)
            left = np.maximum(1 - (axes**2).sum(axis=1), 0) + axes**2 @ (1 / (1 + singular**2))
            families[place] = Gaussian(
                np.minimum(residuals / left, 1) * likelihood.link.units[columns] ** 2
            )
        return families

    def begun(self, objective: Objective) -> Objective:
        """Returns it with its terms for the noise, at about the variances that it has."""
        likelihood, errors = objective.likelihood, {}
        for place in self.blocks:
            block = likelihood.table.blocks[place]
            relative = block.family._link_unit() / likelihood.link.units[block.columns]
            errors[place] = relative**2 * self._observed[block.columns]
        return self._best_for(objective, errors, self._observed)

    def improved(
        self, objective: Objective, factors: Factors, variance: LinkVariance | None
    ) -> Objective:
        errors = self._errors(objective.likelihood, factors, variance)
        return self._best_for(objective, errors, self._observed)

    def sums(self, likelihood: Likelihood, point: Posterior) -> Array:
        """Returns each column's squared errors, above its observed rows.

        Other families' columns have 0, and so do constant ones, which say nothing of the noise.
        """
        sums = np.zeros((2, len(self._observed)))
        variance = likelihood.variance(point.rows, point.columns)
        for place, errors in self._errors(likelihood, point.parameters, variance).items():
            block = likelihood.table.blocks[place]
            varies = np.less(*block.cells.extremes())
            sums[:, block.columns] = varies * errors, varies * self._observed[block.columns]
        return sums

    def families_for(self, objective: Objective, sums: Array) -> list[Family]:
        blocks = objective.likelihood.table.blocks
        errors = {place: sums[0, blocks[place].columns] for place in self.blocks}
        return self._best_for(objective, errors, sums[1]).likelihood.table.families

    def _errors(
        self, likelihood: Likelihood, factors: Factors, variance: LinkVariance | None
    ) -> dict[int, Array]:
        """Returns, for each block, its columns' sums of expected squared errors."""
        errors = {}
        for place in self.blocks:
            block = replace(likelihood.table.blocks[place], family=SquaredErrors())
            sums = likelihood.column_sums(factors, block, variance)[0]
            errors[place] = sums / likelihood.link.units[block.columns] ** 2
        return errors

    def _best_for(
        self, objective: Objective, errors: dict[int, Array], observed: Array
    ) -> Objective:
        likelihood = objective.likelihood
        families, terms = likelihood.table.families, 0.0
        for place, sums in errors.items():
            columns = likelihood.table.blocks[place].columns
            variances, seen = np.ones(len(columns)), observed[columns] > 0
            if seen.any():
                found, block_terms = _likeliest(sums[seen], observed[columns][seen])
                variances[:], terms = found.mean(), terms + block_terms
                variances[seen] = found
            variances *= likelihood.link.units[columns] ** 2
            differ = np.ptp(variances) > 1e-12 * variances[0]
            families[place] = Gaussian(variances if differ else variances[0])
        likelihood = replace(likelihood, table=likelihood.table.with_families(families))
        return replace(objective, likelihood=likelihood, noise_terms=terms)


def _likeliest(errors: Array, observed: Array) -> tuple[Array, float]:
    """Returns each column's variance, given its squared errors, and the objective's other terms."""
    shared = max(errors.sum() / observed.sum(), _LEAST_VARIANCE)
    halves, sums = observed / 2, np.maximum(errors / shared, _LEAST_SHARE * observed) / 2

    def cost(logs: Array) -> tuple[float, Array]:
        """Minus the log evidence for the prior's shape and scale, and its slopes in their logs."""
        shape, rate = np.exp(logs[0]), np.exp(logs.sum())
        costs = gammaln(shape) - gammaln(shape + halves) + halves * np.log(rate + sums)
        costs += shape * np.log1p(sums / rate)
        by_rate = (rate * (shape + halves) / (rate + sums) - shape).sum()
        by_shape = (digamma(shape) - digamma(shape + halves) + np.log1p(sums / rate)).sum()
        return costs.sum(), np.array([shape * by_shape + by_rate, by_rate])

    terms = float(halves.sum() * np.log(shared))
    # No prior can gain more than each column's own likeliest variance does.
    if (sums - halves - halves * np.log(sums / halves)).sum() > _PRICE_OF_DIFFERING:
        best = minimize(cost, [1.0, 0.0], jac=True, bounds=[_LOG_SHAPES, (-20, 5)], tol=1e-13)
        if best.fun + _PRICE_OF_DIFFERING < sums.sum():
            variances = (np.exp(best.x.sum()) + sums) / (np.exp(best.x[0]) + halves)
            return shared * variances, terms + best.fun + _PRICE_OF_DIFFERING - (
                sums / variances
            ).sum()
    return np.full(len(errors), shared), terms
