"""Errors that know their place in the data, so that a reader of files can restate it."""

from typing import Any

# scikit-learn's checks look for the first four words.
NOT_COUNTS = " (Negative values in data, and labels, need ExponentialPCA)"


class NoInformation(ValueError):
    """Every cell is missing, or at the edge of its support."""


class RowError(ValueError):
    """One row breaks a rule."""

    def __init__(self, rule: str, row: int, fault: str) -> None:
        super().__init__(rule, row, fault)
        self.rule, self.row, self.fault = rule, row, fault

    def describe(self, place: str) -> str:
        return f"{self.rule}, but {place} {self.fault}."

    def __str__(self) -> str:
        return self.describe(f"row {self.row}")


class CellError(RowError):
    """One cell breaks a rule."""

    def __init__(self, rule: str, row: int, column: int, name: Any, value: str) -> None:
        super().__init__(rule, row, f"holds {value}")
        self.args = rule, row, column, name, value  # what pickle rebuilds it from
        self.column, self.name = column, name

    def __str__(self) -> str:
        return self.describe(f"row {self.row}, column {self.name!r}")
