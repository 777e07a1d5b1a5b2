"""``anypca themes``."""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from anypca._cli import options
from anypca._cli.outputs import Outputs
from anypca._cli.written import ENCODED_FILE, THEME_FILES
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
            "How many themes, with any seeded; auto finds a number. "
            "[default: 10, or fewer for few documents]"
        ),
    ] = None,
    encoder: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Use meaning too, by a sentence-transformers model. A name is downloaded once.",
        ),
    ] = None,
    seeds: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Themes that you expect, as 'Economy: tax, jobs'."),
    ] = None,
    by: options.By = None,
    adjust: options.Adjust = None,
    cluster: options.Cluster = None,
    keep: options.Keep = None,
    title: options.Title = None,
    seed: options.Seed = 0,
    reading: ReadOptions,
    words: options.Words,
) -> None:
    """Find the themes in documents or word counts, and write a report and each one's shares."""
    from anypca._cli.settings import text_rules, theme_count
    from anypca._cli.theme_columns import ThemeColumns
    from anypca._cli.theme_results import report_themes
    from anypca._data.text.encoder import lasting_name
    from anypca._interface.data import Input
    from anypca._interface.model import Model
    from anypca._interface.themes import Themes
    from anypca._io.codebook import read_codebook
    from anypca._methods.exponential.theme_model import ThemeModel

    outputs = Outputs(output, [data, seeds, *options.files(reading, words)])
    outputs.check([*THEME_FILES, *[ENCODED_FILE] * bool(encoder)])
    rules = text_rules(words, reading.encoding)
    codebook = read_codebook(seeds, reading.encoding) if seeds else None
    columns = ThemeColumns(by, adjust, cluster, keep, title, reading.label)
    dataset = Input.read(data, replace(reading, keep=columns.aside, prefers_text=True))
    # A file of short texts and a year must not pass for the counts of one word.
    if not dataset.is_text and dataset.X.shape[1] < _LEAST_COUNTED_WORDS:
        raise ValueError(
            f"{data}: no column looks like documents, and there are too few columns for word "
            "counts. Name the column of documents with --text."
        )
    dataset.notes += [f"The seed {name!r} is {words}." for name, words in (codebook or {}).items()]
    estimator = ThemeModel(
        theme_count(components, dataset, len(codebook or ())),
        encoder=encoder and lasting_name(encoder),
        seeds=codebook,
        text=rules,
        random_state=seed,
        verbose=sys.stderr.isatty(),
    )
    fit = partial(Themes.fit, Model(estimator), dataset.for_model(rules))
    report_themes(fit, dataset, columns, data.resolve().name, outputs)
