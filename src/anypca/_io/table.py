"""From a table's cells to a dataset. Every format and every command goes through here."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pyarrow import compute
from scipy import sparse

from anypca._io.column_names import listed_columns, required_column
from anypca._io.dataset import Dataset, Places, Typed, locating_errors, numbered
from anypca._io.grid import GAP, Dialect, Grid, grid_of_rows, packed
from anypca._io.layout.footer import first_word, footer_note, is_footer
from anypca._io.layout.header import Header, NumberedRow
from anypca._io.layout.long import LongTable
from anypca._io.layout.long_keys import long_columns
from anypca._io.layout.transposed import has_features_in_rows, turned
from anypca._io.limits import check_table_size
from anypca._io.options import ReadOptions
from anypca._io.roles.column_roles import choose_roles
from anypca._io.roles.column_values import parse_columns, row_labels
from anypca._io.roles.doubts import doubts_about
from anypca._io.roles.gap_words import labels_spelt_like_gaps
from anypca._io.roles.number_reader import MissingCodes
from anypca._notice import some
from anypca._types import Array

_LEAST_SPARSE_CELLS = 1_000_000
Block = tuple[Array, Any]  # some rows' lines, and the rows as an Arrow array of lists


def as_block(rows: list[NumberedRow]) -> Block:
    return np.array([line for line, _ in rows], int), packed([fields for _, fields in rows])


def table_of_rows(
    header: Header,
    blocks: Iterable[Block],
    options: ReadOptions,
    notes: list[str],
    separator: str | None,
) -> Dataset:
    """Return the rows as a dataset. Those of a workbook have no ``separator``."""
    names, held, n_rows, unit = header.names, [], 0, "line" if separator else "row"
    for block in blocks:
        n_rows += len(block[0])
        check_table_size(n_rows * len(names))
        held += [block] if len(block[0]) else []
    if len(names) > 1:
        notes += [footer_note(*record, unit) for record in _cut_footers(held)]
    for block in held:
        _check_rows(block, names, unit)
    lines = np.concatenate(
        [np.zeros(0, int), *(block_lines for block_lines, _ in held)], dtype=np.int32
    )
    fields = {name: place for place, name in enumerate(name_the_unnamed(names))}
    dialect = Dialect(unit, separator != ",", header.n_rows, separator, fields)
    grid = grid_of_rows(name_the_unnamed(names), lines, [rows for _, rows in held], dialect)
    del held
    # Empty columns without names come from a margin, or a separator at the end of each line.
    if "" in names[1:] or (not names[0] and (grid.kinds[:, 0] == GAP).all()):
        check_names(grid.names)
        used = (grid.kinds != GAP).any(axis=0) | (np.array(names, object) != "")
        grid = grid.take(np.arange(len(grid)), np.array(grid.names, object)[used].tolist())
    return table_dataset(grid, options, notes)


def name_the_unnamed(names: list[str]) -> list[str]:
    """Number the columns without names, but for the first, whose lack of one marks row names."""
    return [name or (f"column_{place + 1}" if place else "") for place, name in enumerate(names)]


def _cut_footers(blocks: list[Block]) -> list[tuple[int, list[str]]]:
    """Remove and return the last rows that are footers. A word in other rows too is a label."""
    cut: list[tuple[int, list[str]]] = []
    while blocks and is_footer(row := blocks[-1][1][-1].as_py()):
        alike = (compute.equal(rows.flatten(), first_word(row)) for _, rows in blocks)
        if sum(matches.true_count for matches in alike) > 1:
            break
        lines, rows = blocks.pop()
        cut.insert(0, (int(lines[-1]), row))
        blocks += [(lines[:-1], rows[:-1])] if len(lines) > 1 else []
    return cut


def row_fault(fields: list[str], names: list[str]) -> str | None:
    """Return what keeps a row out of its table, as the end of "line 5 ...", or None."""
    n_fields, width = len(fields), len(names)
    if not fields:
        return "has a misplaced or unclosed quote (or see --separator)"
    if n_fields >= width and not any(fields[width:]):
        return "repeats the header. Remove it" if fields[:width] == names else None
    cause = f"column {width + 1} has no name"
    if n_fields < width:
        cause = f"column {names[n_fields]!r} is the first without one"
    return f"has {n_fields} field(s), but the header has {width}: {cause}"


def _check_rows(block: Block, names: list[str], unit: str) -> None:
    """Raise at the first `row_fault`. To look at each row in Python would be slow."""
    (lines, rows), width = block, len(names)
    lengths = compute.list_value_length(rows).to_numpy()
    is_suspect = lengths < width
    if (lengths > width).any():
        beyond = compute.binary_join(compute.list_slice(rows, width), "")
        is_suspect |= compute.binary_length(beyond).to_numpy() > 0
    if not is_suspect.any():
        ends_alike = compute.equal(compute.list_element(rows, width - 1), names[-1])
        begins_alike = compute.equal(compute.list_element(rows, 0), names[0])
        is_suspect = np.asarray(compute.and_(begins_alike, ends_alike))
    for place in np.flatnonzero(is_suspect):
        if fault := row_fault(rows[place].as_py(), names):
            raise ValueError(f"{unit} {lines[place]} {fault}.")


def check_names(names: list[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"it has more than one column called {some(repeated)}. Rename them.")


def table_dataset(grid: Grid, options: ReadOptions, notes: list[str]) -> Dataset:
    if not len(grid) or not grid.names:
        raise ValueError("it has no rows of data.")
    check_names(grid.names)
    if long := long_columns(grid, options, notes):
        return _long_dataset(LongTable.of(grid, long, options, notes), options, notes)
    if options.absent and not options.fitted:
        raise ValueError("--absent is for a table with one line for each cell: give --long.")
    in_file, places, row_names = grid, Places(grid.lines, grid.dialect.unit), None
    header_rows = grid.dialect.header_rows
    reading: dict[str, Any] = {"header_rows": header_rows} if header_rows > 1 else {}
    if has_features_in_rows(grid, options, notes):
        reading |= {"transposed": True} | ({"id": options.id} if options.id else {})
        grid, options, places = turned(grid, options, notes)
        row_names = list(places.rows)
    dataset = _wide_dataset(grid, places, row_names, options, notes)
    dataset._reading = reading | dataset._reading
    dataset._typed = dataset._typed and replace(dataset._typed, in_file=in_file)
    return dataset


def _long_dataset(table: LongTable, options: ReadOptions, notes: list[str]) -> Dataset:
    absent, beside = table.absent(options, notes), table.beside(options, notes)
    grid, value = table.grid, table.names[-1]
    # These options may name the file's columns, or those that its lines make.
    ignored, used = (
        tuple(
            name
            for name in listed_columns([*grid.names, *table.column_names], given)
            if name not in grid.places
        )
        for given in (options.ignore, options.use)
    )
    missing = tuple(codes.removeprefix(f"{value}=") for codes in options.missing)
    fitted = options.fitted and replace(options.fitted, batch=None)
    inner = replace(options, label=None, id=None, keep=(), fitted=fitted, absent=absent)
    inner = replace(inner, ignore=ignored, use=used, missing=missing)
    is_sparse = absent == "zero" and np.prod(table.shape) > max(_LEAST_SPARSE_CELLS, 4 * len(grid))
    if is_sparse and not (value in grid.wordy or "=" in "".join(missing) or options.keeps_cells):
        codes = MissingCodes(inner.all_missing, grid.names, strict=False)
        with locating_errors(Places(grid.lines, grid.dialect.unit)):
            values = parse_columns(grid, [value], replace(inner, use=()), codes, {}, notes).table[
                value
            ]
        X = sparse.csr_array((values, (table.rows, table.columns)), table.shape)
        names = pd.Index(table.column_names)
        X = X[:, ~names.isin(ignored)] if ignored else X
        dataset = Dataset(X, table.row_names, names.drop(list(ignored)).tolist(), notes=notes)
        dataset._reading = {"missing": list(inner.all_missing)} if codes else {}
    else:
        wide = table.spread(absent)
        places = Places(wide.lines, grid.dialect.unit, line_of=table.line_of)
        dataset = _wide_dataset(wide, places, table.row_names, inner, notes)
        if absent == "zero" and value in grid.wordy and dataset.feature_names:
            dataset.X = table.with_zeros(dataset.X, fitted.levels if fitted else {})
    if (label := required_column(beside.names, options.label)) is not None:
        dataset.labels = beside.column(label).as_labels()
    dataset._columns = {name: beside.cells(name) for name in options.beside(beside.names)}
    dataset._reading |= {"long": table.names, "absent": absent}
    return dataset


def _wide_dataset(
    grid: Grid, places: Places, row_names: list[str] | None, options: ReadOptions, notes: list[str]
) -> Dataset:
    reading: dict[str, Any] = {}
    roles = choose_roles(grid, options, notes, turned=bool(row_names))
    if roles.id is not None:
        row_names, reading["id"] = grid.cells(roles.id), roles.id
    dataset = Dataset([], row_names or numbered(len(grid)), notes=notes, _reading=reading)
    dataset._places, dataset._roles = places, roles.described(grid.names)
    codes = MissingCodes(options.all_missing, grid.names, strict=options.fitted is None)
    # A model has decided already which of its columns' words are labels.
    read = {roles.label, *(() if options.model_columns else roles.data)}
    in_order = [name for name in grid.names if name in read]
    named = labels_spelt_like_gaps(grid, in_order, options, codes, notes)
    if roles.label is not None:
        dataset.labels = row_labels(grid.column(roles.label), named.get(roles.label, ()), codes)
    beside = options.beside(grid.names)
    if roles.text is not None:
        dataset.X, dataset._text_column = grid.cells(roles.text), roles.text
        others = [name for name in grid.names if name != roles.text and name not in grid.lists]
        dataset._columns = {name: grid.cells(name) for name in dict.fromkeys(others + beside)}
        return dataset
    dataset._columns = {name: grid.cells(name) for name in beside}
    with locating_errors(places):
        values = parse_columns(grid, roles.data, options, codes, named, notes)
    dataset.X, dataset.feature_names = values.table, roles.data
    reading |= {"missing": list(options.all_missing)} if codes else {}
    reading |= {"words": values.words} if values.words else {}
    reading |= {"decimal": values.decimal} if values.shows_decimal else {}
    dataset._doubts = doubts_about(dataset.X, dataset.row_names, options, notes)
    dataset.X.index = pd.Index(np.array(dataset.row_names, object), copy=False)
    if options.keeps_cells:
        dataset._typed = Typed(grid, grid, values.decimal)
    return dataset
