"""Warnings of values at which a link model cannot be trusted."""

from typing import Any

import numpy as np

from anypca._data.design import Design
from anypca._data.table import Block, Table
from anypca._notice import notify, some
from anypca._types import Array


def notice_tiny_values(table: Table) -> None:
    def is_tiny(block: Block) -> bool:
        cells, limit = block.cells, 1e-5 * np.min(block.family._link_unit())
        return not cells.first_where(lambda x, _: np.abs(x) > limit) and cells.largest() > 0

    if any(block.family._quadratic and is_tiny(block) for block in table.blocks):
        notify(
            "The gaussian columns are under 1e-5 of the noise's standard deviation, too "
            "small to fit accurately. Rescale them, or use Gaussian('per_column')."
        )


def notice_wild_means(means: Array, table: Table, design: Design, names: list[Any]) -> None:
    """An exponential magnifies the error in a score that the observed cells barely fix."""
    highest = means.max(axis=0)
    for block in table.blocks:
        usual = max(block.cells.largest(), design.column_means[block.columns].max(), 1)
        wild = block.columns[highest[block.columns] > 100 * usual]
        if len(wild) and block.family._has_log_link() and not block.family._shift_groups():
            notify(
                f"Some fitted means of {some([names[place] for place in wild])} are over 100 "
                "times the largest value. Do not trust them: use family='negative_binomial' "
                "for these columns, fewer components or a larger alpha."
            )
