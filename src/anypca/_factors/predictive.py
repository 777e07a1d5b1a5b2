"""Drawing cells from the posterior predictive distribution."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from anypca._data.design import Rows
from anypca._factors.fitted_link import FittedLink
from anypca._factors.side import Side
from anypca._sweep.sweep import Sweep
from anypca._types import Array
from anypca.families import Poisson

_LARGEST_COUNT_LINK = 35.0  # NumPy draws no larger Poisson counts


def _drawn_loadings(columns: Side, random: np.random.Generator) -> Array:
    """Returns the link's right factor with one draw of the loadings, if they are uncertain."""
    form, right = columns.form, columns.means.copy()
    noise = random.normal(size=columns.factors.shape)
    if form.follows_turns:
        # A column that is set aside has zeros, and so no Cholesky factor.
        variances, axes = np.linalg.eigh(form.symmetric(columns.covariances))
        right[:, : form.rank] += np.einsum("jab,jb->ja", axes, np.sqrt(np.abs(variances)) * noise)
    else:
        right[:, : form.rank] += np.sqrt(columns.variances) * noise
    return right


@dataclass(frozen=True)
class NormalRows:
    """A normal approximation to the posterior of each row's scores and free intercept."""

    rows: Rows
    columns: Side
    means: Array
    hessians: Array
    are_modes: bool

    @classmethod
    def of(cls, fitted: FittedLink, rows: Rows, sweep: Sweep) -> Self:
        """Takes the whole Hessians, even where the fit kept their diagonals alone."""
        scorer, scored = fitted.damped(), fitted.damped_rows(rows)
        posteriors = scorer.score_rows(scored, sweep)
        hessians = scorer.row_problems(scored, sweep).hessians(posteriors)
        means = fitted.at_totals(posteriors, rows, sweep).means
        return cls(
            rows, fitted.columns(rows.link), means, hessians, not fitted.scoring.is_uncertain
        )

    @cached_property
    def _link_variances(self) -> Array:
        right = self.columns.means[:, : self.means.shape[1]]
        pairs = (right[:, :, None] * right[:, None]).reshape(len(right), -1)
        covariances = np.linalg.inv(self.hessians) * self.rows.informative[:, None, None]
        return covariances.reshape(len(covariances), -1) @ pairs.T

    @cached_property
    def _roots(self) -> Array:
        return np.linalg.inv(np.linalg.cholesky(self.hessians))

    def draw(
        self,
        intercept_errors: Array,
        of_parameters: np.random.Generator,
        random: np.random.Generator,
    ) -> Array:
        """Returns every cell, with an indicator for each level of a label."""
        table, link = self.rows.table, self.rows.link
        noise = np.einsum("ia,iab->ib", random.normal(size=self.means.shape), self._roots)
        is_sized = noise.shape[1] > link.rank(noise) and table.blocks[0].family._has_log_link()
        if is_sized and not self.are_modes:
            noise[:, -1] -= 0.5 / self.hessians[:, -1, -1]  # so that a row's size keeps its mean
        noise[~self.rows.informative, link.rank(noise) :] = 0  # nothing bounds such a row's size
        cells = self.rows.links(
            link.left(self.means + noise), _drawn_loadings(self.columns, of_parameters)
        )
        if is_sized and self.are_modes:  # whose means match the totals before any noise is added
            cells -= self._link_variances / 2
        cells += of_parameters.normal(0, intercept_errors)
        for block in table.blocks:
            family, links = block.family, cells[:, block.columns]
            if family._takes_size_factor:
                links = np.minimum(links, _LARGEST_COUNT_LINK)
            # A row with gaps has no known total to share out.
            cells[:, block.columns] = (Poisson() if family._given_total else family).sample(
                links, random
            )
        return cells
