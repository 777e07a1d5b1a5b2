"""Filling the gaps of a table, from a fitted model and from the table's own rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import islice

import numpy as np

from anypca._data.design import Rows
from anypca._data.ranges import Ranges
from anypca._data.table import Link, Table
from anypca._factors.filling.blend import MODEL, REGRESSION, Blend, Donors
from anypca._factors.filling.draws import DrawnModel, drawn_models
from anypca._factors.filling.dummies import dummy_runs, with_one_of_each
from anypca._factors.fitted_link import FittedLink
from anypca._factors.plan.plan import make_plan
from anypca._factors.plan.settings import Settings
from anypca._factors.predictive import NormalRows
from anypca._factors.prepared import Prepared
from anypca._factors.solve import solve
from anypca._sweep.sweep import Sweep
from anypca._types import Array

_MOST_DONORS, _MOST_DONOR_CELLS = 5000, 2_000_000
_LEAST_DONORS = 50
_CELLS_AT_ONCE = 1 << 22
_ROUNDS, _ROUNDS_WITH_FITS = 10, 3  # of hiding cells, at most
_CLEARLY_WORSE = 1.05


class Filler:
    def __init__(
        self,
        fitted: FittedLink,
        settings: Settings,
        n_fitted: float,
        ranges: Ranges,
        table: Table,
        link: Link,
        sweep: Sweep,
    ) -> None:
        """``link`` has no size factor yet. ``n_fitted`` is the number of the model's own rows."""
        self._fitted, self._settings, self._ranges, self._sweep = fitted, settings, ranges, sweep
        design, (n_rows, n_columns) = fitted.design, table.shape
        self._rows = design.sized(table, link)
        ones = np.ones(n_rows)
        observed = table.observed(ones)
        errors = table.column_totals(ones) - observed * design.column_means
        tolerance = 1e-9 * observed * (np.abs(design.column_means) + design.units)
        is_own = (np.abs(errors) <= tolerance).all()  # whether the model was fitted to this table
        self._n_other = 0 if is_own else max(n_fitted, 1)
        # The model has seen more of these columns than the table shows.
        self._is_scarce = observed < min(_LEAST_DONORS, self._n_other, n_rows / 2)
        # A table this long may hold the model's rows, whose cells it predicts better than gaps.
        self._refits = 2 * n_rows >= n_fitted and fitted.scoring.projection is None
        chosen = table.spread_rows(min(_MOST_DONORS, _MOST_DONOR_CELLS // n_columns))
        self._table, self._link = table.take_rows(chosen), link.take_rows(chosen)
        values, groups = self._table.dense(), design.columns.inputs.copy()
        is_plain = ~np.isin(groups, list(design.columns.labels))
        self._dummies = dummy_runs(values, is_plain)
        for run in self._dummies:
            groups[run] = groups[run.start]
        by_model = self._by_model(self._rows.take(chosen))
        self._donors = Donors(values, groups, design.column_means, by_model)
        # A model with a covariance predicts its own rows by the same regression.
        is_same = fitted.scoring.projection is not None and is_own
        self.blend = Blend.checked(
            self._donors,
            None if is_same else self._from_some_cells,
            partial(self._within_range, values),
            partial(ranges.nearest, unbounded=self._is_sized),
            _ROUNDS_WITH_FITS if self._refits else _ROUNDS,
        )

    def _by_model(self, rows: Rows) -> Callable[[], Array]:
        return cache(partial(self._fitted.means, rows, self._sweep))

    def _from_some_cells(self, seen: Array) -> Array:
        design, ones = self._fitted.design, np.ones(len(seen))
        table, fitted = self._table.with_values(seen), self._fitted
        prepared = Prepared(design, table, self._link, ones, [], [], None)
        prepared = replace(prepared, ridge=fitted.chosen_ridge, damping=fitted.damping)
        if self._refits and (rank := min(fitted.n_live, len(prepared.used), table.shape[1])):
            brief = replace(self._settings, n_components=rank, rotation=None, solver="exact")
            brief = replace(brief, n_init=1, tol=1e-3, max_iter=100, max_time=None, checkpoint=None)
            damped, random = prepared.damped, np.random.RandomState(0)
            solution = solve(damped, make_plan(damped, brief), self._sweep, random)
            fitted = prepared.fitted_link(solution)
        return fitted.means(prepared.rows, self._sweep)

    def _within_range(self, values: Array, cells: Array) -> Array:
        """Counts may pass their columns' highest by as much as others in their row do."""
        lowest, highest, sized = self._ranges.lowest, self._ranges.highest, self._is_sized
        growth = np.fmax.reduce(values[:, sized] / highest[sized], axis=1, initial=1)[:, None]
        highest = np.where(sized, growth * highest, highest)
        is_known = self._ranges.lowest <= self._ranges.highest
        return np.where(is_known, np.clip(cells, np.where(sized, 0, lowest), highest), cells)

    @property
    def _is_sized(self) -> Array:
        return (self._fitted.design.size_factor.shares > 0) & (self._ranges.highest > 0)

    def fills(
        self, gaps: tuple[Array, Array], n_draws: int | None, random: np.random.Generator
    ) -> Array:
        """Returns tables x gaps of values. Only rows that have gaps are predicted."""
        design = self._fitted.design
        fills = np.empty((n_draws or 1, len(gaps[0])), object if design.columns.labels else float)
        gappy, height = np.unique(gaps[0]), max(1, _CELLS_AT_ONCE // self._rows.table.shape[1])
        seed = int(random.integers(2**63))  # all of a table's rows share its parameters
        for first in range(0, len(gappy), height):
            chosen = gappy[first : first + height]
            run = slice(*np.searchsorted(gaps[0], [chosen[0], chosen[-1] + 1]))
            places = np.searchsorted(chosen, gaps[0][run]), gaps[1][run]
            rows = self._rows.take(chosen)
            values = rows.table.dense()
            tables = (
                self._drawn(rows, values, seed, random) if n_draws else self._best(rows, values)
            )
            for filled, cells in zip(fills, islice(tables, len(fills)), strict=True):
                cells = with_one_of_each(self._within_range(values, cells), values, self._dummies)
                filled[run] = design.columns.values_at(cells, *places, self._ranges, self._is_sized)
        return fills

    def _best(self, rows: Rows, values: Array) -> Iterator[Array]:
        by_model = self._by_model(rows)
        cells = np.zeros(values.shape)
        for name, share in self.blend.shares.items():
            predicted = self._donors.predicted(name, values, by_model)
            cells += share * self._within_range(values, predicted)
        if self._is_scarce.any():
            cells[:, self._is_scarce] = by_model()[:, self._is_scarce]
        yield cells

    def _drawn(
        self, rows: Rows, values: Array, seed: int, random: np.random.Generator
    ) -> Iterator[Array]:
        of_parameters = np.random.default_rng(seed)
        if (models := self._normal_models(of_parameters)) is not None:
            yield from (model.draw(values, random) for model in models)
        posteriors = NormalRows.of(self._fitted, rows, self._sweep)
        errors = self._intercept_errors()
        while True:
            yield posteriors.draw(errors, of_parameters, random)

    def _normal_models(self, random: np.random.Generator) -> Iterator[DrawnModel] | None:
        """Regression is taken unless the components clearly do better, as it drops none."""
        donors, errors = self._donors, self.blend.errors
        if (projection := self._fitted.scoring.projection) is not None:
            start = projection.normal if self._n_other else donors.normal
        else:
            is_close = errors.get(REGRESSION, np.inf) <= _CLEARLY_WORSE * errors.get(MODEL, 0)
            is_tall = len(donors.values) > 2 * len(donors.groups)
            start = donors.normal if is_close and is_tall and not self._n_other else None
        if start is None:
            return None
        return drawn_models(start, self._n_other, donors.values, donors.groups, random)

    def _intercept_errors(self) -> Array:
        """Returns their standard errors, from the curvature at each column's mean."""
        design, table = self._fitted.design, self._rows.table
        information = design.curvatures * (self._n_other or table.observed())
        return design.free_columns / np.sqrt(information + 1 / design.units**2)
