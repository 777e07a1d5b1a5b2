"""``anypca stream``."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from anypca._cli import options
from anypca._cli.feed import Feed
from anypca._cli.terminal import note
from anypca._defaults import HASH_SIZE
from anypca._io.options import ReadOptions


class Format(StrEnum):
    csv = "csv"
    jsonl = "jsonl"
    text = "text"


@options.grouped("label", "label_file", "backed")
def stream(
    data: Annotated[
        Path,
        typer.Argument(
            metavar="DATA",
            help="CSV, JSON Lines or one document per line; - for a pipe. "
            "It also takes the other formats of 'fit'.",
        ),
    ],
    *,
    components: Annotated[
        int | None,
        options.whole_rank("How many components. [default: 10, or fewer for few columns]"),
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
    family: Annotated[
        str | None,
        typer.Option(metavar="F", help="Learn counts or answers, with no regret bound: poisson."),
    ] = None,
    settings: options.Settings = None,
    form: Annotated[
        Format | None, typer.Option("--format", help="The input's format. [default: guessed]")
    ] = None,
    hash_size: Annotated[
        int,
        typer.Option(
            metavar="N", min=1, max=2**22, help="The number of columns that words are hashed to."
        ),
    ] = HASH_SIZE,
    reading: ReadOptions,
) -> None:
    """Learn a stream in constant memory, and write each row's scores and loss as it goes.

    Both are from before the row is learned, so a large loss marks an unusual row.
    """
    from anypca._cli.settings import DEFAULT_RANK, default_rank
    from anypca._cli.stream_run import Position, StreamRun, learner, resume
    from anypca._interface.data import notes_for
    from anypca._io.stream_columns import StreamColumns
    from anypca._io.stream_open import open_stream

    chosen = {"n_components": components, "drift": drift, "family": family}
    resumed = resume(checkpoint)
    model = learner(method, chosen, settings or [], resumed, checkpoint)
    saved, earlier = model.stream_state if resumed else {}, None
    if "columns" in saved:
        earlier = StreamColumns(**saved["columns"], reading=dict(model.reading))
    records, columns, notes = open_stream(data, form, reading, earlier)
    note(*notes_for(model.estimator, notes))
    known = Position(**saved.get("position", {})) if skip else Position()
    if resumed is not None:
        note(
            f"Resuming {checkpoint}, which holds {resumed.n_samples_seen_:,} rows; "
            f"skipping {known.n_records:,}."
        )
    elif components is None and not any("n_components" in given for given in settings or []):
        rank = default_rank(len(columns.numbers)) if columns.numbers else DEFAULT_RANK
        model.estimator.set_params(n_components=rank)

    feed, run = Feed(records), StreamRun(model, columns, known, checkpoint, hash_size)
    with feed.stopping_on_signals():
        try:
            for batch in feed.in_blocks(model.stream_rows):
                run.take(batch)
                if run.output_closed:
                    break
        finally:
            run.save()
    if run.is_skipping and not (feed.stopped_by or run.output_closed):
        raise run.other_input_error()
    if model.estimator.__sklearn_is_fitted__():
        note(model.stream_report())
    if run.n_bad:
        raise ValueError(f"{run.n_bad:,} bad line(s) were skipped; all others were learned.")
    if feed.stopped_by:
        raise typer.Exit(128 + feed.stopped_by)
