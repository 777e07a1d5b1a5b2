"""Generalized PCA with sparse loadings."""

from collections.abc import Sequence
from typing import Any

from anypca._base.parameters import with_keywords
from anypca._base.scoring import ProjectedScores
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.penalised.fits import projection_fit
from anypca._methods.sparse.base import SparseMethod


@with_keywords
class SparseGeneralizedPCA(SparseMethod, ProjectedScores):
    """`GeneralizedPCA` whose components, and so whose scores, are made of few features.

    It minimises the negative log-likelihood plus ``sparsity`` times the penalty of the orthonormal
    components. These have unit length, so a huge weight leaves one feature in each, and never none.
    Under ``n_nonzero`` they still have unit length, but two that share features may not be quite
    orthogonal.

    Attributes
    ----------
    components_ : ndarray of shape (components, features)
    sparsity_ : ndarray of shape (components,)
        The penalty's weights: as given, by default, or those that left ``n_nonzero`` features.
    saturation_ : float
        The other attributes are those of `ExponentialPCA`.

    Notes
    -----
    Smallman, Artemiou and Morgan (2018), "Sparse generalised principal component analysis". Their
    weight on L1 is ``sparsity * l1_ratio``, and on SCAD ``sparsity * (1 - l1_ratio) / scad_knot``.
    They smooth the penalty; our solver gives exact zeros.

    Examples
    --------
    >>> import numpy as np
    >>> from anypca import SparseGeneralizedPCA
    >>> random = np.random.default_rng(0)
    >>> link = random.normal(size=(300, 1)) * np.repeat([0, 3, 0], [4, 3, 13])
    >>> X = random.logistic(size=link.shape) < link
    >>> model = SparseGeneralizedPCA(1, n_nonzero=3, random_state=0).fit(X)
    >>> np.flatnonzero(model.components_).tolist()
    [4, 5, 6]
    """

    _purpose = "Sparse components, and scores that are a weighted sum of a few features"

    family: Any = "auto"
    saturation: float | str | Sequence[float] = 4.0

    def _solve(self, problem: FitProblem) -> Solution:
        return projection_fit(
            problem, self._asked(problem), saturation=self._choose_saturation(problem)
        )
