"""Exponential-family PCA with sparse loadings and uncorrelated scores."""

from typing import Any

from anypca._base.parameters import with_keywords
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.penalised.fits import standardised_fit
from anypca._methods.sparse.base import SparseMethod


@with_keywords
class SparseExponentialPCA(SparseMethod):
    """`ExponentialPCA` whose components are made of few features.

    It minimises the negative log-likelihood + ``sparsity`` times the penalty of ``components_`` +
    ``link_ridge * |intercept_ + scores @ components_|^2`` + the ridge, over scores with Z'Z = n I.
    Without that constraint the loadings would shrink, and the scores grow, for free.

    Parameters
    ----------
    alpha : float
        The ridge, which keeps the loadings finite where the penalty does not. The paper has none.
    link_ridge : float
        The paper's pull of every link towards 0. It biases the intercepts, so it is off by default.

    Attributes
    ----------
    components_ : ndarray of shape (components, features)
        The change of link per unit of the score, whose mean square is 1.
    sparsity_ : ndarray of shape (components,)
        The penalty's weights: as given, by default, or those that left ``n_nonzero`` features.
        The other attributes are those of `ExponentialPCA`.

    Notes
    -----
    Lu, Huang and Qian (2016), "Sparse exponential family principal component analysis". Their
    scores have Z'Z = I, so their weight is ``sparsity / sqrt(n)``. The solver and the scoring of
    new rows are ours: the constraint's multipliers are their ridge, which gives the training rows
    their scores back.

    Examples
    --------
    >>> import numpy as np
    >>> from anypca import SparseExponentialPCA
    >>> random = np.random.default_rng(0)
    >>> link = random.normal(size=(300, 1)) * np.repeat([0, 1, 0], [4, 3, 13])
    >>> X = random.poisson(np.exp(1 + link))
    >>> model = SparseExponentialPCA(1, n_nonzero=3, random_state=0).fit(X)
    >>> np.flatnonzero(model.components_).tolist()
    [4, 5, 6]
    """

    _purpose = "Components of a few features each, for any family"

    family: Any = "auto"
    alpha: float = 2.0
    link_ridge: float = 0.0

    def _solve(self, problem: FitProblem) -> Solution:
        return standardised_fit(
            problem, self._asked(problem), alpha=self.alpha, link_ridge=self.link_ridge
        )
