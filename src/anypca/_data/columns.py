"""Which family each input column has, and where it lies among the model's columns.

The model has one column for each input column, except that a categorical one is replaced, in its
place, by one column per level.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from anypca._data.answers import as_known_answers, is_no_answer, order_of
from anypca._data.cells import Cells, SparseCells, as_cells
from anypca._data.errors import CellError
from anypca._data.family_parameters import settle
from anypca._data.levels import find_levels, indicators, level_codes
from anypca._data.ranges import Ranges
from anypca._data.source import Source
from anypca._data.table import Block, Table
from anypca._notice import notify, some
from anypca._saved import Saved
from anypca._types import Array
from anypca.families import Family

Group = tuple[Family, Array]  # with its input columns


@dataclass(frozen=True)
class Columns(Saved):
    groups: list[Group]
    levels: dict[int, list[Any]]
    orders: dict[int, list[Any]] | None = None  # the labels of ordinal columns, from the lowest

    @classmethod
    def learn(
        cls, choices: list[Group], source: Source, weights: Array, earlier: "Columns | None" = None
    ) -> tuple["Columns", list[int]]:
        """Also returns the groups whose dispersion is left for the fit to estimate.

        Those start at the ``earlier`` estimates, if there are any.
        """
        groups: list[Group] = []
        levels, estimated = {}, []
        orders = _find_orders(choices, source)
        source = with_ranks(source, orders)
        for chosen, places in choices:
            family = settle(chosen, source.cells.take_columns(places), weights)
            if chosen._is_estimated:
                estimated.append(len(groups))
                for old, old_places in earlier.groups if earlier else []:
                    if _has_same_form(old, family) and np.array_equal(old_places, places):
                        family = old
            if family._takes_labels:
                levels = {j: find_levels(source.column(j), source.name(j)) for j in places.tolist()}
            groups.append((family, places))
        return cls(groups, levels, orders), estimated

    def with_families(self, families: list[Family]) -> "Columns":
        """With the fitted parameters of the families that have any."""
        groups = [
            (fitted if family._parameters() else family, places)
            for fitted, (family, places) in zip(families, self.groups, strict=True)
        ]
        return replace(self, groups=groups)

    @property
    def labels(self) -> dict[int, list[Any]]:
        """Of every column that holds any."""
        return self.levels | (self.orders or {})

    @cached_property
    def inputs(self) -> Array:
        """The input column behind each of the model's."""
        widths = np.ones(sum(len(places) for _, places in self.groups), dtype=int)
        widths[list(self.levels)] = [len(levels) for levels in self.levels.values()]
        return np.arange(len(widths)).repeat(widths)

    @cached_property
    def is_level(self) -> Array:
        """Which of the model's columns are a label's levels."""
        return np.isin(self.inputs, list(self.levels))

    def placed(self) -> list[Group]:
        """Each family with its columns of the model."""
        placed = []
        for family, places in self.groups:
            columns = np.flatnonzero(np.isin(self.inputs, places))
            placed.append((family._grouped(self.inputs[columns]), columns))
        return placed

    def per_column(self, value: Callable[[Family, Array], Array | float]) -> Array:
        """Puts together one value for each of the model's columns, from each family's own."""
        result = np.empty(len(self.inputs))
        for family, columns in self.placed():
            result[columns] = value(family, columns)
        return result

    def names(self, input_names: list[Any]) -> list[Any]:
        return [
            shown
            for place, name in enumerate(input_names)
            for shown in (
                [f"{name}={x}" for x in self.levels[place]] if place in self.levels else [name]
            )
        ]

    def reported(self, choice: Any, input_names: list[Any]) -> Family | dict[Any, Family]:
        """For ``family_``: the one family, or each column's if they differ or were so given."""
        if len(self.groups) == 1 and not isinstance(choice, Mapping):
            return self.groups[0][0]
        families = {}
        for family, places in self.groups:
            for within, place in enumerate(places.tolist()):
                families[place] = family._take(within)
        return {name: families[place] for place, name in enumerate(input_names)}

    def table(self, source: Source, *, notice_fractions: bool = False) -> Table:
        blocks, source = [], with_ranks(source, self.orders or {})
        for (family, columns), (_, places) in zip(self.placed(), self.groups, strict=True):
            if family._takes_labels:
                blocks.append(Block(family, self._indicators(source), columns))
                continue
            cells = source.cells.take_columns(places)
            check_support(family, cells, source, places)
            if (
                notice_fractions
                and family._counts
                and not cells.census
                and cells.first_where(lambda x, _: x != np.floor(x))
            ):
                notify(f"The {family} family got fractions. They are fitted as a quasi-likelihood.")
                notice_fractions = False
            blocks.append(Block(family, cells, columns))
        return Table(blocks)

    def _indicators(self, source: Source) -> Cells:
        parts = [
            indicators(level_codes(source.column(place), levels, source.name(place)), len(levels))
            for place, levels in self.levels.items()
        ]
        return SparseCells(sparse.hstack(parts, format="csr"))

    def means(self, link: Array) -> Array:
        """Overwrites the links."""
        for family, columns in self.placed():
            chosen = slice(None) if len(self.groups) == 1 else columns
            link[:, chosen] = family.mean(link[:, chosen])
        return link

    def values_at(
        self, cells: Array, rows: Array, inputs: Array, ranges: Ranges, unbounded: Array
    ) -> Array:
        """What the input would hold at these places: a possible number, or the likeliest level."""
        starts = np.searchsorted(self.inputs, inputs)
        values = ranges.nearest(cells[rows, starts], starts, unbounded)
        for family, columns in (group for group in self.placed() if group[0]._takes_order):
            chosen = np.isin(starts, columns)
            taken = family._take(np.searchsorted(columns, starts[chosen]))
            values[chosen] = taken._nearest_possible(cells[rows[chosen], starts[chosen]])
        if self.labels:
            values = values.astype(object)
        for place, order in (self.orders or {}).items():
            chosen = inputs == place
            values[chosen] = np.array(order, dtype=object)[values[chosen].astype(int)]
        for place, levels in self.levels.items():
            chosen, start = inputs == place, np.searchsorted(self.inputs, place)
            likeliest = cells[rows[chosen], start : start + len(levels)].argmax(axis=1)
            values[chosen] = np.array(levels, dtype=object)[likeliest]
        return values

    def as_input(self, means: Array, input_names: list[Any]) -> pd.DataFrame:
        """One column per input column: a categorical one holds its likeliest level."""
        starts = np.searchsorted(self.inputs, np.arange(len(input_names)))
        frame = pd.DataFrame(means[:, starts])
        for place, levels in self.levels.items():
            likeliest = means[:, starts[place] : starts[place] + len(levels)].argmax(axis=1)
            frame[place] = pd.Index(levels).take(likeliest)
        for place, order in (self.orders or {}).items():
            frame[place] = pd.Index(order).take(np.rint(frame[place]).astype(int))
        return frame.set_axis(input_names, axis="columns")


def _find_orders(choices: list[Group], source: Source) -> dict[int, list[Any]]:
    orders = {}
    for place in (j for family, places in choices if family._takes_order for j in places.tolist()):
        if place in source.labels:
            answers = [
                answer
                for answer in source.labels[place].dropna().unique()
                if not is_no_answer(answer)
            ]
            if not (order := order_of(source.labels[place]) or (len(answers) == 1 and answers)):
                raise ValueError(
                    f"Column {source.name(place)!r} holds labels in no known order: "
                    f"{some(answers)}. Make it an ordered "
                    "pandas.Categorical, or give the command --order."
                )
            orders[place] = order
    return orders


def with_ranks(source: Source, orders: dict[int, list[Any]]) -> Source:
    """An answer such as "Don't know" has no rank, and is a gap."""
    if not orders:
        return source
    matrix = sparse.csr_array(source.cells.matrix).toarray().astype(np.float64)
    for place, order in orders.items():
        answers = as_known_answers(source.column(place), order)
        ranks = level_codes(answers, order, source.name(place))
        matrix[:, place] = np.where(ranks < 0, np.nan, ranks)
    labels = {place: column for place, column in source.labels.items() if place not in orders}
    return Source(as_cells(matrix), source.names, labels)


def _has_same_form(first: Family, other: Family) -> bool:
    shapes = [
        [np.shape(value) for value in family._parameters().values()] for family in (first, other)
    ]
    same_levels = np.array_equal(getattr(first, "levels", 0), getattr(other, "levels", 0))
    return type(first) is type(other) and shapes[0] == shapes[1] and same_levels


def check_support(family: Family, cells: Cells, source: Source, places: Array) -> None:
    for place in np.intersect1d(places, list(source.labels)).astype(int).tolist():
        labels = source.labels[place].dropna()
        if len(labels):
            first = int(pd.to_numeric(labels.astype(object), errors="coerce").isna().argmax())
            rule, held = f"The {family} family takes numbers", f"the label {labels.iloc[first]!r}"
            raise CellError(rule, int(labels.index[first]), place, source.name(place), held)
    census = type(family)._formula and cells.census  # a user's support may have holes
    if census and (family.in_support(census.lowest) & family.in_support(census.highest)).all():
        return
    found = cells.first_where(lambda x, j: np.isinf(x) | ~family._take(j).in_support(x))
    if found is not None:
        row, column, value = found
        of_column = family._take(column)
        takes = (
            "finite values"
            if np.isinf(value)
            else of_column.support.format(**of_column._parameters())
        )
        place = int(places[column])
        raise CellError(
            f"The {family} family takes {takes}", row, place, source.name(place), f"{value:.15g}"
        )
