"""Themes of documents, found among the main fit's scores."""

from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from anypca._base.parameters import Rule, check_parameters, check_rank, is_count, with_parameters
from anypca._base.subspace import Subspace
from anypca._data.cells import as_cells
from anypca._data.damping import log_counts
from anypca._data.errors import NOT_COUNTS, CellError
from anypca._data.source import Source
from anypca._data.text.documents import Documents, as_documents, is_text
from anypca._data.text.passages import in_passages
from anypca._data.text.rules import Text
from anypca._factors.plan.plan import make_plan
from anypca._factors.plan.settings import Settings
from anypca._factors.prepared import prepare
from anypca._factors.prior_trial import with_best_prior
from anypca._factors.solve import solve
from anypca._methods.exponential.solvers.placed_passages import PlacedPassages
from anypca._methods.exponential.solvers.theme_mixture import (
    ThemeMixture,
    count_themes,
    fit_mixture,
)
from anypca._methods.exponential.solvers.theme_shares import share_words, word_distributions
from anypca._methods.exponential.solvers.theme_space import ThemeSpace
from anypca._notice import notify, recorded
from anypca._numerics.correspondence import Correspondence
from anypca._numerics.theme_words import word_relevance
from anypca._numerics.topic_counts import Counts, explained_deviance
from anypca._progress import progress_bar
from anypca._sweep.sweep import Sweep, open_sweep
from anypca._types import Array, Data

_SPARE_COMPONENTS = 15  # with only as many components as themes, small themes merge
_MOST_COMPONENTS, _COMPONENTS_TO_COUNT_BY = 100, 50
_FEWEST_OF_A_THEME = 20  # passages
_MOST_FITTED = 30_000  # passages; the others are placed on their fit, and count for the words


@with_parameters
class ThemeModel(Subspace):
    """The themes of a collection of documents, and each document's shares of them.

    It cuts long documents into passages, places the passages with `ExponentialPCA`, and takes the
    groups that lie together as themes. A theme's words are then read off its passages. See
    :doc:`/themes`.

    X is a list of documents, or word counts as an array, a SciPy sparse matrix or a DataFrame.
    `transform` gives shares that are 0 or more and sum to 1. Those of a document without any known
    word are all 0.

    Parameters
    ----------
    n_components : int or "auto"
        The number of themes. "auto" or None finds it.
    text : Text, optional
        How documents become word counts. Its ``damped`` applies to a matrix of counts too.
    random_state : int, RandomState or None
    verbose : bool
    n_jobs : int
        These three are as in `ExponentialPCA`.

    Attributes
    ----------
    components_ : ndarray of shape (themes, words)
        Each theme's distribution over the words. The largest theme comes first.
    n_components_ : int
        How many themes there are. It falls short only if too few documents differ.
    sizes_ : ndarray of shape (themes,)
        Each theme's mean share of the documents.
    explained_deviance_ratio_ : ndarray of shape (themes,)
    objective_history_ : ndarray of shape (iterations,)
    n_iter_ : int
    converged_ : bool
        These three are of the fit that places the passages.

    Examples
    --------
    >>> from anypca import ThemeModel
    >>> documents = ["apple pear plum"] * 20 + ["hammer nail saw"] * 10
    >>> model = ThemeModel(2, random_state=0).fit(documents)
    >>> model.top_features(3).groupby("component")["feature"].agg(" ".join).tolist()
    ['apple pear plum', 'hammer nail saw']
    >>> model.transform(["A hammer and a nail"]).round(1)
    array([[0., 1.]])
    """

    _purpose = "Themes that people can read, with each document's shares and the typical ones"
    _meant_for = "damped counts"
    _accepts = "text, or word counts without gaps, dense or sparse"
    _takes_negatives = False
    _score_name = "theme"
    _saved = (
        "components_",
        "sizes_",
        "explained_deviance_ratio_",
        "_word_relevance",
        "_passage_words",
        "_damps_counts",
    )
    _own_rules: ClassVar[dict[str, Rule]] = {
        "n_components": (
            "'auto', None or a whole number of 1 or more",
            lambda x: x is None or is_count(x) or (isinstance(x, str) and x == "auto"),
        )
    }

    n_components: int | str | None = 10
    _: KW_ONLY
    text: Text | None = None
    random_state: int | np.random.RandomState | None = None
    verbose: bool = False
    n_jobs: int | None = -1

    @property
    def n_components_(self) -> int:
        return int(self.components_.any(axis=1).sum())

    @property
    def intercept_(self) -> Array:  # type: ignore[override]
        return np.zeros(self.components_.shape[1])

    @property
    def _damps_words(self) -> bool:
        return True

    def fit(self, X: Data, y: Any = None, **unsupported: Any) -> Self:
        """Find the themes. ``y`` is ignored."""
        self._fit(X, **unsupported)
        return self

    def fit_transform(self, X: Data, y: Any = None, **unsupported: Any) -> Array:
        """`fit`, then `transform`, without counting the words again."""
        return self._fit(X, **unsupported).document_shares

    def _fit(self, X: Data, **unsupported: Any) -> PlacedPassages:
        self._refuse(unsupported)
        check_parameters(self.get_params(deep=False), self._own_rules)
        with self._unchanged_on_error():
            X = as_documents(X, fitted_on_text=True)
            rules = self._documents(X).rules if is_text(X) else self.text or Text()
            self._passage_words, self._damps_counts = rules.passage_words, rules.damped is not False
            X, passages = self._in_passages(X)
            if passages is not None and len(passages) < 2:
                raise ValueError("One short document has no themes to find. Give more text.")
            placed = self._solve(self._counts(self._learn_input(X), passages), passages)
            self._warn_of_zero_components()
        return placed

    def _in_passages(self, X: Data) -> tuple[Data, Documents | None]:
        if not is_text(X):
            return X, None
        passages = in_passages(self._documents(X), self._passage_words)
        return passages, passages

    def _counts(self, source: Source, passages: Documents | None) -> Any:
        counts = sparse.csr_array(self._numbers(source), dtype=np.float64)
        if found := source.cells.first_where(lambda x, _: x < 0):
            row, column, value = found
            rule = f"ThemeModel takes word counts{NOT_COUNTS}"
            raise CellError(rule, row, column, source.name(column), f"{value:g}")
        return log_counts(counts) if passages is None and self._damps_counts else counts

    def _solve(self, matrix: Any, passages: Documents | None) -> PlacedPassages:
        asked = None if self.n_components in ("auto", None) else int(self.n_components or 0)
        check_rank(asked or 1, matrix.shape, by_rows_alone=True)
        random = check_random_state(self.random_state)
        with open_sweep(self.n_jobs) as sweep:
            n_themes, scores = self._learn_space(matrix, asked, sweep, random)
            mixture = fit_mixture(scores, n_themes, random)
            counts = Counts(sweep, matrix, np.ones(matrix.shape[0]))
            memberships = mixture.memberships(scores)
            words = word_distributions(counts, matrix.T @ memberships)
            # A passage of two themes has lent each the other's words, and now takes them back.
            words = word_distributions(counts, share_words(counts, words, memberships).by_word)
            shares, by_word = share_words(counts, words, memberships)
            explained = explained_deviance(counts, words, shares, by_word)
        placed = _placed(matrix, scores, shares, passages)
        sizes = placed.document_shares.sum(axis=0) / placed.document_shares.sum()
        order, n_rows = np.argsort(-sizes, kind="stable"), asked or len(sizes)
        self._mixture = mixture.take(order)
        self.components_, self.sizes_, self.explained_deviance_ratio_, self._word_relevance = (
            _padded(by_theme[order], n_rows)
            for by_theme in (words.T, sizes, explained, word_relevance(matrix, shares))
        )
        return replace(placed, shares=_padded(shares.T[order], n_rows).T)

    def _learn_space(
        self, matrix: Any, n_themes: int | None, sweep: Sweep, random: np.random.RandomState
    ) -> tuple[int, Array]:
        """Returns the number of themes, and the passages' scores."""
        sample, settings = matrix, Settings(family="poisson", may_damp=self._damps_counts)
        if matrix.shape[0] > _MOST_FITTED:
            sample = matrix[np.sort(random.permutation(matrix.shape[0])[:_MOST_FITTED])]
        prepared = prepare(Source(as_cells(sample), None), np.ones(sample.shape[0]), settings)
        prepared = with_best_prior(prepared, settings, sweep, are_words=True)

        def scores_at(rank: int, least_axes: int) -> Array:
            ranked = replace(settings, n_components=min(rank, *sample.shape))
            with progress_bar("Fitting", bool(self.verbose)) as report:
                plan = make_plan(prepared.damped, ranked)
                solution = solve(prepared.damped, plan, sweep, random, report)
            self._record(solution.trace)
            main = prepared.fitted_link(solution)
            analysis = Correspondence.learn(sample, max(main.n_live, least_axes), random)
            self._space = ThemeSpace(main.first(max(main.n_live, 1)), analysis)
            start = prepared.fitted_rows(solution)[1] if sample is matrix else None
            if start is not None:
                start = np.delete(start, slice(max(main.n_live, 1), ranked.n_components), axis=1)
            return self._space.scores(matrix, sweep, start)

        if n_themes is None:
            n_themes = count_themes(scores_at(_COMPONENTS_TO_COUNT_BY, 0), random)
        rank = min(n_themes + _SPARE_COMPONENTS, _MOST_COMPONENTS)
        scores, found = scores_at(rank, min(n_themes - 1, rank)), self._space.main.n_live
        if prepared.ridge:  # which keeps components however little supports them
            found = matrix.shape[0] // _FEWEST_OF_A_THEME
        if n_themes > max(2 * found, found + 1):
            notify(
                f"The documents show clear evidence of about {found + 1} theme(s), so some of the "
                f"{n_themes} may be chance. More or longer documents would help."
            )
        return n_themes, scores

    def _place(self, X: Data) -> PlacedPassages:
        check_is_fitted(self)
        X, passages = self._in_passages(as_documents(X, fitted_on_text=bool(self._vocabulary)))
        matrix, n_themes = self._counts(self._read_input(X), passages), self.n_components_
        with open_sweep(self.n_jobs) as sweep:
            scores = self._space.scores(matrix, sweep)
            counts = Counts(sweep, matrix, np.ones(len(scores)))
            words = self.components_[:n_themes].T
            shares = share_words(counts, words, self._mixture.memberships(scores)).shares
        return _placed(matrix, scores, _padded(shares.T, len(self.components_)).T, passages)

    def _scores(self, X: Data) -> Array:
        return self._place(X).document_shares

    def typical_rows(self, X: Data, n: int = 5) -> pd.DataFrame:
        """The documents that show each theme best, the most typical first.

        A typical document has a large share of the theme, and a passage that is dense in its words.

        Parameters
        ----------
        n : int
            How many to give for each theme. Of several copies of a text, only one is given.

        Returns
        -------
        DataFrame
            Columns ``component`` and ``row`` (the position in X), both from 0, and ``share``. For
            documents, ``passage`` holds the one that shows the theme best.
        """
        if not is_count(n):
            raise ValueError(f"n must be a whole number of 1 or more; got {n!r}.")
        with recorded():  # X is mostly the fitted documents, whose rarest words are not new
            placed = self._place(X)
        pairs = [
            (theme, passage)
            for theme, relevance in enumerate(self._word_relevance)
            for passage in placed.typical(theme, relevance, n)
        ]
        themes, passages = np.array(pairs, dtype=int).reshape(-1, 2).T
        rows = placed.documents[passages]
        table = pd.DataFrame(
            {"component": themes, "row": rows, "share": placed.document_shares[rows, themes]}
        )
        texts = placed.texts
        return (
            table if texts is None else table.assign(passage=[texts[j].strip() for j in passages])
        )

    def reconstruct(self, X: Data) -> Array:
        """Each document's expected word counts, at the total of its own damped counts."""
        placed = self._place(X)
        totals = placed.summing @ placed.counts.sum(axis=1)
        return totals[:, None] * placed.document_shares @ self.components_

    def score(self, X: Data, y: Any = None) -> float:
        """The mean log-likelihood per document of the damped counts, without its constant.

        The shares are fitted to the words that are then judged, so it cannot choose their number.
        """
        placed = self._place(X)
        with open_sweep(self.n_jobs) as sweep:
            counts = Counts(sweep, placed.counts, np.ones(len(placed.shares)))
            by_passage = counts.log_likelihoods(self.components_.T, placed.shares)
        return float(np.mean(placed.summing @ by_passage))

    def _relevance(self) -> Array:
        return self._word_relevance

    def _fitted_state(self) -> dict[str, Any]:
        return super()._fitted_state() | self._space.state() | {"mixture": self._mixture.state()}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._space, self._mixture = ThemeSpace.from_state(state), ThemeMixture(**state["mixture"])
        self._space.check(self.n_features_in_, len(self._mixture.slopes))
        shape = len(self.sizes_), self.n_features_in_
        if not (
            self.components_.shape == self._word_relevance.shape == shape
            and self._mixture.slopes.shape[1:] == (self.n_components_,)
        ):
            raise ValueError("The themes do not match the columns.")


def _placed(
    matrix: Any, scores: Array, shares: Array, passages: Documents | None
) -> PlacedPassages:
    if passages is None or passages.owners is None:
        return PlacedPassages(matrix, scores, shares, np.arange(len(shares)), None)
    return PlacedPassages(matrix, scores, shares, passages.owners, passages.texts)


def _padded(by_theme: Array, n_rows: int) -> Array:
    return np.concatenate([by_theme, np.zeros((n_rows - len(by_theme), *by_theme.shape[1:]))])
