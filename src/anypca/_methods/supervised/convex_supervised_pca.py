"""Supervised exponential-family PCA as one convex problem."""

from typing import Any, ClassVar, Self

import numpy as np

from anypca._base.of_kernel import OfKernel
from anypca._base.parameters import POSITIVE, Iterative, Rule, with_keywords
from anypca._base.subspace import Task
from anypca._base.summary import Summary
from anypca._base.supervised import Supervised
from anypca._data.numbers import refuse_beyond
from anypca._methods.supervised.solvers.convex import ridge_extension, solve_dual
from anypca._notice import listed
from anypca._numerics.eigen import adjusted_variances
from anypca._numerics.linear_head import fit_head, labelled_rows
from anypca._numerics.loop import Trace
from anypca._types import Data

_MOST_ROWS = 1000


@with_keywords
class ConvexSupervisedPCA(Supervised, OfKernel, Iterative):
    """Supervised components, with kernels, from a convex problem that has no local minima.

    Orthonormal scores explain the classes through a softmax, and X through an exponential family
    whose base measure is the training rows themselves. Relaxing the scores' projector to the
    Fantope makes the dual convex. It has an unknown for each pair of rows, so the limit is 1,000
    rows. A row's label may be NaN or None.

    The relaxation is not always tight: see ``relaxation_eigenvalues_``. `transform` is the kernel
    ridge regression of the fitted scores, so labels never reach it, and `predict` is a logistic
    regression on its leave-one-out values.

    Parameters
    ----------
    n_components : int
        At most the number of rows.
    alpha : float
        The ridge on all weights, the paper's beta. The smaller it is, the looser the relaxation and
        the slower the fit.
    kernel : "linear", "rbf", "laplacian", "poly" or "cosine"
        It is centred and scaled to a mean diagonal of 1, since it competes with the labels.
    gamma : float, optional
    degree : int
    coef0 : float
        These three are as in `KernelPCA`.

    Attributes
    ----------
    relaxation_eigenvalues_ : ndarray
        Those of the relaxed projector that are not 0. If there are ``n_components`` of them, all 1,
        the scores solve the unrelaxed problem too.
    classes_ : ndarray
    target_components_ : ndarray of shape (components, classes)
    target_intercept_ : ndarray of shape (classes,)
        These two give the classes' logits from the scores.
    components_ : ndarray of shape (components, features)
        The columns' regression on the scores, as in `KernelPCA`.
    explained_variance_ratio_ : ndarray of shape (components,)
        Of the variance in the kernel's feature space.
    objective_history_ : ndarray of shape (iterations,)
    n_iter_ : int
    converged_ : bool

    Notes
    -----
    Guo (2008), "Supervised exponential family principal component analysis via convex
    optimization". The paper uses a bundle method. Smoothing the maximum, L-BFGS, the missing labels
    and the ridge in `transform` are ours. A saved model holds your rows.

    Examples
    --------
    >>> import numpy as np
    >>> from anypca import ConvexSupervisedPCA
    >>> random = np.random.default_rng(0)
    >>> X = random.normal(size=(300, 6)) * [4, 4, 4, 1, 1, 1]
    >>> y = np.where(X[:, 5] > 0, "high", "low")
    >>> model = ConvexSupervisedPCA(2).fit(X[:200], y[:200])
    >>> bool((model.predict(X[200:]) == y[200:]).mean() > 0.85)
    True
    """

    _purpose = (
        "Components that separate classes, with kernels and no local minima; up to 1,000 rows"
    )
    _accepts = "numbers or text without gaps, with classes as --label, some of which may be missing"
    _takes_weights = False
    _saved = ("relaxation_eigenvalues_", "target_components_", "target_intercept_")
    _own_rules: ClassVar[dict[str, Rule]] = {"alpha": POSITIVE}
    _least_auto_tol = 1e-9

    alpha: float = 1.0
    kernel: str = "linear"
    gamma: float | None = None
    degree: int = 3
    coef0: float = 1.0

    def fit(self, X: Data, y: Any = None, **unsupported: Any) -> Self:
        """Fit the components. The rows are the model's base measure, and take no weights."""
        return super().fit(X, y, **unsupported)

    def _check_size(self, shape: tuple[int, int]) -> None:
        refuse_beyond("ConvexSupervisedPCA", shape[0], _MOST_ROWS, "rows", "SupervisedMixturePCA")

    def _solve(self, task: Task) -> Trace:
        labelled_rows(task.y, task.weights)
        data, n_rows = task.centred(), len(task.weights)
        kernel = self._learn_kernel(data, data.matrix)
        means, size = kernel.mean(axis=0), np.abs(kernel).max() * n_rows
        values, vectors = np.linalg.eigh(kernel - means - means[:, None] + means.mean())
        values, vectors = values[values > 1e-13 * size], vectors[:, values > 1e-13 * size]
        features = vectors * np.sqrt(n_rows * values / values.sum())
        dual, parameters, trace = solve_dual(features, task.y, task.rank, self.alpha, task.limits)
        relaxed = dual.relaxed(*map(np.exp, dual.logs(parameters)))
        self.relaxation_eigenvalues_ = relaxed.weights[relaxed.weights > 0]

        fitted = np.sqrt(n_rows) * relaxed.vectors[:, : task.rank]
        self._dual, held_out = ridge_extension(values, vectors, fitted)
        # A score that X cannot tell from the earlier ones is an invented axis.
        along = vectors.T @ self._dual * values[:, None]
        fresh = adjusted_variances(along.T @ along, reorder=False)[0]
        real = fresh > 1e-10 * np.maximum((along**2).sum(axis=0), 1e-6)
        self._dual *= real
        self._offset = means @ self._dual
        turn = self._keep_slopes(data)[1]
        basis = np.linalg.qr(along[:, real])[0]
        self.explained_variance_ratio_ = np.zeros(task.rank)
        self.explained_variance_ratio_[real] = values @ basis**2 / values.sum()
        self.target_components_, self.target_intercept_ = fit_head(
            held_out * real @ turn, task.y, task.weights, classes=True
        )
        return trace

    def _summary(self, X: Data, y: Any) -> Summary:
        summary = super()._summary(X, y)
        summary.findings["Relaxation's eigenvalues"] = listed(self.relaxation_eigenvalues_)
        return summary
