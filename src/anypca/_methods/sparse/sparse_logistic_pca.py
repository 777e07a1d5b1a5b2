"""Logistic PCA with sparse loadings."""

from anypca._base.parameters import with_keywords
from anypca._base.scoring import YesNo
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.penalised.fits import standardised_fit
from anypca._methods.sparse.base import SparseMethod
from anypca.families import Bernoulli, Family


@with_keywords
class SparseLogisticPCA(SparseMethod, YesNo):
    """PCA of yes/no answers whose components are made of few features.

    It minimises the Bernoulli negative log-likelihood + ``sparsity`` times the penalty of
    ``components_`` + the ridge, over scores with Z'Z = n I. `SparseExponentialPCA` extends this
    objective to the other families.

    Parameters
    ----------
    alpha : float
        The ridge, which keeps the loadings finite where the penalty does not. The paper has none.
    size_factor : "auto", "fit" or None
        "fit" gives each row a free intercept. "auto" is None.

    Attributes
    ----------
    components_ : ndarray of shape (components, features)
        The change of log-odds per unit of the score, whose mean square is 1.
    sparsity_ : ndarray of shape (components,)
        The penalty's weights: as given, by default, or those that left ``n_nonzero`` features.
        The other attributes are those of `ExponentialPCA`.

    Notes
    -----
    Lee, Huang and Hu (2010), "Sparse logistic principal components analysis for binary data". Their
    scores have Z'Z = I and their weight is per row, so it is ``sparsity / n^1.5``. The solver and
    the scoring of new rows are ours, as in `SparseExponentialPCA`.

    Examples
    --------
    >>> import numpy as np
    >>> from anypca import SparseLogisticPCA
    >>> random = np.random.default_rng(0)
    >>> link = random.normal(size=(300, 1)) * np.repeat([0, 3, 0], [4, 3, 13])
    >>> X = random.logistic(size=link.shape) < link
    >>> model = SparseLogisticPCA(1, n_nonzero=3, random_state=0).fit(X)
    >>> np.flatnonzero(model.components_).tolist()
    [4, 5, 6]
    """

    _purpose = "Components of a few features each, for yes/no answers"

    alpha: float = 2.0

    def _family_choice(self) -> Family:
        return Bernoulli()

    def _solve(self, problem: FitProblem) -> Solution:
        return standardised_fit(problem, self._asked(problem), alpha=self.alpha)
