"""What a reader is told. The command's help imports this, so it imports nothing heavy."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class ReadOptions:
    label: str | None = None
    text: str | None = None
    id: str | None = None
    ignore: tuple[str, ...] = ()
    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    transpose: bool = False
    sheet: str | None = None
    layer: str | None = None
    backed: bool = False
    label_file: Path | None = None
    feature_file: Path | None = None
    keep: tuple[str, ...] = ()  # columns that are no data, and go with the rows into the results
    order: tuple[str, ...] = ()  # each is a scale's labels from the lowest, with commas between
    keeps_cells: bool = False  # as they were typed, so that the table can be written again
    # Set when reading for a fitted model, which then decides what each column is.
    wants_text: bool | None = None
    model_id: str | None = None
    model_text_column: str | None = None
    model_columns: tuple[str, ...] = ()
    model_levels: dict[str, list[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        mark = self.separator
        if mark is not None and (len(mark) != 1 or mark in '"\r\n'):
            raise ValueError(f"The separator must be one character, or a tab; got {mark!r}.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"The decimal mark must be '.' or ','; got {self.decimal!r}.")
