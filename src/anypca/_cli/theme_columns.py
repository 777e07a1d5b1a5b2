"""The columns that go with the documents of `themes` and `revise`, and what each is for."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

import numpy as np
import pandas as pd

from anypca._interface.data import Input
from anypca._interface.row_columns import slopes_and_groups
from anypca._io.column import Column
from anypca._io.column_names import find_column, is_called_id, listed_columns, required_column
from anypca._notice import recorded
from anypca._numerics.effects import adjusted_effects
from anypca._report.groups import as_covariate, group_by
from anypca._report.themes.page import Corpus

_TITLE_NAMES = "title", "headline", "subject", "heading", "name"


@dataclass(frozen=True)
class ThemeColumns:
    by: list[str] | None = None
    adjust: list[str] | None = None
    cluster: str | None = None
    keep: list[str] | None = None
    title: str | None = None
    label: str | None = None

    @property
    def aside(self) -> tuple[str, ...]:
        lists = self.by, self.adjust, self.keep, [self.cluster, self.title]
        return tuple(name for names in lists for name in names or () if name)

    def saved(self) -> dict[str, Any]:
        """For the model's file, so that a revision's results show the same columns."""
        return {"theme_columns": asdict(self)}

    def or_saved(self, reading: Mapping[str, Any]) -> Self:
        saved = reading.get("theme_columns", {})
        return type(self)(*(getattr(self, one.name) or saved.get(one.name) for one in fields(self)))

    def corpus(self, dataset: Input) -> Corpus:
        """Returns the documents with these columns. Labels are always a grouping."""
        columns, notes, by, title = dict(dataset.columns), dataset.notes, self.by or [], self.title
        if dataset.labels is not None:
            label = find_column(list(columns), self.label or "folder") or self.label or "label"
            columns[label], by = dataset.labels, [*by, label]
        if not columns and self.aside:
            raise ValueError(
                "--by, --adjust, --cluster, --keep and --title need a table with such a column. A "
                "folder's documents are grouped by their subfolders, and a matrix's rows by "
                "--label-file."
            )
        names = list(columns)
        guesses = (find_column(names, name) for name in _TITLE_NAMES)
        if title is None and (title := next(filter(None, guesses), None)):
            notes.append(f"The titles are in column {title!r} (--title overrides this).")
        titled, by = listed_columns(names, filter(None, [title])), listed_columns(names, by)
        ids = [name for place, name in enumerate(names) if name and is_called_id(name, place == 0)]
        kept = listed_columns(names, [*ids, *titled, *by, *self.aside])
        return Corpus(
            dataset.X if dataset.is_text else None,
            dataset.row_names,
            {one: columns[one] for one in kept if columns[one] != dataset.row_names or one in by},
            [group_by(name, columns[name], notes) for name in by],
            columns[titled[0]] if titled else None,
            self._covariates(columns, by, notes) if self.adjust or self.cluster else None,
            required_column(names, self.cluster),
        )

    def _covariates(
        self, columns: dict[str, list[str]], by: list[str], notes: list[str]
    ) -> pd.DataFrame:
        """With the cluster, if any, as the last column."""
        cluster = required_column(list(columns), self.cluster)
        wanted = listed_columns(list(columns), [*by, *(self.adjust or ())])
        table = pd.DataFrame(
            {name: as_covariate(name, columns[name]) for name in wanted if name != cluster}
        )
        if table.empty:
            raise ValueError("--cluster needs another column to compare by: give --by COLS.")
        notes.append(f"The effects take {slopes_and_groups(table)}.")
        if cluster:
            table[cluster] = [label or None for label in Column.of(columns[cluster]).as_labels()]
        # Columns that cannot be told apart stop the command before the fit.
        with recorded():
            adjusted_effects(np.ones((len(table), 1)), table, cluster)
        return table
