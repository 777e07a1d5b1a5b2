"""Logistic PCA with sparse loadings."""

from collections.abc import Sequence
from dataclasses import KW_ONLY

import numpy as np

from anypca._base.parameters import with_parameters
from anypca._base.scoring import YesNo
from anypca._data.text.rules import Text
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.penalised.fits import standardised_fit
from anypca._methods.sparse.base import SparseMethod
from anypca.families import Bernoulli, Family


@with_parameters
class SparseLogisticPCA(SparseMethod, YesNo):
    """PCA of yes/no answers whose components are made of few features.

    It minimises the Bernoulli negative log-likelihood + ``sparsity`` times the penalty of
    ``components_`` + the ridge, over scores with Z'Z = n I. `SparseExponentialPCA` extends this
    objective to the other families.

    Parameters
    ----------
    n_components : int
        At most the smaller of the numbers of rows and columns.
    n_nonzero : int, or one per component
        Exactly this many features in each component. The penalty picks them, and the fit is then
        redone on them without it.
    sparsity : float, or one per component
        The penalty's weight, in place of ``n_nonzero``. With neither, it is the weight at which a
        typical loading stays if it lies sqrt(2 log p) standard errors from zero.
    nonnegative : bool
        Keep every loading at 0 or above, so that a component is one theme and not two opposed ones.
    penalty : "l1", "scad", "l1+scad" or "l0"
    scad_knot : float
        SCAD is L1 up to a loading of this size, and flat from 3.7 times it.
    l1_ratio : float
        L1's share of "l1+scad".
    alpha : float
        The ridge, which keeps the loadings finite where the penalty does not. The paper has none.
    size_factor : "auto", "fit" or None
        "fit" gives each row a free intercept. "auto" is None.
    max_iter : int
    tol : float or "auto"
    max_time : float, optional
    warm_start : bool
    random_state : int, RandomState or None
    verbose : bool
    n_jobs : int
    device : "cpu" or "cuda"
        These eight are as in `ExponentialPCA`.
    text : Text, optional
        How documents become word counts.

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

    n_components: int = 2
    _: KW_ONLY
    n_nonzero: int | Sequence[int] | None = None
    sparsity: float | Sequence[float] | None = None
    nonnegative: bool = False
    penalty: str = "l1"
    scad_knot: float = 0.1
    l1_ratio: float = 0.5
    alpha: float = 2.0
    size_factor: str | None = "auto"
    max_iter: int = 1000
    tol: float | str = "auto"
    max_time: float | None = None
    warm_start: bool = False
    random_state: int | np.random.RandomState | None = None
    verbose: bool = False
    n_jobs: int | None = -1
    device: str = "cpu"
    text: Text | None = None

    def _family_choice(self) -> Family:
        return Bernoulli()

    def _solve(self, problem: FitProblem) -> Solution:
        return standardised_fit(problem, self._asked(problem), alpha=self.alpha)
