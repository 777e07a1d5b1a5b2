"""Finding themes for a command, and writing and printing the results."""

import sys
import time
from dataclasses import dataclass

import numpy as np
import pandas as pd

from anypca._base.registry import command_name
from anypca._cli.outputs import Outputs
from anypca._cli.settings import DEFAULT_RANK, model_input
from anypca._cli.terminal import collecting_warnings, note, say
from anypca._data.text.rules import Text
from anypca._io.column_names import find_column, is_called_id, listed_columns
from anypca._io.dataset import Dataset, locating_errors, numbered
from anypca._io.write import as_text, component_names, table_csv
from anypca._methods.exponential.solvers.placed_passages import PlacedPassages
from anypca._methods.exponential.theme_model import ThemeModel
from anypca._report.themes.groups import Grouping, group_by
from anypca._report.themes.page import Corpus, render_themes
from anypca._report.themes.theme import Theme, describe_themes
from anypca._storage.atomic import Content
from anypca._storage.model_file import model_content
from anypca._types import Array

_TITLE_NAMES = "title", "headline", "subject", "heading", "name"
_PRINTED_WORDS = 10
_CHARACTERS_IN_A_PASSAGE = 1200


@dataclass(frozen=True)
class Metadata:
    """What goes with the documents into the results."""

    kept: dict[str, list[str]]
    groupings: list[Grouping]
    titles: list[str] | None  # None where the documents' openings serve


def chosen_columns(
    dataset: Dataset, by: list[str], keep: list[str], title: str | None, label: str | None
) -> Metadata:
    """The labels are always a grouping."""
    columns, notes = dict(dataset._columns), dataset.notes
    if dataset.labels is not None:
        label = find_column(list(columns), label or "folder") or label or "label"
        columns[label], by = dataset.labels, [*by, label]
    if not columns and (by or keep or title):
        raise ValueError(
            "--by, --keep and --title need a table with such a column. A folder's documents are "
            "grouped by their subfolders, and a matrix's rows by --label-file."
        )
    names = list(columns)
    guesses = (find_column(names, name) for name in _TITLE_NAMES)
    if title is None and (title := next(filter(None, guesses), None)):
        notes.append(f"The titles are in column {title!r} (--title overrides this).")
    titled = listed_columns(names, filter(None, [title]))
    ids = [name for place, name in enumerate(names) if name and is_called_id(name, place == 0)]
    groupings = [group_by(name, columns[name], notes) for name in listed_columns(names, by)]
    kept = {name: columns[name] for name in listed_columns(names, [*ids, *titled, *by, *keep])}
    row_names = dataset.row_names
    return Metadata(
        {name: cells for name, cells in kept.items() if cells != row_names or name in by},
        groupings,
        columns[titled[0]] if titled else None,
    )


def find_and_report(
    dataset: Dataset,
    columns: Metadata,
    n_themes: str | None,
    rules: Text,
    seed: int,
    title: str,
    outputs: Outputs,
) -> None:
    outputs.check(["groups.csv"] if columns.groupings else [])
    for assumption in dataset.notes:
        note(assumption)
    asked = n_themes if n_themes == "auto" else int(n_themes or _default_count(dataset))
    model = ThemeModel(asked, text=rules, random_state=seed, verbose=sys.stderr.isatty())
    X, started = model_input(dataset, rules), time.monotonic()
    with collecting_warnings() as warnings, locating_errors(dataset._places):
        placed = model._fit(X)
        seconds, assumptions = time.monotonic() - started, _notes(model, placed)
        for assumption in assumptions:
            note(assumption)
    themes = describe_themes(model, placed)
    texts = dataset.X if dataset._is_text else None
    corpus = Corpus(texts, columns.titles, dataset.row_names, columns.kept, placed)
    report = render_themes(
        title, model, themes, corpus, columns.groupings, dataset.notes + assumptions, warnings
    )
    shares, model._reading = placed.document_shares, dataset._reading
    headings = component_names(shares.shape[1], model._score_name)
    files: dict[str, str | Content] = {
        "model.anypca": model_content(command_name(ThemeModel), model._state()),
        "scores.csv": table_csv("row", dataset.row_names, shares, headings, columns.kept),
        "loadings.csv": table_csv("feature", model._file_names(), model.components_.T, headings),
        "themes.csv": _themes_csv(themes),
    }
    if columns.groupings:
        files["groups.csv"] = _groups_csv(columns.groupings, shares[:, : len(themes)])
    outputs.write(files := files | {"report.html": report})
    for theme in themes:
        say(f"{theme.number:>2} {theme.size:6.1%}  {', '.join(theme.words[:_PRINTED_WORDS])}")
    note(f"Found the themes in {seconds:.1f} s. Wrote {', '.join(files)} to {outputs.folder}.")
    note(f"Open {outputs.folder / 'report.html'}")


def _default_count(dataset: Dataset) -> int:
    """A few long documents have many passages."""
    n_passages = len(dataset.row_names)
    if dataset._is_text:
        n_passages = max(n_passages, sum(map(len, dataset.X)) // _CHARACTERS_IN_A_PASSAGE)
    return min(DEFAULT_RANK, max(n_passages // 5, min(2, n_passages)))


def _notes(model: ThemeModel, placed: PlacedPassages) -> list[str]:
    notes, n_passages = model._summary(None, None).notes, np.bincount(placed.documents)
    if n_cut := int((n_passages > 1).sum()):
        notes.append(
            f"{n_cut:,} long document(s) were cut into {n_passages[n_passages > 1].sum():,} "
            "passages (--passage-words overrides this)."
        )
    if n_empty := int((~placed.document_shares.any(axis=1)).sum()):
        notes.append(f"{n_empty:,} document(s) have no word of the vocabulary, and so no shares.")
    if model.n_components == "auto":
        notes.append(f"-k auto chose {model.n_components_} theme(s).")
    return notes


def _themes_csv(themes: list[Theme]) -> str:
    texts = {
        "name": [theme.name for theme in themes],
        "words": [", ".join(theme.words) for theme in themes],
    }
    sizes = np.array([[theme.size] for theme in themes]).round(6)
    return table_csv("theme", numbered(len(themes)), sizes, ["size"], texts)


def _groups_csv(groupings: list[Grouping], shares: Array) -> str:
    table = pd.concat([grouping.mean_shares(shares) for grouping in groupings])
    table[["by", "group"]] = table[["by", "group"]].map(as_text)
    return table.to_csv(index=False, float_format="%.6g", lineterminator="\n")
