"""Filling the page."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from anypca._interface.themes import Themes
from anypca._methods.exponential.solvers.placed_passages import PlacedPassages
from anypca._notice import shortened
from anypca._report.groups import Grouping
from anypca._report.page import filled, mapped_rows
from anypca._report.themes.charts import charts_of
from anypca._report.themes.effects import effect_charts
from anypca._report.themes.layout import lay_out
from anypca._report.themes.payload import longest_text, word_index
from anypca._report.themes.theme import Theme
from anypca._types import Array

_MOST_UNUSUAL = 10
_TITLE_CHARACTERS = 90
_DETAIL_CHARACTERS = 60
_SHARE_STEPS = 100  # as they are shown, so that none is rounded twice


@dataclass(frozen=True)
class Corpus:
    texts: list[str] | None  # None for word counts
    row_names: list[str]
    columns: dict[str, list[str]]  # to go with the documents into the results
    groupings: list[Grouping]
    titles: list[str] | None  # None where the documents' openings serve
    covariates: pd.DataFrame | None  # of the effects, if those are wanted
    cluster: str | None  # one of their columns

    def title(self, row: int) -> str:
        """Returns its title, or its first line after the row's name unless that is a number."""
        if self.titles and self.titles[row]:
            return shortened(self.titles[row], _TITLE_CHARACTERS)
        name = self.row_names[row]
        opening = self.texts[row].lstrip()[: 3 * _TITLE_CHARACTERS] if self.texts else ""
        parts = [name * (not (opening and name.isdigit())), opening.partition("\n")[0]]
        return shortened(": ".join(filter(None, parts)), _TITLE_CHARACTERS)

    def groups(self, row: int) -> str:
        cells = (self.columns[grouping.name][row] for grouping in self.groupings)
        return ", ".join(shortened(cell, _DETAIL_CHARACTERS) for cell in cells if cell)

    def details(self, row: int) -> str:
        cells = (column[row] for column in self.columns.values() if column is not self.titles)
        return " \u00b7 ".join(shortened(cell, _DETAIL_CHARACTERS) for cell in cells if cell)


def render_themes(
    found: Themes,
    themes: list[Theme],
    corpus: Corpus,
    effects: pd.DataFrame | None,
    assumptions: list[str],
    **shown: Any,
) -> str:
    """Returns the page. ``shown`` goes in as it is."""
    placed, diagnostics, terms = found.placed, found.diagnostics, found.model.column_names()
    shares, unusual = placed.document_shares[:, : len(themes)], diagnostics[diagnostics["unusual"]]
    counted = placed.counted_shares[:, : len(themes)]
    listed = unusual.iloc[np.flatnonzero(counted[unusual.index].any(axis=1))]
    worst = listed.nlargest(_MOST_UNUSUAL, "misfit")["feature"]
    typical = [one.document for theme in themes for one in theme.typical]
    linked = np.array([*typical, *worst.index], dtype=int)
    rows = mapped_rows(len(shares), linked)
    texts = [corpus.texts[row].strip() if corpus.texts else "" for row in rows]
    longest = longest_text(texts)
    if len(rows) < len(shares):
        assumptions.append(f"The map and the search hold a random {len(rows):,} documents.")
    if any(len(text) > longest for text in texts):
        assumptions.append(
            f"To keep this page small, it holds the first {longest:,} characters of each document. "
            "The search still finds the vocabulary's words in the rest."
        )
    is_cut = np.array([corpus.texts is None or len(text) > longest for text in texts])
    starts, index = word_index(placed.summing[rows] @ placed.counts, is_cut)
    searched = {
        "texts": [text[:longest] + " \u2026" * (len(text) > longest) for text in texts],
        "terms": [str(term).lower() for term in terms],
        "starts": starts,
    }
    return filled(
        "themes/page.html",
        _map_payloads(themes, corpus, placed, rows) | {"texts": searched, "index": index},
        **shown,
        assumptions=assumptions,
        n_documents=len(shares),
        n_words=len(terms),
        themes=themes,
        corpus=corpus,
        shares=shares,
        place_of=dict(zip(linked.tolist(), np.searchsorted(rows, linked).tolist(), strict=True)),
        all_charts=[charts_of(grouping, counted) for grouping in corpus.groupings],
        effects=effects,
        effect_charts=[] if effects is None else effect_charts(effects, corpus.covariates),
        n_unusual=len(unusual),
        unusual=worst.to_dict(),
    )


def _map_payloads(
    themes: list[Theme], corpus: Corpus, placed: PlacedPassages, rows: Array
) -> dict[str, Any]:
    shares = placed.document_shares[rows, : len(themes)]
    places, has_shares = np.full((len(rows), 2), np.nan), shares.any(axis=1)
    directions = placed.by_document(placed.scores)[rows]
    places[has_shares] = lay_out(shares[has_shares], directions[has_shares])
    repeats = Counter(titles := [corpus.title(row) for row in rows])
    facts = {
        "themes": [
            {"name": theme.name, "colour": theme.colour, "words": theme.words} for theme in themes
        ],
        "titles": titles,
        "suffixes": [
            corpus.groups(row) * (repeats[own] > 1) for row, own in zip(rows, titles, strict=True)
        ],
        "details": [corpus.details(row) for row in rows],
        "ids": [corpus.row_names[row] for row in rows],
        "strongest": placed.main_themes[rows].tolist(),
        "shareSteps": _SHARE_STEPS,
    }
    in_steps = np.rint(_SHARE_STEPS * shares).astype(np.uint8)
    return {"facts": facts, "shares": in_steps, "places": places.T.astype(np.float32)}
