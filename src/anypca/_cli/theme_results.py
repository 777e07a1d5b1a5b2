"""Finding themes for a command, and writing and printing the results."""

import sys
import time

import numpy as np
import pandas as pd

from anypca._cli.outputs import Outputs
from anypca._cli.results import model_files
from anypca._cli.settings import DEFAULT_RANK
from anypca._cli.terminal import collecting_warnings, note, say
from anypca._data.text.rules import Text
from anypca._interface.data import Input
from anypca._interface.model import Model
from anypca._io.column_names import find_column, is_called_id, listed_columns
from anypca._io.dataset import locating_errors, numbered
from anypca._io.write import as_text, table_csv
from anypca._methods.exponential.solvers.placed_passages import PlacedPassages
from anypca._methods.exponential.theme_model import ThemeModel
from anypca._report.themes.groups import Grouping, group_by
from anypca._report.themes.page import Corpus, render_themes
from anypca._report.themes.theme import Theme, describe_themes
from anypca._types import Array

_TITLE_NAMES = "title", "headline", "subject", "heading", "name"
_PRINTED_WORDS = 10
_CHARACTERS_IN_A_PASSAGE = 1200


def chosen_columns(
    dataset: Input, by: list[str], keep: list[str], title: str | None, label: str | None
) -> Corpus:
    """Returns the documents with the columns that go with them. Labels are always a grouping."""
    columns, notes = dict(dataset.columns), dataset.notes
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
    return Corpus(
        dataset.X if dataset.is_text else None,
        row_names,
        {name: cells for name, cells in kept.items() if cells != row_names or name in by},
        groupings,
        columns[titled[0]] if titled else None,
    )


def find_and_report(
    dataset: Input,
    corpus: Corpus,
    n_themes: str | None,
    rules: Text,
    seed: int,
    title: str,
    outputs: Outputs,
) -> None:
    outputs.check(["groups.csv"] if corpus.groupings else [])
    note(*dataset.notes)
    asked = n_themes if n_themes == "auto" else int(n_themes or _default_count(dataset))
    model = Model(ThemeModel(asked, text=rules, random_state=seed, verbose=sys.stderr.isatty()))
    X, started = dataset.for_model(rules), time.monotonic()
    with collecting_warnings() as warnings, locating_errors(dataset.places):
        placed = model.fit_themes(X)
        seconds, assumptions = time.monotonic() - started, _notes(model, placed)
        note(*assumptions)
    themes, shares = describe_themes(model, placed), placed.document_shares
    files = model_files(model, dataset, shares, corpus.columns)
    files["themes.csv"] = _themes_csv(themes)
    if corpus.groupings:
        files["groups.csv"] = _groups_csv(corpus.groupings, shares[:, : len(themes)])
    files["report.html"] = render_themes(
        title, model.column_names(), themes, corpus, placed, dataset.notes + assumptions, warnings
    )
    outputs.write(files)
    for theme in themes:
        say(f"{theme.number:>2} {theme.size:6.1%}  {', '.join(theme.words[:_PRINTED_WORDS])}")
    note(f"Found the themes in {seconds:.1f} s. Wrote {', '.join(files)} to {outputs.folder}.")
    note(f"Open {outputs.folder / 'report.html'}")


def _default_count(dataset: Input) -> int:
    """Returns a number of themes by that of passages, of which a few long documents have many."""
    n_passages = len(dataset.row_names)
    if dataset.is_text:
        n_passages = max(n_passages, sum(map(len, dataset.X)) // _CHARACTERS_IN_A_PASSAGE)
    return min(DEFAULT_RANK, max(n_passages // 5, min(2, n_passages)))


def _notes(model: Model, placed: PlacedPassages) -> list[str]:
    notes, n_passages = model.summary(None, None).notes, np.bincount(placed.documents)
    if n_cut := int((n_passages > 1).sum()):
        notes.append(
            f"{n_cut:,} long document(s) were cut into {n_passages[n_passages > 1].sum():,} "
            "passages (--passage-words overrides this)."
        )
    if n_empty := int((~placed.document_shares.any(axis=1)).sum()):
        notes.append(f"{n_empty:,} document(s) have no word of the vocabulary, and so no shares.")
    if model.estimator.n_components == "auto":
        notes.append(f"-k auto chose {model.estimator.n_components_} theme(s).")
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
