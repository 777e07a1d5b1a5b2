"""Splitting the data twice: rows into fitted and held out, and columns into seen and hidden.

Thinning counts would keep every column in view. But the two parts of a count are independent only
if it is Poisson: with bursts, a fit gains by memorising cells, and the highest rank always wins.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from operator import eq, ne
from typing import Any, Literal

import numpy as np
from scipy import sparse

from anypca._data.cells import as_cells
from anypca._data.columns import Group, check_support
from anypca._data.family_parameters import settle
from anypca._data.source import Source, as_source
from anypca._data.text.documents import is_text, with_rules
from anypca._data.text.rules import Text
from anypca._data.text.vocabulary import Vocabulary
from anypca._factors.plan.families import choose_families
from anypca._notice import recorded
from anypca._types import Array, Data
from anypca.families import Binomial, Multinomial, NegativeBinomial

N_FOLDS = 4
MOST_ROWS = 20_000
_LEAST_ROWS = 12
_MOST_TARGETS = 2000
_LEAST_TARGET_ROWS = 3
_LEAST_SHARING_COLUMNS = 5
_OUTLYING = 10  # times the squared distance that nine rows in ten stay within

Kind = Literal["text", "counts", "answers", "measurements", "mixed"]


@dataclass(frozen=True)
class Part:
    """Some columns of all rows, with the ``family`` argument that suits them."""

    source: Source
    family: Any
    main_family: Any = None  # for the main fit at its defaults, if that takes another


@dataclass(frozen=True)
class Fold:
    train: Array
    test: Array
    seen: Part
    hidden: Part
    whole: Part
    outlying: Array  # a mask of rows
    vocabulary: Vocabulary | None  # whose terms are the whole's columns, if the data are documents

    def without_outliers(self) -> "Fold":
        train, test = (rows[~self.outlying[rows]] for rows in (self.train, self.test))
        return replace(self, train=train, test=test)


class Folds:
    """Only the columns' types are read from all rows. A text's vocabulary is each fold's own."""

    def __init__(
        self,
        X: Data,
        family: Any,
        random: np.random.RandomState,
        text: Text | None = None,
        *,
        word_counts: bool = False,
    ) -> None:
        self._documents, self._has_words = None, word_counts or is_text(X)
        if is_text(X):
            self._documents = with_rules(X, text)
            X = Vocabulary.learn(self._documents)[1]
        family = "poisson" if family == "auto" and self._has_words else family
        source = as_source(X)
        if source.cells.shape[0] < _LEAST_ROWS or source.cells.shape[1] < 2:
            raise ValueError(
                f"Holding data out takes at least {_LEAST_ROWS} rows and 2 columns; the data's "
                f"shape is {source.cells.shape}. Choose the method and the rank yourself."
            )
        self._groups = _settled_types(family, source)
        self._main_family = _main_family(family, source)
        self.kind = self._kind(source)
        self.n_given = source.cells.shape[0]
        self.rows = np.sort(random.permutation(self.n_given)[:MOST_ROWS])  # among those given
        self.source = source.take_rows(self.rows)
        self.shape = self.source.cells.shape
        self._row_folds, self._column_folds = (
            random.permutation(length) % min(N_FOLDS, length) for length in self.shape
        )
        self.outlying = self._outlying()

    def _kind(self, source: Source) -> Kind:
        (family, _), *others = self._groups
        if others or family._takes_labels:
            return "mixed"
        if family._takes_size_factor and self._has_words:
            return "text"
        if family._takes_size_factor and not source.cells.first_where(lambda x, _: x % 1 != 0):
            return "counts"
        if isinstance(family, Binomial):
            return "answers"
        return "measurements" if family._quadratic else "mixed"

    def _outlying(self) -> Array:
        """A few wild rows of measurements would hold most of the squared error."""
        values = self.source.cells.matrix
        if self.kind != "measurements" or sparse.issparse(values):
            return np.zeros(self.shape[0], bool)
        with recorded():  # that a column is all gaps
            gaps = np.abs(values - np.nanmedian(values, axis=0))
            usual = np.nanquantile(gaps, 0.9, axis=0)
        distances = np.nansum((gaps / np.where(usual > 0, usual, np.inf)) ** 2, axis=1)
        return distances > _OUTLYING * np.quantile(distances, 0.9)

    @property
    def gets_pca(self) -> bool:
        """Whether the main fit is PCA of the standardised columns."""
        return isinstance(self._main_family, str)

    @property
    def has_ordered_answers(self) -> bool:
        return any(family._takes_order for family, _ in self._groups)

    @property
    def text(self) -> Text | None:
        """How the words are counted, if the data are documents."""
        return None if self._documents is None else self._documents.rules

    @property
    def are_counts(self) -> bool:
        return self.kind in ("text", "counts")

    @cached_property
    def has_gaps(self) -> bool:
        return len(self.source.cells.missing()[0]) > 0

    @property
    def is_large(self) -> bool:
        return self.shape[0] * self.shape[1] > 1e6

    @property
    def is_long(self) -> bool:
        return self.shape[0] > 2000 and self.shape[1] >= 20

    @property
    def most_components(self) -> int:
        n_rows, n_columns = self.shape
        seen = n_columns - np.bincount(self._column_folds).max()
        return int(min(n_rows - np.bincount(self._row_folds).max(), seen))

    def check_rank(self, rank: int) -> None:
        if rank > self.most_components:
            raise ValueError(
                f"n_components={rank} is above the limit of {self.most_components}, which is what "
                f"is left of {self.shape[0]} rows and {self.shape[1]} columns "
                "once some are held out."
            )

    def take(self, n_folds: int) -> list[Fold]:
        return [self._fold(number) for number in range(n_folds)]

    def _fold(self, number: int) -> Fold:
        train, test = (np.flatnonzero(is_in(self._row_folds, number)) for is_in in (ne, eq))
        vocabulary, source = self._counted(train, test)
        places = np.arange(source.cells.shape[1])
        hidden = np.resize(self._column_folds, len(places)) == number % min(N_FOLDS, len(places))
        seen, whole = (self._part(source, own) for own in (places[~hidden], places))
        targets = self._targets(source, places[hidden], train)
        return Fold(train, test, seen, targets, whole, self.outlying, vocabulary)

    def _targets(self, source: Source, hidden: Array, train: Array) -> Part:
        """Counts are predicted given their total, so that knowing a row's size earns nothing."""
        if self.are_counts:
            cells = source.cells.take_columns(hidden).take_rows(train)
            sizes = cells.margins(lambda x, _: x > 0, np.ones(len(train)))[1]
            common = np.argsort(-sizes, kind="stable")[:_MOST_TARGETS]
            if len(common := common[sizes[common] >= _LEAST_TARGET_ROWS]) >= _LEAST_SHARING_COLUMNS:
                return Part(source.take_columns(hidden[np.sort(common)]), Multinomial())
        return self._part(source, hidden[:_MOST_TARGETS])

    def _counted(self, train: Array, test: Array) -> tuple[Vocabulary | None, Source]:
        if self._documents is None:
            return None, self.source
        texts, quiet = self._documents.texts, replace(self._documents, shows_progress=False)
        known, new = (
            replace(quiet, texts=[texts[row] for row in self.rows[own]]) for own in (train, test)
        )
        vocabulary, counts = Vocabulary.learn(known)
        with recorded():  # that held-out documents have new words
            parts = counts.cells.matrix, vocabulary.count(new).cells.matrix
        matrix = sparse.vstack(parts, "csr")[np.argsort(np.r_[train, test])]
        cells = as_cells(matrix if self.are_counts else matrix.sign())
        return vocabulary, replace(counts, cells=cells)

    def _part(self, source: Source, places: Array) -> Part:
        part = source.take_columns(places)
        if len(self._groups) == 1:
            return Part(part, self._groups[0][0]._take(places), self._main_family)
        families = {
            place: family._take(within)
            for family, own in self._groups
            for within, place in enumerate(own.tolist())
        }
        by_name = {part.name(new): families[old] for new, old in enumerate(places.tolist())}
        return Part(part, by_name, self._main_family)


def _main_family(choice: Any, source: Source) -> Any:
    """A named Gaussian family would stand for factor analysis, and Poisson for too little noise."""
    ones = np.ones(source.cells.shape[0])
    chosen = choose_families(choice, source, ones, learns_prior=True, allows_pca=True)
    if [family for family, _ in chosen.groups] == [NegativeBinomial()]:
        return NegativeBinomial()
    return "auto" if chosen.is_pca else None


def _settled_types(choice: Any, source: Source) -> list[Group]:
    """A number of trials is part of a column's type. Variances are left to each fit."""
    groups, ones = [], np.ones(source.cells.shape[0])
    chosen = choose_families(choice, source, ones, learns_prior=True).groups
    if not any(family._takes_order for family, _ in chosen):  # as the main fit would find
        chosen = choose_families(choice, source, ones).groups
    for family, places in chosen:
        cells = source.cells.take_columns(places)
        family = settle(family, cells, ones) if isinstance(family, Binomial) else family
        if not (family._takes_labels or family._takes_order):
            check_support(family, cells, source, places)
        groups.append((family, places))
    return groups
