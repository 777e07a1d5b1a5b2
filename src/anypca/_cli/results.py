"""Fitting a model for a command, and writing and printing the results."""

import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from sklearn.base import clone

from anypca._base.batches import align, fit_arguments
from anypca._base.method import Method, ZeroComponentsWarning, explained_ratios
from anypca._base.summary import ExtraTable
from anypca._cli.factor_results import contributions, count_factors, factor_tables
from anypca._cli.outputs import Outputs
from anypca._cli.settings import rank_bound
from anypca._cli.terminal import collecting_warnings, note, say
from anypca._cli.written import ANNDATA_FILE, MODEL_FILE
from anypca._interface.data import Input
from anypca._interface.diagnostics import diagnose_fit
from anypca._interface.model import Model
from anypca._interface.reliability import SALIENT
from anypca._interface.row_columns import RowColumns
from anypca._interface.themes import Themes
from anypca._io.dataset import locating_errors
from anypca._io.labels import typed_labels
from anypca._io.write import component_names, diagnostics_csv, table_csv
from anypca._numerics.parallel_analysis import ParallelAnalysis
from anypca._report.fit.fit import Fit
from anypca._report.fit.page import render_fit
from anypca._storage.atomic import Content
from anypca._types import Array

if TYPE_CHECKING:
    from anypca._selection.tuning import RankSelection

_TOP_FEATURES = 10
RankRule = Literal["given", "default", "parallel analysis", "auto"]


class Asked(NamedTuple):
    """What the command line settled, beyond the estimator's parameters."""

    rank_rule: RankRule
    seed: int
    n_columns_read: int | None  # if only some of them are fitted
    analysis: ParallelAnalysis | None  # if that has set the rank


def _target(model: Model, dataset: Input) -> Any:
    if model.takes_as_y != "labels":
        return None
    if dataset.labels is None:
        raise ValueError(f"The method {model.name!r} needs labels: give --label COL.")
    return typed_labels(dataset.labels, getattr(model.estimator, "target", "classes"))


def _csv(table: ExtraTable, row_names: list[str]) -> str:
    heading, rows = ("row", row_names) if table.features is None else ("feature", table.features)
    return table_csv(heading, rows, table.values, table.columns)


def _choose_rank(estimator: Method, X: Any, y: Any, seed: int) -> "tuple[RankSelection, str]":
    """Searches for the rank, and returns the search and its choice in words."""
    from anypca._selection.tuning import select_rank  # slow to import

    note("Choosing the number of components by held-out prediction.")
    quiet = dict.fromkeys({"verbose"} & set(estimator.get_params()), False)
    selection = select_rank(clone(estimator).set_params(**quiet), X, labels=y, random_state=seed)
    tried = zip(selection.table["rank"], selection.table["held_out_gain"], strict=True)
    return selection, (
        f"-k auto chose {selection.best_rank}, the fewest that predict held-out data about as well "
        f"as any ({', '.join(f'{rank}: {gain:.1%}' for rank, gain in tried)})."
    )


def trim(model: Model, notes: list[str]) -> int:
    """Removes the weak components of a fit under the learnt prior. One always stays."""
    found, bound = model.estimator.n_components_, model.estimator.n_components
    more = " A larger -k may find more." * (found == bound)
    notes.append(f"-k auto chose {found}, of up to {bound}: those that stand out from noise.{more}")
    model.keep_first(max(found, 1))
    return max(found, 1)


def _component_lines(model: Model) -> list[str]:
    estimator, lines = model.estimator, []
    top = estimator.top_features(model.n_to_list(_TOP_FEATURES), feature_names=model.column_names())
    for place, explained in enumerate(explained_ratios(estimator)[1]):
        listed = top[top["component"] == place]
        if getattr(estimator, "rotation", None) in ("oblimin", "varimax_loadings"):
            listed = listed[: max(1, (model.relevance()[place] >= SALIENT).sum())]
        features = ", ".join(
            f"{name} (-)" if loading < 0 else str(name)
            for name, loading in zip(listed["feature"], listed["loading"], strict=True)
        )
        mark = "(weak) " * bool(features and place >= model.n_strong)
        lines.append(f"{place + 1:>2} {explained:6.1%}  {mark}{features or '(zero)'}")
    return lines


def model_files(
    model: Model, dataset: Input, scores: Array, kept: Mapping[str, list[str]]
) -> dict[str, str | Content]:
    """Returns the files that every fit has, apart from its report."""
    loadings = model.estimator.components_.T
    headings = component_names(loadings.shape[1], model.score_name)
    return {
        MODEL_FILE: model.file_content(dataset.reading),
        "scores.csv": table_csv("row", dataset.row_names, scores, headings, kept),
        "loadings.csv": table_csv("feature", model.loading_names(), loadings, headings),
    }


def fit_and_report(
    model: Model,
    X: Any,
    second_table: Any,
    dataset: Input,
    by_row: RowColumns,
    title: str,
    outputs: Outputs,
    asked: Asked,
    anndata_file: Callable[[Method, Array], Content] | None,
) -> None:
    """Fit, write and print. The rule "auto" has the rank chosen, by the fit or else a search."""
    estimator, selection, analysis, assumptions = model.estimator, None, asked.analysis, list[str]()
    y = _target(model, dataset) if second_table is None else second_table
    note(*dataset.notes)
    finds_rank = asked.rank_rule == "auto" and model.learns_prior
    expected = [ZeroComponentsWarning] * model.learns_prior  # it has a note
    with collecting_warnings(*expected) as warnings, locating_errors(dataset.places):
        if finds_rank:
            estimator.set_params(n_components=rank_bound(dataset))
        elif asked.rank_rule == "auto":
            selection, choice = _choose_rank(estimator, X, y, asked.seed)
            estimator.set_params(n_components=selection.best_rank)
            assumptions.append(choice)
        started = time.monotonic()
        weights = {} if by_row.weights is None else {"sample_weight": by_row.weights}
        covariates = fit_arguments(estimator, by_row.covariates, by_row.batches)
        if model.has_themes:
            found = Themes.fit(model, X)
            scores, kept = found.placed.document_shares, found.beside(by_row.kept)
        else:
            scores, kept = estimator.fit_transform(X, y, **weights, **covariates), by_row.kept
        if finds_rank:
            scores = scores[:, : trim(model, assumptions)]
        scores = scores if by_row.batches is None else align(estimator, scores, by_row.batches)
        seconds, summary = time.monotonic() - started, model.summary(X, y)
        assumptions += summary.notes
        source = found.counts() if model.has_themes and dataset.is_text else model.as_fitted(X)
        if dataset.has_factors(model):
            summary.tables |= factor_tables(model, source, covariates)
            analysis = analysis or count_factors(dataset, by_row.covariates)
        if model.has_themes:
            diagnosis = found.diagnosis(source)
        else:
            diagnosis = diagnose_fit(model, source, scores, dataset.row_names, covariates)
        fit = Fit(model, dataset, by_row, source, scores, diagnosis, summary)
        note(*assumptions)

    n_kept, rank = int(estimator.components_.any(axis=1).sum()), len(estimator.components_)
    facts = {
        "Documents" if dataset.is_text else "Rows": f"{len(scores):,}",
        "Words" if dataset.is_text else "Columns": f"{estimator.n_features_in_:,}",
        "Method": type(estimator).__name__,
        "Components": f"{n_kept} of {rank}" if n_kept < rank else str(n_kept),
        **summary.facts,
        **summary.findings,
        "Time": f"{seconds:.1f} s",
    }
    files = model_files(model, dataset, scores, kept)
    if fit.statistics is not None:
        summary.tables["contributions"] = contributions(model, fit.statistics)
    for name, table in summary.tables.items():
        files[f"{name}.csv"] = _csv(table, dataset.row_names)
    files["diagnostics.csv"] = diagnostics_csv(dataset.row_names, diagnosis.table)
    files["report.html"] = render_fit(
        fit,
        assumptions,
        title=title,
        facts=facts,
        asked=asked,
        selection=selection,
        analysis=analysis,
        assumptions=dataset.notes + assumptions,
        warnings=warnings + diagnosis.warnings,
    )
    if anndata_file is not None:
        files[ANNDATA_FILE] = anndata_file(estimator, scores)
    outputs.write(files)

    say(*_component_lines(model))
    say(*(f"{name}: {finding}" for name, finding in summary.findings.items()))
    note(*diagnosis.notes, *(f"Warning: {warning}" for warning in diagnosis.warnings))
    output = outputs.folder
    note(f"The fit {facts['Fit']}, in {facts['Time']}. Wrote {', '.join(files)} to {output}.")
    note(f"Open {output / 'report.html'}")
