"""Exponential-family PCA with free scores."""

import math
import time
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from anypca._data.columns import Columns
from anypca._data.design import Design, Rows
from anypca._data.source import check_weights
from anypca._methods.link_model import LinkModel
from anypca._methods.parameters import check_parameters, check_rank, start_count, tolerance
from anypca._methods.progress import progress_bar
from anypca._methods.registry import register
from anypca._solvers.loop import Limits
from anypca._solvers.ridge_fit import RidgeFit
from anypca._solvers.row_newton import solve_rows
from anypca._sweep.cpu import Sweep, open_sweep
from anypca._types import Array, Data


@register
class ExponentialPCA(LinkModel):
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
    warm_start : bool
        Start from the previous fit. The rows and the rank may differ.
    random_state : int, RandomState or None
        Seeds the randomised SVD that gives the start.
    verbose : bool
        Show a progress bar on standard error.
    n_jobs : int
        The number of threads; -1 is one per core.
    device : "cpu"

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
    objective_history_ : ndarray of shape (n_iter_,)
    n_iter_ : int
    converged_ : bool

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
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.device = device

    def fit(
        self,
        X: Data,
        y: Any = None,
        *,
        sample_weight: Any = None,
        offset: Any = None,
        covariates: Any = None,
    ) -> Self:
        """Fit the components. ``y`` is ignored.

        Parameters
        ----------
        sample_weight : array of shape (rows,), optional
            A weight of 2 is the same as having the row twice.
        offset : array of shape (rows,), (1, columns) or (rows, columns), optional
            Added to the link, such as log(sequencing depth).
        covariates : array or DataFrame with one row per row of X, optional
            Numbers or labels, such as a batch. Each column of X gets free coefficients on them.
        """
        with self._unchanged_on_error():
            self._fit(X, sample_weight, offset, covariates)
        return self

    def fit_transform(
        self,
        X: Data,
        y: Any = None,
        *,
        sample_weight: Any = None,
        offset: Any = None,
        covariates: Any = None,
    ) -> Array:
        """`fit`, then `transform`, which is quicker for starting from the fit's own scores."""
        with self._unchanged_on_error():
            rows, start = self._fit(X, sample_weight, offset, covariates)
        with open_sweep(self.n_jobs) as sweep:
            parameters = self._row_parameters(sweep, rows, start)
        return np.ascontiguousarray(parameters[:, : len(self.components_)])

    def _fit(self, X: Data, sample_weight: Any, offset: Any, covariates: Any) -> tuple[Rows, Array]:
        check_parameters(self.get_params(deep=False))
        deadline = time.monotonic() + (math.inf if self.max_time is None else self.max_time)
        random = check_random_state(self.random_state)
        warm = self.warm_start and self.__sklearn_is_fitted__()
        source = self._read_input(X) if warm else self._learn_input(X)
        weights = check_weights(sample_weight, source.cells.shape[0])
        columns, estimated = Columns.learn(
            self.family, source, weights, self._design.columns if warm else None
        )
        check_rank(self.n_components, (len(weights), len(columns.inputs)))
        table = columns.table(source, notice_fractions=True)
        design = Design.learn(columns, table, weights, self.size_factor, offset, covariates)
        rows = design.rows(table, offset, covariates)
        used = np.flatnonzero(rows.informative & (weights > 0))
        if not len(used):
            raise ValueError("X holds no information: every cell is missing, or every count is 0.")

        limits = Limits(self.max_iter, tolerance(self.tol, table.shape), deadline)
        with (
            open_sweep(self.n_jobs) as sweep,
            progress_bar("Fitting", bool(self.verbose)) as report,
        ):
            fit = RidgeFit(
                sweep, design, rows.take(used), weights[used], self.alpha, limits, estimated
            )
            if warm and design.continues(self._design):
                coefficients = self._coefficients()
                starts = iter(
                    [fit.warm_start(self.n_components, random, self.components_.T, coefficients)]
                )
            else:
                starts = fit.cold_starts(
                    self.n_components, start_count(self.n_init, table.shape), random
                )
            solution = fit.run(starts, self.rotation == "varimax", report)

        self._set_design(
            replace(design, columns=columns.with_families(solution.families, estimated))
        )
        self._alpha, self._one_sided = self.alpha, self.rotation == "varimax"
        self.components_ = np.ascontiguousarray(solution.loadings.T)
        self.intercept_ = solution.coefficients[:, 0].copy()
        self.covariate_coefficients_ = np.ascontiguousarray(
            solution.coefficients[:, 1 : design.covariates.n_fitted_terms].T
        )
        self.explained_deviance_ratio_ = solution.explained_deviance
        self._record(solution.trace)
        self._warn_of_shortfalls(solution.trace)
        fitted = rows.start(self.n_components)
        fitted[used] = solution.row_parameters
        return replace(rows, table=rows.table.with_families(solution.families)), fitted

    def _row_parameters(self, sweep: Sweep, rows: Rows, start: Array | None = None) -> Array:
        start = rows.start(len(self.components_)) if start is None else start
        columns, chosen = self._column_parameters(), np.flatnonzero(rows.informative)
        return solve_rows(sweep, rows.table, rows.link, columns, self._alpha, start, chosen)

    def _fitted_state(self) -> dict[str, Any]:
        return {**super()._fitted_state(), "alpha": self._alpha}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._alpha = float(state["alpha"])
