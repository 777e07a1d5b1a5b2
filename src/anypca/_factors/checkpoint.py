"""Keeping a long fit's factors in a file, and going on from them."""

import math
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, cast

import numpy as np

from anypca._factors.factors import Factors
from anypca._factors.null_model import NullModel
from anypca._factors.objective import MapObjective
from anypca._numerics.loop import Limits, Report, Trace, best_of, iterate
from anypca._numerics.quasi_newton import QuasiNewton
from anypca._storage.model_file import UNFINISHED_FIT, blaming_damage, read_model, write_model

_MOST_SHARE_OF_TIME = 0.05


class Checkpoint:
    """The file stays when the fit ends, so that a kill during the scoring loses nothing."""

    def __init__(
        self, path: str | os.PathLike[str], null_model: NullModel, rank: int, alpha: float
    ):
        self._path, self._rank, self._next_save = Path(path), rank, 0.0
        likelihood, design = null_model.likelihood(), null_model.design
        table, link, n_rows = likelihood.table, likelihood.link, likelihood.table.shape[0]
        names = [block.family.name for block in table.blocks]
        self._estimated, self._least_saved = null_model.estimated_blocks, math.inf
        kind = design.size_factor.kind
        self._settings = [*table.shape, rank, float(alpha), kind, *names, *self._estimated]
        # The rows' positions are weights here, so that another order is told apart too.
        places = np.cos(np.arange(n_rows))
        sums = [table.margins(lambda _, x: x, places)[1], design.column_means]
        others = (likelihood.weights, link.covariates, link.offset_rows, table.cell_offset)
        sums += [np.ravel(places @ one) for one in others if one is not None]
        for place, block in enumerate(table.blocks):
            for value in block.family._parameters().values():
                if place in self._estimated:
                    sums.append(np.zeros(np.size(value)))
                elif np.asarray(value).dtype.kind in "biuf":
                    sums.append(np.ravel(value))
        self._sums = np.concatenate([*sums, link.offset_columns.ravel(), link.units])

    def _saved(self) -> dict[str, Any] | None:
        if not self._path.exists():
            return None
        kind, state = read_model(self._path)
        with blaming_damage(self._path):
            same = (
                kind == UNFINISHED_FIT
                and (state["settings"], state["sums"].shape) == (self._settings, self._sums.shape)
                and np.allclose(state["sums"], self._sums, rtol=1e-7, atol=1e-7)
            )
        if not same:
            raise ValueError(
                f"{self._path} is not a checkpoint of these data, family, rank and alpha. "
                "Remove it, or name another file."
            )
        return state

    def offer(self, stepper: QuasiNewton[Factors], gains: list[float]) -> None:
        """A later start must not replace a better earlier one."""
        if time.monotonic() >= self._next_save and stepper.value < self._least_saved:
            self._least_saved = stepper.value
            self._save(stepper, gains)

    def _save(self, stepper: QuasiNewton[Factors], gains: list[float]) -> None:
        likelihood, started = cast(MapObjective, stepper.objective).likelihood, time.monotonic()
        factors = stepper.point.parameters.map(np.asarray)
        state = {
            "settings": self._settings,
            "sums": self._sums,
            "factors": (factors.rows, factors.columns),
            "estimated": {
                place: likelihood.table.blocks[place].family for place in self._estimated
            },
            "gains": np.array(gains),
        }
        write_model(self._path, UNFINISHED_FIT, state)
        self._next_save = started + (time.monotonic() - started) / _MOST_SHARE_OF_TIME

    def descend(
        self,
        stepper: Callable[..., QuasiNewton[Factors]],
        starts: Iterable[Any],
        limits: Limits,
        gain_scale: Callable[[float], float],
        report: Report,
    ) -> tuple[QuasiNewton[Factors], Trace]:
        """`best_of`, saving as it goes. The quasi-Newton memory is not kept: it soon refills."""
        if (saved := self._saved()) is None:
            savers = (_Saving(self, stepper(start), []) for start in starts)
            best, trace = best_of(savers, limits, gain_scale, report)
        else:
            gains = saved["gains"].tolist()
            rows, columns = saved["factors"]
            start = Factors(rows, columns, self._rank)
            best = _Saving(self, stepper(start, saved["estimated"]), list(gains))
            trace = iterate(best, limits, gain_scale, report, Trace(gains, best.value, "max_iter"))
        self._save(best.stepper, trace.gains)
        return best.stepper, trace


class _Saving:
    def __init__(
        self, checkpoint: Checkpoint, stepper: QuasiNewton[Factors], gains: list[float]
    ) -> None:
        self._checkpoint, self.stepper, self._gains = checkpoint, stepper, gains

    @property
    def value(self) -> float:
        return self.stepper.value

    def step(self) -> float:
        self._gains.append(self.stepper.step())
        self._checkpoint.offer(self.stepper, self._gains)
        return self._gains[-1]
