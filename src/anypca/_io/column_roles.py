"""Deciding which columns of a table are names, labels, text and data."""

import re
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import pandas as pd

from anypca._data.answers import codes_for_gaps, in_order, is_on_scale
from anypca._data.text.words import rough_word_count
from anypca._io.cell_values import (
    YES_NO,
    Column,
    as_cell,
    find_decimal_mark,
    is_dates,
    is_mostly_numbers,
    one_spelling,
    parse_column,
    present,
)
from anypca._io.column_names import (
    ID_NAMES,
    find_column,
    is_called_id,
    listed_columns,
    required_column,
)
from anypca._io.dataset import Dataset, Places, Typed, locating_errors, numbered
from anypca._io.options import ReadOptions
from anypca._io.transposed import turned
from anypca._notice import some

_TOTAL_NAMES = {"total", "totals", "grand total", "sum"}
_TEXT_NAMES = {"text", "body", "content", "document"}
_WORDS_IN_A_DOCUMENT = 5


def assign_roles(
    cells: pd.DataFrame,
    options: ReadOptions,
    *,
    decimal: str | None,
    notes: list[str],
    unit: str = "line",
) -> Dataset:
    """``cells`` is indexed by line number. A column holds stripped strings, or floats."""
    if cells.empty:
        raise ValueError("it has no rows of data.")
    if repeated := cells.columns[cells.columns.duplicated()].unique().tolist():
        raise ValueError(f"it has more than one column called {some(repeated)}. Rename them.")
    places, last_line = Places(cells.index.tolist(), None, unit), cells.index[-1]
    ends_in_totals = str(cells.iat[-1, 0]).casefold().rstrip(":") in _TOTAL_NAMES
    typed = Typed(cells, decimal or find_decimal_mark(cells)) if options.keeps_cells else None
    if options.transpose:
        cells, options, places = turned(cells, options, unit, notes)
    with locating_errors(places):
        dataset = _assign(cells, options, decimal, notes)
    if ends_in_totals and not dataset._is_text:
        raise ValueError(f"{unit} {last_line} looks like a row of totals. Remove or rename it.")
    return replace(dataset, _places=places, _typed=typed)


class Roles(NamedTuple):
    label: str | None
    text: str | None
    id: str | None
    rest: list[str]  # the columns that may hold data


def choose_roles(
    cells: pd.DataFrame, options: ReadOptions, notes: list[str], *, whole: bool
) -> Roles:
    """For files and streams alike. ``whole`` says that these are all the rows, not the first."""
    names = cells.columns.tolist()
    named = partial(required_column, names)
    label, text, id_column = map(named, (options.label, options.text, options.id))
    if text is None and options.model_text_column is not None:
        text = find_column(names, options.model_text_column)
    taken = {label, text, id_column, *map(named, options.ignore)}
    rest = [name for name in names if name not in taken]
    if text is None and options.wants_text is not False:
        text = _guess_text(cells, rest, required=bool(options.wants_text))
        rest = [name for name in rest if name != text]
    if id_column is None and options.model_id is not None and not options.transpose:
        id_column = find_column(rest, options.model_id)
    if id_column is None:
        needed = {name.casefold() for name in options.model_columns}
        spare = [name for name in rest if name.casefold() not in needed]
        if whole:
            id_column = next((one for one in spare if _is_id(cells[one], one == names[0])), None)
        else:  # the first rows cannot show which columns are unique, so only a plain name counts
            id_column = next((one for one in spare if one.casefold() in ID_NAMES), None)
            if id_column is None and text is None and names[0] in rest:
                id_column = None if holds_numbers(cells[names[0]]) else names[0]
        if id_column is not None:
            where = f"column {id_column!r}" if id_column else "the first column"
            notes.append(f"The rows' names are in {where} (--id overrides this).")
    return Roles(label, text, id_column, [name for name in rest if name != id_column])


def _assign(
    cells: pd.DataFrame, options: ReadOptions, decimal: str | None, notes: list[str]
) -> Dataset:
    label, text, id_column, rest = choose_roles(cells, options, notes, whole=True)
    row_names = numbered(len(cells)) if id_column is None else cells[id_column].tolist()
    labels = None if label is None else one_spelling(cells[label])
    kept = listed_columns(cells.columns.tolist(), options.keep)
    rest = [name for name in rest if name not in kept]
    beside = kept if text is None else [name for name in cells if name != text or name in kept]
    columns = {name: list(map(as_cell, cells[name].tolist())) for name in map(str, beside)}
    if text is not None:
        notes.append(
            f"The documents are in column {text!r}"
            + (f"; not fitted: {some(rest)}." if rest else ".")
        )
        return Dataset(cells[text].tolist(), row_names, None, labels, notes, text, _columns=columns)
    X = _parse(cells[rest], options, decimal, notes).set_axis(row_names)
    if "id" in (name.casefold() for name in X.columns) and not (
        options.model_columns or options.transpose
    ):
        notes.append("The column called id repeats, so it is fitted (--ignore leaves it out).")
    if len(codes := codes_for_gaps(X)):
        notes.append(
            f"Beyond the other columns' scale, {some(codes.index.tolist())} hold(s) values such "
            f"as {codes.iloc[0]:g}. They are taken as answers. If they stand for none, empty them."
        )
    if blank := X.index[X.isna().all(axis="columns")].tolist():
        notes.append(f"No values in the row(s) {some(blank)}: they are kept, and score 0.")
    return Dataset(X, row_names, X.columns.tolist(), labels, notes, _columns=columns)


def _parse(
    cells: pd.DataFrame, options: ReadOptions, decimal: str | None, notes: list[str]
) -> pd.DataFrame:
    decimal = decimal or find_decimal_mark(cells)
    if decimal == ",":
        notes.append("Numbers have decimal commas.")
    needed = {name.casefold() for name in options.model_columns}
    levels = {name.casefold(): own for name, own in options.model_levels.items()}
    parsed: dict[str, Column] = {}
    left_out: dict[str, list[object]] = {}
    for name, column in cells.items():
        key = str(name).casefold()
        if needed and key not in needed:
            left_out.setdefault("are not in the model", []).append(name)
        elif not needed and re.fullmatch(r"unnamed: 0(\.\d+)?", key):
            left_out.setdefault("are an old pandas index", []).append(name)
        elif column.dtype.kind == "f":
            parsed[str(name)] = column
        elif not needed and _holds_dates(column, values := present(column)):
            left_out.setdefault("hold dates", []).append(name)
        elif (
            not needed and len(values) > max(10, len(column) // 2) and not is_mostly_numbers(column)
        ):
            left_out.setdefault("have another label in almost every row", []).append(name)
        else:
            parsed[str(name)] = parse_column(column, decimal, levels.get(key))
    if not needed:
        parsed = _with_orders(parsed, options.order, notes)
    notes.extend(
        f"Left out the columns that {why}: {some(names)}." for why, names in left_out.items()
    )
    if not parsed and not needed:
        raise ValueError("no column holds data. If one holds documents, name it with --text.")
    return pd.DataFrame(parsed, index=cells.index)


def _with_orders(
    parsed: dict[str, Column], given: tuple[str, ...], notes: list[str]
) -> dict[str, Column]:
    """Answers on a scale become ordered categoricals, with any "Don't know" last."""
    scales, used = (
        [re.split(r"\s*<\s*" if " < " in one else r"\s*,\s*", one) for one in given],
        set(),
    )
    unanswered: list[str] = []
    strays: dict[str, list[str]] = {}
    for name, column in parsed.items():
        labels = column.dropna().unique().tolist() if column.dtype == object else []
        if order := in_order(labels, scales):
            used |= {place for place, scale in enumerate(scales) if is_on_scale(order, scale)}
            categories = [*order, *(label for label in labels if label not in order)]
            parsed[name] = column.astype(pd.CategoricalDtype(categories, ordered=True))
            unanswered += column[column.isin(categories[len(order) :])].tolist()
        elif labels and in_order((seen := column.value_counts()).index[seen > 1], scales):
            strays[name] = seen.index[seen == 1].tolist()
    if strays:
        notes.append(
            f"Rare labels, such as {some(next(iter(strays.values())))}, keep {some(list(strays))} "
            "from being ordered. Remove any second header row, and correct any typing mistake."
        )
    if unanswered:
        notes.append(
            f"{len(unanswered):,} answer(s) are off the scale, and count as gaps in an ordinal "
            f"column: {some(sorted(set(unanswered)))}."
        )
    if unused := [one for place, one in enumerate(given) if place not in used]:
        raise ValueError(f"no column has only the answers of --order {unused[0]!r}. List them all.")
    return parsed


def _holds_dates(column: Column, values: list[str]) -> bool:
    """Written out, or as a spreadsheet saves them, in days since 1900."""
    called_date = "date" in re.split(r"[\W_]+", str(column.name).casefold())
    day_numbers = (re.fullmatch(r"[1-6]\d{4}([.,]\d+)?", cell) for cell in values)
    return is_dates(values) or (called_date and all(day_numbers))


def holds_numbers(column: Column) -> bool:
    """Yes and no count as numbers, and dates do not."""
    if not (values := present(column)):
        return not str(column.name).startswith("column_")  # a separator at the end of each line
    yes_no = {value.lower() for value in values} <= YES_NO.keys()
    return yes_no or (is_mostly_numbers(column) and not _holds_dates(column, values))


def _guess_text(cells: pd.DataFrame, names: list[str], *, required: bool) -> str | None:
    """A column of documents has many words in a cell, and few cells alike."""
    sample, candidates = cells.iloc[:500], {}
    for name in names:
        if sample[name].dtype.kind == "f":
            continue
        values = [cell for cell in sample[name].tolist() if cell]
        words = sum(rough_word_count(cell) for cell in values) / max(1, len(values))
        called_text = name.casefold() in _TEXT_NAMES and not is_mostly_numbers(sample[name])
        if called_text or (words >= _WORDS_IN_A_DOCUMENT and 2 * len(set(values)) > len(values)):
            candidates[name] = called_text, words
    best = max(candidates, key=lambda name: candidates[name], default=None)
    if best is None:
        if required and len(names) != 1:
            raise ValueError(
                "the model takes text, and no column looks like it. Name one with --text."
            )
        return names[0] if required else None
    # A table of measurements with a column of remarks is still a table.
    n_numeric = sum(is_mostly_numbers(sample[name]) for name in names)
    called_text, words = candidates[best]
    return best if required or called_text or words > 2 * n_numeric else None


def _is_id(column: Column, is_first: bool) -> bool:
    name = str(column.name).casefold()
    if not name:
        return True
    if is_called_id(str(column.name), is_first) and column.dtype.kind != "f":
        # "id" and "name" may as well be words that were counted.
        return column.is_unique
    if not is_first:
        return False
    mostly_distinct = column.nunique() > max(2, 0.9 * len(column))
    return mostly_distinct and (is_dates(present(column)) or not is_mostly_numbers(column))
