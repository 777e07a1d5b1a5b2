"""What is usual among the fitted rows, so that any row can be judged on its own."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from anypca._data.cells import sparse_matrix
from anypca._data.ranges import Ranges
from anypca._data.sample import copied_rows
from anypca._data.table import Table
from anypca._factors.fitted_link import FittedLink
from anypca._factors.plan.sizes import MAX_COVARIANCE_COLUMNS
from anypca._factors.unusual.cells import DenseCheck, SparseCheck, fence
from anypca._numerics.gaussian.covariance import Normal
from anypca._saved import Saved
from anypca._types import Array

_MOST_STORED_SHARE = 0.25  # of a table that is judged by its stored cells
_SAMPLED_CELLS, _SAMPLED_ROWS = 10**7, (200, 2000)
LEAST_ROWS = 5  # that show what is usual


def sample_table(table: Table, weights: Array | None = None) -> tuple[Table, Array]:
    """Returns some rows to learn from, and their places."""
    places = table.spread_rows(np.clip(_SAMPLED_CELLS // table.shape[1], *_SAMPLED_ROWS), weights)
    return copied_rows(table, places), places


def shown(judged: pd.DataFrame, names: list[Any]) -> pd.DataFrame:
    """Returns the public columns. A row without any cell has no ``feature``."""
    table = judged[["misfit", "distance"]].assign(unusual=judged["excess"] > 1)
    return table.assign(feature=pd.Series([*names, None], dtype=object).to_numpy()[judged.feature])


@dataclass(frozen=True)
class Reference(Saved):
    cells: DenseCheck | SparseCheck
    centre: Array  # of the scores
    covariance: Array
    distance_fence: float
    misfit_fence: float

    @classmethod
    @np.errstate(all="ignore")
    def learn(cls, table: Table, inputs: Array, scores: Array, misfits: Array) -> Self:
        """``inputs`` gives the input column behind each of the table's."""
        (n_rows, n_columns), rank = table.shape, scores.shape[1]
        is_wide = n_columns > MAX_COVARIANCE_COLUMNS and len(table.blocks) == 1
        cells: DenseCheck | SparseCheck
        if is_wide and (
            sparse_matrix(table.blocks[0].cells).nnz < _MOST_STORED_SHARE * n_rows * n_columns
        ):
            cells = SparseCheck.learn(table.blocks[0].cells)
        else:
            cells = DenseCheck.learn(table.dense(), inputs)
        # A row that has taken a component would make its own distance look usual.
        usual = scores[cells.worst(table)[:, 0] <= cells.fence]
        centred = usual - usual.mean(axis=0)
        self = cls(cells, usual.mean(axis=0), centred.T @ centred / len(usual), np.inf, np.inf)
        # The components fit their own rows better than they will fit new ones.
        optimism = (n_rows + rank) / (n_rows - rank) if n_rows > 5 * rank else np.inf
        return replace(
            self,
            distance_fence=fence(self.distances(scores), np.sqrt(rank * optimism) + 4, reach=3),
            misfit_fence=optimism * fence(misfits, 3 * np.median(misfits) + 1e-9, reach=3),
        )

    @classmethod
    @np.errstate(all="ignore")
    def guess(cls, fitted: FittedLink, ranges: Ranges | None) -> Self:
        """For a saved model without one: a cell is unusual if far beyond its column's range."""
        design, rank = fitted.design, len(fitted.components)
        low, high = (ranges.lowest, ranges.highest) if ranges else (design.column_means,) * 2
        is_linear = design.columns.per_column(lambda family, _: family._quadratic) > 0
        bends = np.where(is_linear, 1e-4 / design.units, 1)
        low, high = np.arcsinh(low * bends), np.arcsinh(high * bends)
        units = np.fmax((high - low) / 2, np.where(is_linear, 1e-4, 1))
        cells = DenseCheck(bends, (low + high) / 2, units, fence=3 if ranges else np.inf)
        scoring = fitted.scoring
        prior = scoring.axes.T @ scoring.axes / (scoring.precision or 1)
        return cls(cells, np.zeros(rank), prior, np.inf, np.inf)

    @classmethod
    def from_state(cls, state: dict[str, Any], shape: tuple[int, ...]) -> Self:
        """``shape`` is that of the components."""
        cells, normal = state["cells"], state["cells"].get("normal") or {}
        arrays = [part for part in (*cells.values(), *normal.values()) if np.ndim(part)]
        lengths = {*map(len, arrays), *(normal["covariance"].shape if normal else ())}
        if lengths != {shape[1]} or len(state["centre"]) < shape[0]:
            raise ValueError("What is usual does not match the components.")
        cells = cells | ({"normal": Normal(**normal)} if normal else {})
        state = state | {"cells": (DenseCheck if "normal" in cells else SparseCheck)(**cells)}
        return cls(**state)

    def distances(self, scores: Array) -> Array:
        """Returns Mahalanobis's. The model may have dropped its last components since."""
        rank = scores.shape[1]
        centred = scores - self.centre[:rank]
        precision = np.linalg.pinv(self.covariance[:rank, :rank], 1e-12, hermitian=True)
        return np.sqrt((centred @ precision * centred).sum(axis=1).clip(0))

    @np.errstate(all="ignore")
    def judge(self, table: Table, inputs: Array, scores: Array, misfits: Array) -> pd.DataFrame:
        """``feature`` is an input column's place or -1, and ``excess`` is above 1 if unusual."""
        surprises, contradicting, extreme = self.cells.worst(table).T
        distances = self.distances(scores)
        excesses = [surprises / self.cells.fence, distances / self.distance_fence]
        columns = np.where((excesses[0] <= 1) & (excesses[1] > 1), extreme, contradicting)
        return pd.DataFrame(
            {
                "misfit": misfits,
                "distance": distances,
                "excess": np.fmax.reduce([*excesses, misfits / self.misfit_fence]),
                "feature": np.where(surprises > 0, inputs[columns.astype(int)], -1),
            }
        )
