"""Deciding which columns of a table are names, labels, documents and data."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from anypca._data.answers import in_order
from anypca._data.dates import is_date
from anypca._data.text.words import rough_word_count
from anypca._io.cell_values import YES_NO
from anypca._io.column_names import (
    TEXT_NAMES,
    find_column,
    is_called_id,
    is_called_serial,
    listed_columns,
    required_column,
)
from anypca._io.grid import Grid
from anypca._io.options import ReadOptions
from anypca._io.roles.left_out import bookkeeping, is_mothur, is_serial_number, reasons_to_leave_out
from anypca._notice import some

_WORDS_IN_A_DOCUMENT = 5
_SAMPLED_ROWS = 500
_LEAST_NAMED_ROWS = 10
# Reviews often come with up to six ratings or flags, so a form must have more, or blank answers.
_LEAST_ITEMS, _LEAST_ITEMS_BESIDE_BLANKS, _USUAL_SHARE_OF_BLANKS = 7, 4, 0.2


@dataclass(frozen=True)
class Roles:
    label: str | None
    text: str | None
    id: str | None
    data: list[str]
    left_out: dict[str, str] = field(default_factory=dict)  # each column's reason

    def described(self, names: list[str]) -> dict[str, str]:
        """Each column's role, in the table's order."""
        roles = dict.fromkeys(names, "not fitted") | dict.fromkeys(self.data, "data")
        roles |= {name: f"left out: {why}" for name, why in self.left_out.items()}
        for name, role in (
            (self.label, "labels"),
            (self.text, "documents"),
            (self.id, "row names"),
        ):
            roles |= {} if name is None else {name: role}
        return roles


def choose_roles(grid: Grid, options: ReadOptions, notes: list[str], *, turned: bool) -> Roles:
    """Return the roles. A ``turned`` table has row names."""
    names, fitted, needed = grid.names, options.fitted, options.model_columns
    label, text, id_column = map(
        partial(required_column, names), (options.label, options.text, options.id)
    )
    if text is None and fitted and fitted.text is not None:
        text = find_column(names, fitted.text)
    if id_column is None and fitted and fitted.id is not None and not turned:
        id_column = find_column(names, fitted.id)
    if id_column is None and grid.index != label:
        id_column = grid.index
    left_out = dict.fromkeys(listed_columns(names, options.ignore), "--ignore")
    taken = {label, text, id_column, *left_out}
    kept, used = set(options.beside(names)), set(listed_columns(names, options.use))
    used |= {name for name in names if name.casefold() in needed} if needed else set()
    spare = [name for name in names if name not in taken and name not in used]

    is_form = grid.dialect.header_rows > 2  # as Qualtrics writes them
    guessed = {} if turned or needed else bookkeeping(spare, is_form)
    spare = [name for name in spare if name not in guessed] if guessed else spare
    remarks = None
    if text is None and options.wants_text is not False and not options.use:
        text, remarks = _guess_text(grid, spare, options)
    if id_column is None and not turned:
        id_column = next((name for name in spare if name != text and _is_id(grid, name)), None)
        if id_column is not None:
            where = f"column {id_column!r}" if id_column else "the first column"
            notes.append(f"The rows' names are in {where} (--id or --use overrides this).")
    taken |= {text, id_column, *kept}
    rest = [name for name in names if name not in taken]
    if text is not None:
        shown = list(dict.fromkeys(grid.lists.get(name, name) for name in rest))
        others = f"; not fitted: {some(shown)}" if shown else ""
        notes.append(f"The documents are in column {text!r}{others}.")
        return Roles(label, text, id_column, [], left_out)

    spare = [name for name in spare if name not in taken]
    if needed:
        guessed = dict.fromkeys(spare, "not in the model")
    else:
        guessed |= {} if remarks is None or remarks in taken else {remarks: "free text"}
        guessed = reasons_to_leave_out(grid, spare, turned) | guessed
    guessed = {name: guessed[name] for name in rest if name in guessed}
    for why in dict.fromkeys(guessed.values()):
        alike = [name for name in guessed if guessed[name] == why]
        override = "--text fits its words" if why == "free text" else "--use overrides this"
        notes.append(f"Left out {some(alike)}: {why}{'' if needed else f' ({override})'}.")
    data = [name for name in rest if name not in guessed]
    if not data and not needed:
        raise ValueError("no column holds data. If one holds documents, name it with --text.")
    return Roles(label, None, id_column, data, left_out | guessed)


def _guess_text(
    grid: Grid, names: list[str], options: ReadOptions
) -> tuple[str | None, str | None]:
    """The column of documents, or else one of remarks beside a table's data."""
    candidates, n_numeric = {}, len({grid.lists.get(name, name) for name in names})
    for name in filter(grid.wordy.__contains__, names):
        column = grid.column(name, _SAMPLED_ROWS)
        if column.is_mostly_numbers:
            continue
        n_numeric -= 1
        if all(map(is_date, column.present)):
            continue
        counts = {cell: count for cell, count in column.counts.items() if cell}
        n_filled = max(1, sum(counts.values()))
        words = sum(rough_word_count(cell) * count for cell, count in counts.items()) / n_filled
        are_distinct = 2 * len(counts) > n_filled
        # A column called "body" may as well hold the shapes of cars.
        is_called_so = name.casefold() in TEXT_NAMES and (
            are_distinct or words >= 3 or len(names) <= 2
        )
        if is_called_so or (words >= _WORDS_IN_A_DOCUMENT and are_distinct):
            candidates[name] = is_called_so, words, 1 - n_filled / len(column)
    if (best := max(candidates, key=candidates.__getitem__, default=None)) is None:
        if options.wants_text and len(names) != 1:
            raise ValueError(
                "the model takes text, and no column looks like it. Name one with --text."
            )
        return names[0] if options.wants_text else None, None
    is_called_so, words, blank = candidates[best]
    if options.wants_text or options.prefers_text:
        return best, None
    if not is_called_so and words <= 2 * n_numeric:
        return None, best
    if blank >= _USUAL_SHARE_OF_BLANKS:
        is_form = max(n_numeric, _n_items(grid, names)) >= _LEAST_ITEMS_BESIDE_BLANKS
    else:
        is_form = not is_called_so and _n_items(grid, names) >= _LEAST_ITEMS
    return (None, best) if is_form else (best, None)


def _n_items(grid: Grid, names: list[str]) -> int:
    """The columns of ratings, yes/no answers and ticks."""

    def is_item(name: str) -> bool:
        if name not in grid.wordy:
            values = np.unique(grid.numbers_in(name)[:_SAMPLED_ROWS])
            values = values[(values >= -5) & (values < 77)]  # without codes for gaps
            return len(values) > 1 and values[-1] <= 10 and not (values % 1).any()
        column = grid.column(name, _SAMPLED_ROWS)
        labels = {cell.lower() for cell in column.present}
        is_ticked = len(labels) == 1 and "" in column.counts
        return (
            is_ticked or labels <= YES_NO.keys() or bool(grid.labels.get(name) or in_order(labels))
        )

    return sum(is_item(name) for name in names if name not in grid.lists)


def _is_id(grid: Grid, name: str) -> bool:
    is_first = name == grid.names[0]
    if not name or is_serial_number(grid, name) or (name == "Group" and is_mothur(grid.names)):
        return True
    is_called_so = is_called_id(name, is_first or name.casefold() == "responseid")
    is_called_so |= is_first and is_called_serial(name) and len(grid) >= _LEAST_NAMED_ROWS
    if not is_called_so and not (is_first and name in grid.wordy and not grid.labels.get(name)):
        return False
    share = grid.distinct_share(name)
    if is_called_so:  # "id" and "name" may as well be words that were counted
        is_of_groups = name.casefold() == "id" and name not in grid.wordy and len(grid.names) < 200
        return share == 1 or (is_of_groups and float(np.mean(grid.numbers_in(name) > 0)) > 0.6)
    column = grid.column(name, 2 * _SAMPLED_ROWS)
    are_dates = column.present and all(map(is_date, column.present))
    return share > max(2 / len(grid), 0.9) and bool(are_dates or not column.is_mostly_numbers)
