"""The methods that see each column only through its ranks."""

from abc import abstractmethod
from typing import Any

import numpy as np

from anypca._data.shifted_rows import ShiftedRows, dense
from anypca._methods.robust.of_scatter import OfScatter
from anypca._methods.subspace_fit import Task
from anypca._notice import notify, some
from anypca._solvers.scatter.ranks import Margins
from anypca._types import Array, Data

_MOST_TIED_PAIRS = 0.1


class OfRanks(OfScatter):
    _saved = ("_knots", "_normal_scores")

    @abstractmethod
    def _correlations(self, task: Task, ranks: Array) -> Array:
        """The latent correlations. The diagonal is ignored."""

    def _scales(self, task: Task) -> Array:
        return np.ones(task.matrix.shape[1])

    def _solve(self, task: Task) -> None:
        margins, ranks, ties = Margins.learn(dense(task.matrix), task.weights)
        varying = np.ptp(ranks, axis=0) > 0
        if len(tied := np.flatnonzero(varying & (ties > _MOST_TIED_PAIRS))):
            names = self._names()
            notify(
                f"Over a tenth of the pairs of rows are tied in {some([names[j] for j in tied])}. "
                "Ties pull rank correlations towards 0; ExponentialPCA suits counts and ratings."
            )
        scatter, scales = self._correlations(task, ranks), self._scales(task) * varying
        np.fill_diagonal(scatter, 1)
        self._knots, self._normal_scores = margins.values, margins.scores * scales
        self._keep_leading(task, scatter * np.outer(scales, scales), np.zeros(len(scales)))

    def _centred(self, X: Data) -> ShiftedRows:
        rows = dense(self._rows(X))
        return ShiftedRows(Margins(self._knots, self._normal_scores).normal_scores(rows), None)

    def inverse_transform(self, Z: Data) -> Array:
        """The points that have these scores, mapped back through each column's quantiles."""
        latent: Any = super().inverse_transform(Z)
        return Margins(self._knots, self._normal_scores).original_values(latent)
