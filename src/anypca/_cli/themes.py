"""``anypca themes``."""

from dataclasses import replace
from typing import Annotated

import typer

from anypca._cli import options
from anypca._cli.outputs import Outputs
from anypca._cli.written import THEME_FILES
from anypca._io.options import ReadOptions

_LEAST_COUNTED_WORDS = 10


@options.grouped("backed", "order", "use", "missing")
def themes(
    data: options.DataPath,
    *,
    output: options.Folder,
    components: Annotated[
        str | None,
        options.rank(
            "How many themes; auto finds a number. [default: 10, or fewer for few documents]"
        ),
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLS", help="Show the themes over time, or by group."),
    ] = None,
    keep: options.Keep = None,
    title: Annotated[
        str | None,
        typer.Option(metavar="COL", help="The documents' titles. [default: guessed]"),
    ] = None,
    seed: options.Seed = 0,
    reading: ReadOptions,
    words: options.Words,
) -> None:
    """Find the themes in documents or word counts, and write a report and each one's shares."""
    from anypca._cli.settings import text_rules
    from anypca._cli.theme_results import chosen_columns, find_and_report
    from anypca._interface.data import Input

    outputs = Outputs(output, [data, *options.files(reading, words)])
    outputs.check(THEME_FILES)
    rules, by, keep = text_rules(words, reading.encoding), by or [], keep or []
    aside = *by, *keep, *filter(None, [title])
    dataset = Input.read(data, replace(reading, keep=aside, prefers_text=True))
    # A file of short texts and a year must not pass for the counts of one word.
    if not dataset.is_text and dataset.X.shape[1] < _LEAST_COUNTED_WORDS:
        raise ValueError(
            f"{data}: no column looks like documents, and there are too few columns for word "
            "counts. Name the column of documents with --text."
        )
    corpus = chosen_columns(dataset, by, keep, title, reading.label)
    find_and_report(dataset, corpus, components, rules, seed, data.resolve().name, outputs)
