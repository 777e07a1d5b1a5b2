"""Generalized PCA: a projection of the saturated links."""

from collections.abc import Sequence
from typing import Any

from anypca._base.parameters import LinkParameters, with_keywords
from anypca._base.scoring import ProjectedScores
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.penalised.fits import projection_fit


@with_keywords
class GeneralizedPCA(ProjectedScores, LinkParameters):
    """Exponential-family PCA whose scores are a linear function of the data, as in ordinary PCA.

    Each cell has a saturated link, the one that fits it exactly. The scores are ``(saturated links
    - intercept_) @ components_.T``, with 0 for a missing cell, and the orthonormal components
    minimise the negative log-likelihood. So new rows are scored by one product, and the number of
    parameters does not grow with the rows. It fits less closely than `ExponentialPCA`, and overfits
    less.

    Attributes
    ----------
    components_ : ndarray of shape (components, features)
        Orthonormal, once Gaussian columns are divided by their standard deviations.
    saturation_ : float
        The other attributes are those of `ExponentialPCA`.

    Notes
    -----
    Landgraf and Lee (2020), "Generalized principal component analysis: projection of saturated
    model parameters". Their majorisation needs a features x features matrix; our solver does not.

    Examples
    --------
    >>> import numpy as np
    >>> from anypca import GeneralizedPCA
    >>> random = np.random.default_rng(0)
    >>> link = random.normal(size=(300, 1)) * np.repeat([0, 3, 0], [4, 3, 13])
    >>> X = random.logistic(size=link.shape) < link
    >>> model = GeneralizedPCA(1, random_state=0).fit(X)
    >>> sorted(model.top_features(3)["feature"])
    [4, 5, 6]
    """

    _purpose = "Scores that are one product with the data, for fast and stable new rows"

    family: Any = "auto"
    saturation: float | str | Sequence[float] = 4.0
    rotation: str | None = None
    warm_start: bool = False

    def _solve(self, problem: FitProblem) -> Solution:
        saturation = self._choose_saturation(problem)
        return projection_fit(
            problem, None, saturation=saturation, rotate=self.rotation == "varimax"
        )
