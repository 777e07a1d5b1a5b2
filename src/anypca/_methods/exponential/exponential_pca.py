"""Exponential-family PCA with free scores."""

import os
from typing import Any

import numpy as np

from anypca._base.parameters import start_count
from anypca._base.registry import register
from anypca._factors.checkpoint import Checkpoint
from anypca._factors.fit import RidgeFit
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.row_newton import RowPrior
from anypca._methods.exponential.streaming import Streaming


@register
class ExponentialPCA(Streaming):
    """PCA under the likelihood that suits the data: counts, yes/no answers, labels or a mix.

    Each cell follows its column's family, with the link ``offset + intercept_ + scores @
    components_``. The fit minimises the negative log-likelihood of the observed cells plus
    ``alpha / 2 * (|scores|^2 + |components_|^2)``. With the Gaussian family and ``alpha=0`` that
    is ordinary PCA.

    X may be an array, a SciPy sparse matrix, a DataFrame or a list of documents. Zero is an
    observation, and NaN is missing.

    Parameters
    ----------
    n_components : int
        At most the smaller of the numbers of rows and columns.
    family : str, Family or dict
        "gaussian", "poisson", "bernoulli", "binomial", "negative_binomial", "multinomial",
        "gamma" or "categorical"; an object from `anypca.families`; a dict from each column's name
        or position to either; or "auto", which looks at the values. In a dict, "gaussian"
        standardises its column.
    alpha : float
        The ridge. At 0, zeros or separable classes often leave no finite minimum.
    size_factor : "auto", "fit", "total" or None
        "fit" gives each row a free intercept, and "total" the fixed offset log(row total). "auto"
        is "fit" where all columns are unbounded counts and no offset is given, and else None.
    rotation : None or "varimax"
        Principal axes, or the rotation of them that makes each row's scores most uneven, which
        reads better as topics. The fitted means are the same.
    n_init : int or "auto"
        The objective has local minima. This many starts are tried, and the best is kept. "auto"
        is 6 up to 20,000 cells, where it takes moments, and 1 beyond.
    max_iter : int
    tol : float or "auto"
        Stop when an iteration, on average over ten, gains less than this share of the gain over
        the intercepts, or of the gap to a perfect fit if that is smaller. "auto" runs from 1e-11
        on small tables to 2e-4 from 1e8 cells. 0 turns the test off.
    max_time : float, optional
        In seconds. The last iteration and the final scoring may overrun it.
    checkpoint : path, optional
        A file in which `fit` keeps its factors, and from which the same fit goes on after a kill.
    warm_start : bool
        Start from the previous fit. The rows and the rank may differ.
    random_state : int, RandomState or None
        Seeds the randomised SVD that gives the start.
    verbose : bool
        Show a progress bar on standard error.
    n_jobs : int
        The number of threads; -1 is one per core.
    device : "cpu" or "cuda"

    Attributes
    ----------
    components_ : ndarray of shape (components, features)
        By falling explained deviance, at the scale where Z'Z = W'W. A categorical column is
        replaced, in its place, by one feature per level.
    intercept_ : ndarray of shape (features,)
    covariate_coefficients_ : ndarray of shape (terms, features)
        One term per numeric covariate and one per level of a labelled one.
    explained_deviance_ratio_ : ndarray of shape (components,)
        They add up to 1 - deviance / (deviance of the model without components).
    family_ : Family or dict
        With every estimated parameter filled in.
    size_factor_ : "fit", "total" or None
    objective_history_ : ndarray of shape (iterations,)
    n_iter_ : int
    converged_ : bool
        After `partial_fit`, these three are of the last block's few steps.
    n_samples_seen_ : int

    Notes
    -----
    The model is that of Collins, Dasgupta and Schapire (2001), "A generalization of principal
    component analysis to the exponential family". The intercepts, the ridge (in place of the
    paper's pull towards an interior mean), the gamma family's log link and the solver are ours.

    Examples
    --------
    >>> import numpy as np
    >>> from anypca import ExponentialPCA
    >>> random = np.random.default_rng(0)
    >>> counts = random.poisson(np.exp(1 + random.normal(size=(80, 1)) * np.linspace(-1, 1, 12)))
    >>> model = ExponentialPCA(1, family="poisson", random_state=0)
    >>> model.fit_transform(counts).shape
    (80, 1)
    >>> sorted(model.top_features(2)["feature"])
    [0, 11]
    """

    _purpose = "The main fit: components under the likelihood that suits each column"
    _accepts = "text, counts, yes/no answers, measurements and labels; sparse input, gaps"

    def __init__(
        self,
        n_components: int = 2,
        *,
        family: Any = "auto",
        alpha: float = 2.0,
        size_factor: str | None = "auto",
        rotation: str | None = None,
        n_init: int | str = "auto",
        max_iter: int = 1000,
        tol: float | str = "auto",
        max_time: float | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        warm_start: bool = False,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = False,
        n_jobs: int | None = -1,
        device: str = "cpu",
    ) -> None:
        self.n_components = n_components
        self.family = family
        self.alpha = alpha
        self.size_factor = size_factor
        self.rotation = rotation
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.max_time = max_time
        self.checkpoint = checkpoint
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.device = device

    def _solve(self, problem: FitProblem) -> Solution:
        null_model, fit = problem.null_model, RidgeFit(problem.null_model, self.alpha)
        if problem.earlier is None:
            n_starts = start_count(self.n_init, null_model.rows.table.shape)
            starts = fit.cold_starts(problem.rank, n_starts, problem.random)
        else:
            starts = iter([fit.warm_start(problem.rank, problem.random, problem.earlier)])
        self._prior = RowPrior(self.alpha * np.eye(problem.rank))
        checkpoint = None
        if self.checkpoint is not None:
            checkpoint = Checkpoint(self.checkpoint, null_model, problem.rank, self.alpha)
        descent = fit.descend(starts, null_model.limits, problem.report, checkpoint)
        return fit.solution(*descent, rotate=self.rotation == "varimax")
