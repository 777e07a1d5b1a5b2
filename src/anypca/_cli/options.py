"""The options for reading a file, which several commands share."""

from pathlib import Path
from typing import Annotated

import typer


def _separator(text: str | None) -> str | None:
    mark = "\t" if text in ("tab", "\\t") else text
    if mark is not None and (len(mark) != 1 or mark in '"\r\n'):
        raise typer.BadParameter("give one character, or 'tab'.")
    return mark


def _decimal(text: str | None) -> str | None:
    if text not in (None, ".", ","):
        raise typer.BadParameter("give '.' or ','.")
    return text


DataPath = Annotated[
    Path,
    typer.Argument(
        metavar="DATA",
        help="A folder of .txt files, or a .csv, .tsv, .jsonl, .npz or .mtx file. "
        "Text formats may be gzipped.",
    ),
]
Text = Annotated[str | None, typer.Option(metavar="COL", help="The column of documents.")]
Id = Annotated[str | None, typer.Option("--id", metavar="COL", help="The column of row names.")]
Encoding = Annotated[str, typer.Option(metavar="NAME", help="The text's encoding.")]
Separator = Annotated[
    str | None, typer.Option(metavar="CHAR", callback=_separator, help="The CSV's field separator.")
]
Decimal = Annotated[
    str | None, typer.Option(metavar="CHAR", callback=_decimal, help="The CSV's decimal mark.")
]
Header = Annotated[
    bool | None,
    typer.Option("--header/--no-header", help="Whether the CSV's first row holds names."),
]
Ignore = Annotated[
    list[str] | None, typer.Option(metavar="COL", help="A column to leave out. May be repeated.")
]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="NAME=VALUE", help="Any parameter of the method. May be repeated."
    ),
]
