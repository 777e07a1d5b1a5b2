"""One method's run through a comparison, within its time budget."""

import hashlib
import re
import signal
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from anypca._base.link_model import LinkModel
from anypca._notice import recorded
from anypca._selection import measures
from anypca._selection.candidates import Candidate
from anypca._selection.embedding import embed, fresh_copy, names_for, set_all
from anypca._selection.folds import Fold, Part
from anypca._selection.held_out_gain import Decoder, Gain
from anypca._types import Array

# Of its share of the budget, after which a fit that can stop early is asked to.
_SOFT_LIMIT = 0.6
OUT_OF_TIME = "It ran out of its time budget"
_MORE_TIME = "Raise --max-time, or in Python the max_time= of compare."


class OutOfTime(BaseException):
    """Not an Exception, so that a method's own handlers let it through."""


def _raise_timeout(*_: Any) -> None:
    raise OutOfTime


@contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    """Raise `OutOfTime` on an overrun: at once in a Unix main thread, elsewhere at the end."""
    started, earlier = time.monotonic(), None
    can_interrupt = (
        hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread()
    )
    # A timer that is already running is somebody else's.
    if seconds and can_interrupt and not signal.getitimer(signal.ITIMER_REAL)[0]:
        earlier = signal.signal(signal.SIGALRM, _raise_timeout) or signal.SIG_DFL
    try:
        if earlier is not None and seconds:
            signal.setitimer(signal.ITIMER_REAL, seconds)
        yield
    finally:
        if earlier is not None:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, earlier)
    if seconds is not None and time.monotonic() - started > seconds:
        raise OutOfTime


def _unset_limits(model: Any) -> list[str]:
    return [name for name in names_for(model, "max_time") if model.get_params()[name] is None]


@dataclass
class Trial:
    candidate: Candidate
    gain: Gain | None = None
    error: str | None = None
    warnings: list[str] = field(default_factory=list)
    figures: dict[str, float] = field(default_factory=dict)
    scores: Array | None = None  # from the first fold's fit, like the features
    features: pd.DataFrame | None = None

    @property
    def n_components(self) -> int | None:
        """Of the fit that is shown. A component that is zero gives all rows the same score."""
        return None if self.scores is None else int(np.count_nonzero(np.ptp(self.scores, axis=0)))

    def warning(self, budget: float | None) -> str | None:
        """In the comparison's terms. An older checkpoint holds the warnings of every fit."""
        is_short = self.scores is not None and self.n_components != self.scores.shape[1]
        rank = f"The fit that is shown has {self.n_components} component(s)"
        said = [own for own in self.warnings if is_short or "components are zero" not in own]
        said = [re.sub(r"^\d+ of the \d+ components are zero", rank, own) for own in said]
        late = [own for own in said if " reached max_time=" in own]
        if late and budget and _unset_limits(self.candidate.estimator):
            stopped = f"It stopped before it converged, to keep to its time budget of {budget:g} s."
            said = [f"{stopped} {_MORE_TIME}", *(own for own in said if own not in late)]
        return " ".join(list(dict.fromkeys(said))[:2]) or None

    def state(self) -> dict[str, Any]:
        """Returns its results, whose keys are part of the checkpoint's format."""
        return {
            "gain": self.gain and [self.gain.explained, self.gain.null],
            "error": self.error,
            "warnings": self.warnings,
            "figures": self.figures,
            "scores": self.scores,
            "features": None if self.features is None else self.features.to_dict("list"),
        }

    @classmethod
    def from_state(cls, candidate: Candidate, state: dict[str, Any]) -> "Trial":
        gain, features = state["gain"] and Gain(*state["gain"]), state["features"]
        features = None if features is None else pd.DataFrame(features)
        return replace(cls(candidate, **state), gain=gain, features=features)


class Bench:
    """Further fits, to all the columns, give all but the held-out gain and the labels' measure."""

    def __init__(
        self,
        folds: list[Fold],
        labels: "pd.Series[Any] | None",
        seed: int,
        seconds: float | None,
        *,
        has_words: bool,
    ) -> None:
        self._folds, self._labels, self._seed, self.seconds = folds, labels, seed, seconds
        self.has_words, self.n_cells = has_words, int(np.prod(folds[0].whole.source.shape))
        self._decoders, self.n_folds = [Decoder(fold) for fold in folds], len(folds)
        self.null_deviances = np.concatenate([one.null_deviances for one in self._decoders])
        self.label_check = None if labels is None else measures.LabelCheck(labels)
        self._fits = [(fold, fold.seen) for fold in folds]
        self._fits += [(fold, fold.whole) for fold in folds[: len(folds) // 2]]

    def has_judged(self, gain: Gain) -> bool:
        """Whether it is of these held-out cells, under these families."""
        null = self.null_deviances
        return null.shape == gain.null.shape and np.allclose(null, gain.null, 1e-3, 1e-3)

    def fingerprint(self) -> str:
        """Returns a digest of all that the results depend on but the methods and their budget."""
        source = (fold := self._folds[0]).whole.source
        cells = sparse.csr_array(source.cells.matrix, dtype=float)
        columns = *source.labels.values(), self._labels
        labels = [column.tolist() for column in columns if column is not None]
        families = [str(part.family) for part in (fold.whole, fold.hidden)]
        facts = int(self._seed), self.has_words, source.names, labels, families
        digest = hashlib.sha256(repr(facts).encode())
        for numbers in (cells.data, cells.indices, cells.indptr, fold.train):
            digest.update(np.nan_to_num(numbers.astype("<f8"), nan=np.pi).tobytes())
        return digest.hexdigest()

    def run(self, candidate: Candidate) -> Trial:
        trial = Trial(candidate)
        with recorded() as trial.warnings:
            try:
                with time_limit(self.seconds):
                    fits = [self._fit(candidate, *fit) for fit in self._fits]
                self._measure(trial, fits)
            except OutOfTime:
                return Trial(candidate, error=f"{OUT_OF_TIME} of {self.seconds:g} s. {_MORE_TIME}")
            except Exception as error:  # whatever one method does, the others go on
                reason = " ".join(str(error).split())
                known = isinstance(error, ValueError | TypeError) and reason
                return Trial(
                    candidate, error=reason if known else f"{type(error).__name__}: {reason}"
                )
        return trial

    def _fit(self, candidate: Candidate, fold: Fold, part: Part) -> tuple[Any, Array, float]:
        model, started = fresh_copy(candidate.estimator, part, self._seed), time.monotonic()
        if self.seconds is not None:
            share = round(_SOFT_LIMIT * self.seconds / len(self._fits), 3)
            set_all(model, _unset_limits(model), share)
        # The fits differ in rank, so only the one that is shown speaks, unless one stops early.
        with warnings.catch_warnings(action="always" if part is self._folds[0].whole else "ignore"):
            warnings.simplefilter("always", ConvergenceWarning)
            scores = embed(model, part, fold, self._labels, candidate.form)
        return model, scores, time.monotonic() - started

    def _measure(self, trial: Trial, fits: list[tuple[Any, Array, float]]) -> None:
        n_folds = self.n_folds
        on_seen = [scores for _, scores, _ in fits[:n_folds]]
        (model, *_), on_all, seconds = zip(*fits[n_folds:], strict=True)
        fold, part = self._fits[n_folds]
        trial.gain = Gain.of(self._decoders, on_seen)
        if self.label_check is not None:
            trial.figures[self.label_check.name] = self.label_check(self._folds, on_seen)
        if self.has_words:
            if isinstance(model, LinkModel):  # as it would have, had it been given the documents
                counts = sparse.csr_array(part.source.cells.matrix)[fold.train]
                model._rank_words(counts, on_all[0][fold.train])
            trial.figures["coherence"] = measures.coherence(model, part.source, fold.vocabulary)
        trial.figures |= {
            "sparsity": measures.sparsity(model, part.source.take_rows(fold.train)),
            "stability": measures.overlap(*(on_all if len(on_all) > 1 else on_seen)[:2]),
            "seconds": min(seconds),
        }
        trial.scores = on_all[0]
        trial.features = measures.top_features(model, part.source, fold.vocabulary)
