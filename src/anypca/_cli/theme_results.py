"""Writing and printing the results of `themes`, `revise` and `demo`."""

import time
from collections.abc import Callable

import numpy as np
import pandas as pd

from anypca._cli.outputs import Outputs
from anypca._cli.results import model_files
from anypca._cli.terminal import collecting_warnings, note, say
from anypca._cli.theme_columns import ThemeColumns
from anypca._cli.written import ENCODED_FILE
from anypca._interface.data import Input
from anypca._interface.themes import Themes
from anypca._io.dataset import locating_errors
from anypca._io.write import diagnostics_csv, frame_csv
from anypca._numerics.effects import adjusted_effects
from anypca._report.themes.charts import mean_shares
from anypca._report.themes.effects import against
from anypca._report.themes.page import Corpus, render_themes
from anypca._report.themes.theme import Theme, describe_themes

_PRINTED_WORDS = 10
_EXPORTED_PASSAGES = 10


def report_themes(
    find: Callable[[], Themes], dataset: Input, columns: ThemeColumns, title: str, outputs: Outputs
) -> None:
    """``find`` does the work, once all that could be wrong with the columns has been checked."""
    corpus, effects, started = columns.corpus(dataset), None, time.monotonic()
    outputs.check(["groups.csv"] if corpus.groupings else [])
    outputs.check([] if corpus.covariates is None else ["effects.csv"])
    note(*dataset.notes)
    with collecting_warnings() as warnings, locating_errors(dataset.places):
        found = find()
        model, placed, assumptions = found.model, found.placed, _notes(found)
        note(*assumptions)
        shares = placed.counted_shares[:, : model.estimator.n_components_]
        if corpus.covariates is not None:
            effects = adjusted_effects(shares, corpus.covariates, corpus.cluster)
    themes, title = describe_themes(found), f"Themes in {title}"
    dataset.reading.update(columns.saved())
    files = model_files(model, dataset, placed.document_shares, found.beside(corpus.columns))
    files |= _tables(found, corpus, effects)
    if encoded := found.encoded_passages():
        files[ENCODED_FILE] = encoded
    files["report.html"] = render_themes(
        found, themes, corpus, effects, dataset.notes + assumptions, title=title, warnings=warnings
    )
    outputs.write(files)
    for theme, given in zip(themes, found.given_names, strict=False):
        words = ", ".join(theme.words[:_PRINTED_WORDS])
        say(f"{theme.number:>2} {theme.size:6.1%}  {f'{given}: ' * bool(given)}{words}")
    note(*_merge_notes(themes), *found.unusual_notes("diagnostics.csv"))
    note(f"Wrote {', '.join(files)} to {outputs.folder}, in {time.monotonic() - started:.1f} s.")
    note(f"Open {outputs.folder / 'report.html'}")


def _merge_notes(themes: list[Theme]) -> list[str]:
    pairs = {tuple(sorted((one.number, one.merge_with))) for one in themes if one.merge_with}
    flags = " ".join(f"--merge {first},{second}" for first, second in sorted(pairs))
    return [f"Some themes are near enough to merge, with 'anypca revise': {flags}"] if pairs else []


def _notes(found: Themes) -> list[str]:
    estimator, n_passages = found.model.estimator, np.bincount(found.placed.documents)
    notes = found.model.summary(None, None).notes
    if n_cut := int((n_passages > 1).sum()):
        notes.append(
            f"{n_cut:,} long document(s) were cut into {n_passages[n_passages > 1].sum():,} "
            "passages (--passage-words overrides this)."
        )
    if estimator.encoder:
        notes.append(f"The passages are placed by their words and by {estimator.encoder}.")
    if n_empty := int((~found.placed.document_shares.any(axis=1)).sum()):
        notes.append(f"{n_empty:,} document(s) have no word of the vocabulary, and so no shares.")
    if n_dropped := int((~found.placed.counted_shares.any(axis=1)).sum()) - n_empty:
        notes.append(
            f"{n_dropped:,} document(s) have little but dropped themes. Their shares are spread, "
            "and the sizes, groups and effects leave them out."
        )
    if estimator.n_components == "auto":
        notes.append(f"-k auto chose {found.n_found} theme(s).")
    return notes


def _tables(found: Themes, corpus: Corpus, effects: pd.DataFrame | None) -> dict[str, str]:
    """Themes count from 1 in all of them."""
    themes, rows = found.description.reset_index(), np.array(corpus.row_names, dtype=object)
    names = themes.pop("name").to_numpy(object)

    def by_theme(table: pd.DataFrame) -> str:
        places = table["component"].to_numpy()
        named = pd.DataFrame({"theme": places + 1, "name": names[places]})
        return frame_csv(named.join(table.drop(columns="component")))

    passages = found.placed.typical_rows(found.model.relevance(), _EXPORTED_PASSAGES)
    passages.insert(2, "title", [corpus.title(row) for row in passages["row"]])
    files = {
        "themes.csv": by_theme(themes.assign(merge_with=themes["merge_with"] + 1)),
        "passages.csv": by_theme(passages.assign(row=rows[passages["row"]])),
        "diagnostics.csv": diagnostics_csv(corpus.row_names, found.diagnostics),
    }
    if corpus.groupings:
        shares = found.placed.counted_shares[:, : len(themes)]
        groups = pd.concat([mean_shares(grouping, shares) for grouping in corpus.groupings])
        files["groups.csv"] = frame_csv(groups.assign(name=names[groups["theme"] - 1]))
    if effects is not None:
        files["effects.csv"] = by_theme(effects.assign(against=against(effects)))
    return files
