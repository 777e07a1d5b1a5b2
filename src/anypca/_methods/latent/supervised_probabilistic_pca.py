"""Probabilistic PCA whose scores also explain a label."""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from anypca._base.parameters import with_parameters
from anypca._base.subspace import Task
from anypca._base.supervised import Supervised
from anypca._data.text.rules import Text
from anypca._methods.latent.base import Latent, principal_turn
from anypca._numerics.gaussian import fits
from anypca._numerics.gaussian.em import View
from anypca._numerics.loop import Trace
from anypca._types import Array, Data


@with_parameters
class SupervisedProbabilisticPCA(Supervised, Latent):
    """`ProbabilisticPCA` whose scores explain the labels too, so that weak but useful directions
    stay.

    X and y each have loadings and a noise variance of their own, and share the scores. Classes are
    coded one-hot. A row whose label is NaN or None still teaches the model about X. Labels never
    reach `transform`. With many columns, X outweighs a few labels, and the result nears
    `ProbabilisticPCA`.

    Parameters
    ----------
    n_components : int
        At most the smaller of the numbers of rows and columns.
    target : "auto", "classes" or "numbers"
        "auto" takes text, and whole numbers with at most 20 values, as classes.
    max_iter : int
    tol : float or "auto"
    max_time : float, optional
        These three are as in `ExponentialPCA`.
    random_state : int, RandomState or None
        Seeds the iterative SVD that gives the start on large tables.
    text : Text, optional
        How documents become word counts.

    Attributes
    ----------
    components_ : ndarray of shape (components, features)
        The change in each column per standard deviation of the score.
    intercept_ : ndarray of shape (features,)
    noise_variance_ : float
    explained_variance_ratio_ : ndarray of shape (components,)
        Of the model's covariance.
    classes_ : ndarray, or None for numbers
    target_components_ : ndarray of shape (components, targets)
    target_intercept_ : ndarray of shape (targets,)
    target_noise_variance_ : float
        At least 1% of the targets' variance, since for classes it could vanish.
    objective_history_ : ndarray of shape (iterations,)
    n_iter_ : int
    converged_ : bool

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

    n_components: int = 2
    _: KW_ONLY
    target: str = "auto"
    max_iter: int = 1000
    tol: float | str = "auto"
    max_time: float | None = None
    random_state: int | np.random.RandomState | None = None
    text: Text | None = None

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
