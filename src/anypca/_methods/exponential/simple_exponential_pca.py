"""Exponential-family PCA that finds its own rank."""

from dataclasses import KW_ONLY
from typing import Any

from anypca._base.parameters import LinkParameters, with_parameters
from anypca._base.relevance_model import RelevanceModel
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.penalised.fits import relevance_fit


@with_parameters
class SimpleExponentialPCA(RelevanceModel, LinkParameters):
    """Exponential-family PCA that finds its own rank, by automatic relevance determination.

    The scores have a standard normal prior, and each component's loadings a normal prior whose
    precision is fitted. That minimises the negative log-likelihood + ``|scores|^2 / 2 + p / 2 * sum
    log |component|^2``. Components that the data do not support shrink, and are dropped.

    The family sets the noise, so variation beyond it counts as components. A dispersion is found
    first, as by `ExponentialPCA`, but give Gaussian columns their noise's variance.

    Parameters
    ----------
    n_components : int, optional
        An upper bound. By default it is 10, or less for a small table.
    corrected : bool
        Charge each score for its uncertainty. False is the paper's form, which keeps components of
        pure noise when there are many more rows than columns.

    Attributes
    ----------
    n_components_ : int
        How many components survive. If none does, ``components_`` has one row of zeros.
    components_ : ndarray of shape (components, features)
        The other attributes are those of `ExponentialPCA`.

    Notes
    -----
    Li and Tao (2013), "Simple exponential family PCA". The intercepts, the solver and the
    correction are ours. That adds half the log of each score's posterior precision; for Gaussian
    data it gives Bishop's Bayesian PCA with known noise.

    Examples
    --------
    >>> import numpy as np
    >>> from anypca import SimpleExponentialPCA
    >>> random = np.random.default_rng(0)
    >>> link = random.normal(size=(300, 1)) * np.repeat([0, 1, 0], [4, 3, 13])
    >>> X = random.poisson(np.exp(1 + link))
    >>> model = SimpleExponentialPCA(5, family="poisson", random_state=0).fit(X)
    >>> model.n_components_
    1
    """

    _purpose = "Finds the number of components by itself"

    n_components: int | None = None  # type: ignore[assignment]
    _: KW_ONLY
    family: Any = "auto"
    corrected: bool = True
    rotation: str | None = None
    warm_start: bool = False

    def _solve(self, problem: FitProblem) -> Solution:
        return relevance_fit(
            problem, None, corrected=self.corrected, rotate=self.rotation == "varimax"
        )
