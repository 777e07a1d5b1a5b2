"""A dataset as the command sees it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from anypca._data.columns import Group
from anypca._data.source import any_source
from anypca._data.text.documents import Documents
from anypca._data.text.rules import Text
from anypca._factors.plan.families import choose_families
from anypca._io.cluster import read_for
from anypca._io.dataset import Dataset
from anypca._io.options import ReadOptions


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

    def families(self, choice: Any = "auto") -> list[Group]:
        """Returns the families that the main fit would give the columns, each with its places."""
        source = any_source(self.X)
        return choose_families(
            choice, source, np.ones(source.shape[0]), detect_ordinal_and_overdispersed=True
        )

    def count_ordered(self, choice: Any) -> int:
        """Returns how many columns are ordered answers under this choice of family."""
        return sum(len(places) for family, places in self.families(choice) if family._takes_order)
