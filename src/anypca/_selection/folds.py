"""Splitting the data twice: rows into fitted and held out, and each row into seen and hidden."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy import sparse

from anypca._data.cells import as_cells
from anypca._data.choose_family import Group, choose_families, settle
from anypca._data.columns import check_support
from anypca._data.source import Source, as_source
from anypca._data.text import Documents, Vocabulary, is_text
from anypca._notice import recorded
from anypca._types import Array, Data
from anypca.families import Binomial, Categorical, Gaussian, Multinomial

N_FOLDS = 4
SEEN_SHARE = 0.8  # of each count
MOST_ROWS = 20_000
_LEAST_ROWS = 12
_MOST_TARGETS = 2000
_LEAST_TARGET_ROWS = 3

Kind = Literal["text", "counts", "answers", "measurements", "mixed"]


@dataclass(frozen=True)
class Part:
    """Some columns of all rows, with the ``family`` argument that suits them."""

    source: Source
    family: Any


@dataclass(frozen=True)
class Fold:
    train: Array
    test: Array
    seen: Part
    hidden: Part
    whole: Part | None  # where the seen part lacks columns


class Folds:
    """Only the columns' types are read from all rows. A text's vocabulary is each fold's own."""

    def __init__(self, X: Data, family: Any, random: np.random.RandomState) -> None:
        self._documents = None
        if is_text(X):
            self._documents = X if isinstance(X, Documents) else Documents(X)
            X, family = Vocabulary.learn(X)[1], "poisson" if family == "auto" else family
        source = as_source(X, least_rows=_LEAST_ROWS)
        if source.cells.shape[1] < 2:
            raise ValueError(
                "One part of a row must predict another, which takes 2 columns or more."
            )
        self._groups = _settled_types(family, source)
        self.kind = self._kind(source)
        self.n_given = source.cells.shape[0]
        self.rows = np.sort(random.permutation(self.n_given)[:MOST_ROWS])  # among those given
        self.source = source.take_rows(self.rows)
        self.shape = self.source.cells.shape
        self._row_folds, self._column_folds = (
            random.permutation(length) % min(N_FOLDS, length) for length in self.shape
        )
        self._seed = random.randint(2**31)

    def _kind(self, source: Source) -> Kind:
        (family, _), *others = self._groups
        if others or isinstance(family, Categorical):
            return "mixed"
        if family._takes_size_factor and not source.cells.first_where(lambda x, _: x % 1 != 0):
            return "counts" if self._documents is None else "text"
        if isinstance(family, Binomial):
            return "answers"
        return "measurements" if isinstance(family, Gaussian) else "mixed"

    @property
    def thins(self) -> bool:
        return self.kind in ("text", "counts")

    @property
    def has_gaps(self) -> bool:
        return len(self.source.cells.missing()[0]) > 0

    @property
    def is_large(self) -> bool:
        return self.shape[0] * self.shape[1] > 1e6

    @property
    def most_components(self) -> int:
        n_rows, n_columns = self.shape
        seen = n_columns if self.thins else n_columns - np.bincount(self._column_folds).max()
        return int(min(n_rows - np.bincount(self._row_folds).max(), seen))

    def check_rank(self, rank: int) -> None:
        if rank > self.most_components:
            raise ValueError(
                f"n_components={rank} is above the limit of {self.most_components}, which is what "
                f"is left of {self.shape[0]} rows and {self.shape[1]} columns "
                "once some are held out."
            )

    def take(self, n_folds: int) -> list[Fold]:
        return list(self._each(n_folds))

    def _each(self, n_folds: int) -> Iterator[Fold]:
        for number in range(n_folds):
            train, test = (
                np.flatnonzero(test(self._row_folds, number)) for test in (np.not_equal, np.equal)
            )
            source = self.source if self._documents is None else self._counted(train)
            if self.thins:
                yield Fold(train, test, *self._thinned(source, train), None)
                continue
            places = np.arange(source.cells.shape[1])
            hidden = np.resize(self._column_folds, len(places)) == number % min(
                N_FOLDS, len(places)
            )
            parts = (
                self._part(source, own)
                for own in (places[~hidden], places[hidden][:_MOST_TARGETS], places)
            )
            yield Fold(train, test, *parts)

    def _counted(self, train: Array) -> Source:
        assert self._documents is not None
        texts = np.array(list(self._documents.texts), dtype=object)[self.rows]
        vocabulary = Vocabulary.learn(replace(self._documents, texts=texts[train]))[0]
        with recorded():  # that held-out documents have new words
            counts = vocabulary.count(replace(self._documents, texts=texts))
        return counts if self.thins else replace(counts, cells=as_cells(counts.cells.matrix.sign()))

    def _part(self, source: Source, places: Array) -> Part:
        part = source.take_columns(places)
        if len(self._groups) == 1:
            return Part(part, self._groups[0][0]._take(places))
        families = {
            place: family._take(within)
            for family, own in self._groups
            for within, place in enumerate(own.tolist())
        }
        return Part(
            part, {part.name(new): families[old] for new, old in enumerate(places.tolist())}
        )

    def _thinned(self, source: Source, train: Array) -> tuple[Part, Part]:
        """The two parts of a Poisson count are independent given its mean."""
        whole = sparse.csr_array(source.cells.matrix, dtype=np.float64, copy=True)
        whole.eliminate_zeros()  # so that dense and sparse input are thinned alike
        seen, counts = whole.copy(), np.nan_to_num(whole.data).astype(np.int64)
        seen.data = np.random.default_rng(self._seed).binomial(counts, SEEN_SHARE) + 0 * whole.data
        hidden = whole - seen
        seen.eliminate_zeros()
        sizes = (hidden[train] > 0).sum(axis=0)
        targets = np.argsort(-sizes, kind="stable")[:_MOST_TARGETS]
        if len(targets := np.sort(targets[sizes[targets] >= _LEAST_TARGET_ROWS])) < 2:
            raise ValueError("There are too few counts to hold any out and predict them.")
        visible = seen if sparse.issparse(source.cells.matrix) else seen.toarray()
        return (
            Part(replace(source, cells=as_cells(visible)), self._groups[0][0]),
            Part(Source(as_cells(hidden[:, targets])), Multinomial()),
        )


def _settled_types(choice: Any, source: Source) -> list[Group]:
    """A number of trials is part of a column's type. Variances are left to each fit."""
    groups, ones = [], np.ones(source.cells.shape[0])
    for family, places in choose_families(choice, source, ones):
        cells = source.cells.take_columns(places)
        family = settle(family, cells, ones) if isinstance(family, Binomial) else family
        if not isinstance(family, Categorical):
            check_support(family, cells, source, places)
        groups.append((family, places))
    return groups
