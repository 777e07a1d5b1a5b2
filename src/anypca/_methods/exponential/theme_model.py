"""Themes of documents, found among the main fit's scores."""

import os
from collections.abc import Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from anypca._base.parameters import Rule, check_parameters, check_rank, is_count, with_parameters
from anypca._data.text.documents import Documents, as_documents, is_text
from anypca._data.text.encoder import lasting_name
from anypca._data.text.rules import Text
from anypca._data.text.vocabulary import Vocabulary
from anypca._methods.exponential.places_passages import PlacesPassages, padded
from anypca._methods.exponential.solvers.found_themes import FoundThemes
from anypca._methods.exponential.solvers.placed_passages import Passages, PlacedPassages
from anypca._methods.exponential.solvers.theme_evidence import merge_partners, stability
from anypca._methods.exponential.solvers.theme_fit import SpaceFit
from anypca._methods.exponential.solvers.theme_misfit import diagnostics
from anypca._methods.exponential.solvers.theme_mixture import fit_mixture
from anypca._methods.exponential.solvers.theme_names import name_from
from anypca._methods.exponential.solvers.theme_revision import Revision, revised_names, sources_of
from anypca._methods.exponential.solvers.theme_seeds import is_codebook, seeded_centres
from anypca._methods.exponential.solvers.theme_shares import learn_words
from anypca._methods.exponential.solvers.theme_space import ThemeSpace
from anypca._notice import notify, recorded
from anypca._numerics.effects import adjusted_effects, check_same_order
from anypca._numerics.theme_words import coherence, word_relevance
from anypca._numerics.topic_counts import Counts, explained_deviance
from anypca._sweep.sweep import Sweep, open_sweep
from anypca._threads import one_blas_thread
from anypca._types import Array, Data

_SAME_SIZE = 0.002
_LISTED_WORDS, _COHERENT_WORDS = 15, 10


@with_parameters
class ThemeModel(PlacesPassages):
    """The themes of a collection of documents, and each document's shares of them.

    It cuts long documents into passages, places the passages with `ExponentialPCA`, and takes the
    groups that lie together as themes. A theme's words are then read off its passages. See
    :doc:`/guides/text`.

    X is a list of documents, or word counts as an array, a SciPy sparse matrix or a DataFrame.
    `transform` gives shares that are 0 or more and sum to 1. Those of a document without any known
    word are all 0. A text with little evidence, or one that fits no theme, gets spread shares.

    Every method that takes X also takes ``embeddings``, your own vectors with a row for each
    document. A model that was fitted with them needs them for all later documents.

    Parameters
    ----------
    n_components : int or "auto"
        The number of themes. "auto" or None finds it.
    encoder : str or path, optional
        A sentence-transformers model, by its name on the Hugging Face hub or its folder. The
        passages are then placed by their meaning too. It needs the extra ``embed``.
    seeds : dict, optional
        From a theme's name to a list of a few of its words. These themes come first, and the rest
        are found. A seed that the documents do not support gets a warning, and no theme.
    text : Text, optional
        How documents become word counts. Its ``damped`` applies to a matrix of counts too.
    random_state : int, RandomState or None
    verbose : bool
    n_jobs : int
        These three are as in `ExponentialPCA`.

    Attributes
    ----------
    components_ : ndarray of shape (themes, words)
        Each theme's distribution over the words. After the seeded themes, the largest comes first.
    names_ : list of str
        Each theme's name: that of its seed or from `revise`, or else three of its words.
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
        "_given_names",
    )
    _own_rules: ClassVar[dict[str, Rule]] = {
        "n_components": (
            "'auto', None or a whole number of 1 or more",
            lambda x: x is None or is_count(x) or (isinstance(x, str) and x == "auto"),
        ),
        "encoder": (
            "None, or a model's name or folder",
            lambda x: x is None or (isinstance(x, str | os.PathLike) and x != ""),
        ),
        "seeds": (
            "None, or a dict from each theme's name to a list of its words",
            lambda x: x is None or is_codebook(x),
        ),
    }

    n_components: int | str | None = 10
    _: KW_ONLY
    encoder: str | os.PathLike[str] | None = None
    seeds: Mapping[str, Sequence[Any]] | None = None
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

    @property
    def names_(self) -> list[str]:
        listed, terms = self._listed_columns(), self._file_names()
        return [
            given or name_from([str(terms[j]) for j in columns])
            for given, columns in zip(self._given_names, listed, strict=True)
        ]

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the shares' columns. A theme that you have named has that name."""
        usual = super().get_feature_names_out(input_features)
        return np.where(list(map(bool, self._given_names)), np.array(self._given_names, "O"), usual)

    def fit(self, X: Data, y: Any = None, *, embeddings: Any = None, **unsupported: Any) -> Self:
        """Find the themes. ``y`` is ignored."""
        self._fit(X, embeddings, **unsupported)
        return self

    def fit_transform(
        self, X: Data, y: Any = None, *, embeddings: Any = None, **unsupported: Any
    ) -> Array:
        """`fit`, then `transform`, without counting the words again."""
        return self._fit(X, embeddings, **unsupported).document_shares

    def transform(self, X: Data, *, embeddings: Any = None) -> Array:
        """The documents' shares: documents x themes. Each document is scored on its own."""
        return self._place(X, embeddings).document_shares

    def predict(self, X: Data, *, embeddings: Any = None) -> Array:
        """Each document's main theme. It is -1 for one whose shares are none, or only spread."""
        return self._place(X, embeddings).main_themes

    def diagnose(self, X: Data, *, embeddings: Any = None) -> pd.DataFrame:
        """How well the themes fit each document.

        Returns
        -------
        DataFrame
            ``misfit`` is the mean of minus the log-probabilities of its words, unknown ones
            included. ``distance`` is 1 less the cosine to the nearest theme's centre. ``unusual``
            marks a document that fits no theme, and ``feature`` is the word most to blame.
        """
        table = self._diagnostics(self._place_again(X, embeddings), self._shown_names())
        return table.set_axis(X.index) if isinstance(X, pd.Series | pd.DataFrame) else table

    def describe(self, X: Data, *, embeddings: Any = None) -> pd.DataFrame:
        """A table of the themes, with the evidence for each in the fitted documents X.

        Returns
        -------
        DataFrame
            A row for each theme, with its ``name``, ``words`` and ``size``. ``coherence`` runs from
            -1 to 1, and is 0 for words that meet by chance. ``stability`` is the share of reruns in
            which the theme returns. ``merge_with`` is a theme near enough to merge with, if any.
        """
        return self._description(_with_words(self._place_again(X, embeddings)))

    def typical_rows(self, X: Data, n: int = 5, *, embeddings: Any = None) -> pd.DataFrame:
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
        return self._place_again(X, embeddings).typical_rows(self._word_relevance, n)

    def effects(
        self, X: Data, covariates: Any, *, cluster: Any = None, embeddings: Any = None
    ) -> pd.DataFrame:
        """How each theme's share moves with each column of ``covariates``, given the others.

        Parameters
        ----------
        covariates : DataFrame
            A row for each document, in the order of X. A number gets a slope, and a date a slope
            per year. A label's levels are compared with its first category, or else its commonest.
            Three or more codes from 0 to 10 are labels.
        cluster : array-like or str, optional
            Each document's author, or whatever else makes documents alike; or the name of such a
            column of ``covariates``, which then has no term.

        Returns
        -------
        DataFrame
            Columns ``component``, ``term``, ``estimate``, and ``low`` and ``high`` for a 95%
            interval. ``attrs["references"]`` has the level that each label is compared with.
        """
        check_same_order(X, covariates, cluster)
        shares = self._place_again(X, embeddings).counted_shares
        return adjusted_effects(shares[:, : self.n_components_], covariates, cluster)

    def revise(
        self,
        X: Data,
        *,
        names: Mapping[int, str] | None = None,
        merge: Sequence[Sequence[int]] | None = None,
        split: Mapping[int, int] | None = None,
        drop: Sequence[int] | None = None,
        embeddings: Any = None,
    ) -> Self:
        """A new model with these changes, in which the other themes stay as they are.

        All themes are given by their present positions. X holds the fitted documents.

        Parameters
        ----------
        names : dict, optional
            As ``{0: "Economy"}``. A merged theme takes the name of a member.
        merge : list of lists, optional
            As ``[[1, 4]]``. The shares add up, in the place of the first member.
        split : dict, optional
            As ``{2: 3}``, for three parts that divide theme 2's share and take its place.
        drop : list, optional
            As ``[7]``. Each document's other shares are scaled up to sum to 1.
        """
        return self._revised(X, embeddings, names or {}, merge, split or {}, drop)[0]

    def reconstruct(self, X: Data, *, embeddings: Any = None) -> Array:
        """Each document's expected word counts, at the total of its own damped counts."""
        placed = self._place(X, embeddings)
        totals = placed.summing @ placed.counts.sum(axis=1)
        return totals[:, None] * placed.document_shares @ self.components_

    def score(self, X: Data, y: Any = None, *, embeddings: Any = None) -> float:
        """The mean log-likelihood per document of the damped counts, without its constant.

        The shares are fitted to the words that are then judged, so it cannot choose their number.
        """
        placed = self._place(X, embeddings)
        with open_sweep(self.n_jobs) as sweep:
            counts = Counts(sweep, placed.counts, np.ones(len(placed.shares)))
            by_passage = counts.log_likelihoods(self.components_.T, placed.shares)
        return float(np.mean(placed.summing @ by_passage))

    def _fit(self, X: Data, embeddings: Any = None, **unsupported: Any) -> PlacedPassages:
        self._refuse(unsupported)
        check_parameters(self.get_params(deep=False), self._own_rules)
        asked = None if self.n_components in ("auto", None) else int(self.n_components or 0)
        if (n_seeds := len(self.seeds or ())) > (asked or n_seeds):
            raise ValueError(f"There are {n_seeds} seeds, for only {asked} theme(s) in all.")
        with self._unchanged_on_error():
            X = as_documents(X, fitted_on_text=True)
            rules = self._documents(X).rules if is_text(X) else self.text or Text()
            self._passage_words, self._damps_counts = rules.passage_words, rules.damped is not False
            X = self._in_passages(X)
            if isinstance(X, Documents) and len(X) < 2:
                raise ValueError("One short document has no themes to find. Give more text.")
            source = self._learn_input(X)
            check_rank(asked or 1, source.shape, by_rows_alone=True)
            with open_sweep(self.n_jobs) as sweep:
                placed = self._solve(self._passages(X, source, embeddings, fits=True), asked, sweep)
            self._warn_of_zero_components()
        return placed

    def _solve(self, passages: Passages, asked: int | None, sweep: Sweep) -> PlacedPassages:
        random, verbose = check_random_state(self.random_state), bool(self.verbose)
        fit = SpaceFit(passages, sweep, random, may_damp=self._damps_counts, verbose=verbose)
        n_themes = asked or max(fit.count_themes(), len(self.seeds or ()) + 1)
        self._space, scores, trace = fit.for_themes(n_themes)
        self._record(trace)
        seeds = self._seeded_centres(passages.counts, scores)
        mixture = fit_mixture(scores, n_themes, random, list(seeds.values()))
        themes = FoundThemes.learn(self._space, mixture, passages, scores, sweep)
        placed = themes.place(passages, scores, sweep)
        sizes = placed.document_shares.sum(axis=0)
        sizes[: len(seeds)] = np.inf
        order, n_rows = np.argsort(-sizes, kind="stable"), asked or len(sizes)
        self._themes = themes.take(order)
        self._given_names = [*seeds, *[""] * (n_rows - len(seeds))]
        placed = replace(placed, shares=placed.shares[:, order])
        self._keep_themes(placed, self._themes.words, n_rows, sweep)
        return replace(placed, shares=padded(placed.shares.T, n_rows).T)

    def _keep_themes(self, placed: PlacedPassages, words: Array, n_rows: int, sweep: Sweep) -> None:
        shares, kept = placed.counted_shares, placed.shares * placed.kept[:, None]
        counts = Counts(sweep, placed.counts, np.ones(len(kept)))
        explained = explained_deviance(counts, words, placed.shares, words * (counts.totals @ kept))
        sizes = shares.sum(axis=0) / max(shares.sum(), 1e-300)
        relevance = word_relevance(placed.counts, kept)
        self.components_, self.sizes_, self.explained_deviance_ratio_, self._word_relevance = (
            padded(by_theme, n_rows) for by_theme in (words.T, sizes, explained, relevance)
        )

    def _seeded_centres(self, counts: Any, scores: Array) -> dict[str, Array]:
        def columns_of(word: Any) -> list[list[int]]:
            if isinstance(self._vocabulary, Vocabulary):
                return self._vocabulary.columns_of(str(word), self.text or Text())
            if self._input_names is None and isinstance(word, str):
                raise ValueError("seeds need the texts, or a DataFrame with the words as columns.")
            return [[j for j, name in enumerate(self._names()) if _is_called(name, word)]]

        return seeded_centres(self.seeds, columns_of, counts, scores) if self.seeds else {}

    def _revised(
        self,
        X: Data,
        embeddings: Any,
        names: Mapping[int, str],
        merge: Sequence[Sequence[int]] | None,
        split: Mapping[int, int],
        drop: Sequence[int] | None,
    ) -> tuple[Self, PlacedPassages]:
        check_is_fitted(self)
        sources = sources_of(self.n_components_, names, merge, split, drop)
        model, n_themes = copy(self), sources.shape[1]
        model._given_names = revised_names(sources, self._given_names, names)
        placed = _with_words(self._place_again(X, embeddings))
        sizes = normalize(placed.counted_shares.sum(axis=0, keepdims=True), "l1")
        if not np.allclose(sizes, self.sizes_, rtol=0, atol=_SAME_SIZE):
            notify("These are not the fitted documents. The sizes, and any split, come from them.")
        random = check_random_state(deepcopy(self.random_state))
        model._encoder = self._current_encoder()
        with open_sweep(self.n_jobs) as sweep:
            revision = Revision.learn(sources, placed.shares, placed.scores, random)
            model._themes = replace(self._themes, revisions=(*self._themes.revisions, revision))
            placed = model._themes.place(placed, placed.scores, sweep)
            words = learn_words(Counts(sweep, placed.counts, placed.kept), placed.shares)[0]
            carried = list(revision.carried(self.sizes_, self.components_, self._word_relevance))
            for place, own, _ in carried:
                words[:, place] = own
            model._keep_themes(placed, words, n_themes, sweep)
        for place, _, relevance in carried:
            model._word_relevance[place] = relevance
        return model, placed

    def _diagnostics(self, placed: PlacedPassages, terms: list[Any]) -> pd.DataFrame:
        return diagnostics(placed, self.components_, terms)

    def _listed_columns(self) -> list[list[int]]:
        """A small vocabulary runs out of words that a theme uses more than the others do."""
        check_is_fitted(self)
        top = self.top_features(_LISTED_WORDS, feature_names=range(self.n_features_in_))
        return [
            [j for j in top["feature"][top["component"] == place] if own[j] > 0 or own.max() <= 0]
            for place, own in enumerate(self._word_relevance)
        ]

    def _description(self, placed: PlacedPassages) -> pd.DataFrame:
        n_themes, terms = self.n_components_, self._file_names()
        listed, shares = self._listed_columns()[:n_themes], placed.shares[:, :n_themes]
        # The fit has reported the seeds without support. BLAS's threads would fight with k-means's.
        with recorded(), one_blas_thread():
            returns = stability(self._themes, self._space, placed, self._seeded_centres)
        partners = merge_partners(placed.counts, shares * placed.kept[:, None])
        table = {
            "name": self.names_[:n_themes],
            "words": [", ".join(str(terms[j]) for j in columns) for columns in listed],
            "size": self.sizes_[:n_themes],
            "coherence": [coherence(placed.counts, own[:_COHERENT_WORDS]) for own in listed],
            "stability": returns,
            "merge_with": pd.array(partners, dtype="Int64"),
        }
        return pd.DataFrame(table).rename_axis("component")

    def _relevance(self) -> Array:
        return self._word_relevance

    def _state(self) -> dict[str, Any]:
        state = super()._state()
        state["parameters"] |= {
            "encoder": self.encoder and lasting_name(self.encoder),
            "seeds": self.seeds and {name: list(words) for name, words in self.seeds.items()},
        }
        return state

    def _fitted_state(self) -> dict[str, Any]:
        return super()._fitted_state() | self._space.state() | self._themes.state()

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._space, self._themes = ThemeSpace.from_state(state), FoundThemes.from_state(state)
        self._encoder = None  # what it remembers of the documents goes into no pickle
        self._space.check(self.n_features_in_, len(self._themes.mixture.slopes))
        shape = len(self._given_names), self.n_features_in_
        if not (
            self.components_.shape == self._word_relevance.shape == shape
            and self._themes.words.shape == (shape[1], len(self._themes.mixture.intercepts))
            and (len(self.sizes_), self._themes.n_themes) == (shape[0], self.n_components_)
        ):
            raise ValueError("The themes do not match the columns.")


def _with_words(placed: PlacedPassages) -> PlacedPassages:
    if not placed.counts.sum():
        raise ValueError("No document has a word of the model. Give the fitted documents.")
    return placed


def _is_called(name: Any, word: Any) -> bool:
    return str(name).casefold() == str(word).casefold()
