"""What a reader is told. The command's help imports this, so it imports nothing heavy."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from anypca._io.column_names import find_column, listed_columns


@dataclass(frozen=True)
class FittedReading:
    """What a model was fitted on. Reading for it follows this, and does not guess again."""

    columns: tuple[str, ...] = ()
    levels: Mapping[str, list[str]] = field(default_factory=dict)  # of the columns of labels
    text: str | None = None
    n_features: int | None = None
    # The rest are the keys of a model file's "reading", which has those that apply.
    id: str | None = None
    layer: str | None = None
    batch: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    missing: tuple[str, ...] = ()
    use: tuple[str, ...] = ()  # the columns of an SPSS or Stata file whose codes were kept
    # By column, the number that each word counts as. For a tick box, an empty cell is such a word.
    words: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    header_rows: int = 1
    transposed: bool = False
    long: tuple[str, ...] = ()
    absent: str | None = None

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any], **of_model: Any) -> "FittedReading":
        known = {key: value for key, value in saved.items() if key in cls.__dataclass_fields__}
        return cls(**known | of_model)


@dataclass(frozen=True)
class ReadOptions:
    label: str | None = None
    text: str | None = None
    id: str | None = None
    ignore: tuple[str, ...] = ()
    use: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()  # each is codes with commas between, perhaps after COLUMN=
    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    transpose: bool | None = None
    long: tuple[str, ...] = ()  # the columns of the rows' names, the columns' and the values
    absent: str | None = None  # "zero" or "gap", for the pairs that a long table lacks
    sheet: str | None = None
    layer: str | None = None
    backed: bool = False
    label_file: Path | None = None
    feature_file: Path | None = None
    keep: tuple[str, ...] = ()  # columns that are no data, and go with the rows into the results
    order: tuple[str, ...] = ()  # each is a scale's labels from the lowest, with commas between
    keeps_cells: bool = False  # as they were typed, so that the table can be written again
    wants_text: bool | None = (
        None  # whether the command can do only with documents, or only without
    )
    prefers_text: bool = False
    fitted: FittedReading | None = None

    def __post_init__(self) -> None:
        mark = self.separator
        if mark is not None and (len(mark) != 1 or mark in '"\r\n'):
            raise ValueError(f"The separator must be one character, or a tab; got {mark!r}.")
        if self.absent not in (None, "zero", "gap"):
            raise ValueError(f"An absent pair must be 'zero' or 'gap'; got {self.absent!r}.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"The decimal mark must be '.' or ','; got {self.decimal!r}.")

    def beside(self, names: list[str]) -> list[str]:
        """Those of a file's columns that go with its rows. New rows may lack the fit's batch."""
        batch = find_column(names, self.fitted.batch) if self.fitted and self.fitted.batch else None
        return listed_columns(names, [*self.keep, *filter(None, [batch])])

    @property
    def all_missing(self) -> tuple[str, ...]:
        """The codes for gaps: the model's, and those given now."""
        return (*(self.fitted.missing if self.fitted else ()), *self.missing)

    @property
    def model_columns(self) -> set[str]:
        """In lower case."""
        return {name.casefold() for name in self.fitted.columns} if self.fitted else set()
