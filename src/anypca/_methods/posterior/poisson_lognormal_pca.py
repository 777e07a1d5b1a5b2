"""Probabilistic PCA for counts."""

from typing import Any

import numpy as np

from anypca._base.parameters import with_keywords
from anypca._base.posterior import Variational
from anypca._data.errors import NOT_COUNTS
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.plan.sizes import start_count
from anypca._factors.variational import fits
from anypca._types import Data


@with_keywords
class PoissonLognormalPCA(Variational):
    """Probabilistic PCA for counts: the scores are standard normal, and are integrated out.

    Each count is Poisson, with the log mean ``offset + intercept_ + scores @ components_``. The fit
    maximises the ELBO, a lower bound on the likelihood, with a diagonal normal posterior for each
    row. It needs no ridge, and gives the scores' uncertainty in `posterior_covariance`.

    `transform` gives the posterior means, and `reconstruct` the posterior mean of each cell's mean.
    `score` is the ELBO per row, which on held-out rows can choose a rank, as `bic` can on the
    training rows.

    Parameters
    ----------
    size_factor : "auto", "fit", "total" or None
        As in `ExponentialPCA`. "total" is PLNmodels' usual offset.
    rotation : None or "varimax"
        None keeps the axes in which the posteriors are diagonal.

    Attributes
    ----------
    components_ : ndarray of shape (components, features)
        The change in each link per unit of the score. The other attributes are those of
        `ExponentialPCA`, with minus the ELBO as the objective.

    Notes
    -----
    Chiquet, Mariadassou and Robin (2018), "Variational inference for probabilistic Poisson PCA".
    The solver and the free row intercept are ours. The paper turns the fit to the principal axes of
    the link for display, and we keep the model's own.

    Examples
    --------
    >>> import numpy as np
    >>> from anypca import PoissonLognormalPCA
    >>> random = np.random.default_rng(0)
    >>> link = 1 + random.normal(size=(80, 1)) * np.linspace(-1, 1, 12)
    >>> counts = random.poisson(np.exp(link))
    >>> fits = [PoissonLognormalPCA(rank, size_factor=None).fit(counts) for rank in (1, 2)]
    >>> fits[0].bic(counts) < fits[1].bic(counts)
    True
    >>> fits[0].posterior_covariance(counts).shape
    (80, 1, 1)
    """

    _purpose = "Counts, with the scores' uncertainty and a BIC for the rank"
    _accepts = "counts or text; sparse input, gaps"
    _takes_negatives = False
    _has_full_covariances = False
    _other_data = NOT_COUNTS

    rotation: str | None = None
    n_init: int | str = "auto"
    warm_start: bool = False

    def _family_choice(self) -> str:
        return "poisson"

    def _solve(self, problem: FitProblem) -> Solution:
        n_starts = start_count(self.n_init, problem.null_model.rows.table.shape)
        return fits.lognormal(problem, n_starts, rotate=self.rotation == "varimax")

    def bic(self, X: Data, *, offset: Any = None, covariates: Any = None) -> float:
        """-2 ELBO + log(rows) x the number of the columns' free parameters. Lower is better."""
        rows, rank = self._rows(X, offset, covariates), len(self.components_)
        n_terms = np.linalg.matrix_rank(rows.link.covariates)
        size = self._design.free_columns.sum() * (n_terms + rank) - rank * (rank - 1) / 2
        elbos = self._log_likelihoods(rows)
        return float(size * np.log(len(elbos)) - 2 * elbos.sum())
