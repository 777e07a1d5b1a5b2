"""``anypca impute``."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from anypca._cli import options
from anypca._cli.outputs import Outputs
from anypca._cli.terminal import collecting_warnings, note
from anypca._io.options import ReadOptions

_MOST_DRAWS = 1000
_OTHER_FORMATS = [".xlsx", ".xls", ".ods", ".parquet", ".arrow", ".feather", ".sav", ".dta"]
_OTHER_FORMATS += [".biom", ".gz", ".npy", ".npz", ".h5ad", ".json", ".jsonl"]


@options.grouped("label_file", "text", "backed")
def impute(
    data: options.DataPath,
    *,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The CSV to write.")
    ],
    draws: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            max=_MOST_DRAWS,
            help="For multiple imputation: write N files, numbered from 1, with random draws.",
        ),
    ] = None,
    components: Annotated[
        int | None, options.whole_rank("The most components. [default: up to 30]")
    ] = None,
    family: options.FamilyName = "auto",
    seed: options.Seed = 0,
    settings: options.Settings = None,
    reading: ReadOptions,
) -> None:
    """Fill the empty cells of a table, and leave all the others as they are."""
    from anypca._base.gaps import find_gaps
    from anypca._base.method import ZeroComponentsWarning
    from anypca._base.summary import family_notes
    from anypca._base.typed_settings import build_estimator
    from anypca._cli.settings import command_defaults, rank_bound
    from anypca._data.source import any_source
    from anypca._interface.data import Input
    from anypca._interface.model import Model
    from anypca._io.dataset import locating_errors
    from anypca._io.filled import as_written, filled_file, is_filled_copy
    from anypca._notice import some

    if output.suffix.lower() in _OTHER_FORMATS:
        raise ValueError(f"The filled table is plain text, so -o cannot end in {output.suffix}.")
    numbers = [f"_{number + 1}" for number in range(draws)] if draws else [""]
    names = [f"{output.stem}{number}{output.suffix}" for number in numbers]
    dataset = Input.read(data, replace(reading, keeps_cells=True, wants_text=False))
    if dataset.is_text:
        raise ValueError(f"{data} holds documents, which have no empty cells.")
    defaults = command_defaults(dataset, 1, seed) | {"family": family}
    dataset.take_codes_as_gaps(build_estimator("exponential", defaults, settings or []))
    is_earlier_result = partial(is_filled_copy, replace(dataset), data, reading.encoding)
    outputs = Outputs(output.parent, [data, reading.feature_file], is_earlier_result)
    outputs.check(names)
    note(*dataset.notes)

    X = dataset.X
    rows, columns = find_gaps(any_source(X))
    tables = [X] * len(names)
    if len(rows):
        empty = (
            [name for name, column in X.items() if column.isna().all()] if dataset.places else []
        )
        if empty:
            note(f"Nothing is known of the column(s) {some(empty)}, so they stay empty.")
            dataset.X = X = X.drop(columns=empty)
            rows, columns = find_gaps(any_source(X))
        defaults["n_components"] = components or rank_bound(dataset)
        model = build_estimator("exponential", defaults, settings or [])
        with collecting_warnings(ZeroComponentsWarning), locating_errors(dataset.places):
            tables, check = Model(model.fit(X)).imputed(X, draws, seed)
        note(*family_notes(model), check)
    files = {}
    for name, table in zip(names, tables, strict=True):
        text, encoding = filled_file(dataset, table, data, reading.encoding)
        files[name] = as_written(text, encoding)
    if "\x1b" in text:
        note("The table holds terminal escape codes, which are spelt out in its copy.")
    outputs.write(files)
    written = output if not draws else f"{output.parent / names[0]} to {names[-1]}"
    note(f"Filled {len(rows):,} cell(s) in {len(set(columns)):,} column(s). Wrote {written}.")
