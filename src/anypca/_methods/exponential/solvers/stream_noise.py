"""A stream's Gaussian noise and its counts' dispersion, which every block goes on teaching.

A block that is noisier than the past is fitted at its own level, or the excess would be taken for
components. A quieter one is not trusted more, or a stuck sensor's rows would outweigh all others.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from anypca._data.design import Design
from anypca._data.source import Source
from anypca._factors.dispersion import DispersionFit
from anypca._factors.learnt.noise import NoiseFit
from anypca._factors.likelihood import Likelihood
from anypca._factors.objective import Objective, Posterior
from anypca._factors.plan.columns import noisy_blocks
from anypca._factors.plan.count_evidence import CountEvidence
from anypca._factors.plan.families import in_column_order, is_auto
from anypca._factors.plan.plan import built_in_prior
from anypca._factors.plan.settings import Settings
from anypca._types import Array
from anypca.families import Gaussian, NegativeBinomial, Poisson

_CHANCE = 2  # standard errors, by which a block must be noisier
_MOST_STEPS, _LEAST_STEP = 12, 0.02  # in log(dispersion)
_ON_TRIAL = NegativeBinomial(1e4)  # as good as Poisson


def loosened(design: Design, block: Source, weights: Array, settings: Settings) -> Design:
    """Puts a guess of Poisson counts on trial, if this block alone would get a looser one."""
    choice, groups = settings.family, list(design.columns.groups)
    asked = in_column_order(choice, block) if isinstance(choice, Mapping) else None
    for place, (family, columns) in enumerate(groups):
        is_guess = all(is_auto(asked[j]) for j in columns) if asked else is_auto(choice)
        if family == "poisson" and is_guess and settings.learns_prior:
            evidence = CountEvidence.of(block.cells.take_columns(columns), weights)
            if evidence and evidence.is_overdispersed:
                groups[place] = _ON_TRIAL, columns
    return replace(design, columns=replace(design.columns, groups=groups))


class BlockNoise:
    """``own`` is the block's likelihood at the level that it is to be fitted at."""

    def __init__(self, likelihood: Likelihood, design: Design, settings: Settings) -> None:
        self.own = self._past = likelihood
        self._design, self._prior, table = design, built_in_prior(settings), likelihood.table
        noisy, self._loose = (
            noisy_blocks(table, settings.family, kind) if settings.learns_prior else []
            for kind in (Gaussian, NegativeBinomial)
        )
        self._noise, self._level = NoiseFit(likelihood, noisy), 1.0
        self._dispersions = DispersionFit(
            table, likelihood.weights, self._loose, likelihood.free_columns
        )

    def rises(self, point: Posterior) -> bool:
        """Raises the level if this fit shows more noise than chance would."""
        return any([self._variances_rise(point), self._dispersions_fall(point)])

    def _variances_rise(self, point: Posterior) -> bool:
        if not self._noise.blocks or not (sums := self._noise.sums(self._past, point)).any():
            return False
        n_cells = sums[1].sum()
        excess = (sums[0] / _variances(self._design)).sum() / n_cells / self._level
        if excess - 1 < _CHANCE * np.sqrt(2 / n_cells):
            return False
        self._level *= excess
        families: list[Any] = self.own.table.families
        for place in self._noise.blocks:
            families[place] = Gaussian(excess * families[place].variance)
        self.own = replace(self.own, table=self.own.table.with_families(families))
        return True

    def _dispersions_fall(self, point: Posterior) -> bool:
        trial = replace(self.own)
        for _ in range(_MOST_STEPS):
            steps = {place: step.clip(max=0) for place, step in self._steps(trial, point).items()}
            if all(step.min() > -_LEAST_STEP for step in steps.values()):
                break
            self._dispersions.move(trial, steps)
        if trial.table is self.own.table:
            return False
        old, new = (own.expected(point.rows, point.columns)[0].value for own in (self.own, trial))
        if old - new < _CHANCE**2 / 2 * sum(map(np.size, steps.values())):
            return False
        self.own = trial
        return True

    def _steps(self, likelihood: Likelihood, point: Posterior) -> dict[int, Array]:
        variance = likelihood.variance(point.rows, point.columns) if self._loose else None
        return self._dispersions.steps(likelihood, point.parameters, variance)

    def pooled(
        self, point: Posterior, sums: Array | None, past_weight: float, faded_weight: float
    ) -> tuple[Design, Array | None]:
        """Returns the design and the noise's sums with this block, which ``faded_weight`` counts.

        Where no sums were kept, as by a batch fit, the present variances stand for them.
        """
        design, weight = self._design, self._past.weights.sum()
        families: list[Any] = self._past.table.families
        if self._noise.blocks:
            if sums is None:
                sums = past_weight * np.stack([_variances(design), np.ones(len(design.units))])
            sums = sums * past_weight / (past_weight + weight) + self._noise.sums(self._past, point)
            families = self._noise.families_for(Objective(self._past, self._prior), sums)
            design = replace(design, first_units=design.units)
        own: list[Any] = self.own.table.families
        for place, step in self._steps(self.own, point).items():
            # The variances are averaged, and those are linear in 1 / dispersion.
            share = weight / faded_weight
            excess = (1 - share) / families[place].dispersion + share / own[place].dispersion
            learnt = NegativeBinomial(np.exp(share * step) / excess)
            families[place] = Poisson() if own[place] is _ON_TRIAL else learnt
        return replace(design, columns=design.columns.with_families(families)), sums


def _variances(design: Design) -> Array:
    """Returns those of the Gaussian noise in the columns' units, and 1 for other families."""
    return (design.columns.per_column(lambda family, _: family._link_unit()) / design.units) ** 2
