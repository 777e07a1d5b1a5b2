"""Generalized PCA with sparse loadings."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from anypca._base.parameters import with_parameters
from anypca._base.scoring import ProjectedScores
from anypca._data.text.rules import Text
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.penalised.fits import projection_fit
from anypca._methods.sparse.base import SparseMethod


@with_parameters
class SparseGeneralizedPCA(SparseMethod, ProjectedScores):
    """`GeneralizedPCA` whose components, and so whose scores, are made of few features.

    It minimises the negative log-likelihood plus ``sparsity`` times the penalty of the orthonormal
    components. These have unit length, so a huge weight leaves one feature in each, and never none.
    Under ``n_nonzero`` they still have unit length, but two that share features may not be quite
    orthogonal.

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
    saturation : float, "auto" or a sequence of floats
        The link that stands for infinity, as at a count of 0. Larger gives more confident means.
        "auto" or a sequence chooses it by five-fold cross-validation of the dense fit.
    size_factor : "auto", "fit", "total" or None
        As in `ExponentialPCA`, but "auto" is None, as in the paper. Under the others, log(total) is
        taken from the saturated links before they are projected.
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
    saturation: float | str | Sequence[float] = 4.0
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
        return projection_fit(
            problem, self._asked(problem), saturation=self._choose_saturation(problem)
        )
