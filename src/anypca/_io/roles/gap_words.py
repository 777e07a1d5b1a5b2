"""Telling a label such as "NA", for North America, from a gap."""

from anypca._data.answers import in_order
from anypca._io.cell_values import YES_NO, is_missing
from anypca._io.column import Column
from anypca._io.column_names import listed_columns
from anypca._io.grid import Grid
from anypca._io.options import ReadOptions
from anypca._io.roles.number_reader import MissingCodes
from anypca._notice import some

_ALSO_NAMES = {"na", "nan", "null"}


def labels_spelt_like_gaps(
    grid: Grid, names: list[str], options: ReadOptions, codes: MissingCodes, notes: list[str]
) -> dict[str, list[str]]:
    """Return, by column, the spellings of a gap that are labels there.

    A program writes all its gaps one way. So such a word is a label if the table spells its gaps
    otherwise, and the word stands in no column where it can only be a gap.
    """
    doubtful = {}
    untyped = [name for name in names if name in grid.wordy and name not in grid.labels]
    for name, column in grid.columns(untyped).items():
        words = [cell for cell in column.distinct if cell.lower() in _ALSO_NAMES]
        words = [word for word in words if not codes.has(name, word)]
        if words and _holds_names(column, codes):
            doubtful[name] = words
    if not doubtful:
        return {}
    sure_gaps = grid.gap_spellings([name for name in names if name not in doubtful])
    other_gaps = {
        cell
        for name, words in doubtful.items()
        for cell in grid.column(name).distinct
        if is_missing(cell) and cell not in words
    }
    # Where gaps are to be overwritten, a word that only one column has is no proof of one.
    spares_doubts = options.keeps_cells and len(doubtful) == 1
    used = listed_columns(grid.names, options.use)
    labels, gaps = dict[str, list[str]](), dict[str, list[str]]()
    for name, words in doubtful.items():
        for word in words:
            # No program writes a gap as "Na" or "Null".
            is_label = any([grid.has_null, sure_gaps, other_gaps, spares_doubts, word.istitle()])
            if name in used or (is_label and word not in sure_gaps):
                labels.setdefault(name, []).append(word)
            elif options.keeps_cells or word not in sure_gaps or "" in {*sure_gaps, *other_gaps}:
                gaps.setdefault(name, []).append(word)
    for found, reading in (
        (labels, "a label (--missing makes it a gap)"),
        (gaps, "a gap (--use keeps it as a label)"),
    ):
        if found:
            words = sorted(set().union(*found.values()))
            notes.append(f"In {some(list(found))}, {some(words)} is read as {reading}.")
    return labels


def _holds_names(column: Column, codes: MissingCodes) -> bool:
    """Tell whether its answers are labels of no scale. Beside "Agree" or "no", "NA" is a gap."""
    answers = codes.answers(column)
    is_yes_no = {cell.lower() for cell in answers} <= YES_NO.keys()
    return not (column.is_mostly_numbers or is_yes_no or in_order(answers))
