"""Counts as a non-negative mix of topics."""

from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from anypca._base.parameters import Iterative, Rule, Seeded, with_keywords
from anypca._base.subspace import SubspaceFit, Task
from anypca._data.errors import NOT_COUNTS, CellError
from anypca._data.source import Source
from anypca._factors.plan.sizes import start_count
from anypca._methods.mixture.solvers.topics import fit_topics
from anypca._notice import notify
from anypca._numerics.loop import Trace
from anypca._numerics.topic_counts import Counts, Topics, explained_deviance
from anypca._progress import progress_bar
from anypca._sweep.sweep import open_sweep
from anypca._types import Array, Data
from anypca.families import Multinomial, Poisson


@with_keywords
class DiscretePCA(SubspaceFit, Iterative, Seeded):
    """Topics: each row's counts are a non-negative mix of a few distributions over the columns.

    The components mix on the scale of the means, not of a link, so each is one theme. With the
    multinomial family this is latent Dirichlet allocation. An iteration costs the non-zeros times
    the rank.

    `transform` gives the posterior mean of each topic's share of the row, or under the Poisson
    family of its count. `score` is the ELBO per row, constants included, which on held-out rows can
    choose a rank.

    Parameters
    ----------
    family : "auto", "multinomial" or "poisson"
        "multinomial", which "auto" stands for, gives the shares a Dirichlet prior and takes the
        totals as given. "poisson" is the gamma-Poisson form: each topic's count has a gamma prior
        whose rate is fitted.
    score_prior : float, optional
        The Dirichlet or gamma shape, by default 1 / n_components. Less gives a row fewer topics.
    component_prior : float, optional
        Added to each topic's count of each column, by default 1 / n_components.
    tol : float or "auto"
        Stop when an iteration, on average over ten, gains less than this many nats per count.

    Attributes
    ----------
    components_ : ndarray of shape (components, features)
        Each sums to 1. They are in the order of the deviance that they explain.
    rates_ : ndarray of shape (components,), or None under the multinomial family
    explained_deviance_ratio_ : ndarray of shape (components,)
    family_ : Family
    objective_history_ : ndarray of shape (iterations,)
        Minus the ELBO, less ``component_prior`` times the sum of the components' logarithms.
    n_iter_ : int
    converged_ : bool

    Notes
    -----
    Buntine and Jakulin (2006), "Discrete component analysis". This is their variational EM; their
    Gibbs samplers are not included. The start, from clusters of the rows, and the stretched steps
    are ours.

    Examples
    --------
    >>> import numpy as np
    >>> from anypca import DiscretePCA
    >>> random = np.random.default_rng(0)
    >>> topics = np.array([[0.5, 0.5, 0, 0], [0, 0, 0.5, 0.5]])
    >>> counts = random.multinomial(50, random.dirichlet([0.3, 0.3], 200) @ topics)
    >>> sorted(DiscretePCA(2).fit(counts).components_.round(1).tolist())
    [[0.0, 0.0, 0.5, 0.5], [0.5, 0.5, 0.0, 0.0]]
    """

    _purpose = "Topics that add up: latent Dirichlet allocation and its gamma-Poisson form"
    _meant_for = "counts"
    _accepts = "text or counts without gaps, dense or sparse"
    _ratios = "explained_deviance_ratio_"
    _takes_negatives = False
    _saved = ("family_", "rates_", "_shape")
    _least_auto_tol = 1e-8
    _own_rules: ClassVar[dict[str, Rule]] = {
        "family": (
            "'auto', 'multinomial' or 'poisson' (ExponentialPCA takes the others)",
            lambda family: str(family).lower() in ("auto", "multinomial", "poisson"),
        )
    }

    family: Any = "auto"
    score_prior: float | None = None
    component_prior: float | None = None
    n_init: int | str = "auto"
    verbose: bool = False
    n_jobs: int | None = -1

    def _numbers(self, source: Source) -> Any:
        matrix = super()._numbers(source)
        if found := source.cells.first_where(lambda x, _: x < 0):
            row, column, value = found
            rule = f"DiscretePCA takes poisson or multinomial counts{NOT_COUNTS}"
            raise CellError(rule, row, column, source.name(column), f"{value:g}")
        return sparse.csr_array(matrix)

    def _solve(self, task: Task) -> Trace:
        if not task.matrix.sum():
            raise ValueError("X holds no information: every count is 0.")
        if (task.matrix.data % 1).any() and not self._has_damped_words:
            notify("DiscretePCA got fractions. They are fitted as a quasi-likelihood.")
        gamma = str(self.family).lower() == "poisson"
        shape, smoothing = (
            prior or 1 / task.rank for prior in (self.score_prior, self.component_prior)
        )
        n_starts = start_count(self.n_init, task.matrix.shape)
        with (
            open_sweep(self.n_jobs) as sweep,
            progress_bar("Fitting", bool(self.verbose)) as report,
        ):
            counts = Counts(sweep, task.matrix, task.weights)
            even = Topics(np.empty((0, task.rank)), shape, np.ones(task.rank) if gamma else None)
            em, trace = fit_topics(
                counts, even, smoothing, n_starts, task.limits, task.random, report
            )
            mixes = em.topics.scores(em.posteriors)
            explained = explained_deviance(counts, em.topics.words, mixes, em.shared.by_word)
        order = np.argsort(-explained, kind="stable")
        self.components_ = np.ascontiguousarray(em.topics.words.T[order])
        self.rates_ = None if em.topics.rates is None else em.topics.rates[order]
        self.intercept_ = np.zeros(task.matrix.shape[1])
        self.explained_deviance_ratio_ = explained[order]
        self.family_, self._shape = Poisson() if gamma else Multinomial(), shape
        return trace

    def _infer(self, X: Data) -> tuple[Array, Array, Array]:
        """The rows' scores, totals and ELBOs."""
        rows, topics = self._rows(X), Topics(self.components_.T, self._shape, self.rates_)
        with open_sweep(self.n_jobs) as sweep:
            counts = Counts(sweep, rows, np.ones(rows.shape[0]))
            posteriors = counts.posteriors(topics)
            bounds = counts.share(topics, posteriors).bounds + counts.constants(topics)
        return topics.scores(posteriors), counts.totals, bounds

    def _scores(self, X: Data) -> Array:
        return self._infer(X)[0]

    def reconstruct(self, X: Data) -> Array:
        """The fitted mean of every cell, at the row's own total under the multinomial family."""
        scores, totals, _ = self._infer(X)
        return (scores * totals[:, None] if self.rates_ is None else scores) @ self.components_

    def score(self, X: Data, y: Any = None) -> float:
        """The ELBO per row. On held-out rows it can choose a rank."""
        return float(self._infer(X)[2].mean())

    def _relevance(self) -> Array:
        """Probability times its log ratio to the topics' mean, which demotes common words."""
        if len(self.components_) == 1:
            return self.components_
        return self.components_ * np.log(self.components_ / self.components_.mean(axis=0))
