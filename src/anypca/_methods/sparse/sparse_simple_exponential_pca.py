"""Simple exponential PCA with the adaptive L0 penalty."""

from dataclasses import KW_ONLY, replace
from typing import Any

import numpy as np

from anypca._base.parameters import with_parameters
from anypca._base.relevance_model import RelevanceModel
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.penalised.fits import relevance_fit
from anypca._methods.sparse.base import SparseMethod


@with_parameters
class SparseSimpleExponentialPCA(RelevanceModel, SparseMethod):
    """`SimpleExponentialPCA` whose components are made of few features.

    It adds ``sparsity`` times the penalty, which for "l0" is ``sum log(1 + loading^2 / 1e-8)``.
    That hardly shrinks the loadings that it keeps, and never brings one back. Under ``n_nonzero``
    no component is dropped: the loadings then have a standard normal prior, and a barrier at zero
    length.

    Parameters
    ----------
    n_components : int, optional
        An upper bound. By default it is 10, or less for a small table.
    penalty : "l0", "l1", "scad" or "l1+scad"
    corrected : bool
        Charge each score for its uncertainty. False is the paper's form, which keeps components of
        pure noise when there are many more rows than columns.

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

    n_components: int | None = None  # type: ignore[assignment]
    _: KW_ONLY
    family: Any = "auto"
    penalty: str = "l0"
    corrected: bool = True

    def _solve(self, problem: FitProblem) -> Solution:
        solution = relevance_fit(problem, self._asked(problem), corrected=self.corrected)
        if self.sparsity is None or solution.sparsity.any():
            return solution
        return replace(solution, sparsity=solution.sparsity + np.max(self.sparsity))  # none is left
