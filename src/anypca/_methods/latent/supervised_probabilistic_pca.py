"""Probabilistic PCA whose scores also explain a label."""

from typing import Any

from anypca._base.parameters import with_keywords
from anypca._base.subspace import Task
from anypca._base.supervised import Supervised
from anypca._methods.latent.base import Latent, principal_turn
from anypca._numerics.gaussian import fits
from anypca._numerics.gaussian.em import View
from anypca._numerics.loop import Trace
from anypca._types import Array, Data


@with_keywords
class SupervisedProbabilisticPCA(Supervised, Latent):
    """`ProbabilisticPCA` whose scores explain the labels too, so that weak but useful directions
    stay.

    X and y each have loadings and a noise variance of their own, and share the scores. Classes are
    coded one-hot. A row whose label is NaN or None still teaches the model about X. Labels never
    reach `transform`. With many columns, X outweighs a few labels, and the result nears
    `ProbabilisticPCA`.

    Parameters
    ----------
    target : "auto", "classes" or "numbers"
        "auto" takes text, and whole numbers with at most 20 values, as classes.

    Attributes
    ----------
    classes_ : ndarray, or None for numbers
    target_components_ : ndarray of shape (components, targets)
    target_intercept_ : ndarray of shape (targets,)
    target_noise_variance_ : float
        At least 1% of the targets' variance, since for classes it could vanish.

    Notes
    -----
    Yu, Yu, Tresp, Kriegel and Wu (2006), "Supervised probabilistic principal component analysis".
    The floor is ours, and so is `predict_proba`: the expected one-hot codes, cut off at 0 and
    rescaled, which are a rough guide and not calibrated.

    Examples
    --------
    >>> import numpy as np
    >>> from anypca import SupervisedProbabilisticPCA
    >>> random = np.random.default_rng(0)
    >>> signal = random.normal(size=(200, 1)) * np.repeat([0, 2, 0], [4, 3, 13])
    >>> X = signal + random.normal(size=(200, 20))
    >>> y = np.where(signal[:, 4] > 0, "high", "low")
    >>> model = SupervisedProbabilisticPCA(1).fit(X, y)
    >>> bool((model.predict(X) == y).mean() > 0.85)
    True
    """

    _purpose = "Components of measurements that also predict a label, which may be partly missing"
    _accepts = "numbers, dense or sparse, with classes or numbers as --label; gaps in both"
    _saved = ("target_components_", "target_intercept_", "target_noise_variance_")

    target: str = "auto"

    def _solve(self, task: Task) -> Trace:
        view, target = View.of(task.matrix, task.weights), View.of(task.y, task.weights)
        (block, labels), trace = fits.supervised(view, target, task.rank, task.limits, task.random)
        turn = principal_turn(block.loadings)
        turn = turn @ self._keep_block(view, block, block.loadings @ turn)
        self.target_components_ = (labels.loadings @ turn).T
        self.target_intercept_ = target.data.mean + labels.shift
        self.target_noise_variance_ = float(labels.noise)
        return trace

    def _expected(self, X: Data, **arguments: Any) -> Array:
        return self._scores(X, **arguments) @ self.target_components_ + self.target_intercept_
