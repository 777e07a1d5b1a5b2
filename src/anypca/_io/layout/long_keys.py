"""Telling that a table has one line for each cell, and which columns are its keys."""

import math
import re

import numpy as np
import pandas as pd

from anypca._data.dates import is_date
from anypca._io.column_names import find_column, is_called_id, is_called_serial, listed_columns
from anypca._io.grid import Grid
from anypca._io.options import ReadOptions
from anypca._io.roles.left_out import is_serial_number, reasons_to_leave_out
from anypca._types import Array

_OF_COLUMNS = re.compile(
    r"(?i)(variable|key|measure|question|item|species|taxon|gene|term|word|feature|indicator)"
    r"([ _.]?(id|name|code))?"
)
_MOST_COLUMNS, _MOST_OTHER_COLUMNS, _MOST_LINES_OF_NUMBERS = 12, 4, 20_000


def long_columns(grid: Grid, options: ReadOptions, notes: list[str]) -> list[str]:
    """Returns those of the rows' names, the columns' names and the values, or none."""
    if options.long:
        if len(names := listed_columns(grid.names, options.long)) < 3 or options.transpose:
            raise ValueError(
                "--long takes three columns, as site,species,count, and no --transpose."
            )
        return names
    fitted = [find_column(grid.names, name) for name in getattr(options.fitted, "long", ())]
    if fitted and None not in fitted:
        return list(map(str, fitted))
    used = {*",".join(options.use).casefold().split(","), *options.model_columns} - {""}
    if used & set(map(str.casefold, grid.names)) or options.transpose is not None:
        return []
    if options.text or options.wants_text or options.prefers_text:
        return []
    codes = _varying_columns(grid, options)
    for value in sorted(codes, key=lambda name: (_is_like_a_key(grid, name), -grid.places[name])):
        keys = sorted(
            codes.keys() - {value}, key=lambda name: (_side(grid, name, options), grid.places[name])
        )
        are_keys = all(_repeats(grid, name, codes[name]) for name in keys)
        if not are_keys or (value in grid.wordy and 2 * codes[value].max() >= len(grid)):
            continue
        sizes = [int(codes[name].max()) + 1 for name in keys]
        if math.prod(sizes) >= 2**63:
            continue
        cells = np.ravel_multi_index([codes[name] for name in keys], sizes)
        n_repeats = np.count_nonzero(np.diff(np.sort(cells)) == 0)
        if 10 * n_repeats > len(grid):
            continue
        # Two labels that have nothing to do with each other also meet twice only by chance.
        by_chance = len(grid) + math.prod(sizes) * np.expm1(-len(grid) / math.prod(sizes))
        is_sure = by_chance > 3 + 5 * n_repeats or any(map(_OF_COLUMNS.fullmatch, keys))
        # Numbers that repeat may as well be measurements, as in a designed experiment.
        is_sure = is_sure and all(_is_like_a_key(grid, name) for name in keys)
        if is_sure and len(grid.names) <= len(codes) + _MOST_OTHER_COLUMNS:
            return [*keys, value]
        if by_chance > 3 * n_repeats:
            listed = ",".join([*keys, value])
            notes.append(f"Warning: if each line holds one cell of a table, pass --long {listed}.")
        break
    return []


def _is_called_key(name: str) -> bool:
    return bool(is_called_serial(name) or is_called_id(name, True) or _OF_COLUMNS.fullmatch(name))


def _is_like_a_key(grid: Grid, name: str) -> bool:
    return name in grid.wordy or _is_called_key(name)


def _side(grid: Grid, name: str, options: ReadOptions) -> int:
    """Returns -1 for a key that would name rows, and 1 for one that would name columns."""
    if _OF_COLUMNS.fullmatch(name) and name != options.id:
        return 1
    return -(
        name == options.id or is_called_serial(name) or is_date(grid.column(name, 1).distinct[0])
    )


def _varying_columns(grid: Grid, options: ReadOptions) -> dict[str, Array]:
    """Returns the codes of those that could be the keys and the value, if there are so few."""
    if len(grid.names) > _MOST_COLUMNS or len(grid) < 8:
        return {}
    named = filter(None, ",".join([*options.ignore, options.label or ""]).split(","))
    aside = {"", *options.beside(grid.names), *(find_column(grid.names, name) for name in named)}
    names = [name for name in grid.names if name not in aside and not is_serial_number(grid, name)]
    # Such as the time of each rating.
    no_data = reasons_to_leave_out(
        grid, [name for name in names if not _is_called_key(name)], False
    )
    if len(grid) > _MOST_LINES_OF_NUMBERS and (
        sum(_is_like_a_key(grid, name) for name in names) < 2
        or len(names) > 3 + _MOST_OTHER_COLUMNS
        or "free text" in no_data.values()
    ):
        return {}  # to code all its columns would take too long
    codes = {
        name: grid.column(name).codes.astype(np.int32)
        if name in grid.wordy
        else pd.factorize(grid.numbers_in(name), use_na_sentinel=False)[0]
        for name in names
    }
    # A site's habitat, or a species' second name, only describes a key.
    for key in sorted(names, key=lambda name: -codes[name].max()):
        if key in codes and _repeats(grid, key, codes[key]):
            codes = {
                name: own
                for name, own in codes.items()
                if name == key or not (own.any() and follows(own, codes[key]))
            }
    if len(codes) > 3:
        codes = {name: own for name, own in codes.items() if own.any() and name not in no_data}
    return codes if 3 <= len(codes) <= (5 if any(map(_OF_COLUMNS.fullmatch, codes)) else 3) else {}


def _repeats(grid: Grid, name: str, codes: Array) -> bool:
    """Returns whether it holds words or whole numbers, each of which comes twice on average."""
    if not 2 <= codes.max() + 1 <= len(codes) / 2:
        return False
    return (
        name in grid.wordy
        or not (np.nan_to_num(grid.numbers_in(name), posinf=0, neginf=0) % 1).any()
    )


def follows(codes: Array, key: Array) -> bool:
    """Returns whether lines with the same key have the same code."""
    last = np.empty(int(key.max()) + 1, codes.dtype)
    last[key] = codes
    return bool((last[key] == codes).all())
