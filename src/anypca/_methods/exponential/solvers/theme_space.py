"""Where passages are placed before they are grouped into themes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.preprocessing import normalize

from anypca._data.cells import as_cells
from anypca._data.source import Source
from anypca._factors.fitted_link import FittedLink
from anypca._numerics.correspondence import Correspondence
from anypca._saved import Saved
from anypca._sweep.sweep import Sweep
from anypca._types import Array


@dataclass(frozen=True)
class ThemeSpace(Saved):
    """The main fit's scores and correspondence analysis's, side by side at equal lengths.

    The first follow the commoner words and the second the rarer, so they seldom err alike.
    """

    main: FittedLink
    correspondence: Correspondence | None  # a saved model may lack it
    _saved = "main", "correspondence"

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        saved = state["correspondence"]
        return cls(FittedLink.from_state(state["main"]), saved and Correspondence(**saved))

    def check(self, n_words: int, n_dimensions: int) -> None:
        self.main.check(n_words)
        shapes, rank = {(n_words,)}, len(self.main.components)
        if analysis := self.correspondence:
            shapes |= {analysis.column_weights.shape, analysis.axes.shape[1:]}
            rank += len(analysis.axes)
        if len(shapes) > 1 or rank != n_dimensions:
            raise ValueError("The themes do not match the columns.")

    def scores(self, counts: Any, sweep: Sweep, start: Array | None = None) -> Array:
        """``start`` is the main fit's, and only saves time."""
        rows = self.main.design.prepare(Source(as_cells(counts), None), None, None)
        scores = self.main.row_parameters(rows, sweep, start)[:, : len(self.main.components)]
        if not self.correspondence or not len(self.correspondence.axes):
            return scores
        # The main fit's length says how sure a direction is, and k-means weighs rows by it.
        lengths = np.linalg.norm(scores, axis=1, keepdims=True) if self.main.n_live else 1
        return np.hstack([scores, lengths * normalize(self.correspondence.scores(counts))])
