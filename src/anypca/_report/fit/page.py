"""Filling the page."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from anypca import __version__
from anypca._base.method import explained_ratios
from anypca._base.summary import chosen_families
from anypca._interface.diagnostics import Diagnosis
from anypca._interface.model import Model
from anypca._notice import shortened
from anypca._numerics.parallel_analysis import ParallelAnalysis
from anypca._report.fit.columns import SALIENT, ColumnStatistics
from anypca._report.fit.components import Component, describe_components
from anypca._report.fit.group_scores import group_scores
from anypca._report.fit.pulls import pulls_on
from anypca._report.fit.values import Values
from anypca._report.groups import Grouping
from anypca._report.names import without_stems
from anypca._report.page import filled, row_gaps
from anypca._types import Array

if TYPE_CHECKING:
    from anypca._interface.reliability import Reliability
    from anypca._selection.tuning import RankSelection

_MOST_EXACT_VALUES = 500_000  # beyond which seven digits halve the page
_OPENING_CHARACTERS = 160
_OPTION_HINT = re.compile(r" \((--?|in a command, )[^()]*\)| A larger -k may find more\.")
Columns = list[tuple[list[str], Grouping]]


@dataclass(frozen=True)
class FittedRows:
    """All the rows, though the page may hold only some."""

    names: list[str]
    texts: list[str] | None
    scores: Array
    weights: Array | None
    columns: Columns  # as typed: the label, the kept ones and the like
    diagnosis: Diagnosis
    mapped: Array  # the places of those that the page holds
    values: Values


@dataclass(frozen=True)
class Evidence:
    """What only some fits have."""

    selection: "RankSelection | None" = None
    table: pd.DataFrame | None = None  # the data, if they have few columns
    columns: ColumnStatistics | None = None
    has_factors: bool = False
    analysis: ParallelAnalysis | None = None
    reliability: "Reliability | None" = None


def render_fit(
    model: Model, rows: FittedRows, evidence: Evidence, choices: list[str], **shown: Any
) -> str:
    """Returns the page. ``choices`` are sentences on the fit. ``shown`` goes in as it is."""
    estimator = model.estimator
    full_names = list(map(str, model.column_names()))
    names, stems = without_stems(full_names)
    standardised = model.standardised_by_level() if evidence.has_factors else None
    components = describe_components(model, standardised)
    live = np.flatnonzero(estimator.components_.any(axis=1))
    worst, inputs, levels = rows.diagnosis.worst, model.inputs(), model.levels()
    features = [
        {"name": names[column], "level": level, "column": column}
        for column, level in zip(inputs.tolist(), levels, strict=True)
    ]
    on_families = chosen_families(estimator) if model.families() else []
    arrows = _arrows(model, components, features, standardised, evidence.columns)
    return filled(
        "fit/page.html",
        _payloads(model, rows, names, live, arrows),
        **shown,
        version=__version__,
        model=model,
        rows=rows,
        evidence=evidence,
        components=components,
        live=live.tolist(),
        measure=model.explained_measure,
        names=names,
        full_names=full_names,
        stems=stems,
        features=features,
        loadings=estimator.components_.T if standardised is None else standardised,
        arrows=arrows,
        salient=SALIENT,
        listed_columns=evidence.columns
        and evidence.table is not None
        and len(live)
        and evidence.columns.listed(model, evidence.table, live),
        worst=worst.assign(place=np.searchsorted(rows.mapped, worst.index)).to_dict("index"),
        communalities=estimator.communalities_ if evidence.has_factors else None,
        gap_share=rows.values.gaps().sum() / np.prod(rows.values.matrix.shape),
        mean_scores=np.average(rows.scores, axis=0, weights=rows.weights),
        score_formats=_formats(rows.scores),
        groups=[(own, group_scores(own, rows.scores, rows.weights)) for _, own in rows.columns],
        choices=[_OPTION_HINT.sub("", one) for one in choices if one not in on_families],
        family_counts=Counter(model.families()).most_common(),
    )


def _formats(scores: Array) -> list[str]:
    """Returns those that show each component to about a hundredth of its spread."""
    spreads = 3 * scores.std(axis=0)
    decimals = 2 - np.floor(np.log10(np.where(spreads > 0, spreads, 1))).astype(int)
    return [f".{max(own, 0)}f" if -5 <= own <= 6 else ".2e" for own in decimals]


def _arrows(
    model: Model,
    components: list[Component],
    features: list[dict[str, Any]],
    standardised: Array | None,
    columns: ColumnStatistics | None,
) -> list[dict[str, Any]]:
    """Returns a biplot's: every feature of a table, or else those that the components list."""
    if standardised is not None:
        loadings, places = standardised, list(range(len(features)))
    elif columns is not None:
        loadings = columns.loadings[model.inputs()]
        places = [place for place, feature in enumerate(features) if feature["level"] is None]
    else:
        loadings = model.comparable_loadings()
        places = sorted({j for component in components for end in component.ends for j in end})
        loadings = loadings / np.abs(loadings[places]).max(initial=1e-300)
    return [features[place] | {"loadings": loadings[place].round(4).tolist()} for place in places]


def _payloads(
    model: Model, rows: FittedRows, names: list[str], live: Array, arrows: list[dict[str, Any]]
) -> dict[str, Any]:
    mapped, values = rows.mapped, rows.values
    scores, diagnostics = rows.scores[mapped], rows.diagnosis.table.iloc[mapped]
    loadings = model.estimator.components_.T[np.searchsorted(model.inputs(), values.columns)]
    pulls = pulls_on(scores, values, loadings, are_words=bool(rows.texts))
    unusual = diagnostics.reset_index(drop=True).query("unusual")["feature"]
    short_name = dict(zip(model.column_names(), names, strict=True))
    are_exact = values.matrix.nnz <= _MOST_EXACT_VALUES
    precision = np.float64 if are_exact else np.float32
    facts = {
        "areExact": are_exact,
        "names": [rows.names[row] for row in mapped],
        "openings": rows.texts
        and [shortened(rows.texts[row], _OPENING_CHARACTERS) for row in mapped],
        "columns": [
            {"cells": [cells[row] for row in mapped]} | grouping.for_page(mapped)
            for cells, grouping in rows.columns
        ],
        "unusual": {row: str(short_name.get(name, "")) for row, name in unusual.items()},
        "live": live.tolist(),
        "formats": _formats(rows.scores),
        "explained": np.nan_to_num(explained_ratios(model.estimator)[1]).tolist(),
        "features": [names[column] for column in values.columns],
        "inputs": values.columns.tolist(),
        "levels": values.levels,
        "ordered": values.ordered,
        "areDamped": model.damps_words,
        "starts": values.matrix.indptr.tolist(),
        "arrows": arrows,
    }
    sizes = np.zeros(0) if pulls.sizes is None else pulls.sizes
    return {
        "facts": facts,
        "scores": scores.T.astype(precision),
        "rows": row_gaps(values.matrix),
        "values": values.matrix.data.astype(precision),
        "slopes": pulls.slopes,
        "means": pulls.means,
        "sizes": sizes.astype(np.float32),
    }
