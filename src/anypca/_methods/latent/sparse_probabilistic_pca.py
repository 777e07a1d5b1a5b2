"""Probabilistic PCA with a sparse prior on each loading."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from anypca._base.parameters import Rule, among, asked_sparsity, with_keywords
from anypca._base.subspace import Task
from anypca._methods.latent.base import Latent, principal_turn
from anypca._numerics.gaussian import fits, priors
from anypca._numerics.gaussian.em import View
from anypca._numerics.loop import Trace
from anypca._numerics.principal_axes import is_uniform
from anypca._types import Array

# The inverse Gaussian's shape over its mean. Small values give it a sharp peak and long tails.
_PEAK = 0.01


@with_keywords
class SparseProbabilisticPCA(Latent):
    """`ProbabilisticPCA` in which each loading has a prior variance of its own, so that most
    vanish.

    Parameters
    ----------
    n_nonzero : int, or one per component
        Exactly this many features in each component. The prior's mode picks them, and the fit is
        then redone on them without it.
    sparsity : float, or one per component
        In place of ``n_nonzero``. For "jeffreys" it is a power on the density, 1 by default. For
        the others the loadings' prior variance is ``2 / sparsity^2``; by default, a loading stays
        under "laplace" if it lies sqrt(2 log p) standard errors from zero.
    penalty : "jeffreys", "laplace" or "inverse_gaussian"
        The prior. Jeffreys' is close to L0 and has nothing to tune. Laplace's is L1. The inverse
        Gaussian only shrinks, so its zeros come from ``threshold``.
    inference : "map" or "variational"
        The loadings' posterior mode, or their mean by variational Bayes as in the paper. Means are
        small, and never zero.
    threshold : float
        Loadings below this many of their standard errors are set to zero at the end.

    Notes
    -----
    Guan and Dy (2009), "Sparse probabilistic principal component analysis". The mode and the
    threshold are ours. New rows are scored at the fitted loadings, without those loadings' own
    uncertainty.

    Examples
    --------
    >>> import numpy as np
    >>> from anypca import SparseProbabilisticPCA
    >>> random = np.random.default_rng(0)
    >>> signal = random.normal(size=(200, 1)) * np.repeat([0, 2, 0], [4, 3, 13])
    >>> X = signal + random.normal(size=(200, 20))
    >>> np.flatnonzero(SparseProbabilisticPCA(1, n_nonzero=3).fit(X).components_).tolist()
    [4, 5, 6]
    """

    _purpose = "Sparse components of measurements with gaps"
    _own_rules: ClassVar[dict[str, Rule]] = {
        "penalty": among("jeffreys", "laplace", "inverse_gaussian")
    }

    n_nonzero: int | Sequence[int] | None = None
    sparsity: float | Sequence[float] | None = None
    penalty: str = "jeffreys"
    inference: str = "map"
    threshold: float = 0.1

    def _prior(self, weights: Array | None, default_rate: float) -> priors.Prior:
        if self.penalty == "jeffreys":
            return priors.Jeffreys(1.0 if weights is None else weights)
        rate = default_rate if weights is None else np.maximum(weights, 1e-12 * default_rate)
        if self.penalty == "laplace":
            return priors.Laplace(rate)
        return priors.InverseGaussian(2 / rate**2, _PEAK * 2 / rate**2)

    def _solve(self, task: Task) -> Trace:
        view = View.of(task.matrix, task.weights)
        counts, weights = asked_sparsity(self, task.rank, view.data.varying)
        start = fits.closed_form(view, task.rank, task.random)
        error = np.sqrt(start.noise / task.weights.sum())
        prior = self._prior(weights, np.sqrt(2 * np.log(max(view.data.shape[1], 2))) / error)
        if counts is not None:
            block, trace = fits.sparse_counts(view, start, prior, counts, task.limits)
            loadings = block.loadings
        elif weights is not None and not weights.any():
            block, trace = fits.probabilistic(view, start, task.limits)
            loadings = block.loadings @ principal_turn(block.loadings)
        else:
            block, trace = fits.sparse(
                view, start, prior, self.inference == "variational", task.limits
            )
            least = self.threshold * np.sqrt(block.noise / task.weights.sum())
            loadings = np.where(np.abs(block.loadings) < least, 0, block.loadings)
        self._keep_block(view, block, loadings, is_uniform(counts, weights))
        return trace
