"""What a stream learns of each record, as its first records decide."""

import math
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from anypca._data.answers import in_order, order_of, plain_label
from anypca._io.dataset import Dataset, Record, column_names
from anypca._io.options import FittedReading
from anypca._io.roles.answer_orders import given_scales
from anypca._io.roles.number_reader import MissingCodes, NumberReader, Words
from anypca._notice import some
from anypca._saved import Saved


@dataclass(frozen=True)
class StreamColumns(Saved):
    numbers: list[str]
    text: str | None
    id: str | None
    decimal: str | None  # None while no number has shown which mark it is
    names: list[str]  # of all columns, used or not
    reading: dict[str, Any] = field(default_factory=dict)  # which the model keeps
    _saved = "numbers", "text", "id", "decimal", "names"

    @classmethod
    def of(cls, sample: Dataset, order: tuple[str, ...], decimal: str | None) -> "StreamColumns":
        """Choose the columns, and add to the notes. Of labels, only ordered answers are learned."""
        reading, names = sample._reading, list(sample._roles)
        id_column = None if reading.get("transposed") else reading.get("id")
        if sample._is_text:
            text = sample._text_column or "text"
            return cls([], text, id_column, decimal, names or [text], reading)
        numbers = sample.feature_names or column_names(sample.X.shape[1])
        if isinstance(sample.X, pd.DataFrame):
            labelled = sample.X.select_dtypes(exclude="number")
            if ranks := _ranks(labelled, order):
                reading = reading | {"words": reading.get("words", {}) | ranks}
                sample.notes.append(
                    f"In {some(list(ranks))}, the answers count as 1, 2, 3 and so on."
                )
            if unused := [name for name in labelled if name not in ranks]:
                sample.notes.append(f"Not used: {some(unused)}.")
                numbers = [name for name in numbers if name in ranks or name not in labelled]
        if not numbers:
            raise ValueError(
                "no column holds numbers. For documents, use --text COL or --format text."
            )
        if (
            id_column is None
            and names
            and names[0] not in numbers
            and sample._roles[names[0]] != "left out: --ignore"
        ):
            id_column = names[0]  # the first rows cannot show that it is unique
        sample.notes.append(f"Learning {len(numbers):,} columns: {some(numbers)}.")
        return cls(numbers, None, id_column, reading.get("decimal", decimal), names, reading)

    @cached_property
    def _readers(self) -> dict[str, NumberReader]:
        fitted = FittedReading.from_saved(self.reading)
        with_point = NumberReader(
            ".", MissingCodes(fitted.missing, self.names, strict=False), fitted.words
        )
        return {".": with_point, ",": replace(with_point, decimal=",")}

    def value(self, record: Record, gaps: bool = False) -> Any:
        """The record's document or numbers. Raises ValueError with what is wrong."""
        if record.fault:
            raise ValueError(record.fault if record.is_footer else f"it {record.fault}")
        if record.value is not None:
            return record.value
        try:
            if self.text is not None:
                return record.cells[self.text]
            return [self._number(name, record.cells[name], gaps) for name in self.numbers]
        except KeyError as error:
            raise ValueError(f"it has no column {error}") from None

    def _number(self, name: str, cell: str, gaps: bool) -> float:
        has_comma = "," in cell and "." not in cell
        read = self._readers[self.decimal or ("," if has_comma else ".")]
        is_unclear = self.decimal is None and has_comma and re.search(r",\d{3}$", cell)
        number = None if is_unclear else read(name, cell)
        if number is None or math.isinf(number) or (math.isnan(number) and not gaps):
            hint = " (see --decimal)" * (
                number is None and re.fullmatch(r"[-\d.,]+", cell) is not None
            )
            raise ValueError(
                f"column {name!r} holds {cell[:40]!r}, which is not a finite number{hint}"
            )
        return number


def _ranks(labelled: pd.DataFrame, order: tuple[str, ...]) -> dict[str, Words]:
    """Rank the ordered answers. Columns share a scale, since a sample may lack rare answers."""
    orders = {
        str(name): answers for name, column in labelled.items() if (answers := order_of(column))
    }
    every = in_order(label for answers in orders.values() for label in answers) or []
    ranks: dict[str, Words] = {}
    for name, answers in orders.items():
        scales = ([*map(plain_label, scale)] for scale in (*given_scales(order), every, answers))
        scale = next(steps for steps in scales if set(map(plain_label, answers)) <= set(steps))
        ranks[name] = {label: float(rank) for rank, label in enumerate(scale, start=1)}
    return ranks
