"""Keeping a long fit's factors in a file, and going on from them."""

import math
import os
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple, TypeVar

import numpy as np

from anypca._factors.factors import Factors
from anypca._factors.map_stepper import MapStepper
from anypca._factors.null_model import NullModel
from anypca._factors.variational.stepper import VariationalStepper
from anypca._numerics.loop import Limits, Report, Trace, best_of
from anypca._storage.model_file import UNFINISHED_FIT, blaming_damage, read_model, write_model
from anypca.families import Family

_MOST_SHARE_OF_TIME = 0.05

Stepper = TypeVar("Stepper", bound=MapStepper | VariationalStepper)


class Start(NamedTuple):
    factors: Factors
    families: Mapping[int, Family] = MappingProxyType({})  # those that were reached, by block

    def families_or(self, others: list[Family]) -> list[Family]:
        return [self.families.get(place, other) for place, other in enumerate(others)]


class Checkpoint:
    """The file stays when the fit ends, so that a kill during the scoring loses nothing.

    The quasi-Newton memory and any posteriors' covariances are not kept: they soon return.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        null_model: NullModel,
        rank: int,
        alpha: float | str | None,
        noisy_blocks: list[int],
    ) -> None:
        self._path, self._next_save, self._least_saved = Path(path), 0.0, math.inf
        likelihood, design = null_model.likelihood(), null_model.design
        table, link, n_rows = likelihood.table, likelihood.link, likelihood.table.shape[0]
        names, estimated = [family.name for family in table.families], null_model.estimated_blocks
        self._fitted_blocks, self._link = estimated + noisy_blocks, link
        prior = alpha if isinstance(alpha, str) else float(alpha or 0)
        kind = design.size_factor.kind
        self._settings = [*table.shape, rank, prior, kind, *names, *estimated]
        # The rows' positions are weights here, so that another order is told apart too.
        places = np.cos(np.arange(n_rows))
        sums = [table.margins(lambda _, x: x, places)[1], design.column_means]
        others = (likelihood.weights, link.covariates, link.offset_rows, table.cell_offset)
        sums += [np.ravel(places @ part) for part in others if part is not None]
        for place, block in enumerate(table.blocks):
            for value in block.family._parameters().values():
                if place in estimated:
                    sums.append(np.zeros(np.size(value)))
                elif np.asarray(value).dtype.kind in "biuf":
                    sums.append(np.ravel(value))
        self._sums = np.concatenate([*sums, link.offset_columns.ravel(), link.units])
        self._earlier: Trace | None = None

    def saved(self) -> list[Start]:
        """Returns the start that the file holds, if there is a file."""
        if not self._path.exists():
            return []
        kind, state = read_model(self._path)
        with blaming_damage(self._path):
            if (
                kind == UNFINISHED_FIT
                and (state["settings"], state["sums"].shape) == (self._settings, self._sums.shape)
                and np.allclose(state["sums"], self._sums, rtol=1e-7, atol=1e-7)
            ):
                rows, columns = state["factors"]
                self._earlier = Trace(state["gains"].tolist(), math.nan, "max_iter")
                return [Start(Factors(rows, columns, self._link.rank(rows)), state["estimated"])]
        raise ValueError(
            f"{self._path} is not a checkpoint of these data, family, rank and alpha. "
            "Remove it, or name another file."
        )

    def best_of(
        self,
        steppers: Iterable[Stepper],
        limits: Limits,
        gain_scale: Callable[[float], float],
        report: Report,
    ) -> tuple[Stepper, Trace]:
        """Does what the loop's `best_of` does, and saves as it goes."""
        best, trace = best_of(steppers, limits, gain_scale, report, self._earlier, self._offer)
        self._save(best, trace.gains)
        return best, trace

    def _offer(self, stepper: Stepper, gains: list[float]) -> None:
        """A later start must not replace a better earlier one."""
        if time.monotonic() >= self._next_save and stepper.value < self._least_saved:
            self._least_saved = stepper.value
            self._save(stepper, gains)

    def _save(self, stepper: Stepper, gains: list[float]) -> None:
        likelihood, started = stepper.objective.likelihood, time.monotonic()
        factors = stepper.point.parameters.map(np.asarray)
        state = {
            "settings": self._settings,
            "sums": self._sums,
            "factors": (factors.rows, factors.columns),
            "estimated": {
                place: likelihood.table.blocks[place].family for place in self._fitted_blocks
            },
            "gains": np.array(gains),
        }
        write_model(self._path, UNFINISHED_FIT, state)
        self._next_save = started + (time.monotonic() - started) / _MOST_SHARE_OF_TIME
