"""``anypca stream``."""

import sys
from collections.abc import Iterator
from enum import StrEnum
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Any

import typer

from anypca._cli import options
from anypca._cli.feed import Feed
from anypca._cli.settings import DEFAULT_RANK, build_estimator, default_rank
from anypca._cli.stream_run import Position, StreamRun
from anypca._cli.terminal import note
from anypca._data.text import HASH_SIZE
from anypca._io.dataset import ReadOptions
from anypca._io.stream_columns import StreamColumns
from anypca._io.stream_records import LONGEST_LINE, Record, open_records
from anypca._io.text_stream import format_suffix, open_text
from anypca._methods.online.base import OnlineMethod
from anypca._methods.registry import command_name, load


class Format(StrEnum):
    csv = "csv"
    jsonl = "jsonl"
    text = "text"


_SUFFIXES = {".csv": "csv", ".tsv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".txt": "text"}


def stream(
    data: Annotated[
        Path,
        typer.Argument(
            metavar="DATA", help="CSV, JSON Lines or one document per line; - for a pipe."
        ),
    ],
    components: Annotated[
        int | None,
        typer.Option(
            "--components",
            "-k",
            min=1,
            metavar="N",
            help="How many components. [default: 10, or fewer for few columns]",
        ),
    ] = None,
    drift: Annotated[bool, typer.Option("--drift", help="Follow a stream that changes.")] = False,
    checkpoint: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Keep the model here, and resume from it.")
    ] = None,
    skip: Annotated[
        bool,
        typer.Option(help="Skip the rows that the checkpoint holds. Turn it off for a live feed."),
    ] = True,
    method: Annotated[
        str | None, typer.Option(metavar="M", help="An online method. [default: online]")
    ] = None,
    settings: options.Settings = None,
    form: Annotated[
        Format | None, typer.Option("--format", help="The input's format. [default: guessed]")
    ] = None,
    text: options.Text = None,
    id_column: options.Id = None,
    ignore: options.Ignore = None,
    hash_size: Annotated[
        int,
        typer.Option(
            metavar="N", min=1, max=2**22, help="The number of columns that words are hashed to."
        ),
    ] = HASH_SIZE,
    encoding: options.Encoding = "utf-8",
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
) -> None:
    """Learn a stream in constant memory, and write each row's scores and loss as it goes.

    Both are from before the row is learned, so a large loss marks an unusual row.
    """
    resumed = _resume(checkpoint)
    chosen = {"n_components": components, "drift": drift or None}
    defaults = {
        **(resumed.get_params() if resumed else {"random_state": 0}),
        **{k: v for k, v in chosen.items() if v},
    }
    model = build_estimator(
        method or (command_name(type(resumed)) if resumed else "online"), defaults, settings or []
    )
    if not isinstance(model, OnlineMethod) or (drift and "drift" not in model.get_params()):
        raise ValueError(
            f"The method {method!r} cannot learn a {'drifting ' * drift}stream. Use 'online'."
        )
    if resumed is not None:
        _check_same_settings(model, resumed, checkpoint)
        model = resumed

    reading = ReadOptions(
        None, text, id_column, tuple(ignore or ()), encoding, separator, decimal, header
    )
    saved = resumed._stream if resumed else {}
    try:
        records, columns = _open(
            data, form or _SUFFIXES.get(format_suffix(data)), reading, saved.get("columns")
        )
    except ValueError as error:
        raise ValueError(f"{'standard input' if str(data) == '-' else data}: {error}") from None
    if (
        resumed is None
        and components is None
        and not any("n_components" in one for one in settings or [])
    ):
        model.set_params(
            n_components=default_rank(len(columns.numbers)) if columns.numbers else DEFAULT_RANK
        )
    known = Position(**saved.get("position", {})) if skip else Position()
    if resumed is not None:
        note(
            f"Resuming {checkpoint}, which holds {resumed.n_samples_seen_:,} rows; "
            f"skipping {known.n_records:,}."
        )

    feed, run = Feed(records), StreamRun(model, columns, known, checkpoint, hash_size)
    with feed.stopping_on_signals():
        try:
            for batch in feed.batches():
                run.take(batch)
                if run.output_closed:
                    break
        finally:
            run.save()
    if run.is_skipping and not (feed.stopped_by or run.output_closed):
        raise run.other_input_error()
    if model.__sklearn_is_fitted__():
        lower, upper = model.regret_bounds_
        note(
            f"The model holds {model.n_samples_seen_:,} rows, with a loss of "
            f"{model.cumulative_loss_:.6g} and a regret from {lower:.6g} to {upper:.6g}."
        )
    if run.n_bad:
        raise ValueError(f"{run.n_bad:,} bad line(s) were skipped; all others were learned.")
    if feed.stopped_by:
        raise typer.Exit(128 + feed.stopped_by)


def _resume(checkpoint: Path | None) -> OnlineMethod | None:
    if checkpoint is None or not checkpoint.exists():
        if checkpoint is not None and not checkpoint.absolute().parent.is_dir():
            raise ValueError(f"Cannot write {checkpoint}: its folder does not exist.")
        return None
    model = load(checkpoint)
    if not isinstance(model, OnlineMethod):
        raise ValueError(
            f"{checkpoint} holds an {type(model).__name__}, which cannot learn a stream."
        )
    return model


def _check_same_settings(
    asked: OnlineMethod, resumed: OnlineMethod, checkpoint: Path | None
) -> None:
    ours, theirs = ({"method": type(one).__name__, **one.get_params()} for one in (asked, resumed))
    for name, value in ours.items():
        if theirs[name] != value:
            raise ValueError(
                f"{checkpoint} was made with {name}={theirs[name]}, not {value}. "
                "Use that, or a new checkpoint."
            )


def _lines(data: Path, encoding: str) -> Iterator[str]:
    with open_text(
        sys.stdin.fileno() if str(data) == "-" else data, encoding, "surrogateescape"
    ) as text:
        while line := text.readline(LONGEST_LINE):
            if len(line) == LONGEST_LINE:
                raise ValueError(f"The input has a line of over {LONGEST_LINE:,} characters.")
            yield line


def _open(
    data: Path, form: str | None, reading: ReadOptions, saved_columns: dict[str, Any] | None
) -> tuple[Iterator[Record], StreamColumns]:
    records = open_records(_lines(data, reading.encoding), form, reading, live=not data.is_file())
    sample = list(islice(records.items, records.n_sampled))
    while (
        all(one.fault for one in sample)
        and len(sample) < 200
        and (more := next(records.items, None))
    ):
        sample.append(more)
    if all(one.fault for one in sample):
        raise ValueError(
            f"line {sample[0].line}: {sample[0].fault}." if sample else "there are no rows."
        )
    columns = StreamColumns(**saved_columns) if saved_columns else None
    if columns is None or reading.text or reading.ignore:
        chosen = StreamColumns.choose(sample, reading, records.decimal, records.notes)
        if columns is not None and (chosen.numbers, chosen.text) != (columns.numbers, columns.text):
            raise ValueError("the checkpoint was made from other columns. Use a new checkpoint.")
        columns = columns or chosen
    for assumption in records.notes:
        note(assumption)
    return chain(sample, records.items), columns
