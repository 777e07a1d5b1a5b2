"""A `ThemeModel` and its documents as the command sees them. The words are counted only once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from anypca._data.cells import as_cells
from anypca._data.source import Source
from anypca._interface.diagnostics import Diagnosis, worst_rows
from anypca._interface.model import Model
from anypca._storage.atomic import Content

if TYPE_CHECKING:
    from anypca._methods.exponential.solvers.placed_passages import PlacedPassages


@dataclass(frozen=True)
class Themes:
    model: Model
    placed: "PlacedPassages"

    @classmethod
    def fit(cls, model: Model, X: Any) -> Self:
        return cls(model, model.estimator._fit(X))

    @classmethod
    def place(cls, model: Model, X: Any) -> Self:
        return cls(model, model.estimator._place(X))

    @classmethod
    def revise(
        cls,
        model: Model,
        X: Any,
        encoded: Path,
        names: Mapping[int, str],
        merge: Sequence[Sequence[int]],
        split: Mapping[int, int],
        drop: Sequence[int],
    ) -> Self:
        """``encoded`` is the file of `encoded_passages`, which spares the encoder its work."""
        if (encoder := model.estimator._current_encoder()) and encoded.is_file():
            with np.load(encoded) as stored:
                if stored["encoder"] == encoder.name:
                    digests = stored["passage_digests"].tolist()
                    encoder.known.update(zip(digests, stored["vectors"], strict=True))
        revised, placed = model.estimator._revised(X, None, names, merge, split, drop)
        return cls(Model(revised), placed)

    def encoded_passages(self) -> Content | None:
        if not (encoder := self.model.estimator._current_encoder()):
            return None

        def write(stream: IO[bytes]) -> None:
            digests, vectors = list(encoder.known), list(encoder.known.values())
            np.savez(stream, passage_digests=digests, vectors=vectors, encoder=encoder.name)

        return write

    @property
    def n_found(self) -> int:
        """Returns the number of themes before any revision."""
        return self.model.estimator._themes.words.shape[1]

    @property
    def given_names(self) -> list[str]:
        return self.model.estimator._given_names

    def listed_words(self) -> list[list[str]]:
        terms, listed = self.model.column_names(), self.model.estimator._listed_columns()
        return [[str(terms[j]) for j in columns] for columns in listed]

    @cached_property
    def description(self) -> pd.DataFrame:
        return self.model.estimator._description(self.placed)

    def counts(self) -> Source:
        """Returns each document's counts of the words."""
        return Source(as_cells(self.placed.summing @ self.placed.counts))

    @cached_property
    def diagnostics(self) -> pd.DataFrame:
        return self.model.estimator._diagnostics(self.placed, self.model.column_names())

    def diagnosis(self, counts: Source) -> Diagnosis:
        table = self.diagnostics
        columns = pd.Index(self.model.column_names()).get_indexer(pd.Index(table["feature"]))
        worst = worst_rows(table, table["misfit"], columns, counts)
        return Diagnosis(table, worst, self.unusual_notes("diagnostics.csv"), [])

    def beside(self, kept: Mapping[str, list[str]]) -> dict[str, list[str]]:
        """Returns what goes beside each document's shares in a file, after the ``kept`` columns."""
        names, main = [*self.model.estimator.names_, ""], self.placed.main_themes.tolist()
        own = {
            "main_theme": [str(theme + 1) if theme >= 0 else "" for theme in main],
            "main_name": [names[theme] for theme in main],
            "unusual": list(map(str, self.placed.unusual.tolist())),
        }
        return {name + "_" * (name in own): cells for name, cells in kept.items()} | own

    def unusual_notes(self, where: str) -> list[str]:
        n_unusual = int(self.placed.unusual.sum())
        return [f"{n_unusual:,} document(s) fit no theme; see {where}."] if n_unusual else []
