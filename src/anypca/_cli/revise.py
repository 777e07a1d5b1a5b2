"""``anypca revise``."""

import re
from dataclasses import replace
from typing import Annotated, Any

import typer

from anypca._cli import options
from anypca._cli.outputs import Outputs
from anypca._cli.written import ENCODED_FILE, MODEL_FILE, THEME_FILES, model_file_in
from anypca._io.options import ReadOptions

_NUMBERS = r"\d+([\s,;+]+\d+)*"
_EXAMPLES = {"name": "1=Economy", "merge": "2,5", "split": "3, or 3=4", "drop": "8, or 8,9"}


def _change(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=f"{help} May be repeated.")


@options.grouped("backed", "order", "use", "missing", "ignore")
def revise(
    model_path: options.ModelPath,
    data: options.DataPath,
    *,
    output: options.Folder,
    name: Annotated[list[str] | None, _change("N=NAME", "Name a theme.")] = None,
    merge: Annotated[list[str] | None, _change("N,N", "Merge these themes into one.")] = None,
    split: Annotated[list[str] | None, _change("N[=PARTS]", "Split a theme in two.")] = None,
    drop: Annotated[list[str] | None, _change("N", "Drop a theme.")] = None,
    by: options.By = None,
    adjust: options.Adjust = None,
    cluster: options.Cluster = None,
    keep: options.Keep = None,
    title: options.Title = None,
    reading: ReadOptions,
) -> None:
    """Name, merge, split or drop themes by their numbers, and write the results again."""
    from anypca._base.registry import load
    from anypca._cli.matching import matched_columns, options_for
    from anypca._cli.theme_columns import ThemeColumns
    from anypca._cli.theme_results import report_themes
    from anypca._interface.data import Input
    from anypca._interface.model import Model
    from anypca._interface.themes import Themes
    from anypca._methods.exponential.solvers.theme_revision import ThemeError

    name = [one for given in name or () for one in re.split(r"[,;]\s*(?=\d+=)", given)]
    names = {int(n) - 1: text for n, text in _parts("name", name, r"(\d+)\s*[=:](.*\S)")}
    parts = {int(n) - 1: int(k or 2) for n, k in _parts("split", split, r"(\d+)(?:[=:](\d+))?")}
    groups = [_themes(found[0]) for found in _parts("merge", merge, f"({_NUMBERS})")]
    dropped = [one for found in _parts("drop", drop, f"({_NUMBERS})") for one in _themes(found[0])]
    model = Model(load(model_file := model_file_in(model_path)))
    if not model.has_themes:
        raise ValueError(f"{model_path} is a fit of {model.name!r}. Only themes can be revised.")
    in_place = model_file.resolve() == (output / MODEL_FILE).resolve()
    inputs = [None if in_place else model_file, data, reading.label_file, reading.feature_file]
    outputs = Outputs(output, inputs, keeps_earlier=in_place)
    outputs.check(THEME_FILES)
    columns = ThemeColumns(by, adjust, cluster, keep, title, reading.label).or_saved(model.reading)
    reading = replace(options_for(reading, model, data), keep=columns.aside, label=columns.label)
    dataset = Input.read(data, reading)

    def revised() -> Themes:
        X, encoded = matched_columns(dataset, model, data), model_file.with_name(ENCODED_FILE)
        try:
            return Themes.revise(model, X, encoded, names, groups, parts, dropped)
        except ThemeError as error:
            raise ThemeError(error.rule, error.theme + 1) from None

    dataset.reading.update(model.reading)
    report_themes(revised, dataset, columns, data.resolve().name, outputs)


def _parts(flag: str, given: list[str] | None, pattern: str) -> list[tuple[Any, ...]]:
    found = [re.fullmatch(pattern, text.strip()) for text in given or ()]
    if None in found:
        raise typer.BadParameter(f"give it as {_EXAMPLES[flag]}.", param_hint=f"--{flag}")
    return [match.groups() for match in found if match]


def _themes(numbers: str) -> list[int]:
    return [int(number) - 1 for number in re.findall(r"\d+", numbers)]
