"""Running a comparison's methods side by side, and keeping the finished ones through a kill."""

import hashlib
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs, wrap_non_picklable_objects

from anypca._base.link_model import LinkModel
from anypca._selection.candidates import Candidate
from anypca._selection.trial import OUT_OF_TIME, Bench, Trial
from anypca._storage.model_file import (
    UNFINISHED_COMPARISON,
    blaming_damage,
    read_model,
    write_model,
)
from anypca._threads import thread_count

# For less work than this, in cells times methods, starting processes takes longer than they save.
_LEAST_SHARED_WORK = 400_000


def is_checkpoint_of(path: str | os.PathLike[str], bench: Bench) -> bool:
    kind, state = read_model(path)
    with blaming_damage(path):
        return kind == UNFINISHED_COMPARISON and state["data"] == bench.fingerprint()


def has_half_the_folds(path: str | os.PathLike[str], bench: Bench) -> bool:
    """Whether a checkpoint of these data has judged only about half of their held-out rows."""
    trials = read_model(path)[1]["trials"].values() if is_checkpoint_of(path, bench) else ()
    lengths = [len(trial["gain"][1]) for trial in trials if trial["gain"]]
    return bool(lengths) and max(lengths) < 0.6 * len(bench.null_deviances)


class _Finished:
    def __init__(self, path: str | os.PathLike[str] | None, bench: Bench) -> None:
        self._path, self._bench = path, bench
        self._trials: dict[str, Any] = {}
        if path is None:
            return
        self._fingerprint = bench.fingerprint()
        if not Path(path).exists():
            self._write()  # so that a path that cannot be written fails before any work
            return
        if not is_checkpoint_of(path, bench):
            raise ValueError(
                f"{path} is not the checkpoint of a comparison with these data, labels and seed. "
                "Remove it, or name another file."
            )
        self._trials = read_model(path)[1]["trials"]

    def _key(self, candidate: Candidate, seconds: float | None) -> str:
        estimator = candidate.estimator
        usual = type(estimator)().get_params() if hasattr(estimator, "_purpose") else {}
        with np.printoptions(threshold=sys.maxsize, floatmode="unique"):
            chosen = {name: repr(value) for name, value in estimator.get_params().items()}
        # Defaults are left out, so that adding a parameter changes no key.
        given = sorted(pair for pair in chosen.items() if pair[1] != repr(usual.get(pair[0], ...)))
        budget = seconds and float(seconds)
        facts = candidate.name, candidate.form, type(estimator).__name__, given, budget
        return hashlib.sha256(repr(facts).encode()).hexdigest()

    def get(self, candidate: Candidate) -> Trial | None:
        seconds = self._bench.seconds
        budgets = [seconds, 60] if seconds == 120 else [seconds]  # the default, and format 3's
        keys = (self._key(candidate, budget) for budget in budgets if self._trials)
        state = next((self._trials[key] for key in keys if key in self._trials), None)
        trial = state and Trial.from_state(candidate, state)
        return trial if trial and (not trial.gain or self._bench.has_judged(trial.gain)) else None

    def add(self, trial: Trial) -> None:
        """Other failures than an overrun are tried again, since their cause may have gone."""
        if self._path is not None and (trial.gain or OUT_OF_TIME in str(trial.error)):
            self._trials[self._key(trial.candidate, self._bench.seconds)] = trial.state()
            self._write()

    def _write(self) -> None:
        assert self._path is not None
        state = {"data": self._fingerprint, "trials": self._trials}
        write_model(self._path, UNFINISHED_COMPARISON, state)


def _can_travel(candidates: list[Candidate]) -> bool:
    """A user's transformer may hold what no other process can, such as an open file."""
    try:
        pickle.dumps(wrap_non_picklable_objects(candidates))
    except (pickle.PicklingError, TypeError):
        return False
    return True


def run_all(
    bench: Bench,
    candidates: list[Candidate],
    n_jobs: int | None,
    checkpoint: str | os.PathLike[str] | None,
    tell: Callable[[str], None],
) -> list[Trial]:
    finished = _Finished(checkpoint, bench)
    trials = {trial.candidate.name: trial for trial in map(finished.get, candidates) if trial}
    if trials:
        tell(f"{len(trials)} of the {len(candidates)} methods are taken from {checkpoint}.")
    waiting = [candidate for candidate in candidates if candidate.name not in trials]
    # Methods with a link take longest. One that started last would leave the other cores idle.
    waiting.sort(key=lambda candidate: not isinstance(candidate.estimator, LinkModel))

    def calls() -> Iterator[Any]:
        for candidate in waiting:
            tell(f"Running {candidate.name}: {candidate.why}.")
            yield delayed(bench.run)(candidate)

    n_processes = thread_count(n_jobs) if bench.n_cells * len(waiting) >= _LEAST_SHARED_WORK else 1
    # A backend that the user has set up, such as Dask's, has its own number.
    n_processes = max(1, min(max(n_processes, effective_n_jobs(None)), len(waiting)))
    if n_processes > 1 and not _can_travel(waiting):
        n_processes = 1
    pool = partial(Parallel, n_processes, max_nbytes=None, batch_size=1, pre_dispatch="n_jobs")
    try:
        run = pool(return_as="generator_unordered")
    except ValueError:  # a backend such as multiprocessing gives all its results at the end
        run = pool()
    for trial in run(calls()):
        trials[trial.candidate.name] = trial
        finished.add(trial)
        outcome = trial.error if trial.gain is None else f"It explains {trial.gain.value:.1%}."
        tell(f"{trial.candidate.name} ({len(trials)} of {len(candidates)}): {outcome}")
    return [trials[candidate.name] for candidate in candidates]
