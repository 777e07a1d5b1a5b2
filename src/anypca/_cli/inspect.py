"""``anypca inspect``."""

from dataclasses import replace
from typing import Annotated

import typer

from anypca._cli import options
from anypca._cli.terminal import say
from anypca._io.options import ReadOptions

_USUAL_COLUMNS = 100


@options.grouped("backed")
def inspect(
    data: options.DataPath,
    *,
    every: Annotated[
        bool, typer.Option("--all", help=f"List more than {_USUAL_COLUMNS} columns of data.")
    ] = False,
    keep: options.Keep = None,
    reading: ReadOptions,
) -> None:
    """Show how a file would be read, column by column. It fits nothing."""
    from anypca._cli.inspection import described
    from anypca._interface.data import Input
    from anypca._methods.exponential.exponential_pca import ExponentialPCA

    dataset = Input.read(data, replace(reading, keep=tuple(keep or ())))
    dataset.take_codes_as_gaps(ExponentialPCA())
    say(*described(dataset, None if every else _USUAL_COLUMNS))
