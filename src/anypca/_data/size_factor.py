"""What accounts for the rows' different totals."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from anypca._data.table import Table
from anypca._saved import Saved
from anypca._types import Array
from anypca.families._base import LINK_BOUND


@dataclass(frozen=True)
class SizeFactor(Saved):
    kind: str | None  # "total", "fit" or None
    columns: Array  # 1 where it acts
    shares: Array  # of a row's total; all zero where the link is not a logarithm
    typical_log_total: float
    _saved = "kind", "columns", "shares", "typical_log_total"

    @classmethod
    def learn(
        cls, choice: Any, table: Table, weights: Array, means: Array, free: Array, has_offset: bool
    ) -> "SizeFactor":
        kind, chosen = _choose(choice, table, has_offset)
        columns = chosen * free
        logarithmic = table.per_column(lambda block: block.family._has_log_link())
        return cls.of_means(kind, columns, logarithmic * means)

    @classmethod
    def of_means(cls, kind: str | None, columns: Array, means: Array) -> "SizeFactor":
        """``means`` is 0 where the link is not a logarithm."""
        shares = columns * means
        if not shares.any():
            return cls(kind, columns, shares, 0.0)
        return cls(kind, columns, shares / shares.sum(), float(np.log(shares.sum())))

    def log_totals(self, table: Table) -> tuple[Array, Array]:
        """Each row's log total, scaled up for its gaps, and whether that total is above zero."""
        ones = np.ones(table.shape[0])
        if not self.shares.any():
            return 0 * ones, ones > 0
        totals = table.margins(lambda _, x: x, ones, self.columns)[0]
        seen = table.observed_in_rows(self.shares)
        logs = np.where(seen > 1e-12, -LINK_BOUND, self.typical_log_total)
        positive = totals > 0
        logs[positive] = np.log(totals[positive] / np.maximum(seen[positive], 1e-12))
        return logs, positive


def _choose(choice: Any, table: Table, has_offset: bool) -> tuple[str | None, Array]:
    multinomial = table.per_column(lambda block: block.family._given_total)
    if multinomial.any():
        return "fit", multinomial  # conditioning on the total absorbs any other size factor
    counts = table.per_column(lambda block: block.family._takes_size_factor)
    if choice == "auto":
        # An offset is the user's own size factor, and a mixed table's counts have no common total.
        choice = "fit" if counts.all() and not has_offset else None
    if choice is None:
        return None, 0 * counts
    if counts.any():
        return choice, counts
    family = table.blocks[0].family
    alone = len(table.blocks) == 1 and not family._takes_labels
    if alone and (choice == "fit" or family._has_log_link()):
        return choice, 1 + counts
    names = " and ".join(sorted({block.family.name for block in table.blocks}))
    raise ValueError(
        f"size_factor={choice!r} needs columns of counts, and these are {names}. "
        "Use size_factor=None, or pass an offset."
    )
