"""Keeping a long fit's factors in a file, and going on from them."""

import math
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from anypca._factors.factors import Factors
from anypca._factors.null_model import NullModel
from anypca._factors.priors import INITIAL_RIDGE
from anypca._numerics.loop import Limits, Report, Stepper, Trace, best_of, iterate
from anypca._numerics.quasi_newton import Point
from anypca._storage.model_file import UNFINISHED_FIT, blaming_damage, read_model, write_model

_MOST_SHARE_OF_TIME = 0.05
_ALPHA = 3  # its place among the settings


class FactorStepper(Stepper, Protocol):
    @property
    def objective(self) -> Any:
        """It has a likelihood."""

    @property
    def point(self) -> Point[Factors]: ...


AnyStepper = TypeVar("AnyStepper", bound=FactorStepper)


class Checkpoint:
    """The file stays when the fit ends, so that a kill during the scoring loses nothing."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        null_model: NullModel,
        rank: int,
        alpha: float | str,
        noisy_blocks: list[int],
    ) -> None:
        self._path, self._next_save, self._least_saved = Path(path), 0.0, math.inf
        likelihood, design = null_model.likelihood(), null_model.design
        table, link, n_rows = likelihood.table, likelihood.link, likelihood.table.shape[0]
        names, estimated = [family.name for family in table.families], null_model.estimated_blocks
        self._fitted_blocks, self._link = estimated + noisy_blocks, link
        prior, kind = alpha if isinstance(alpha, str) else float(alpha), design.size_factor.kind
        self._settings = [*table.shape, rank, prior, kind, *names, *estimated]
        # The rows' positions are weights here, so that another order is told apart too.
        places = np.cos(np.arange(n_rows))
        sums = [table.margins(lambda _, x: x, places)[1], design.column_means]
        others = (likelihood.weights, link.covariates, link.offset_rows, table.cell_offset)
        sums += [np.ravel(places @ one) for one in others if one is not None]
        self._n_data_sums = sum(map(len, sums))
        for place, block in enumerate(table.blocks):
            for value in block.family._parameters().values():
                if place in estimated:
                    sums.append(np.zeros(np.size(value)))
                elif np.asarray(value).dtype.kind in "biuf":
                    sums.append(np.ravel(value))
        self._sums = np.concatenate([*sums, link.offset_columns.ravel(), link.units])

    def _saved(self) -> dict[str, Any] | None:
        if not self._path.exists():
            return None
        kind, state = read_model(self._path)
        with blaming_damage(self._path):
            same = kind == UNFINISHED_FIT and self._matches(state)
        if not same:
            raise ValueError(
                f"{self._path} is not a checkpoint of these data, family, rank and alpha. "
                "Remove it, or name another file."
            )
        return state

    def _matches(self, state: dict[str, Any]) -> bool:
        settings, sums, compared = state["settings"], state["sums"], slice(None)
        if (settings[_ALPHA], self._settings[_ALPHA]) == (INITIAL_RIDGE, "auto"):
            # That ridge was once the default, and its fit is the learnt prior's start anyway.
            settings[_ALPHA], compared = "auto", slice(self._n_data_sums)
            if settings == self._settings:
                units = self._link.units
                state["factors"][1][:] *= (sums[-len(units) :] / units)[:, None]
                state["gains"] = np.zeros(0)
        return (settings, sums.shape) == (self._settings, self._sums.shape) and np.allclose(
            sums[compared], self._sums[compared], rtol=1e-7, atol=1e-7
        )

    def offer(self, stepper: FactorStepper, gains: list[float]) -> None:
        """A later start must not replace a better earlier one."""
        if time.monotonic() >= self._next_save and stepper.value < self._least_saved:
            self._least_saved = stepper.value
            self._save(stepper, gains)

    def _save(self, stepper: FactorStepper, gains: list[float]) -> None:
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

    def descend(
        self,
        stepper: Callable[..., AnyStepper],
        starts: Iterable[tuple[Any, ...]],
        limits: Limits,
        gain_scale: Callable[[float], float],
        report: Report,
    ) -> tuple[AnyStepper, Trace]:
        """`best_of`, saving as it goes. Each start holds the arguments of ``stepper``.

        The quasi-Newton memory and any posteriors' covariances are not kept: they soon return.
        """
        if (saved := self._saved()) is None:
            savers = (_Saving(self, stepper(*start), []) for start in starts)
            best, trace = best_of(savers, limits, gain_scale, report)
        else:
            gains = saved["gains"].tolist()
            rows, columns = saved["factors"]
            start = Factors(rows, columns, self._link.rank(rows))
            best = _Saving(self, stepper(start, saved["estimated"]), list(gains))
            trace = iterate(best, limits, gain_scale, report, Trace(gains, best.value, "max_iter"))
        self._save(best.stepper, trace.gains)
        return best.stepper, trace


class _Saving(Generic[AnyStepper]):
    def __init__(self, checkpoint: Checkpoint, stepper: AnyStepper, gains: list[float]) -> None:
        self._checkpoint, self.stepper, self._gains = checkpoint, stepper, gains

    @property
    def value(self) -> float:
        return self.stepper.value

    def step(self) -> float:
        self._gains.append(self.stepper.step())
        self._checkpoint.offer(self.stepper, self._gains)
        return self._gains[-1]
