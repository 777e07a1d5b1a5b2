"""Independent components of the link."""

from typing import Any

from anypca._base.parameters import with_keywords
from anypca._base.posterior import Variational
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.plan.sizes import start_count
from anypca._factors.variational import fits


@with_keywords
class ExponentialICA(Variational):
    """Independent components for counts, yes/no answers and other data that are not Gaussian.

    The link is ``offset + intercept_ + sources @ components_``, and the sources are independent
    with the density 1 / (pi cosh s). That suits **heavy-tailed sources only**. The fit maximises an
    ELBO with a full normal posterior for each row; a diagonal one would pull the components towards
    orthogonality.

    `transform` gives the sources' posterior means. `score` is the ELBO per row, which on held-out
    rows can choose a rank. (Rows + columns) x components squared is limited to 10 million. Families
    other than Gaussian, Poisson, multinomial and categorical are integrated numerically, in at most
    2 million cells.

    Attributes
    ----------
    components_ : ndarray of shape (components, features)
        The mixing matrix: the change in each link per unit of the score. The other attributes are
        those of `ExponentialPCA`, with minus the ELBO as the objective.

    Notes
    -----
    The review lists this as an open problem, and the formulation is this project's own. A negative
    binomial dispersion is estimated beside a rough `ExponentialPCA` fit, and a Gaussian variance by
    `ProbabilisticPCA`, unless the family gives them.

    Examples
    --------
    >>> import numpy as np
    >>> from anypca import ExponentialICA
    >>> random = np.random.default_rng(0)
    >>> sources = random.laplace(size=(500, 2))
    >>> mixing = 0.4 * np.array([[1, 1, 1, 1, 0, 0], [0, 0, 1, 1, 1, 1]])
    >>> counts = random.poisson(np.exp(3 + sources @ mixing))
    >>> found = ExponentialICA(2, family="poisson", size_factor=None).fit_transform(counts)
    >>> bool((np.abs(np.corrcoef(found.T, sources.T)[:2, 2:]).max(axis=0) > 0.9).all())
    True
    """

    _purpose = "Independent, heavy-tailed sources in place of uncorrelated components"
    _least_auto_tol = 1e-9

    family: Any = "auto"
    n_init: int | str = 1

    def _solve(self, problem: FitProblem) -> Solution:
        return fits.independent(
            problem, start_count(self.n_init, problem.null_model.rows.table.shape)
        )
