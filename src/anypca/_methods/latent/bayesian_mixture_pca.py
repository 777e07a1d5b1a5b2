"""A mixture of Bayesian PCA models."""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from anypca._base.method import FindsRank
from anypca._base.parameters import Iterative, Seeded, with_parameters
from anypca._base.subspace import SubspaceFit, Task
from anypca._base.summary import ExtraTable, Summary
from anypca._methods.latent.base import principal_turn
from anypca._methods.latent.solvers.clusters import fit_clusters, memberships
from anypca._notice import listed
from anypca._numerics.gaussian.em import Block, Posterior, View
from anypca._numerics.loop import Trace
from anypca._numerics.principal_axes import leading_signs
from anypca._types import Array, Data


@with_parameters
class BayesianMixturePCA(FindsRank, SubspaceFit, Iterative, Seeded):
    """Clusters of rows, each a `BayesianPCA` model that finds its own dimension.

    `predict` gives the cluster, and `local_scores` a row's scores within it. Scores from different
    clusters cannot be compared, so `transform` gives one common map: the row's posterior mean
    without its noise, on the principal axes of the whole mixture. `score` is the log-likelihood per
    row, which on held-out rows can choose ``n_clusters``.

    Parameters
    ----------
    n_components : int, optional
        An upper bound on each cluster's dimension, and on that of the common map. By default it is
        one less than the columns, and at most 10.
    n_clusters : int
        One that loses all its rows is dropped.
    n_init : int or "auto"
        This many starts are tried, and that of least BIC is kept. "auto" is 3, which need no seed.

    Attributes
    ----------
    cluster_dimensions_ : ndarray of shape (clusters,)
    cluster_components_ : ndarray of shape (clusters, largest dimension, features)
        Each cluster's, as in `BayesianPCA`, and then zeros.
    cluster_centers_ : ndarray of shape (clusters, features)
    cluster_weights_ : ndarray of shape (clusters,)
        Falling.
    noise_variance_ : ndarray of shape (clusters,)
    n_components_ : int
    components_ : ndarray of shape (components, features)
        The common map's axes, of unit length. The other attributes are those of `BayesianPCA`.

    Notes
    -----
    Bishop (1999), "Bayesian PCA", section 3. The starts and the common map are ours, and so is
    dropping a component that does not stand out from its cluster's noise.

    Examples
    --------
    >>> import numpy as np
    >>> from anypca import BayesianMixturePCA
    >>> random = np.random.default_rng(0)
    >>> line = random.normal(size=(150, 1)) @ random.normal(size=(1, 8))
    >>> solid = 5 + random.normal(size=(100, 3)) @ random.normal(size=(3, 8))
    >>> X = np.vstack([line, solid]) + random.normal(0, 0.1, (250, 8))
    >>> model = BayesianMixturePCA(n_clusters=2).fit(X)
    >>> model.cluster_dimensions_.tolist(), np.bincount(model.predict(X)).tolist()
    ([1, 3], [150, 100])
    """

    _purpose = "Clusters of measurements, each with components of its own"
    _accepts = "numbers, dense or sparse; gaps"
    _takes_gaps = True
    _saved = ("cluster_components_", "cluster_centers_", "cluster_weights_", "noise_variance_")

    n_components: int | None = None  # type: ignore[assignment]
    _: KW_ONLY
    n_clusters: int = 2
    n_init: int | str = "auto"

    @property
    def cluster_dimensions_(self) -> Array:
        return self.cluster_components_.any(axis=2).sum(axis=1)

    def _solve(self, task: Task) -> Trace:
        view, n_starts = View.of(task.matrix, task.weights), self.n_init
        n_starts = 3 if isinstance(n_starts, str) else n_starts
        fit, trace = fit_clusters(
            view, self.n_clusters, task.rank, n_starts, task.limits, task.random
        )
        order = np.argsort(-fit.shares.round(9), kind="stable")
        blocks, shares = [fit.blocks[place] for place in order], fit.shares[order]
        width = max(1, *(block.loadings.shape[1] for block in blocks))
        self.cluster_components_ = np.zeros((len(blocks), width, view.data.shape[1]))
        for own, block in zip(self.cluster_components_, blocks, strict=True):
            loadings = block.loadings @ principal_turn(block.loadings)
            own[: loadings.shape[1]] = (loadings * leading_signs(loadings)).T
        self.cluster_centers_ = view.data.mean + np.array([block.shift for block in blocks])
        self.cluster_weights_ = shares
        self.noise_variance_ = np.array([block.noise for block in blocks])
        self._keep_common_axes(task.rank)
        return trace

    def _keep_common_axes(self, rank: int) -> None:
        shares, centres = self.cluster_weights_, self.cluster_centers_
        mean, noise = shares @ centres, shares @ self.noise_variance_
        parts = np.concatenate([(centres - mean)[:, None], self.cluster_components_], axis=1)
        stacked = (np.sqrt(shares)[:, None, None] * parts).reshape(-1, len(mean))
        _, singular, axes = np.linalg.svd(stacked, full_matrices=False)
        real = singular[:rank] > 1e-7 * max(singular[0], np.sqrt(noise))
        kept = max(1, real.sum())
        self._keep_in_order(axes[:kept].T * real[:kept], mean)
        total = (singular**2).sum() + noise * len(mean)
        self.explained_variance_ratio_ = (singular[:kept] ** 2 + noise) * real[:kept] / total

    def _memberships(self, X: Data) -> tuple[Array, Array, list[Posterior]]:
        rows = self._rows(X)
        view = View.of(rows, np.ones(rows.shape[0]), self.intercept_)
        parts = self.cluster_components_, self.cluster_centers_, self.noise_variance_
        blocks = [
            Block(components.T, centre - self.intercept_, noise)
            for components, centre, noise in zip(*parts, strict=True)
        ]
        return memberships(view, blocks, self.cluster_weights_)

    def _denoised(self, X: Data, centres: Array, components: Array) -> Array:
        _, shares, found = self._memberships(X)
        parts = [share[:, None] * own.means for share, own in zip(shares.T, found, strict=True)]
        return shares @ centres + np.hstack(parts) @ np.vstack(list(components))

    def _scores(self, X: Data) -> Array:
        check_is_fitted(self)
        axes = self.components_.T
        centres = (self.cluster_centers_ - self.intercept_) @ axes
        scores = self._denoised(X, centres, self.cluster_components_ @ axes)
        # A row with no information is left at the mean but for rounding.
        return np.where(np.abs(scores) > 1e-13 * np.abs(centres).max(), scores, 0)

    def reconstruct(self, X: Data) -> Array:
        """Each row's posterior mean without its noise, the missing cells included."""
        check_is_fitted(self)
        return self._denoised(X, self.cluster_centers_, self.cluster_components_)

    def cluster_probabilities(self, X: Data) -> Array:
        """Each row's posterior probability of each cluster."""
        return self._memberships(X)[1]

    def predict(self, X: Data) -> Array:
        """Each row's likeliest cluster, counted from 0."""
        return self.cluster_probabilities(X).argmax(axis=1)

    def local_scores(self, X: Data) -> Array:
        """Each row's scores on the ``cluster_components_`` of the cluster that `predict` gives."""
        _, shares, found = self._memberships(X)
        return np.array([own.means for own in found])[shares.argmax(axis=1), np.arange(len(shares))]

    def score_samples(self, X: Data) -> Array:
        """Each row's log-likelihood, of its observed cells."""
        return self._memberships(X)[0]

    def score(self, X: Data, y: Any = None) -> float:
        """The mean of `score_samples`. On held-out rows it can choose the rank and the clusters."""
        return float(self.score_samples(X).mean())

    def _summary(self, X: Data, y: Any) -> Summary:
        summary = super()._summary(X, y)
        summary.findings["Clusters' shares"] = listed(self.cluster_weights_, ".0%")
        summary.findings["Clusters' dimensions"] = listed(self.cluster_dimensions_, "d")
        summary.tables["clusters"] = ExtraTable(self._predictions(X)[1], ["cluster"])
        return summary
