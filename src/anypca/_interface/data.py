"""A dataset as the command sees it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from anypca._data.columns import Group
from anypca._data.source import any_source
from anypca._data.text.documents import Documents
from anypca._data.text.rules import Text
from anypca._factors.plan.families import choose_families
from anypca._interface.model import Model
from anypca._io.cluster import read_for
from anypca._io.dataset import Dataset
from anypca._io.options import ReadOptions
from anypca._io.roles.doubts import CODES_WARNING

_MOST_LISTED_COLUMNS = 200


def notes_for(estimator: Any, notes: list[str]) -> list[str]:
    """Drops the reader's warning that codes are fitted, if the estimator takes them out."""
    takes_codes = getattr(estimator, "gap_codes", None)
    return [note for note in notes if not (takes_codes and CODES_WARNING in note)]


@dataclass(repr=False)
class Input(Dataset):
    """A dataset, with what its reader found out about the file."""

    def __post_init__(self) -> None:
        self.is_text, self.text_column = self._is_text, self._text_column
        self.places, self.columns, self.reading = self._places, self._columns, self._reading
        self.roles, self.doubts = self._roles, self._doubts

    @classmethod
    def read(cls, path: Path, options: ReadOptions, scheduler: str | None = None) -> Self:
        return cls(**vars(read_for(scheduler, path, options)))

    def for_model(self, rules: Text) -> Any:
        """Returns X for an estimator, with the names and rules that X itself cannot hold."""
        if self.is_text:
            return Documents(self.X, rules, self.text_column, shows_progress=True)
        return self._with_names()

    def take_codes_as_gaps(self, estimator: Any) -> None:
        """Does for a table what this estimator would, so that all else sees the same gaps."""
        if self.is_text or not (self.places and getattr(estimator, "gap_codes", None)):
            return
        source, ones = any_source(self.X), np.ones(len(self.X))
        rule = estimator._codes_in(source, ones)
        cleaned, found = replace(rule, stray=rule.stray * np.nan).applied(source)
        if found:
            self.X = self.X.mask(np.isnan(cleaned.cells.matrix) > np.isnan(source.cells.matrix))
            self.leave_codes_to(estimator)
            self.notes.append(f"{found} (--set gap_codes=None keeps them).")

    def leave_codes_to(self, estimator: Any) -> None:
        self.notes[:] = notes_for(estimator, self.notes)

    def families(self, choice: Any = "auto", *, allows_pca: bool = True) -> list[Group]:
        """Returns the families that the main fit would give the columns, each with its places."""
        source = any_source(self.X)
        ones = np.ones(source.shape[0])
        return choose_families(
            choice, source, ones, learns_prior=True, allows_pca=allows_pca
        ).groups

    @property
    def is_narrow(self) -> bool:
        """Whether it is a table with few enough columns to list them all."""
        return bool(self.places) and not self.is_text and self.X.shape[1] <= _MOST_LISTED_COLUMNS

    def has_factors(self, model: Model) -> bool:
        """Whether the fit is also read as a factor analysis."""
        return self.is_narrow and hasattr(model.estimator, "standard_errors")

    def is_questionnaire(self, model: Model) -> bool:
        """Whether the prior is learnt on a table of few columns, most of them ordered answers."""
        if not (model.learns_prior and self.has_factors(model)):
            return False
        groups = self.families(getattr(model.estimator, "family", "probit"), allows_pca=False)
        n_ordered = sum(len(places) for family, places in groups if family._takes_order)
        return 2 * n_ordered > self.X.shape[1]
