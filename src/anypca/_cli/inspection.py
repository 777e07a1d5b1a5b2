"""A dataset in words: what was assumed, and each column's role, family, gaps and values."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from rich.cells import cell_len, set_cell_size

from anypca._data.answers import order_of
from anypca._data.source import Source, any_source
from anypca._data.text.words import rough_word_count
from anypca._interface.data import Input
from anypca._io.dataset import column_names
from anypca._notice import plain

_HEADINGS = ["column", "role", "family", "gaps", "values", "doubt"]
_WIDEST_NAME, _WIDEST_VALUES, _SAMPLED_DOCUMENTS = 32, 60, 1000


def described(dataset: Input, most: int | None) -> Iterator[str]:
    """Yields the lines. Beyond the ``most`` first columns of data, only doubted ones are listed."""
    if dataset.is_text:
        yield f"{len(dataset.X):,} documents."
        facts, roles = _of_documents(dataset), dataset.roles or {"(text)": "documents"}
    else:
        facts = _of_columns(dataset)
        roles = dataset.roles or dict.fromkeys(facts, "data")
        families = Counter(family for family, *_ in facts.values()).most_common()
        listed = ", ".join(f"{count:,} {family}" for family, count in families)
        yield f"{dataset.X.shape[0]:,} rows, and {len(facts):,} column(s) of data: {listed}."
    yield from dataset.notes
    yield ""
    unlisted = set([] if most is None else list(facts)[most:]) - dataset.doubts.keys()
    rows = [
        [
            _shortened(name or "(no name)", _WIDEST_NAME),
            role,
            *facts.get(name, ["", "", ""]),
            dataset.doubts.get(name, ""),
        ]
        for name, role in roles.items()
        if name not in unlisted
    ]
    yield from _aligned([_HEADINGS[: 5 + bool(dataset.doubts)], *rows])
    if unlisted:
        yield f"There are {len(unlisted):,} more column(s) of data (--all lists them)."


def _of_documents(dataset: Input) -> dict[str, list[str]]:
    sample = dataset.X[:: 1 + len(dataset.X) // _SAMPLED_DOCUMENTS]
    length = f"about {np.median(list(map(rough_word_count, sample))):,.0f} words each"
    n_empty = sum(not text for text in dataset.X)
    return {dataset.text_column or "(text)": ["poisson", f"{n_empty:,}", length]}


def _of_columns(dataset: Input) -> dict[str, list[str]]:
    source = any_source(dataset.X)
    n_columns = source.shape[1]
    families = np.empty(n_columns, object)
    for family, places in dataset.families():
        families[places] = family.name
    gaps = np.bincount(source.cells.missing()[1], minlength=n_columns)
    values = [
        f"{low:.6g} to {high:.6g}" if low < high else f"always {low:.6g}" if low == high else "none"
        for low, high in zip(*source.cells.extremes(), strict=True)
    ]
    for place in source.labels:
        gaps[place], values[place] = _of_labels(source, place)
    names = dataset.feature_names or column_names(n_columns)
    columns = zip(names, families, gaps, values, strict=True)
    return {name: [family, f"{n_gaps:,}", held] for name, family, n_gaps, held in columns}


def _of_labels(source: Source, place: int) -> tuple[int, str]:
    column = source.labels[place]
    if order := order_of(column):
        return int((~column.isin(order)).sum()), _shortened(" < ".join(order), _WIDEST_VALUES)
    labels = column.value_counts().index
    listed = f"{len(labels):,} label(s): {', '.join(map(str, labels))}"
    return int(column.isna().sum()), _shortened(listed, _WIDEST_VALUES)


def _shortened(text: str, width: int) -> str:
    text = plain(text)
    return text if cell_len(text) <= width else set_cell_size(text, width - 3) + "..."


def _aligned(rows: list[list[Any]]) -> Iterator[str]:
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=False)]
    for row in rows:
        yield "  ".join(map(set_cell_size, row, widths)).rstrip()
