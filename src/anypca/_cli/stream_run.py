"""One run of ``anypca stream``: skipping what is known, learning, writing and checkpointing."""

import csv
import sys
import time
import zlib
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from anypca._base.method import Method
from anypca._base.registry import command_name, load
from anypca._base.typed_settings import build_estimator
from anypca._cli.terminal import ends_output, note
from anypca._cli.written import earlier_run
from anypca._data.cells import as_cells
from anypca._data.errors import RowError
from anypca._data.source import Source
from anypca._data.text.documents import Documents
from anypca._interface.model import Model
from anypca._io.dataset import Record
from anypca._io.stream_columns import StreamColumns
from anypca._io.write import as_text, component_names
from anypca._notice import plain, recorded, some
from anypca._saved import Saved

_SECONDS_BETWEEN_CHECKPOINTS = 1.0
_MOST_CHECKPOINT_SHARE = 0.1  # of the time


@dataclass
class Position(Saved):
    """How far into its input a model is, with a checksum that tells another input from it."""

    n_records: int = 0
    n_rows: int = 0
    checksum: int = 0
    _saved = "n_records", "n_rows", "checksum"

    def advance(self, value: Any) -> None:
        """``value`` is None for a bad record."""
        self.n_records += 1
        if value is not None:
            self.n_rows += 1
            content = (
                value.encode(errors="replace")
                if isinstance(value, str)
                else np.array(value, "<f8").tobytes()
            )
            self.checksum = zlib.crc32(content, self.checksum)


@dataclass
class StreamRun:
    model: Model
    columns: StreamColumns
    known: Position  # how far the checkpoint had come
    checkpoint: Path | None
    hash_size: int

    def __post_init__(self) -> None:
        self._position, self._saved = Position(), self.known.n_records
        self._next_checkpoint = 0.0
        self._column_names, self._mentioned_new_columns = set(self.columns.names), False
        self._writer = csv.writer(sys.stdout, lineterminator="\n")
        self._advice_given = set[str]()
        self.n_bad = 0
        self.output_closed = False
        self._write([["row", *component_names(self.model.estimator.n_components), "loss"]])

    @property
    def is_skipping(self) -> bool:
        return self._position.n_records < self.known.n_records

    def take(self, records: list[Record]) -> None:
        good: list[tuple[Record, Any]] = []
        position = copy(self._position)
        for record in records:
            is_new, value = position.n_records >= self.known.n_records, None
            try:
                value = self.columns.value(record, gaps=self.model.takes_gaps)
            except ValueError as error:
                if is_new:
                    self._reject(record, str(error))
            position.advance(value)
            if is_new and value is not None:
                self._mention_new_columns(record)
                good.append((record, value))
            elif position.n_records == self.known.n_records and position != self.known:
                raise self.other_input_error()
        self._learn(good)
        self._position = position
        if time.monotonic() >= self._next_checkpoint:
            self.save()

    def other_input_error(self) -> ValueError:
        return ValueError(
            f"The input does not start with the {self.known.n_records:,} rows that "
            f"{self.checkpoint} holds. "
            "Pass --no-skip if these are further rows, or use a new checkpoint."
        )

    def _mention_new_columns(self, record: Record) -> None:
        """Once only: a stream may bring new keys without end."""
        if self._mentioned_new_columns:
            return
        if new := [name for name in record.cells if name not in self._column_names]:
            self._mentioned_new_columns = True
            note(f"Line {record.line} brings {some(new)}. Columns that appear later are not used.")

    def _reject(self, record: Record, reason: str) -> None:
        if record.is_footer:
            note(reason)
            return
        self.n_bad += 1
        note(f"Skipped line {record.line}: {reason.rstrip('.')}.")

    def _learn(self, rows: list[tuple[Record, Any]]) -> None:
        model, values = self.model.estimator, [value for _, value in rows]
        if not rows:
            return
        fitted = model.__sklearn_is_fitted__()
        first_number = model.n_samples_seen_ + 1 if fitted else 1
        X: Any = Documents(values, column=self.columns.text, hash_size=self.hash_size)
        if self.columns.text is None:
            X = Source(as_cells(np.array(values, np.float64)), self.columns.numbers)
        try:
            with recorded() as warnings:
                results = self.model.learn_and_score(X)
        except RowError as error:
            # The learner refused one row and is unchanged, so the rows around it go in without it.
            if len(rows) > 1:
                self._learn(rows[: len(rows) // 2])
                self._learn(rows[len(rows) // 2 :])
            else:
                self._reject(rows[0][0], error.describe("it"))
            return
        for warning in warnings:
            # Each block would repeat it, with counts and columns of its own before the advice.
            if (advice := warning.rpartition(". ")[2]) not in self._advice_given:
                self._advice_given.add(advice)
                note(f"Warning: {warning}")
        lines, id_column = list[list[str]](), self.columns.id
        for (record, _), result in zip(rows, results.tolist(), strict=True):
            numbered = str(first_number + len(lines))
            name = numbered if id_column is None else record.cells.get(id_column, "")
            lines.append([plain(as_text(name)), *(f"{number + 0.0:.10g}" for number in result)])
        self._write(lines)

    def _write(self, rows: list[list[str]]) -> None:
        try:
            self._writer.writerows(rows)
            # Before any checkpoint, so that a kill can repeat output but not lose it.
            sys.stdout.flush()
        except OSError as error:
            if not ends_output(error):
                raise
            self.output_closed = True

    def save(self) -> None:
        model, started = self.model.estimator, time.monotonic()
        if (
            self.checkpoint is None
            or self._position.n_records <= self._saved
            or not model.__sklearn_is_fitted__()
        ):
            return
        state = {"position": self._position.state(), "columns": self.columns.state()}
        self.model.save_stream(self.checkpoint, state, self.columns.reading)
        self._saved, took = self._position.n_records, time.monotonic() - started
        self._next_checkpoint = started + max(
            _SECONDS_BETWEEN_CHECKPOINTS, took / _MOST_CHECKPOINT_SHARE
        )


def resume(checkpoint: Path | None) -> Method | None:
    """Returns the checkpoint's learner, if there is one yet."""
    if checkpoint is None:
        return None
    if not checkpoint.absolute().parent.is_dir():
        raise ValueError(f"Cannot write {checkpoint}: its folder does not exist.")
    model = load(checkpoint) if checkpoint.exists() else None
    if model is not None and not hasattr(model, "partial_fit"):
        kind = type(model).__name__
        raise ValueError(f"{checkpoint} holds an {kind}, which cannot learn a stream.")
    if checkpoint.name in earlier_run(checkpoint.parent):
        raise ValueError(f"{checkpoint} belongs to the run in its folder. Go on from a copy of it.")
    return model


def learner(
    method: str | None,
    flags: dict[str, Any],
    settings: list[str],
    resumed: Method | None,
    checkpoint: Path | None,
) -> Model:
    """Returns a new one, or the ``resumed`` one if the options agree with it."""
    given = {name: value for name, value in flags.items() if value}
    usual = "exponential" if "family" in given else "online"
    method = method or (command_name(type(resumed)) if resumed else usual)
    defaults = resumed.get_params() if resumed else {"random_state": 0}
    asked = build_estimator(method, defaults | given, settings)
    if not hasattr(asked, "partial_fit"):
        raise ValueError(f"The method {method!r} cannot learn a stream. Use 'online'.")
    if lacking := [name for name in given if name not in asked.get_params()]:
        raise ValueError(f"--{lacking[0]} does not apply to the method {method!r}.")
    model = resumed or asked
    ours, theirs = ({"method": type(one).__name__, **one.get_params()} for one in (asked, model))
    for name, value in ours.items() if resumed else ():
        if theirs[name] != value:
            raise ValueError(
                f"{checkpoint} was made with {name}={theirs[name]}, not {value}. "
                "Use that, or a new checkpoint."
            )
    return Model(model)
