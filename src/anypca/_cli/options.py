"""The options that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from anypca._defaults import MAX_TERMS
from anypca._io.options import ReadOptions

Command = Callable[..., None]


def _option(kind: Any, metavar: str | None, help: str, *names: str, **more: Any) -> Any:
    return Annotated[kind, typer.Option(*names, metavar=metavar, help=help, **more)]


def checked_rank(text: str | None) -> str | None:
    if text is not None and text.lower() != "auto" and not (text.isdecimal() and int(text) > 0):
        raise typer.BadParameter("give a whole number of 1 or more, or 'auto'.")
    return text and text.lower()


def rank(help: str, metavar: str = "N|auto", check: Callable[..., Any] = checked_rank) -> Any:
    return typer.Option("--components", "-k", metavar=metavar, callback=check, help=help)


def whole_rank(help: str) -> Any:
    return typer.Option("--components", "-k", metavar="N", min=1, help=help)


DataPath = Annotated[
    Path,
    typer.Argument(
        metavar="DATA",
        help="A .csv, .tsv, .json, .jsonl, .xlsx, .xls, .ods, .parquet, .arrow, .sav, .dta, .biom, "
        ".npy, .npz, .mtx, .h5, .h5ad or .zarr file, a 10x folder, or a folder of .txt, .md, .docx "
        "or .pdf files. Text formats may be gzipped.",
    ),
]
ModelPath = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A model file, or the folder that holds it.")
]
Folder = Annotated[
    Path, typer.Option("--output", "-o", metavar="DIR", help="The folder for the results.")
]
FamilyName = Annotated[
    str,
    typer.Option(
        metavar="F", help="A family, with its parameter after a colon if wanted: binomial:2."
    ),
]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Work on this Dask cluster, or on 'local'."),
]
Keep = Annotated[
    list[str] | None,
    typer.Option(metavar="COLS", help="Columns to carry into the scores, and not to fit."),
]
By = Annotated[
    list[str] | None, typer.Option(metavar="COLS", help="Show the themes over time, or by group.")
]
Adjust = Annotated[
    list[str] | None,
    typer.Option(metavar="COLS", help="Estimate the effects of --by with these held fixed."),
]
Cluster = Annotated[
    str | None,
    typer.Option(metavar="COL", help="Cluster the effects' errors by this column, as an author."),
]
Title = Annotated[
    str | None, typer.Option(metavar="COL", help="The documents' titles. [default: guessed]")
]
Seed = Annotated[int, typer.Option(metavar="S", min=0, max=2**32 - 1, help="The random seed.")]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="NAME=VALUE", help="Any parameter of the method. May be repeated."
    ),
]


@dataclass(frozen=True)
class Words:
    max_terms: int = MAX_TERMS
    min_documents: int | None = None
    stop_words: bool = True
    language: str | None = None
    stop_word_file: Path | None = None
    phrases: bool = False
    keep_boilerplate: bool = False
    damp: bool | None = None
    passage_words: int | None = None


_GROUPS: dict[type, dict[str, Any]] = {
    ReadOptions: {
        "label": _option(str | None, "COL", "A column of labels. Only supervised methods fit it."),
        "label_file": _option(Path | None, "FILE", "Labels, one line for each row."),
        "feature_file": _option(Path | None, "FILE", "Names for a matrix's columns, one a line."),
        "text": _option(str | None, "COL", "The column of documents."),
        "id": _option(str | None, "COL", "The column of row names.", "--id"),
        "ignore": _option(list[str], "COLS", "Columns to leave out."),
        "use": _option(list[str], "COLS", "Columns to fit as they are, whatever was guessed."),
        "missing": _option(
            list[str], "CODES", "Codes for a gap, as 99,-9 or for one column as age=999."
        ),
        "order": _option(
            list[str], "A,B,C", "A scale's answers, from the lowest. May be repeated."
        ),
        "transpose": _option(
            bool | None,
            None,
            "Whether the file has a row for each feature.",
            "--transpose/--no-transpose",
        ),
        "long": _option(list[str], "ROW,COLUMN,VALUE", "The file has one line for each cell."),
        "absent": _option(str | None, "zero|gap", "A pair for which a long file has no line."),
        "sheet": _option(str | None, "NAME", "The workbook's sheet. [default: the fullest]"),
        "layer": _option(str | None, "NAME", "The .h5ad file's layer, or raw. [default: X]"),
        "backed": _option(bool, None, "Leave an .h5ad, .zarr or .npy matrix on disk.", "--backed"),
        "encoding": _option(str, "NAME", "The text's encoding."),
        "separator": _option(str | None, "CHAR", "The CSV's field separator, or 'tab'."),
        "decimal": _option(str | None, "CHAR", "The decimal mark."),
        "header": _option(
            bool | None, None, "Whether the first row holds names.", "--header/--no-header"
        ),
    },
    Words: {
        "max_terms": _option(int, "N", "Keep this many of the commonest words.", min=1),
        "min_documents": _option(
            int | None,
            "N",
            "Keep the words in this many documents. [default: 5, or fewer for few texts]",
            min=1,
        ),
        "stop_words": _option(bool, None, "Whether to leave out the language's stop words."),
        "language": _option(str | None, "NAME", "The documents' languages. [default: guessed]"),
        "stop_word_file": _option(Path | None, "FILE", "More words to leave out, one a line."),
        "phrases": _option(bool, None, "Find phrases, such as 'interest rates'.", "--phrases"),
        "keep_boilerplate": _option(
            bool, None, "Count notices and footers that recur word for word.", "--keep-boilerplate"
        ),
        "damp": _option(
            bool | None,
            None,
            "Whether a repeated word adds less each time. [default: in 'themes' alone]",
            "--damp/--no-damp",
        ),
        "passage_words": _option(
            int | None,
            "N",
            "Fit passages of this many words, or whole documents at 0. [default: 200 for themes]",
            min=0,
        ),
    },
}


def _value(name: str, given: Any) -> Any:
    if name in ("ignore", "use", "missing", "order", "long"):
        return tuple(given or ())
    return "\t" if name == "separator" and given in ("tab", "\\t") else given


def grouped(*left_out: str) -> Callable[[Command], Command]:
    """Replaces a command's `ReadOptions` or `Words` argument by an option for each field."""

    def spread(command: Command) -> Command:
        signature, parameters, groups = inspect.signature(command), [], {}
        for given in signature.parameters.values():
            if (group := given.annotation) not in list(_GROUPS):
                parameters.append(given)
                continue
            names = [name for name in _GROUPS[group] if name not in left_out]
            groups[given.name] = group, names
            for name in names:
                default, kind = getattr(group, name), _GROUPS[group][name]
                parameters.append(given.replace(name=name, default=default, annotation=kind))

        @wraps(command)
        def gathered(**arguments: Any) -> None:
            for argument, (group, names) in groups.items():
                arguments[argument] = group(
                    **{name: _value(name, arguments.pop(name)) for name in names}
                )
            command(**arguments)

        gathered.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        gathered.__annotations__ = {option.name: option.annotation for option in parameters}
        return gathered

    return spread


def files(reading: ReadOptions, words: Words) -> list[Path | None]:
    """The inputs that these options name."""
    return [reading.label_file, reading.feature_file, words.stop_word_file]


def as_flags(group: ReadOptions | Words) -> list[str]:
    """The words that would give these options again."""
    words = []
    for name in _GROUPS[type(group)]:
        value, flag = getattr(group, name), name.replace("_", "-")
        if value == getattr(type(group), name):
            continue
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
            continue
        for item in value if isinstance(value, tuple) else [value]:
            words += [f"--{flag}", "tab" if item == "\t" else str(item)]
    return words
