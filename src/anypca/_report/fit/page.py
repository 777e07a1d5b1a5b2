"""Filling the page."""

from collections import Counter
from typing import Any

import numpy as np

from anypca import __version__
from anypca._base.method import explained_ratios
from anypca._base.summary import chosen_families
from anypca._interface.model import Model
from anypca._interface.reliability import SALIENT
from anypca._notice import shortened
from anypca._report.fit.columns import ColumnStatistics
from anypca._report.fit.components import Component, describe_components
from anypca._report.fit.fit import Fit
from anypca._report.fit.group_scores import group_scores
from anypca._report.fit.pulls import pulls_on
from anypca._report.names import without_stems
from anypca._report.page import filled, row_gaps
from anypca._types import Array

_MOST_EXACT_VALUES = 500_000  # beyond which seven digits halve the page
_OPENING_CHARACTERS = 160


def render_fit(fit: Fit, choices: list[str], **shown: Any) -> str:
    """Returns the page. ``choices`` are sentences on the fit. ``shown`` goes in as it is."""
    model, estimator, statistics = fit.model, fit.model.estimator, fit.statistics
    full_names = list(map(str, model.column_names()))
    names, stems = without_stems(full_names)
    standardised = model.standardised_by_level() if fit.has_factors else None
    components = describe_components(model, standardised)
    live = np.flatnonzero(estimator.components_.any(axis=1))
    worst, inputs, levels = fit.diagnosis.worst, model.inputs(), model.levels()
    features = [
        {"name": names[column], "level": level, "column": column}
        for column, level in zip(inputs.tolist(), levels, strict=True)
    ]
    weights = fit.by_row.weights
    on_families = chosen_families(estimator) if model.families() else []
    arrows = _arrows(model, components, features, standardised, statistics)
    return filled(
        "fit/page.html",
        _payloads(fit, names, live, arrows),
        **shown,
        version=__version__,
        model=model,
        fit=fit,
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
        listed_columns=statistics and len(live) and statistics.listed(model, fit.dataset.X, live),
        worst=worst.assign(place=np.searchsorted(fit.mapped, worst.index)).to_dict("index"),
        gap_share=fit.values.gaps().sum() / np.prod(fit.values.matrix.shape),
        mean_scores=np.average(fit.scores, axis=0, weights=weights),
        score_formats=_formats(fit.scores),
        groups=[(own, group_scores(own, fit.scores, weights)) for _, own in fit.columns],
        choices=[_without_hints(one) for one in choices if one not in on_families],
        family_counts=Counter(model.families()).most_common(),
    )


def _without_hints(note: str) -> str:
    """A paper's methods have no use for the advice on options with which a note may end."""
    said = note.removesuffix(" A larger -k may find more.")
    return said.rpartition(" (--")[0] + "." if " (--" in said else said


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
    fit: Fit, names: list[str], live: Array, arrows: list[dict[str, Any]]
) -> dict[str, Any]:
    model, dataset, mapped, values = fit.model, fit.dataset, fit.mapped, fit.values
    scores, diagnostics = fit.scores[mapped], fit.diagnosis.table.iloc[mapped]
    loadings = model.estimator.components_.T[np.searchsorted(model.inputs(), values.columns)]
    pulls = pulls_on(scores, values, loadings, are_words=dataset.is_text)
    unusual = diagnostics.reset_index(drop=True).query("unusual")["feature"]
    short_name = dict(zip(model.column_names(), names, strict=True))
    are_exact = values.matrix.nnz <= _MOST_EXACT_VALUES
    precision = np.float64 if are_exact else np.float32
    openings = [shortened(dataset.X[row], _OPENING_CHARACTERS) for row in mapped if dataset.is_text]
    facts = {
        "areExact": are_exact,
        "names": [dataset.row_names[row] for row in mapped],
        "openings": openings if dataset.is_text else None,
        "columns": [
            {"cells": [cells[row] for row in mapped]} | grouping.for_page(mapped)
            for cells, grouping in fit.columns
        ],
        "unusual": {row: str(short_name.get(name, "")) for row, name in unusual.items()},
        "live": live.tolist(),
        "formats": _formats(fit.scores),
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
