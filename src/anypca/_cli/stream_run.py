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
from anypca._base.registry import load
from anypca._cli.terminal import ends_output, note
from anypca._data.cells import as_cells
from anypca._data.errors import RowError
from anypca._data.source import Source
from anypca._data.text.documents import Documents
from anypca._interface.model import Model
from anypca._io.dataset import Record
from anypca._io.stream_columns import StreamColumns
from anypca._io.write import as_text, component_names
from anypca._notice import plain, some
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


class StreamRun:
    def __init__(
        self,
        model: Method,
        columns: StreamColumns,
        known: Position,
        checkpoint: Path | None,
        hash_size: int,
    ) -> None:
        self._model, self._columns, self._known = model, columns, known
        self._learner = Model(model)
        self._checkpoint, self._hash_size = checkpoint, hash_size
        self._position, self._saved = Position(), known.n_records
        self._next_checkpoint = 0.0
        self._column_names, self._mentioned_new_columns = set(columns.names), False
        self._writer = csv.writer(sys.stdout, lineterminator="\n")
        self.n_bad = 0
        self.output_closed = False
        self._write([["row", *component_names(model.n_components), "loss"]])

    @property
    def is_skipping(self) -> bool:
        return self._position.n_records < self._known.n_records

    def take(self, records: list[Record]) -> None:
        good: list[tuple[Record, Any]] = []
        position = copy(self._position)
        for record in records:
            is_new, value = position.n_records >= self._known.n_records, None
            try:
                value = self._columns.value(record, gaps=self._learner.takes_gaps)
            except ValueError as error:
                if is_new:
                    self._reject(record, str(error))
            position.advance(value)
            if is_new and value is not None:
                self._mention_new_columns(record)
                good.append((record, value))
            elif position.n_records == self._known.n_records and position != self._known:
                raise self.other_input_error()
        self._learn(good)
        self._position = position
        if time.monotonic() >= self._next_checkpoint:
            self.save()

    def other_input_error(self) -> ValueError:
        return ValueError(
            f"The input does not start with the {self._known.n_records:,} rows that "
            f"{self._checkpoint} holds. "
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
        model, values = self._model, [value for _, value in rows]
        if not rows:
            return
        fitted = model.__sklearn_is_fitted__()
        first_number = model.n_samples_seen_ + 1 if fitted else 1
        X: Any = Documents(values, column=self._columns.text, hash_size=self._hash_size)
        if self._columns.text is None:
            X = Source(as_cells(np.array(values, np.float64)), self._columns.numbers)
        try:
            results = self._learner.learn_and_score(X)
        except RowError as error:
            # The learner refused one row and is unchanged, so the rows around it go in without it.
            if len(rows) > 1:
                self._learn(rows[: len(rows) // 2])
                self._learn(rows[len(rows) // 2 :])
            else:
                self._reject(rows[0][0], error.describe("it"))
            return
        lines: list[list[str]] = []
        for (record, _), result in zip(rows, results.tolist(), strict=True):
            name = (
                record.cells.get(self._columns.id, "")
                if self._columns.id is not None
                else str(first_number + len(lines))
            )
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
        model, started = self._model, time.monotonic()
        if (
            self._checkpoint is None
            or self._position.n_records <= self._saved
            or not model.__sklearn_is_fitted__()
        ):
            return
        state = {"position": self._position.state(), "columns": self._columns.state()}
        self._learner.save_stream(self._checkpoint, state, self._columns.reading)
        self._saved, took = self._position.n_records, time.monotonic() - started
        self._next_checkpoint = started + max(
            _SECONDS_BETWEEN_CHECKPOINTS, took / _MOST_CHECKPOINT_SHARE
        )


def resume(checkpoint: Path | None) -> Method | None:
    if checkpoint is None or not checkpoint.exists():
        if checkpoint is not None and not checkpoint.absolute().parent.is_dir():
            raise ValueError(f"Cannot write {checkpoint}: its folder does not exist.")
        return None
    model = load(checkpoint)
    if not hasattr(model, "partial_fit"):
        raise ValueError(
            f"{checkpoint} holds an {type(model).__name__}, which cannot learn a stream."
        )
    return model


def check_same_settings(asked: Method, resumed: Method, checkpoint: Path | None) -> None:
    ours, theirs = (
        {"method": type(model).__name__, **model.get_params()} for model in (asked, resumed)
    )
    for name, value in ours.items():
        if theirs[name] != value:
            raise ValueError(
                f"{checkpoint} was made with {name}={theirs[name]}, not {value}. "
                "Use that, or a new checkpoint."
            )
