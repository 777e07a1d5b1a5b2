"""Each row's most surprising cell. It uses no fitted component, since a wild cell can take one."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import ndtri, stdtrit
from sklearn.utils.extmath import randomized_svd

from anypca._data.cells import Cells, SparseCells, sparse_matrix
from anypca._data.table import Table
from anypca._factors.plan.sizes import MAX_COVARIANCE_COLUMNS
from anypca._numerics.gaussian.covariance import Normal
from anypca._saved import Saved
from anypca._types import Array

_LEVELS = np.linspace(0.03, 0.97, 25)  # of the quantiles that show a column's shape
_BENDS = np.array([1e-4, 0.5, 2, 20])[:, None, None]  # from a straight line to a logarithm
_MOST_COUNT_BEND = 0.25
_CHANCE = 0.002  # that a row of normal cells is flagged
_N_FOLDS, _WIDE_ROWS = 4, 250  # of a wide table, which needs few rows and has costly ones
_WILD, _WIDE_RANK = 5, 20  # standard deviations; axes


def fence(values: Array, least: float, reach: float = 1.5) -> float:
    """Returns a bound that about 1 in 100 would pass under a power law, and next to none if normal.

    It is extrapolated from the middle and the ninth decile, which a few errors do not move.
    """
    middle, high, top = np.quantile(values, [0.5, 0.9, 0.98], method="lower") + 1e-9
    bound = max(high * min(high / middle, 10) ** reach, least)
    return float(np.clip(top, bound, 2 * bound))  # a small group just beyond is no set of errors


@dataclass(frozen=True)
class DenseCheck(Saved):
    """Predicts each cell from the rest of its row, once the columns' long tails are drawn in."""

    bends: Array
    centres: Array
    units: Array
    steps: Array | float = 1.0  # how far a column's cells usually lie from its centre, if at all
    axes: Array | None = None  # they predict a wide table
    normal: Normal | None = None  # and this a narrow one
    spreads: Array | float = 1.0  # of the errors of prediction
    fence: float = np.inf

    @classmethod
    def learn(cls, values: Array, groups: Array) -> Self:
        if len(groups) <= MAX_COVARIANCE_COLUMNS:
            return cls._of(values, groups)
        # So many columns, each with a centre and a scale, fit their own rows too well. The fence
        # comes from other rows: those that are left over, or else each fold in turn.
        places = np.arange(len(values))
        if len(values) >= 2 * _WIDE_ROWS:
            is_used = places % (len(values) // _WIDE_ROWS) == 0
            self = cls._of(values[is_used], groups)
            worst = [self._worst(values[~is_used][::2])]
        else:
            self, folds = cls._of(values, groups), places % _N_FOLDS == np.c_[:_N_FOLDS]
            worst = [cls._of(values[~held], groups)._worst(values[held]) for held in folds]
        return replace(self, fence=fence(np.concatenate(worst)[:, 0], self.fence))

    @classmethod
    def _of(cls, values: Array, groups: Array) -> Self:
        self = cls._of_margins(values)
        standard, least = self._standard(values), -stdtrit(len(values), _CHANCE / 2 / len(groups))
        # A wild cell would bend the predictions towards itself, so its row is left out of them.
        farthest = self._surprises(standard, standard).max(axis=1)
        is_kept = farthest <= fence(farthest, _WILD)
        for _ in range(2):
            self, leverages = self._predicting(standard[is_kept], groups)
            errors = self._errors(standard)
            errors[is_kept] /= (1 - leverages).clip(0.05)[:, None]  # as if each row were new
            spreads = np.fmax(_spreads(errors[is_kept]), _root_mean_square(errors[is_kept]))
            self = replace(self, spreads=spreads + 1e-9)
            worst = self._surprises(standard, errors).max(axis=1)
            self = replace(self, fence=fence(worst, least))
            if np.array_equal(is_kept, is_kept := worst <= self.fence):
                break
        return self

    @classmethod
    def _of_margins(cls, values: Array) -> Self:
        """Each column gets the bend under which its quantiles are nearest to normal ones."""
        quantiles = _quantiles(values, _LEVELS)
        sizes = np.abs(quantiles).mean(axis=0)
        sizes = np.where(sizes > 0, sizes, _root_mean_square(values) + 1e-300)
        bent = np.arcsinh(_BENDS * quantiles / sizes)
        fits = ndtri(_LEVELS) @ bent / (bent.std(axis=1) + 1e-300) / np.sqrt(len(_LEVELS))
        fits[0] += 0.02  # a bend would spoil the linear relations of columns that need none
        bends = _BENDS.ravel()[fits.argmax(axis=0)] / sizes
        # A logarithm would put a count of 0 or 1 far below all others.
        bends = np.where((values % 1 > 0).any(axis=0), bends, np.minimum(bends, _MOST_COUNT_BEND))
        bent = np.arcsinh(values * bends)
        centres = _quantiles(bent, np.array([0.5]))[0]
        sizes = np.abs(bent - centres)
        units = np.where((units := _spreads(sizes)) > 0, units, _root_mean_square(sizes))
        units[units < 1e-15] = np.inf  # a constant column is not judged
        steps = _quantiles(np.where(sizes > 0, sizes, np.nan), np.array([0.5]))[0] / units
        return cls(bends, centres, units, steps.clip(1))

    def _predicting(self, standard: Array, groups: Array) -> tuple[Self, Array]:
        """Returns it fitted to these rows, and each one's leverage."""
        n_rows, n_columns = standard.shape
        if n_columns > MAX_COVARIANCE_COLUMNS:
            rank = min(_WIDE_RANK, n_rows // 5 + 1)
            left, _, axes = randomized_svd(np.nan_to_num(standard), rank, n_iter=2, random_state=0)
            return replace(self, axes=axes.T), (left**2).sum(axis=1)
        zeros = np.zeros(n_columns)
        normal = Normal.fit(standard, np.ones(n_rows), zeros, zeros + 1, groups)
        centred = normal.completed(standard) - normal.mean
        leverages = (1 + (centred @ normal.precision * centred).sum(axis=1)) / n_rows
        return replace(self, normal=normal), leverages

    def _standard(self, values: Array) -> Array:
        return (np.arcsinh(values * self.bends) - self.centres) / self.units

    def _errors(self, standard: Array) -> Array:
        if normal := self.normal:
            errors = (normal.completed(standard) - normal.mean) @ normal.precision
            return np.where(np.isnan(standard), np.nan, errors)
        if self.axes is None:
            return standard
        predicted = np.nan_to_num(standard) @ self.axes @ self.axes.T
        filled = np.where(np.isnan(standard), predicted, standard)
        return standard - filled @ self.axes @ self.axes.T

    def _surprises(self, standard: Array, errors: Array) -> Array:
        # A rare answer is no error, unless the rest of its row speaks against it too.
        rarities = np.abs(standard).clip(1, self.steps)
        return np.nan_to_num(np.abs(errors) / self.spreads / rarities)

    def _worst(self, values: Array) -> Array:
        standard = self._standard(values)
        surprises = self._surprises(standard, self._errors(standard))
        # Of two columns that contradict each other, the one that is odd by itself is to blame.
        sizes = np.nan_to_num(np.abs(standard))
        blame = surprises * np.sqrt(1 + sizes / self.steps)
        return np.column_stack([surprises.max(axis=1), blame.argmax(axis=1), sizes.argmax(axis=1)])

    def worst(self, table: Table) -> Array:
        """Returns each row's largest surprise, the column to blame, and its most extreme column."""
        return table.map_dense(self._worst)


def _quantiles(values: Array, levels: Array) -> Array:
    """Returns each column's, without its gaps. NumPy's own loops over the columns."""
    last = (np.isfinite(values).sum(axis=0) - 1).clip(0)
    places = (levels[:, None] * last + 1e-9).astype(int)
    return np.nan_to_num(np.take_along_axis(np.sort(values, axis=0), places, axis=0))


def _spreads(errors: Array) -> Array:
    """Returns the standard deviations of normal columns whose tails would reach as far."""
    highest = max(1 - 3 / len(errors), 0.5)  # a column may hold a few errors
    levels = np.minimum([0.68, 0.9, 0.98], highest)
    return (_quantiles(np.abs(errors), levels) / ndtri((1 + levels) / 2)[:, None]).max(axis=0)


def _root_mean_square(values: Array) -> Array:
    return np.sqrt(np.nansum(values**2, axis=0) / np.isfinite(values).sum(axis=0).clip(1))


@dataclass(frozen=True)
class SparseCheck(Saved):
    """Holds each stored cell against the largest that its column usually has, in such a row."""

    units: Array
    usual_length: float  # in stored cells
    fence: float

    @classmethod
    def learn(cls, cells: Cells) -> Self:
        """The fence comes from each half of the rows, as judged by the other."""
        stored = sparse_matrix(cells)
        halves = stored[::2], stored[1::2] if stored.shape[0] > 1 else stored
        worst = [cls._of(halves[n])._worst(SparseCells(halves[1 - n]))[:, 0] for n in (0, 1)]
        surprises = np.concatenate(worst)
        return replace(cls._of(stored), fence=fence(surprises, 5 * np.median(surprises), reach=2))

    @classmethod
    def _of(cls, stored: sparse.csr_array) -> Self:
        n_rows, n_columns = stored.shape
        self = cls(np.ones(n_columns), float(np.median(np.diff(stored.indptr))) + 1, np.inf)
        sizes = self._sizes(stored)
        logs, columns = np.log(sizes.data), sizes.indices
        typical = logs.mean() if len(logs) else 0
        counts = np.bincount(columns, minlength=n_columns) + 3  # as if with three typical cells
        means = np.bincount(columns, logs - typical, n_columns) / counts
        squares = np.bincount(columns, (logs - typical) ** 2, n_columns) / counts
        ceilings = np.exp(typical + means + 2 * np.sqrt((squares - means**2).clip(0)))
        # Of two equal counts, that of the rarer word says more.
        return replace(self, units=ceilings * (counts / (n_rows + 3)) ** 0.1)

    def _sizes(self, stored: sparse.csr_array) -> sparse.csr_array:
        lengths = np.diff(stored.indptr)
        scales = (lengths / self.usual_length).clip(1).repeat(lengths)
        values = np.nan_to_num(np.abs(stored.data) / scales / self.units[stored.indices])
        sizes = sparse.csr_array((values, stored.indices, stored.indptr), stored.shape, copy=True)
        sizes.eliminate_zeros()
        return sizes

    def _worst(self, cells: Cells) -> Array:
        sizes = self._sizes(sparse_matrix(cells))
        filled = np.flatnonzero(lengths := np.diff(sizes.indptr))
        worst = np.zeros((len(lengths), 2))
        worst[filled, 0] = np.maximum.reduceat(sizes.data, sizes.indptr[filled])
        places = np.flatnonzero(sizes.data == worst[:, 0].repeat(lengths))
        worst[filled, 1] = sizes.indices[places[np.searchsorted(places, sizes.indptr[filled])]]
        return worst[:, [0, 1, 1]]

    def worst(self, table: Table) -> Array:
        return table.blocks[0].cells.map_rows(self._worst)
