"""The numbers that a family takes from its columns' values."""

from dataclasses import dataclass

import numpy as np

from anypca._data.cells import Cells, gathered, whole_tally
from anypca._types import Array
from anypca.families import Family
from anypca.families._base import Tally


def settle(family: Family, cells: Cells, weights: Array) -> Family:
    """Replaces the words among a family's parameters with numbers from the data."""
    n_columns = cells.shape[1]
    if family._takes_order and cells.is_on_gpu:
        raise ValueError("The ordinal family does not run on a GPU. Use device='cpu'.")
    for name, value in family._parameters().items():
        if isinstance(value, np.ndarray) and value.ndim == 1 and len(value) != n_columns:
            raise ValueError(f"{name} has {len(value)} values, for {n_columns} {family} column(s).")
    return family._settled(_Summary(cells, weights))


@dataclass(frozen=True)
class _Summary:
    cells: Cells
    weights: Array

    @property
    def n_columns(self) -> int:
        return self.cells.shape[1]

    def largest(self) -> float:
        return self.cells.largest()

    def tally(self) -> Tally:
        return Tally(*whole_tally(self.cells, self.weights))

    def moments(self) -> tuple[Array, Array]:
        return column_moments(self.cells, self.weights)


@np.errstate(all="ignore")
def column_moments(cells: Cells, weights: Array) -> tuple[Array, Array]:
    observed = np.maximum(cells.column_sums(lambda x, _: np.ones_like(x), weights), 1e-300)
    means = cells.column_sums(lambda x, _: x, weights) / observed
    return means, cells.column_sums(lambda x, j: (x - gathered(means, j)) ** 2, weights) / observed
