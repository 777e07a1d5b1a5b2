"""An estimator as the command sees it."""

from collections.abc import Mapping
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from anypca._base import batches
from anypca._base.method import explained_ratios, ranked_features
from anypca._base.registry import command_name
from anypca._data.source import Source, flat_name
from anypca._io.options import FittedReading
from anypca._notice import recorded
from anypca._storage.atomic import Content
from anypca._storage.model_file import model_content
from anypca._types import Array

if TYPE_CHECKING:
    from anypca._selection.candidates import Candidate
    from anypca._selection.compare import Comparison

_MOST_LISTED = 100


class Model:
    """What an estimator's method declares, and what a command does with the estimator."""

    def __init__(self, estimator: Any) -> None:
        self.estimator, self.name = estimator, command_name(type(estimator))
        self.purpose, self.accepts = estimator._purpose, estimator._accepts
        self.places = estimator._places()
        self.takes_as_y, self.takes_gaps = estimator._takes_as_y, estimator._takes_gaps
        self.takes_covariates = batches.takes_covariates(estimator)
        has_weights = "sample_weight" in signature(estimator.fit).parameters
        self.takes_weights = has_weights and getattr(estimator, "_takes_weights", True)
        self.learns_prior = estimator.get_params().get("alpha") in ("auto", "learnt")
        self.score_name, self.stream_rows = estimator._score_name, estimator._stream_rows
        self.has_themes = self.score_name == "theme"
        self.summary, self.predictions = estimator._summary, estimator._predictions
        self.column_names, self.relevance = estimator._file_names, estimator._relevance
        # What a command left in the model's file.
        self.reading, self.stream_state = estimator._reading, estimator._stream
        self.is_aligned = bool(estimator._alignment)

    def keep_first(self, rank: int) -> None:
        """Drops the later components of a fit under the learnt prior, which must be weak."""
        self.estimator._keep_first(rank)

    @property
    def n_strong(self) -> int:
        """How many components stand out from the noise. Only a learnt prior tells."""
        fit = self.estimator
        return fit.n_components_ if self.learns_prior else len(fit.components_)

    @property
    def explained_measure(self) -> str:
        is_pca = getattr(self.estimator, "_is_closed_form", False)
        return "variance" if is_pca else explained_ratios(self.estimator)[0]

    @property
    def damps_words(self) -> bool:
        return self.estimator._has_damped_words

    def imputed(self, X: Any, n_draws: int | None, seed: int) -> tuple[list[Any], str]:
        """Returns the filled tables, and in words how the predictions did on hidden cells."""
        return self.estimator._imputed(X, n_draws, seed, None, None)

    def loading_names(self) -> list[Any]:
        """Returns a name for each column of ``components_``: one of labels has one per level."""
        return self.estimator._loading_names(self.column_names())

    def families(self) -> list[str]:
        """Returns the name of each input column's, if the method has any."""
        if (family := getattr(self.estimator, "family_", None)) is None:
            return []
        own = (
            family.values()
            if isinstance(family, dict)
            else [family] * self.estimator.n_features_in_
        )
        return [family.name.replace("_", " ") for family in own]

    def inputs(self) -> Array:
        """Returns the input column behind each column of ``components_``."""
        design = getattr(self.estimator, "_design", None)
        return design.columns.inputs if design else np.arange(self.estimator.n_features_in_)

    def levels(self) -> list[str | None]:
        """Returns the level of a label that each column of ``components_`` stands for, if any."""
        marked = self.estimator._loading_names([""] * self.estimator.n_features_in_)
        return [name.removeprefix("=") if name else None for name in marked]

    def comparable_loadings(self) -> Array:
        return (self.estimator.components_ / self.estimator._loading_units()).T

    def standardised_by_level(self) -> Array:
        fit = self.estimator
        return fit._known_scales().by_level(fit.components_.T, fit._design)

    def n_to_list(self, usual: int) -> int:
        """Returns how many features to show of a component: all of a number that was asked for."""
        return int(min(np.max(getattr(self.estimator, "n_nonzero", None) or usual), _MOST_LISTED))

    def end(self, sign: int, n: int) -> list[list[int]]:
        """Returns for each component the places of its most telling loadings of this sign."""
        fit, relevance = self.estimator, self.relevance()
        loadings = np.maximum(sign * fit.components_, 0)
        if sign < 0 and getattr(fit, "_one_sided", False):  # its relevance is of the other end
            shares = fit._design.size_factor.shares
            relevance = loadings / fit._loading_units() * (shares**0.25 if shares.any() else 1)
        relevance = np.where(loadings > 0, relevance, -np.inf)
        top = ranked_features(
            loadings, relevance, list(range(loadings.shape[1])), n, fit._vocabulary
        )
        return [top["feature"][top["component"] == k].tolist() for k in range(len(loadings))]

    def as_fitted(self, X: Any) -> Source:
        """Returns the values that the fit saw: documents' counts, and gaps for any codes."""
        with recorded():  # what the fit has said already
            return self.estimator._read_input(X)

    def thresholds(self) -> dict[str, Array]:
        """Returns the ordinal columns' less their intercepts, as item response theory has them."""
        names, intercepts = self.loading_names(), self.estimator.intercept_
        found: dict[str, Array] = {}
        for family, places in self.estimator._design.columns.placed():
            if family._takes_order and family.thresholds.size:
                shifted = family.thresholds - intercepts[places, None]
                found |= dict(zip((names[place] for place in places), shifted, strict=True))
        return found

    def file_content(self, reading: Mapping[str, Any]) -> Content:
        """Returns the model's file, which also says how its data were read."""
        self.estimator._reading = reading
        return model_content(self.name, self.estimator._state())

    def input_names(self) -> list[Any] | None:
        """Returns the fitted columns' names, if they had any."""
        return self.estimator._input_names

    def fitted_reading(self) -> tuple[FittedReading, bool]:
        """Returns how new rows are to be read, and whether they are documents."""
        text = self.estimator._vocabulary
        reading = FittedReading.from_saved(
            self.reading,
            columns=() if text else tuple(map(flat_name, self.input_names() or ())),
            levels={} if text else self.estimator._text_levels(),
            text=text and text.column,
            n_features=self.estimator.n_features_in_,
        )
        return reading, text is not None

    def covariate_levels(self) -> dict[int, list[Any]]:
        """Returns the levels of the covariates that are labels, by their places."""
        return self.estimator._design.covariates.levels

    def scores(self, X: Any, labels: Any, covariates: pd.DataFrame | None) -> Array:
        """Scores new rows, and aligns them by their batches' ``labels`` if the fit did."""
        if not self.is_aligned:
            return self.estimator.transform(X, **batches.fit_arguments(self.estimator, covariates))
        return batches.placed(self.estimator, self.estimator._read_input(X), labels, covariates)

    def learn_and_score(self, X: Any) -> Array:
        """Learns a stream's rows, and returns each one's scores and loss from before that."""
        return self.estimator._learn_and_score(X)

    def stream_report(self) -> str:
        return self.estimator._stream_report()

    def save_stream(self, path: Path, state: dict[str, Any], reading: Mapping[str, Any]) -> None:
        self.estimator._stream, self.estimator._reading = state, reading
        self.estimator.save(path)


def best_for_command(comparison: "Comparison") -> "Candidate | None":
    """Returns the best of the compared methods that ``anypca fit`` can run."""
    return comparison._best_own
