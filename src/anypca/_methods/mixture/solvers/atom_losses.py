"""Every row's loss at each of a few links, from products with the data.

In an exponential family, the part of the loss that depends on the link is linear in the data. So a
row's loss at an atom costs one product, and no rows x atoms x columns array exists.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from anypca._data.design import Rows, SizeFactor
from anypca._data.table import Block, Table
from anypca._sweep.sweep import Sweep
from anypca._types import Array

# Columns x atoms: a function of a cell at the anchor, and its change per unit of the cell.
Line = tuple[Array, Array]


class _LinearBlock:
    """Expands a block's loss about an anchor, which keeps Gaussian data's digits."""

    def __init__(self, block: Block, reference: Array) -> None:
        self.columns, self._family = block.columns, block.family
        self.is_quadratic = block.family._quadratic
        self._anchor = reference[block.columns] * self.is_quadratic
        self._unit = block.family._link_unit() * np.ones(len(block.columns))
        data = block.cells.evaluated(lambda x, j: (x - self._anchor[j]) / self._unit[j])
        self._data, places = data.kept(), block.cells.missing()
        self._gaps = sparse.csr_array((np.ones(len(places[0])), places), block.cells.shape)

    def over_columns(self, thin: Array) -> Array:
        return thin.sum(axis=0) - self._gaps @ thin

    def over_rows(self, thin: Array) -> Array:
        return thin.sum(axis=0) - self._gaps.T @ thin

    def lines(self, links: Array) -> list[Line]:
        """For the loss and its two derivatives."""
        own = links[:, self.columns]
        near, far = (
            self._family._evaluate(x, own) for x in (self._anchor, self._anchor + self._unit)
        )
        return [(one.T, (other - one).T) for one, other in zip(near, far, strict=True)]

    def losses(self, line: Line, unsized: Array) -> Array:
        return self.over_columns(line[0] * unsized[self.columns, None]) + self._data.times(line[1])

    def derivatives(
        self, lines: list[Line], members: Array, sized: Array, exposures: Array
    ) -> list[Array]:
        counts = self.over_rows(members)
        if (own := sized[self.columns]).any():
            counts = np.where(own[:, None], self.over_rows(exposures), counts)
        sums = self._data.transposed_times(members)
        return [(counts * at_anchor + sums * slope).T for at_anchor, slope in lines]


@dataclass(frozen=True)
class Losses:
    gaussian: Array  # rows x atoms, like the next two
    other: Array
    log_sizes: Array
    derivatives: list[list[Line]]  # each block's


class AtomLosses:
    """A size factor must act on Poisson columns only. Constants are left out, as in a sweep."""

    def __init__(self, sweep: Sweep, rows: Rows, size: SizeFactor, reference: Array) -> None:
        self._blocks = [_LinearBlock(block, reference) for block in rows.table.blocks]
        self._kind, self._sized = size.kind, size.columns > 0
        ones = np.ones(rows.table.shape[0])
        self._totals = rows.table.margins(lambda _, x: x, ones, size.columns)[0]
        self._log_totals = size.log_totals(rows.table)[0][:, None]
        self.n_gaussian, self._rests = 0 * ones, []
        for block, linear in zip(rows.table.blocks, self._blocks, strict=True):
            alone = Table([replace(block, columns=np.arange(len(block.columns)))])
            links = reference + np.outer([0, 1], np.sin(np.arange(len(reference)) + 1))
            exact = [
                sweep(alone, ones[:, None], own[block.columns, None]).row_loss for own in links
            ]
            rests = np.column_stack(exact) - linear.losses(
                linear.lines(links)[0], np.ones(len(reference))
            )
            if (np.ptp(rests, axis=1) > 1e-6 * (np.abs(exact).sum(axis=0) + len(reference))).any():
                raise ValueError(
                    f"The {block.family} family's loss is not linear in the data, so atoms cannot "
                    "be fitted to it. ExponentialPCA takes any family."
                )
            self._rests.append(rests[:, :1])
            if linear.is_quadratic:
                self.n_gaussian += linear.over_columns(np.ones(len(block.columns)))

    def __call__(self, links: Array) -> Losses:
        gaussian, other, masses = np.zeros((3, len(self._totals), len(links)))
        derivatives = []
        for block, rest in zip(self._blocks, self._rests, strict=True):
            line, *others = block.lines(links)
            total = gaussian if block.is_quadratic else other
            total += block.losses(line, ~self._sized) + rest
            derivatives.append(others)
            if (sized := self._sized[block.columns]).any():  # a zero's loss is its mean
                masses += block.over_columns(line[0] * sized[:, None])
        totals, log_sizes = self._totals[:, None], self._log_totals + 0 * masses
        if self._kind == "fit":
            best = np.log(np.maximum(totals, 1e-300)) - np.log(np.maximum(masses, 1e-300))
            log_sizes = np.where(totals > 0, best, log_sizes)
        if self._sized.any():
            other += np.exp(log_sizes) * masses - totals * log_sizes
        return Losses(gaussian, other, log_sizes, derivatives)

    def derivatives(self, members: Array, losses: Losses, variance: float) -> Array:
        """The weighted losses' slopes and curvatures in the links: 2 x atoms x columns."""
        tiles = np.empty((2, members.shape[1], len(self._sized)))
        exposures = members * np.exp(losses.log_sizes)
        for block, lines in zip(self._blocks, losses.derivatives, strict=True):
            own = block.derivatives(lines, members, self._sized, exposures)
            for tile, part in zip(tiles, own, strict=True):
                tile[:, block.columns] = part / variance if block.is_quadratic else part
        np.maximum(tiles[1], 0, out=tiles[1])
        return tiles

    def log_likelihoods(self, losses: Losses, variance: float = 1.0) -> Array:
        """``variance`` multiplies that of the Gaussian columns."""
        scaled = losses.gaussian / variance + self.n_gaussian[:, None] * np.log(variance) / 2
        return -scaled - losses.other
