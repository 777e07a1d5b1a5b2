"""Columns that hold one mark or a blank, as a form's tick boxes do."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from anypca._data.answers import plain_label
from anypca._io.cell_values import YES_NO
from anypca._io.grid import Grid
from anypca._io.roles.number_reader import MissingCodes, Words
from anypca._notice import some

_SAMPLED_ROWS = 1000


def tick_boxes(
    grid: Grid, names: list[str], codes: MissingCodes, notes: list[str]
) -> Mapping[str, Words]:
    """Return what the mark and the blank count as, in each column that is a tick box.

    None has a mark that most columns have beside a no: in a table of votes, a blank beside nothing
    but ayes is still an absence.
    """
    is_answer = ~codes.among(grid.numbers, grid.names) if codes else True
    highest = np.fmax.reduce(grid.numbers, where=is_answer, initial=np.nan)
    lowest = np.fmin.reduce(grid.numbers, where=is_answer, initial=np.nan)
    has_gap = np.isnan(grid.numbers[:_SAMPLED_ROWS]).any(axis=0)
    of_ones = {grid.names[k] for k in np.flatnonzero((highest == 1) & (lowest == 1) & has_gap)}
    marks, beside_a_no = {}, Counter({"1": int(np.sum((highest == 1) & (lowest == 0)))})
    suspects = [name for name in names if name in grid.wordy or name in of_ones]
    for name, column in grid.columns(suspects).items():
        answers = set(map(plain_label, codes.answers(column)[:20]))
        n_blanks = column.counts.get("", 0) - len(grid.declared_gaps.get(name, ()))
        if len(answers) == 1 and n_blanks > 0:
            marks[name] = answers.pop()
        elif len(answers) <= 3:
            beside_a_no.update(answers)
    ticked = Counter(marks.values())
    beside_a_no["1"] += 2 * (ticked["1"] == 1)  # a lone column of ones is a constant with a gap
    values = {
        mark: {mark: float(YES_NO.get(mark, 1)), "": 1.0 - YES_NO.get(mark, 1)}
        for mark in ticked
        if ticked[mark] >= beside_a_no[mark]
    }
    if found := {name: values[mark] for name, mark in marks.items() if mark in values}:
        notes.append(
            f"In {some(list(found))}, a cell is one mark or a blank, and counts as 1 or 0 "
            "(--use keeps the blanks as gaps)."
        )
    return found
