"""PCA of the means behind noisy counts."""

from typing import Any

import numpy as np

from anypca._base.parameters import Seeded, asked_sparsity, with_keywords
from anypca._base.subspace import Task
from anypca._data.centred import Centred
from anypca._data.columns import Columns
from anypca._factors.plan.families import choose_families
from anypca._methods.robust.base import OfScatter
from anypca._methods.robust.solvers import debiasing
from anypca._notice import notify
from anypca._numerics.eigen import unit_columns
from anypca._numerics.principal_axes import is_uniform
from anypca._types import Array, Data
from anypca.families import Family


@with_keywords
class DebiasedPCA(OfScatter, Seeded):
    """PCA of the means behind noisy counts (ePCA), at the cost of one SVD.

    Here the means have low rank, not their logarithms as in `ExponentialPCA`. The family gives each
    column's noise variance from its mean. The noise is made even and taken out of the covariance,
    and the eigenvalues are shrunk by random-matrix theory. Components within the noise are zero.
    `reconstruct` is the best linear estimate of the means. Sparse input stays sparse.

    Parameters
    ----------
    family : str, Family or dict
        As in `ExponentialPCA`, but a negative binomial needs its dispersion, and there are no
        labels.

    Attributes
    ----------
    components_ : ndarray of shape (components, features)
        Of unit length.
    intercept_ : ndarray of shape (features,)
    explained_variance_ : ndarray of shape (components,)
        Of the means. For sparse components it is measured on held-out rows.
    explained_variance_ratio_ : ndarray of shape (components,)
        That over the data's total variance, noise included.
    family_ : Family or dict

    Notes
    -----
    Liu, Dobriban and Singer (2018), "ePCA: high dimensional exponential family PCA". The sparse
    form, which selects where the noise is even, is ours.

    Examples
    --------
    >>> import numpy as np
    >>> from anypca import DebiasedPCA
    >>> random = np.random.default_rng(0)
    >>> means = 5 + random.uniform(-1, 1, (300, 1)) * np.repeat([0, 4, 0], [4, 3, 13])
    >>> X = random.poisson(means)
    >>> sorted(DebiasedPCA(1, family="poisson").fit(X).top_features(3)["feature"])
    [4, 5, 6]
    """

    _takes_parts = True
    _purpose = "Counts, nearly as fast as PCA, with their noise taken out"
    _meant_for = "counts"
    _accepts = "counts and yes/no answers without gaps, dense or sparse; text"
    _saved = ("family_", "explained_variance_", "_noise_variances")

    family: Any = "auto"

    def _check_size(self, shape: tuple[int, int]) -> None:
        self._check_relaxation(shape[1])

    def _noise(self, task: Task, means: Array) -> Array:
        source = task.source.take_rows(task.used) if task.used is not None else task.source
        groups = choose_families(self.family, source, task.weights, presumes_counts=True).groups
        columns, estimated = Columns.learn(groups, source, task.weights)
        if estimated:
            raise ValueError(
                "DebiasedPCA cannot tell a dispersion from the signal. Give it, as in "
                "NegativeBinomial(5), or use family='poisson' or ExponentialPCA."
            )
        guessed = not isinstance(self.family, Family)
        if guessed and any(np.ndim(getattr(one, "variance", 1)) for one, _ in columns.groups):
            notify(
                "The noise of the gaussian columns is taken as their whole variance, which hides "
                "components. Give it, as in Gaussian(0.5), or use ProbabilisticPCA."
            )
        table = columns.table(task.source, notice_fractions=not self._has_damped_words)
        self.family_ = columns.reported(self.family, self._names())
        return table.per_column(
            lambda block: debiasing.noise_variances(block.family, means[block.columns])
        )

    def _solve(self, task: Task) -> None:
        data = task.centred()
        noise = self._noise(task, data.mean) * data.varying
        counts, weights = asked_sparsity(self, task.rank, noise > 0)

        def sparse_fit(part: Centred) -> Array:
            if counts is not None:
                return debiasing.sparse_axes(part, noise, counts, task.random)
            even = self._relaxed(task, debiasing.homogenised(part, noise).covariance())
            return unit_columns(np.sqrt(noise)[:, None] * even)

        if counts is None and (weights is None or not weights.any()):
            directions, variances = debiasing.shrunk_axes(data, noise, task.rank, task.random)
        else:
            directions = sparse_fit(data)
            variances = debiasing.held_out_variances(data, noise, directions, sparse_fit)
        order = (
            np.argsort(-variances, kind="stable") if is_uniform(counts) else np.arange(task.rank)
        )
        self._keep_in_order(directions, data.mean, order)
        self.explained_variance_, self._noise_variances = variances[order], noise
        self.explained_variance_ratio_ = variances[order] / (data.variances.sum() or 1)

    def reconstruct(self, X: Data) -> Array:
        """The best linear estimate of each cell's mean, which shrinks the noisy scores."""
        rows = self._centred(X)
        denoiser = debiasing.denoiser(
            self.components_.T, self.explained_variance_, self._noise_variances
        )
        return self.inverse_transform(rows.times(denoiser))
