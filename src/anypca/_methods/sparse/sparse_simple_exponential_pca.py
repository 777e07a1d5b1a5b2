"""Simple exponential PCA with the adaptive L0 penalty."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, replace
from typing import Any

import numpy as np

from anypca._base.method import FindsRank
from anypca._base.parameters import with_parameters
from anypca._data.text.rules import Text
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.penalised.fits import relevance_fit
from anypca._methods.sparse.base import SparseMethod


@with_parameters
class SparseSimpleExponentialPCA(SparseMethod, FindsRank):
    """`SimpleExponentialPCA` whose components are made of few features.

    It adds ``sparsity`` times the penalty, which for "l0" is ``sum log(1 + loading^2 / 1e-8)``.
    That hardly shrinks the loadings that it keeps, and never brings one back. Under ``n_nonzero``
    no component is dropped: the loadings then have a standard normal prior, and a barrier at zero
    length.

    Parameters
    ----------
    n_components : int, optional
        An upper bound. By default it is 10, or less for a small table.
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
    penalty : "l0", "l1", "scad" or "l1+scad"
    scad_knot : float
        SCAD is L1 up to a loading of this size, and flat from 3.7 times it.
    l1_ratio : float
        L1's share of "l1+scad".
    corrected : bool
        Charge each score for its uncertainty. False is the paper's form, which keeps components of
        pure noise when there are many more rows than columns.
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
    n_components_ : int
        How many components survive. If none does, ``components_`` has one row of zeros.
    components_ : ndarray of shape (components, features)
    sparsity_ : ndarray of shape (components,)
        The penalty's weights: as given, by default, or those that left ``n_nonzero`` features.
        The other attributes are those of `ExponentialPCA`.

    Notes
    -----
    Smallman, Underwood and Artemiou (2020), "Simple Poisson PCA: an algorithm for (sparse) feature
    extraction with simultaneous dimension determination". The other families, the intercepts, the
    correction and the solver are ours.

    Examples
    --------
    >>> import numpy as np
    >>> from anypca import SparseSimpleExponentialPCA
    >>> random = np.random.default_rng(0)
    >>> link = random.normal(size=(300, 1)) * np.repeat([0, 1, 0], [4, 3, 13])
    >>> X = random.poisson(np.exp(1 + link))
    >>> model = SparseSimpleExponentialPCA(1, n_nonzero=3, random_state=0).fit(X)
    >>> np.flatnonzero(model.components_).tolist()
    [4, 5, 6]
    """

    _purpose = "Components of a few features each, by the adaptive L0 penalty; can find the rank"
    _accepts = "text, counts, yes/no answers, measurements and labels; sparse input, gaps"
    _spare_rows = 1

    n_components: int | None = None
    _: KW_ONLY
    family: Any = "auto"
    n_nonzero: int | Sequence[int] | None = None
    sparsity: float | Sequence[float] | None = None
    nonnegative: bool = False
    penalty: str = "l0"
    scad_knot: float = 0.1
    l1_ratio: float = 0.5
    corrected: bool = True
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
        solution = relevance_fit(problem, self._asked(problem), corrected=self.corrected)
        if self.sparsity is None or solution.sparsity.any():
            return solution
        return replace(solution, sparsity=solution.sparsity + np.max(self.sparsity))  # none is left
