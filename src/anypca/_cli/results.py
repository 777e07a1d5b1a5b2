"""Fitting a model for a command, and writing and printing the results."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sklearn.base import clone

from anypca._base.batches import align, takes_covariates, with_batches
from anypca._base.method import Method, ZeroComponentsWarning, explained_ratios
from anypca._base.registry import command_name
from anypca._base.summary import ExtraTable
from anypca._cli.factor_results import count_factors, factor_tables, is_narrow_table
from anypca._cli.outputs import Outputs
from anypca._cli.settings import rank_bound
from anypca._cli.terminal import collecting_warnings, note, say
from anypca._io.dataset import Dataset, locating_errors
from anypca._io.labels import typed_labels
from anypca._io.write import component_names, table_csv
from anypca._storage.atomic import Content
from anypca._storage.model_file import model_content
from anypca._types import Array

if TYPE_CHECKING:
    from anypca._selection.tuning import RankSelection

_TOP_FEATURES = 10
_MOST_LISTED = 100  # of a component whose number of features was asked for


class RowColumns(NamedTuple):
    kept: dict[str, list[str]]  # to go beside the scores
    weights: Array | None
    covariates: Any
    batches: Any  # a label for each row, or None


def _target(model: Method, dataset: Dataset) -> Any:
    if model._takes_as_y != "labels":
        return None
    if dataset.labels is None:
        raise ValueError(
            f"The method {command_name(type(model))!r} needs labels: give --label COL."
        )
    return typed_labels(dataset.labels, getattr(model, "target", "classes"))


def _csv(table: ExtraTable, row_names: list[str]) -> str:
    heading, rows = ("row", row_names) if table.features is None else ("feature", table.features)
    return table_csv(heading, rows, table.values, table.columns)


def choose_rank(model: Method, X: Any, y: Any, seed: int) -> "tuple[RankSelection, str]":
    """Also returns the choice in words."""
    from anypca._selection.tuning import select_rank  # slow to import

    note("Choosing the number of components by held-out prediction.")
    quiet = clone(model).set_params(**dict.fromkeys({"verbose"} & set(model.get_params()), False))
    selection = select_rank(quiet, X, labels=y, random_state=seed)
    tried = zip(selection.table["rank"], selection.table["held_out_gain"], strict=True)
    return selection, (
        f"-k auto chose {selection.best_rank}, the fewest that predict held-out data about as well "
        f"as any ({', '.join(f'{rank}: {gain:.1%}' for rank, gain in tried)})."
    )


def trim(model: Any, notes: list[str]) -> int:
    """Remove the zero components of a fit under the learnt prior. One always stays."""
    found, bound = model.n_components_, model.n_components
    more = " A larger -k may find more." * (found == bound)
    notes.append(f"-k auto chose {found}, of up to {bound}: as many as the data support.{more}")
    model._keep_first(max(found, 1))
    return max(found, 1)


def fit_and_report(
    model: Method,
    X: Any,
    dataset: Dataset,
    by_row: RowColumns,
    title: str,
    outputs: Outputs,
    second: tuple[Any, Dataset] | None = None,
    rank_seed: int | None = None,
    further_files: Callable[[Method, Array], dict[str, Content]] | None = None,
) -> None:
    """With a ``rank_seed`` the rank is chosen: by the fit itself if it can, or else by a search."""
    from anypca._report.factors import SALIENT, describe_factors
    from anypca._report.fit import Component, FitReport, render_report  # slow to import

    notes = dataset.notes + (second[1].notes if second else [])
    y = second[0] if second else _target(model, dataset)
    for assumption in notes:
        note(assumption)
    finds_rank = rank_seed is not None and getattr(model, "_learns_prior", False)
    expected = [ZeroComponentsWarning] * getattr(model, "_learns_prior", False)  # it has a note
    with collecting_warnings(*expected) as warnings, locating_errors(dataset._places):
        selection, assumptions = None, []
        if finds_rank:
            model.set_params(n_components=rank_bound(dataset))
        elif rank_seed is not None:
            selection, choice = choose_rank(model, X, y, rank_seed)
            model.set_params(n_components=selection.best_rank)
            assumptions.append(choice)
        started = time.monotonic()
        weights = {} if by_row.weights is None else {"sample_weight": by_row.weights}
        effects = by_row.covariates
        if by_row.batches is not None and takes_covariates(model):
            effects = with_batches(effects, by_row.batches)
        covariates = {} if effects is None else {"covariates": effects}
        scores: Array = model.fit_transform(X, y, **weights, **covariates)
        if finds_rank:
            scores = scores[:, : trim(model, assumptions)]
        scores = scores if by_row.batches is None else align(model, scores, by_row.batches)
        seconds, summary = time.monotonic() - started, model._summary(X, y)
        has_factors = is_narrow_table(dataset) and hasattr(model, "communalities_")
        summary.tables |= factor_tables(model, X, covariates) if has_factors else {}
        assumptions += summary.notes
        for assumption in assumptions:
            note(assumption)

    n_listed = min(np.max(getattr(model, "n_nonzero", None) or _TOP_FEATURES), _MOST_LISTED)
    top = model.top_features(n_listed, feature_names=model._file_names())
    components = []
    for place, explained in enumerate(explained_ratios(model)[1]):
        own = top[top["component"] == place]
        if getattr(model, "rotation", None) in ("oblimin", "varimax_loadings"):
            own = own[: max(1, (model._relevance()[place] >= SALIENT).sum())]
        components.append(
            Component(place + 1, explained, list(zip(own["feature"], own["loading"], strict=True)))
        )
    n_kept = sum(bool(component.features) for component in components)
    facts = {
        "Documents" if dataset._is_text else "Rows": f"{len(scores):,}",
        "Words" if dataset._is_text else "Columns": f"{model.n_features_in_:,}",
        "Method": type(model).__name__,
        "Components": f"{n_kept} of {len(components)}" if n_kept < len(components) else str(n_kept),
        **summary.facts,
        **summary.findings,
        "Time": f"{seconds:.1f} s",
    }
    groups = by_row.kept | ({} if dataset.labels is None else {"label": dataset.labels})
    report = FitReport(
        title=title,
        facts=facts,
        components=components,
        scores=scores,
        labels=dataset.labels,
        model=model,
        assumptions=notes + assumptions,
        warnings=warnings,
        supervised=model._takes_as_y == "labels",
        selection=selection,
        factors=describe_factors(
            model, X, scores, groups, by_row.weights, count_factors(dataset, by_row.covariates)
        )
        if has_factors
        else None,
    )
    headings = component_names(len(components), model._score_name)
    loadings = ExtraTable(model.components_.T, headings, model._loading_names(model._file_names()))
    tables = {"loadings": loadings, **summary.tables}
    model._reading, output = dataset._reading, outputs.folder
    files = {
        "model.anypca": model_content(command_name(type(model)), model._state()),
        "scores.csv": table_csv("row", dataset.row_names, scores, headings, by_row.kept),
        **{f"{name}.csv": _csv(table, dataset.row_names) for name, table in tables.items()},
        "report.html": render_report(report),
        **(further_files(model, scores) if further_files else {}),
    }
    outputs.write(files)

    for component in components:
        features = ", ".join(
            f"{name} (-)" if loading < 0 else name for name, loading in component.features
        )
        say(f"{component.number:>2} {component.explained:6.1%}  {features or '(zero)'}")
    for name, finding in summary.findings.items():
        say(f"{name}: {finding}")
    note(f"The fit {facts['Fit']}, in {facts['Time']}. Wrote {', '.join(files)} to {output}.")
    note(f"Open {output / 'report.html'}")
