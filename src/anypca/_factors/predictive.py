"""Drawing cells from the posterior predictive distribution."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anypca._data.design import Rows
from anypca._factors.learnt.loadings import LoadingPosteriors
from anypca._types import Array
from anypca.families import Poisson

_LARGEST_COUNT_LINK = 35.0  # NumPy draws no larger Poisson counts


def column_noise(loadings: LoadingPosteriors | None, seed: int) -> Array | None:
    """One draw of the loadings less their means, in the link's units. A ridge fit has none."""
    if loadings is None:
        return None
    form, entries = loadings.spread
    noise = np.random.default_rng(seed).normal(size=(len(entries), form.rank))
    if not form.follows_turns:
        return np.sqrt(entries) * noise
    variances, axes = np.linalg.eigh(form.symmetric(entries))  # a column set aside has zeros
    return np.einsum("jab,jb->ja", axes, np.sqrt(np.abs(variances)) * noise)


@dataclass(frozen=True)
class NormalRows:
    """A normal approximation to the posterior of each row's scores and free intercept."""

    rows: Rows
    right: Array  # the link's other factor
    means: Array
    hessians: Array

    @cached_property
    def _roots(self) -> Array:
        return np.linalg.inv(np.linalg.cholesky(self.hessians))

    def draw(self, loading_noise: Array | None, random: np.random.Generator) -> Array:
        """Every cell, with an indicator for each level of a label."""
        table, link, right = self.rows.table, self.rows.link, self.right.copy()
        noise = np.einsum("ia,iab->ib", random.normal(size=self.means.shape), self._roots)
        if noise.shape[1] > link.rank(noise) and table.blocks[0].family._has_log_link():
            noise[:, -1] -= 0.5 / self.hessians[:, -1, -1]  # so that a row's size keeps its mean
        noise[~self.rows.informative, link.rank(noise) :] = 0  # nothing bounds such a row's size
        if loading_noise is not None:
            right[:, : loading_noise.shape[1]] += loading_noise
        cells = link.left(self.means + noise) @ right.T
        if table.cell_offset is not None:
            cells += table.cell_offset
        for block in table.blocks:
            family, links = block.family, cells[:, block.columns]
            if family._takes_size_factor:
                links = np.minimum(links, _LARGEST_COUNT_LINK)
            # A row with gaps has no known total to share out.
            cells[:, block.columns] = (Poisson() if family._given_total else family).sample(
                links, random
            )
        return cells
