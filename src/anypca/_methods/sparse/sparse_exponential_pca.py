"""Exponential-family PCA with sparse loadings and uncorrelated scores."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from anypca._base.parameters import with_parameters
from anypca._data.text.rules import Text
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.penalised.fits import standardised_fit
from anypca._methods.sparse.base import SparseMethod


@with_parameters
class SparseExponentialPCA(SparseMethod):
    """`ExponentialPCA` whose components are made of few features.

    It minimises the negative log-likelihood + ``sparsity`` times the penalty of ``components_`` +
    ``link_ridge * |intercept_ + scores @ components_|^2`` + the ridge, over scores with Z'Z = n I.
    Without that constraint the loadings would shrink, and the scores grow, for free.

    Parameters
    ----------
    n_components : int
        At most the smaller of the numbers of rows and columns.
    family : str, Family or dict
        As in `ExponentialPCA`.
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
    link_ridge : float
        The paper's pull of every link towards 0. It biases the intercepts, so it is off by default.
    size_factor : "auto", "fit", "total" or None
        As in `ExponentialPCA`.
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
    _accepts = "text, counts, yes/no answers, measurements and labels; sparse input, gaps"

    n_components: int = 2
    _: KW_ONLY
    family: Any = "auto"
    n_nonzero: int | Sequence[int] | None = None
    sparsity: float | Sequence[float] | None = None
    nonnegative: bool = False
    penalty: str = "l1"
    scad_knot: float = 0.1
    l1_ratio: float = 0.5
    alpha: float = 2.0
    link_ridge: float = 0.0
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

    def _solve(self, problem: FitProblem) -> Solution:
        return standardised_fit(
            problem, self._asked(problem), alpha=self.alpha, link_ridge=self.link_ridge
        )
