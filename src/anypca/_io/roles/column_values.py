"""From the columns that hold data to numbers, ticks, labels and ordered answers."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from anypca._io.cell_values import (
    LIMIT,
    YES_NO,
    amount,
    decimal_mark,
    is_like_a_number,
    plain_number,
)
from anypca._io.column import Column
from anypca._io.column_names import listed_columns
from anypca._io.grid import WITH_COMMA, WITH_POINT, Grid, run
from anypca._io.options import ReadOptions
from anypca._io.roles.answer_orders import find_orders
from anypca._io.roles.number_reader import MissingCodes, NumberReader, StrayWord, Words
from anypca._io.roles.tick_boxes import tick_boxes
from anypca._notice import some
from anypca._types import Array

_LIMITS_NOTE = "a cell such as '<2' is read as half the limit, and '>9' as 9 (see --missing)."

_MOST_CHECKED_CELLS = 200_000


class Values(NamedTuple):
    table: pd.DataFrame
    decimal: str
    shows_decimal: bool  # whether a number or the user has said which mark it is
    words: dict[str, Words]


def parse_columns(
    grid: Grid,
    names: list[str],
    options: ReadOptions,
    codes: MissingCodes,
    named: Mapping[str, list[str]],
    notes: list[str],
) -> Values:
    """Return the values of these columns. Those of plain numbers are parsed already.

    ``named`` has each column's labels that are spelt like gaps.
    """
    fitted, places = options.fitted, np.array([grid.places[name] for name in names], int)
    is_known = bool(options.model_columns)
    levels = _by_name(fitted.levels if fitted else {}, names)
    words = _by_name(fitted.words, names) if fitted else {}
    if not is_known:
        levels, used = dict(named), {*named, *listed_columns(grid.names, options.use)}
        unused = [name for name in names if name not in used and options.absent != "gap"]
        words = dict(tick_boxes(grid, unused, codes, notes))
    typed = grid.wordy | levels.keys() | words.keys()
    columns = grid.columns([name for name in names if name in typed])
    labelled = {
        name: _labels(column, levels.get(name, ()), codes)
        for name, column in columns.items()
        if (name in levels if is_known else name not in words and _holds_labels(column, codes))
    }
    # Where nobody chose "(1) Never", "(2)" is still a step of the others' scale, and not -2.
    if steps := {cell for name in labelled for cell in columns[name].distinct if cell[:1] == "("}:
        alike = [own for own in columns.values() if own.present and own.present.keys() <= steps]
        labelled |= {own.name: _labels(own, (), codes) for own in alike if not is_known}
    numeric = [column for name, column in columns.items() if name not in labelled]
    kinds = grid.kinds[:, run(places)]
    usual, has_commas = fitted and fitted.decimal, bool((kinds == WITH_COMMA).any())
    decimal, may_be_comma = options.decimal or ".", grid.dialect.allows_decimal_commas
    if not options.decimal and (usual == "," or (may_be_comma and (has_commas or numeric))):
        decimal = decimal_mark(_marked_cells(grid, names, kinds, numeric), usual or None)
    if may_be_comma and not (options.decimal or is_known or decimal == ","):
        _check_points(grid, places)
    if decimal == ",":
        notes.append("Numbers have decimal commas.")
    has_other_mark = (kinds == (WITH_COMMA if decimal == "." else WITH_POINT)).any(axis=0)
    marked = [names[k] for k in np.flatnonzero(has_other_mark) if names[k] not in columns]
    numeric += grid.columns(marked).values()

    numbers, position = grid.numbers[:, run(places)], {name: k for k, name in enumerate(names)}
    if options.keeps_cells:
        numbers = numbers.copy()
    read = NumberReader(decimal, codes, words)
    in_words = {column.name for column in numeric if _is_yes_no(column, codes)} | words.keys()
    for column in numeric:
        takes_words = is_known or column.name in in_words
        numbers[:, position[column.name]] = read.column(column, takes_words=takes_words)
    for name in in_words & grid.declared_gaps.keys():
        numbers[grid.declared_gaps[name], position[name]] = np.nan
    notes += _unit_notes([column for column in numeric if column.name not in words], decimal)
    if limited := [own.name for own in numeric if any(map(LIMIT.match, codes.answers(own)))]:
        notes.append(f"In {some(limited)}, {_LIMITS_NOTE}")
    if codes:
        notes.append(_blank_codes(numbers, names, codes, [*columns.values()], in_words))
    table = pd.DataFrame(numbers, columns=names, copy=False)
    if labelled or options.order:
        table = _with_labels(table, columns, labelled, notes)
        counts = {name: _label_counts(columns[name], labels) for name, labels in labelled.items()}
        orders = {} if is_known else find_orders(counts, grid.labels, options.order, notes)
        for name, order in orders.items():
            table[name] = pd.Categorical(table[name], order, ordered=True)
    return Values(table, decimal, has_commas or decimal == ",", words)


def _with_labels(
    table: pd.DataFrame, columns: dict[str, Column], labels: dict[str, list[Any]], notes: list[str]
) -> pd.DataFrame:
    """Return the table with these columns as labels, given one for each distinct cell."""
    cells, merged = np.empty((len(labels), len(table)), object), dict[str, Any]()
    for place, name in enumerate(labels):
        column = columns[name]
        cells[place] = column.spread(labels[name])
        pairs = zip(column.distinct, labels[name], strict=True)
        merged.update((name, pair) for pair in pairs if pair[1] not in (None, pair[0]))
    if merged:
        cell, label = next(iter(merged.values()))
        notes.append(
            f"In {some(list(merged))}, spellings such as {cell!r} and {label!r} are one label."
        )
    others = pd.DataFrame(cells.T, columns=list(labels), dtype=object, copy=False)
    numeric = table.drop(columns=others.columns)
    joined = pd.concat([numeric, others], axis="columns")
    return joined if joined.columns.equals(table.columns) else joined[table.columns]


def _label_counts(column: Column, labels: list[str | None]) -> dict[str, int]:
    counts: dict[str, int] = {}
    for label, count in zip(labels, column.counts.values(), strict=True):
        if label is not None:
            counts[label] = counts.get(label, 0) + count
    return counts


def _by_name(of_model: Mapping[str, Any], names: list[str]) -> dict[str, Any]:
    """By the file's names, which may differ from the model's in case."""
    if not of_model:
        return {}
    exact = set(names)
    alike = {name.casefold(): value for name, value in of_model.items() if name not in exact}
    found = ((name, of_model.get(name, alike.get(name.casefold()))) for name in names)
    return {name: value for name, value in found if value is not None}


def _is_yes_no(column: Column, codes: MissingCodes) -> bool:
    answers = {cell.lower() for cell in codes.answers(column)}
    return bool(answers) and answers <= YES_NO.keys()


def _holds_labels(column: Column, codes: MissingCodes) -> bool:
    if _is_yes_no(column, codes):
        return False
    if codes and not column.are_labels and all(map(is_like_a_number, codes.answers(column))):
        return False
    return not column.is_mostly_numbers


def _labels(column: Column, levels: Sequence[str], codes: MissingCodes) -> list[str | None]:
    """Return each distinct cell's label, or None for a gap."""
    kept = {*codes.answers(column), *levels}
    pairs = zip(column.distinct, column.spellings(levels), strict=True)
    return [label if cell in kept else None for cell, label in pairs]


def row_labels(column: Column, named: Sequence[str], codes: MissingCodes) -> list[str]:
    """Return each row's label in one spelling, or "" for a gap."""
    return column.spread([label or "" for label in _labels(column, named, codes)]).tolist()


def parse_column(cells: list[str], name: str, decimal: str, levels: Sequence[str] | None) -> Array:
    """Return a lone column's values, such as a covariate's. With ``levels`` they are labels."""
    column, codes = Column.of(cells, name), MissingCodes((), [], strict=False)
    if levels is not None or _holds_labels(column, codes):
        return column.spread(_labels(column, levels or (), codes))
    return NumberReader(decimal, codes).column(column, takes_words=_is_yes_no(column, codes))


def _check_points(grid: Grid, places: Array) -> None:
    """Raise if the only points are in a few numbers such as 1.166, among whole ones."""
    numbers = grid.numbers[: 1 + _MOST_CHECKED_CELLS // max(len(places), 1), run(places)]
    with np.errstate(invalid="ignore"):  # at infinity
        rows, columns = np.nonzero(numbers % 1 > 0)
    if 0 < len(rows) < numbers.size / 5 and (numbers[:, np.unique(columns)] % 1 == 0).mean() > 0.5:
        cells = [
            grid.fetch(rows[[k]], places[columns[[k]]])[0].as_py() for k in range(len(rows))[:50]
        ]
        if all(re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", cell) for cell in cells):
            raise ValueError(
                f"{cells[0]!r} could have a decimal point or a thousands separator. "
                "Pass --decimal . for the first, or --decimal , for the second."
            )


def _marked_cells(grid: Grid, names: list[str], kinds: Array, wordy: list[Column]) -> Iterator[str]:
    """All the numbers with a comma or a unit, and some of those with a point."""
    for place in np.flatnonzero((kinds == WITH_COMMA).any(axis=0)):
        yield from grid.column(names[place]).distinct
    for column in wordy:
        yield from column.distinct
    for place in np.flatnonzero((kinds == WITH_POINT).any(axis=0))[:10]:
        yield from grid.column(names[place], 1000).distinct


def _unit_notes(columns: list[Column], decimal: str) -> list[str]:
    """Return a note of the units that were dropped. Raise if a column mixes units."""
    dressed = {}
    for column in columns:
        odd = [cell for cell in column.present if not cell.replace(decimal, "", 1).isdecimal()]
        odd = [cell for cell in odd if plain_number(cell, decimal) is None]
        units = {found.unit: cell for cell in odd if (found := amount(cell, decimal))}
        if "%" in units:  # 0.05 beside 5% could be either
            units.update(("", cell) for cell in column.present if plain_number(cell, decimal))
        elif len(units) > 1:
            units.pop("", None)
        if len(units) > 1:
            first, other = list(units.values())[:2]
            raise StrayWord.at(column, other, f"Write it like {first!r}")
        if units and (any(units) or not all(map(LIMIT.match, odd))):
            dressed[column.name] = next(iter(units.values()))
    if not dressed:
        return []
    cell = next(iter(dressed.values()))
    found = amount(cell, decimal)
    assert found is not None
    return [
        f"In {some(list(dressed))}, a cell such as {cell!r} is read as {found.number:.15g} "
        "(see --decimal)."
    ]


def _blank_codes(
    numbers: Array, names: list[str], codes: MissingCodes, read: list[Column], in_words: set[str]
) -> str:
    """Make the codes gaps in place, and return a note that counts them.

    The columns that were ``read`` cell by cell have their gaps already. The 0 and 1 of those
    ``in_words`` were not typed, so they are no codes.
    """
    counts = Counter[str]()
    for column in read:
        counts[column.name] += sum(
            n for cell, n in column.counts.items() if codes.has(column.name, cell)
        )
    is_code = codes.among(numbers, names)
    is_code[:, [name in in_words for name in names]] = False
    numbers[is_code] = np.nan
    for name, n_codes in zip(names, is_code.sum(axis=0).tolist(), strict=True):
        counts[name] = counts[name] or n_codes
    if not counts.total():
        return "No cell holds a code of --missing."
    return f"{counts.total():,} cell(s) hold a code of --missing, in {some(list(+counts))}."
