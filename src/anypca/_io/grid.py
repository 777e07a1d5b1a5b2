"""A table's cells, whatever its format: plain numbers in one array, and the text in Arrow's."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

from anypca._io.cell_values import MISSING
from anypca._io.column import Column
from anypca._types import Array

# A cell's kind. In a table without commas, points are not looked for: any number may have one.
GAP, NUMBER, WITH_POINT, WITH_COMMA, WORD = range(5)
_USUAL_GAPS = sorted({*MISSING, *map(str.upper, MISSING), "NaN"})
_PLAIN_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?$"
_FIRST_CELLS = 10_000
_MOST_SHORT_ROWS, _MOST_COMPARED_ROWS = 1000, 50_000


class Dialect(NamedTuple):
    """How a file writes its table. It holds for every part of the table, whichever way up."""

    unit: str  # "line" or "row", as messages call a place in the file
    allows_decimal_commas: bool = False
    header_rows: int = 1
    # Of a text file: its separator, and each column's place in a line.
    separator: str | None = None
    fields: Mapping[str, int] = {}


@dataclass(frozen=True)
class Grid:
    names: list[str]
    lines: Array  # each row's line in the file
    numbers: Array  # NaN at a gap or a word
    kinds: Array
    # The text where these rows and columns cross, row by row. Both are in rising order.
    fetch: Callable[[Array, Array], Any]
    dialect: Dialect
    # What a typed format declares: the columns of labels, with their order if they have one.
    labels: Mapping[str, Sequence[str] | None] = field(default_factory=dict)
    lists: Mapping[str, str] = field(default_factory=dict)  # the column of lists that one came from
    # The rows whose empty cell it declares to be a gap, which is then no unticked box.
    declared_gaps: Mapping[str, Array] = field(default_factory=dict)
    index: str | None = None  # the column that it declares to name the rows
    dates: frozenset[str] = frozenset()  # the columns that it declares to be dates or times of day
    has_null: bool = False  # whether it has a mark of its own for a gap

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names)}

    @cached_property
    def wordy(self) -> set[str]:
        """The columns that hold more than plain numbers and gaps."""
        found = np.flatnonzero(self.kinds.max(axis=0, initial=0) == WORD)
        return {self.names[place] for place in found} | self.labels.keys()

    def _text(self, name: str, most: int | None) -> Any:
        return self.fetch(
            np.arange(min(len(self), most or len(self))), np.array([self.places[name]])
        )

    def cells(self, name: str) -> list[str]:
        place, cells = np.array([self.places[name]]), []
        for start in range(0, len(self), _MOST_COMPARED_ROWS):  # in parts, which halves the memory
            rows = np.arange(start, min(start + _MOST_COMPARED_ROWS, len(self)))
            cells += self.fetch(rows, place).to_numpy(zero_copy_only=False).tolist()
        pa.default_memory_pool().release_unused()
        return cells

    def column(self, name: str, most: int | None = None) -> Column:
        """All its rows, or at least the ``most`` first."""
        if name in self._words:
            return self._words[name]
        coded = self._text(name, most).dictionary_encode()
        distinct = coded.dictionary.to_pylist()
        codes = coded.indices.to_numpy().astype(np.min_scalar_type(-len(distinct)))
        column = Column(name, distinct, codes, name in self.labels)
        self._words.update({name: column} if most is None else {})
        return column

    @cached_property
    def _words(self) -> dict[str, Column]:
        """Kept, since several guesses look at them. A long table's are added as they are read."""
        if len(self) > _MOST_SHORT_ROWS:
            return {}
        return self._fetched([name for name in self.names if name in self.wordy])

    def columns(self, names: list[str]) -> dict[str, Column]:
        """Return these columns, whose names must be in the table's order."""
        if len(self) > _MOST_SHORT_ROWS:
            return {name: self.column(name) for name in names}
        found = self._words | self._fetched([name for name in names if name not in self._words])
        return {name: found[name] for name in names}

    def _fetched(self, names: list[str]) -> dict[str, Column]:
        """All at once, since to fetch each alone would take most of a wide table's time."""
        if not names:
            return {}
        places = np.array([self.places[name] for name in names])
        coded = self.fetch(np.arange(len(self)), places).dictionary_encode()
        words, columns = coded.dictionary.to_pylist(), {}
        by_column = coded.indices.to_numpy().reshape(len(self), -1).T
        for name, indices in zip(names, by_column, strict=True):
            found: dict[int, int] = {}
            codes = np.array(
                [found.setdefault(index, len(found)) for index in indices.tolist()], np.int16
            )
            columns[name] = Column(
                name, [words[index] for index in found], codes, name in self.labels
            )
        return columns

    def gap_spellings(self, names: list[str]) -> set[str]:
        """Return how these columns write a gap. Of a large table, the first gaps tell."""
        places = np.array([self.places[name] for name in names], int)
        places = places[(self.kinds.min(axis=0) == GAP)[places]][:_MOST_SHORT_ROWS]
        rows = np.flatnonzero((self.kinds[:, places] == GAP).any(axis=1))[:_MOST_SHORT_ROWS]
        cells = self.fetch(rows, places).unique().to_pylist() if len(rows) else []
        return {cell for cell in cells if cell.lower() in MISSING}

    def distinct_share(self, name: str) -> float:
        """Of a very long table, the first rows tell."""
        cells = self._text(name, _MOST_COMPARED_ROWS)
        return len(cells.unique()) / len(cells)

    def numbers_in(self, name: str) -> Array:
        return self.numbers[:, self.places[name]]

    def take(self, rows: Array, names: list[str]) -> "Grid":
        """Return these rows and columns. The names must be in the table's order."""
        columns = np.array([self.places[name] for name in names], int)
        numbers, kinds = (array[run(rows)][:, run(columns)] for array in (self.numbers, self.kinds))
        fetch, lines = self.fetch, self.lines[rows]
        return Grid(
            names, lines, numbers, kinds, lambda i, j: fetch(rows[i], columns[j]), self.dialect
        )

    def turned(self, names: list[str]) -> "Grid":
        """The rows become columns with these names."""
        fetch, lines = self.fetch, np.arange(1, len(self.names) + 1)
        arrays = lines, self.numbers.T, self.kinds.T
        return Grid(names, *arrays, lambda i, j: by_row(fetch(j, i), len(j)), self.dialect)


def run(places: Array) -> Any:
    """Rising places as a slice where they can be one, which copies nothing."""
    is_run = len(places) and places[-1] - places[0] + 1 == len(places)
    return slice(places[0], places[-1] + 1) if is_run else places


def by_row(by_column: Any, n_columns: int) -> Any:
    return by_column.take(np.arange(len(by_column)).reshape(n_columns, -1).T.ravel())


def packed(rows: Sequence[Sequence[str]]) -> Any:
    """As an Arrow array of lists."""
    try:
        return pa.array(rows, pa.list_(pa.string()))
    except UnicodeEncodeError:  # half of an emoji, which JSON can hold
        return packed([[cell.encode(errors="replace").decode() for cell in row] for row in rows])


def grid_of_rows(names: list[str], lines: Array, blocks: list[Any], dialect: Dialect) -> Grid:
    """Return the grid of these Arrow arrays of rows, which are cut or padded to the names."""
    width = len(names)
    flat = [_at_width(block, width) for block in blocks if len(block)]
    starts = np.cumsum([0, *map(len, flat)])
    shape = len(lines), width
    order: Any = "F" if len(lines) > width else "C"  # NumPy is slow along a short last axis
    numbers, kinds = np.empty(shape, order=order), np.empty(shape, np.uint8, order)
    pa.default_memory_pool().release_unused()
    has_commas = any(
        np.any(np.frombuffer(block.buffers()[2] or b"", np.uint8) == 44) for block in flat
    )
    # A column of words is not tried again, since finding the numbers among words is slow.
    skipped, done = np.zeros(width, bool), 0
    parts = flat[1:]
    if flat:
        n_first = width * max(2, _FIRST_CELLS // width)
        parts = [flat[0][:n_first], flat[0][n_first:], *parts]
    for part in filter(len, parts):
        rows = slice(done, done := done + len(part) // width)
        numbers[rows], kinds[rows] = _parsed(part, skipped, has_commas)
        skipped |= (kinds[rows].max(axis=0) == WORD) & np.isnan(numbers[rows]).all(axis=0)

    pa.default_memory_pool().release_unused()

    def fetch(rows: Array, columns: Array) -> Any:
        places = (rows[:, None] * width + columns).ravel()
        cuts = np.searchsorted(places, starts)
        held = np.flatnonzero(np.diff(cuts))
        found = (flat[k].take(places[cuts[k] : cuts[k + 1]] - starts[k]) for k in held)
        return pa.concat_arrays([piece.cast(pa.large_string()) for piece in found])

    return Grid(names, lines, numbers, kinds, fetch, dialect)


def _at_width(block: Any, width: int) -> Any:
    lengths = compute.list_value_length(block).to_numpy()
    if (lengths == width).all():
        return block.flatten()
    places = (lengths.cumsum() - lengths)[:, None] + np.arange(width)
    beyond = np.arange(width) >= lengths[:, None]
    return block.flatten().take(pa.array(places.ravel(), mask=beyond.ravel())).fill_null("")


def _parsed(cells: Any, skipped: Array, has_commas: bool) -> tuple[Array, Array]:
    """A word here may still be a number to `amount`, which is slower."""
    shape = len(cells) // len(skipped), len(skipped)
    kinds = np.full(shape, NUMBER if has_commas else WITH_POINT, np.uint8)

    def where(mask: Any) -> Array:
        return mask.to_numpy(zero_copy_only=False).reshape(shape)

    if has_commas:
        kinds[where(compute.match_substring(cells, "."))] = WITH_POINT
        kinds[where(compute.match_substring(cells, ","))] = WITH_COMMA
    kinds[:, skipped] = WORD
    kinds[where(compute.is_in(cells, pa.array(_USUAL_GAPS)))] = GAP
    if has_commas:
        cells = compute.replace_substring(cells, ",", ".")
    try:
        numbers = _as_floats(cells, kinds)
    except pa.ArrowInvalid:
        kinds[~where(compute.match_substring_regex(cells, _PLAIN_NUMBER)) & (kinds != GAP)] = WORD
        numbers = _as_floats(cells, kinds)
    return numbers.reshape(shape), kinds


def _as_floats(cells: Any, kinds: Array) -> Array:
    wanted = np.concatenate(
        [np.zeros(cells.offset, bool), ((kinds != GAP) & (kinds != WORD)).ravel()]
    )
    valid = pa.py_buffer(np.packbits(wanted, bitorder="little"))
    masked = pa.Array.from_buffers(
        cells.type, len(cells), [valid, *cells.buffers()[1:]], offset=cells.offset
    )
    return masked.cast(pa.float64()).to_numpy(zero_copy_only=False)
