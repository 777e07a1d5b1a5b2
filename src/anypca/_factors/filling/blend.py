"""Four predictions for a table's gaps, and the blend of them that does best on hidden cells."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.optimize import nnls
from sklearn.neighbors import NearestNeighbors

from anypca._numerics.gaussian.covariance import Normal
from anypca._types import Array

MEANS, MODEL, REGRESSION, NEIGHBOURS = (
    "the columns' means",
    "the components",
    "regression on the other columns",
    "the nearest rows",
)

_N_NEIGHBOURS = 10
_MOST_REGRESSORS = 1000
_HIDDEN_SHARE = 0.1
_LEAST_HIDDEN, _ENOUGH_HIDDEN = 20, 3000


@dataclass(frozen=True)
class Donors:
    """The rows from which the other predictions are learnt."""

    values: Array
    groups: Array  # a label's levels share a number
    means: Array  # of the fit, for a column that these rows lack
    by_model: Callable[[], Array] | None  # all their cells, by the components

    @cached_property
    def centres(self) -> Array:
        found = np.ma.masked_invalid(self.values).mean(axis=0)
        return np.where(np.ma.getmaskarray(found), self.means, found)

    @cached_property
    def units(self) -> Array:
        """A label's levels together vary as much as one column."""
        variances = np.ma.masked_invalid(self.values).var(axis=0).filled(0)
        variances = np.bincount(self.groups, variances)[self.groups]
        return np.sqrt(np.where(variances > 1e-24 * self.centres**2, variances, 1))

    @cached_property
    def normal(self) -> Normal | None:
        if len(self.groups) > _MOST_REGRESSORS:
            return None
        ones = np.ones(len(self.values))
        return Normal.fit(self.values, ones, self.centres, self.units, self.groups)

    def predicted(self, name: str, values: Array, by_model: Callable[[], Array] | None) -> Array:
        if name == MEANS:
            return np.broadcast_to(self.centres, values.shape)
        if name == MODEL and by_model:
            return by_model()
        completed = self._completed(values, by_model)
        if name != NEIGHBOURS:
            return completed
        finder, rows = self._neighbourhood
        near = finder.kneighbors_graph((completed - self.centres) / self.units)
        return near @ rows / finder.n_neighbors

    def _completed(self, values: Array, by_model: Callable[[], Array] | None) -> Array:
        if self.normal:
            return self.normal.completed(values)
        return np.where(np.isnan(values), by_model() if by_model else self.centres, values)

    @cached_property
    def _neighbourhood(self) -> tuple[NearestNeighbors, Array]:
        rows = self._completed(self.values, self.by_model)
        finder = NearestNeighbors(n_neighbors=min(_N_NEIGHBOURS, len(rows)), algorithm="brute")
        return finder.fit((rows - self.centres) / self.units), rows


@dataclass(frozen=True)
class Blend:
    shares: dict[str, float]
    errors: dict[str, float]  # squared, on the hidden cells, over that of the columns' means
    error: float = np.nan  # the blend's
    rounded_error: float = np.nan  # the same, once each value is one that its column could hold
    n_hidden: int = 0

    @classmethod
    def checked(
        cls,
        donors: Donors,
        by_model: Callable[[Array], Array] | None,
        within_range: Callable[[Array], Array],
        rounded: Callable[[Array, Array], Array],
        most_rounds: int,
    ) -> Self:
        """``by_model`` predicts the donors' cells from some of them, without having seen the rest.

        The means are one of the predictions, so that the best blend is never worse than they are.
        """
        truth, groups, random = donors.values, donors.groups, np.random.default_rng(0)
        can_hide = ~np.isnan(truth) & (np.fmin.reduce(truth) < np.fmax.reduce(truth))
        names = [MEANS, *[MODEL] * bool(by_model), *[REGRESSION] * bool(donors.normal), NEIGHBOURS]
        lots, rounds = random.random((len(truth), groups[-1] + 1))[:, groups], list[Array]()
        places = []
        while len(rounds) < most_rounds and sum(map(len, rounds)) < _ENOUGH_HIDDEN:
            is_hidden = lots // _HIDDEN_SHARE == len(rounds)
            seen = np.where(is_hidden, np.nan, truth)
            means = by_model and by_model(seen)
            fewer = Donors(seen, groups, donors.means, by_model and (lambda means=means: means))
            predictions = (fewer.predicted(name, seen, fewer.by_model) for name in names)
            errors = [(within_range(cells) - truth) / donors.units for cells in predictions]
            places.append(np.argwhere(is_hidden & can_hide))
            rounds.append(np.column_stack([cells[is_hidden & can_hide] for cells in errors]))
        if len(missed := np.vstack(rounds)) < _LEAST_HIDDEN or not missed[:, 0].any():
            return cls({MODEL: 1.0}, {})
        missed /= (scale := np.linalg.norm(missed[:, 0]))
        # Least squares with shares that add up to 1 have this solution, once it is scaled.
        shares = nnls(np.vstack([missed, np.ones(len(names))]), np.r_[0 * missed[:, 0], 1])[0]
        shares = np.where(shares < 0.01 * shares.sum(), 0, shares)
        shares /= shares.sum()
        rows, columns = np.vstack(places).T
        hidden, units = truth[rows, columns], scale * donors.units[columns]
        fills = rounded(hidden + missed @ shares * units, columns)
        return cls(
            {name: share for name, share in zip(names, shares.tolist(), strict=True) if share},
            dict(zip(names, (missed**2).sum(axis=0).tolist(), strict=True)),
            float(((missed @ shares) ** 2).sum()),
            float((((fills - hidden) / units) ** 2).sum()),
            len(missed),
        )

    def described(self) -> str:
        if not self.n_hidden:
            return "The fills come from the fit. The table is too small to check them on."
        ranked = sorted(self.shares.items(), key=lambda pair: -pair[1])
        parts = ", ".join(f"{share:.0%} {name}" for name, share in ranked)
        before = f" ({self.error:.2f} before rounding)" * (self.rounded_error > self.error + 0.01)
        return (
            f"On {self.n_hidden:,} hidden cells, the fills have {self.rounded_error:.2f} times the "
            f"squared error of the columns' means{before}. They are {parts}."
        )
