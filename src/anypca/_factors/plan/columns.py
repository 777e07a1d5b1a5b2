"""What "auto" means for the size factor and the Gaussian noise."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from anypca._data.family_parameters import settle
from anypca._data.table import Table
from anypca._factors.plan.settings import Settings
from anypca._types import Array
from anypca.families import Family, Gaussian

# A free size needs counts to fix it, or it would fill a row of zeros with zeros alone.
_MIN_TOTAL_BESIDE_GAPS = 10
_ROWS_FOR_A_MEDIAN = 20_000


def choose_size_factor(
    table: Table, settings: Settings, constant: Array, *, has_offset: bool
) -> str | None:
    if settings.size_factor != "auto":
        return settings.size_factor
    # An offset is the user's own size factor, and a mixed table's counts have no common total.
    varying = [block for block in table.blocks if not constant[block.columns].all()] or table.blocks
    if has_offset or not all(block.family._takes_size_factor for block in varying):
        return None
    if settings.learns_prior and table.observed().mean() < 0.99 * (n_rows := table.shape[0]):
        totals = table.take_rows(slice(0, n_rows, 1 + n_rows // _ROWS_FOR_A_MEDIAN)).row_totals()
        return None if np.median(totals) < _MIN_TOTAL_BESIDE_GAPS else "fit"
    return "fit"


def noisy_blocks(table: Table, choice: Any, kind: type[Family] = Gaussian) -> list[int]:
    """Returns the blocks of this kind whose parameters the ``family`` argument does not give."""
    given = choice.values() if isinstance(choice, Mapping) else [choice]
    return [
        place
        for place, family in enumerate(table.families)
        if type(family) is kind
        and not any(isinstance(named, Family) and named == family for named in given)
    ]


def with_first_noise(table: Table, blocks: list[int], weights: Array) -> list[Family]:
    """Starts a noise that is to be learnt at the data's variance, which is then their unit."""
    families = table.families
    for place in blocks:
        if families[place] == Gaussian():
            each: Any = settle(Gaussian("per_column"), table.blocks[place].cells, weights)
            varying = each.variance[each.variance != 1]  # which a constant column is given
            families[place] = Gaussian(float(varying.mean()) if len(varying) else 1.0)
    return families
