"""Exponential-family PCA with free scores."""

import os
from copy import copy
from dataclasses import KW_ONLY, replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from anypca._base.link_fit import Prepared
from anypca._base.parameters import check_parameters, start_count, with_parameters
from anypca._data.design import Design
from anypca._data.ranges import Ranges
from anypca._data.source import Source, any_source, check_weights
from anypca._data.text.documents import is_text
from anypca._data.text.rules import Text
from anypca._factors.checkpoint import Checkpoint
from anypca._factors.fit import MapFit
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.priors import Prior, Ridge
from anypca._factors.row_newton import RowPrior
from anypca._factors.sampled.fit import SampledFit
from anypca._methods.exponential.sampling import ExactOrSampled
from anypca._methods.exponential.solvers.stream_learnt import LearntMemory
from anypca._methods.exponential.solvers.stream_state import BLOCK_ROWS, Learned, StreamState
from anypca._notice import recorded
from anypca._sweep.sweep import open_sweep
from anypca._types import Array, Data

_FIRST_FIT = {
    "solver": "exact",
    "max_iter": 40,
    "n_init": 1,
    "max_time": None,
    "checkpoint": None,
    "verbose": False,
}
_FIXED_IN_A_STREAM = ("n_components", "family", "alpha", "size_factor")


@with_parameters
class ExponentialPCA(ExactOrSampled):
    """PCA under the likelihood that suits the data: counts, yes/no answers, labels or a mix.

    Each cell follows its column's family, with the link ``offset + intercept_ + scores @
    components_``. By default the scores and the loadings are integrated out, under a prior that is
    learnt from the data. The fit then finds how many components the data support, and does not get
    worse when more are allowed. See :doc:`/learnt-prior`.

    With a numeric ``alpha``, it minimises the negative log-likelihood of the observed cells plus
    ``alpha / 2 * (|scores|^2 + |components_|^2)``. With the Gaussian family and ``alpha=0`` that
    is ordinary PCA.

    X may be an array, a SciPy sparse matrix, a DataFrame or a list of documents. Zero is an
    observation, and NaN is missing.

    Parameters
    ----------
    n_components : int
        At most the smaller of the numbers of rows and columns. Under the learnt prior it is an
        upper bound: the components that the data do not support are zero.
    family : str, Family or dict
        "gaussian", "poisson", "bernoulli", "binomial", "negative_binomial", "multinomial",
        "gamma", "ordinal" or "categorical"; an object from `anypca.families`; or "auto", which
        looks at the values. A dict gives some columns theirs, by name or position, and leaves the
        rest to "auto". In a dict, "gaussian" standardises its column.
    alpha : "auto" or float
        "auto" learns the prior, and any Gaussian variance that is not given as a number. A number
        is a fixed ridge. At 0, zeros or separable classes often leave no finite minimum.
    size_factor : "auto", "fit", "total" or None
        "fit" gives each row a free intercept, and "total" the fixed offset log(row total). "auto"
        is "fit" where all columns are unbounded counts and no offset is given, and else None.
    rotation : None, "varimax", "oblimin" or "varimax_loadings"
        None gives principal axes. "varimax" makes each row's scores uneven, which reads as topics.
        The other two make the standardised loadings simple, as in factor analysis, with factors of
        unit variance that may correlate or may not. The fitted means are always the same.
    solver : "auto", "exact" or "sampled"
        "sampled" visits the stored cells and a sample of the zeros, and comes near the minimum in
        a fraction of the time. "auto" takes it for sparse counts or yes/no data from 4 million
        cells. See :doc:`/sampled`.
    n_init : int or "auto"
        The objective has local minima. This many starts are tried, and the best is kept. "auto"
        is 6 up to 20,000 cells, where it takes moments, and 1 beyond.
    max_iter : int
    tol : float or "auto"
        Stop when an iteration, on average over ten, gains less than this share of the gain over
        the intercepts, or of the gap to a perfect fit if that is smaller. "auto" runs from 1e-11
        on small tables to 2e-4 from 1e8 cells, or to 2e-3 under the learnt prior. 0 turns the test
        off.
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
    text : Text, optional
        How documents become word counts.

    Attributes
    ----------
    components_ : ndarray of shape (components, features)
        By falling explained deviance, at the scale where Z'Z = W'W. A categorical column is
        replaced, in its place, by one feature per level.
    n_components_ : int
        How many are not zero.
    standardized_loadings_ : ndarray of shape (components, input columns)
        On the scale of correlations. See :doc:`/factors`.
    communalities_ : ndarray of shape (input columns,)
        The share of each column's latent variance that the factors account for.
    factor_correlations_ : ndarray of shape (components, components)
    factor_determinacy_ : ndarray of shape (components,)
        Under the learnt prior: the correlation of the scores with the true ones.
    intercept_ : ndarray of shape (features,)
    covariate_coefficients_ : ndarray of shape (terms, features)
        One term per numeric covariate and one per level of a labelled one.
    explained_deviance_ratio_ : ndarray of shape (components,)
        They add up to 1 - deviance / (deviance of the model without components).
    family_ : Family or dict
        With every estimated parameter filled in.
    solver_ : "exact" or "sampled"
    size_factor_ : "fit", "total" or None
    objective_history_ : ndarray of shape (iterations,)
        Under the learnt prior, minus the ELBO. A sampled pass gives an estimate.
    n_iter_ : int
    converged_ : bool
        After `partial_fit`, these three are of the last block's few steps.
    n_samples_seen_ : int

    Notes
    -----
    The model is that of Collins, Dasgupta and Schapire (2001), "A generalization of principal
    component analysis to the exponential family". The intercepts, the ridge (in place of the
    paper's pull towards an interior mean), the gamma family's log link and the solver are ours.
    The learnt prior is that of Bishop (1999), "Variational principal components", for any family.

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
    _stream_rows = BLOCK_ROWS

    n_components: int = 2
    _: KW_ONLY
    family: Any = "auto"
    alpha: float | str = "auto"
    size_factor: str | None = "auto"
    rotation: str | None = None
    solver: str = "auto"
    n_init: int | str = "auto"
    max_iter: int = 1000
    tol: float | str = "auto"
    max_time: float | None = None
    checkpoint: str | os.PathLike[str] | None = None
    warm_start: bool = False
    random_state: int | np.random.RandomState | None = None
    verbose: bool = False
    n_jobs: int | None = -1
    device: str = "cpu"
    text: Text | None = None

    def _factor_prior(self) -> Prior:
        return Ridge(float(self.alpha))

    @property
    def _has_own_prior(self) -> bool:
        return type(self)._factor_prior is not ExponentialPCA._factor_prior

    def _solve(self, problem: FitProblem) -> Solution:
        null_model, checkpoint = problem.null_model, None
        n_starts = start_count(self.n_init, null_model.rows.table.shape)
        if self.checkpoint is not None:
            noisy = self._noisy_blocks(null_model.rows.table) if self._learns_prior else []
            checkpoint = Checkpoint(self.checkpoint, null_model, problem.rank, self.alpha, noisy)
        if self.solver_ == "sampled":
            self.solver_ = "exact"  # as it ends, and so as its rows are scored
            return SampledFit(problem, *self._sampled_settings).solve_exactly(checkpoint)
        if self._learns_prior:
            return self._learnt_solution(problem, n_starts, checkpoint)
        fit = MapFit(problem, self._factor_prior())
        descent = fit.descend(fit.starts(n_starts), null_model.limits, checkpoint)
        return fit.solution(*descent, rotate=self.rotation == "varimax")

    def _keep(self, prepared: Prepared, solution: Solution) -> None:
        super()._keep(prepared, solution)
        self.n_samples_seen_ = len(prepared.weights)
        self._stream_state: StreamState | None = None
        self._batch_weight = float(prepared.weights.sum())

    def partial_fit(self, X: Data, y: Any = None, *, sample_weight: Any = None) -> Self:
        """Learn any number of further rows, in memory that does not grow. ``y`` is ignored.

        Unlike `OnlinePCA`, it carries **no regret bound**. The family's parameters, and the
        choice of "auto", come from the first 256 rows, so name the family. How a stream is cut into
        calls changes nothing, but calls with a few hundred rows are the quickest. After `fit`, it
        goes on from that fit. After an error the model is as it was before the call.
        """
        check_parameters(self.get_params(deep=False), self._own_rules)
        if getattr(X, "shape", (1,))[0] == 0 and self.__sklearn_is_fitted__():
            return self
        with self._unchanged_on_error(), open_sweep(self.n_jobs) as sweep:
            source = self._chunk(X)
            n_new, n_columns = source.cells.shape
            if self.n_components > n_columns:
                raise ValueError(f"n_components is above the {n_columns} columns of X.")
            weights, state = check_weights(sample_weight, n_new), self._continued()
            self._stream_state, latest = state.extended(sweep, source, weights, self._first_fit)
            self.n_samples_seen_ += n_new
            self._publish(latest)
            self._widen_ranges(source, is_first=self.n_samples_seen_ == n_new)
        return self

    def _chunk(self, X: Data) -> Source:
        if not is_text(X):
            X = any_source(X, refuser="partial_fit")
        fitted = self.__sklearn_is_fitted__()
        source = self._read_input(X) if fitted else self._begin_stream(X, counts=True)
        if source.labels or self.rotation or self.device == "cuda":
            raise ValueError("partial_fit takes no columns of labels, rotation or GPU. Use fit.")
        return source

    def _continued(self) -> StreamState:
        """What the next rows are learned on top of."""
        settings = {name: getattr(self, name) for name in _FIXED_IN_A_STREAM}
        if not self.__sklearn_is_fitted__():
            self.n_samples_seen_ = 0
            return StreamState(settings)
        if (state := self._stream_state) is None:
            design, weight, rank = self._design, self._batch_weight, len(self.components_)
            if design.has_offset or design.covariates.n_columns:
                raise ValueError(
                    "partial_fit cannot go on from a fit with an offset or covariates."
                )
            sums = weight * np.stack([design.column_means, np.ones(len(design.column_means))])
            if self._learns_prior != (self._loadings is not None):
                raise ValueError("alpha cannot change during a stream. Start with a new model.")
            begun = Learned.begun(design, self._fitted_columns(), sums, rank, self._learns_prior)
            state = StreamState(
                settings | {"n_components": rank}, replace(begun, earlier_weight=weight)
            )
        if changed := [name for name in settings if settings[name] != state.begun_with[name]]:
            raise ValueError(f"{changed[0]} cannot change during a stream. Start with a new model.")
        return state

    def _first_fit(self, block: Source, weights: Array) -> tuple[Design, Array]:
        rank = min(self.n_components, len(weights))
        first = clone(self).set_params(n_components=rank, **_FIRST_FIT)
        copies = np.arange(len(weights)).repeat(2 if len(weights) == 1 else 1)
        with recorded():  # that so few rows support few components
            first.fit(block.take_rows(copies), sample_weight=weights[copies])
        return first._design, first._fitted_columns()

    def _publish(self, learned: Learned) -> None:
        self._set_design(learned.design)
        units = learned.design.units
        if isinstance(learned.memory, LearntMemory):
            loadings, explained, self._loadings = learned.memory.reported(units)
            self._prior = self._loadings.row_prior
        else:
            loadings, explained = learned.memory.axes(alpha := float(self.alpha))
            self._prior = RowPrior(alpha * np.eye(self.n_components))
        self.solver_ = "exact"
        self.explained_deviance_ratio_, self._one_sided = explained, False
        self._word_relevance = self._scales = None
        self.components_ = np.ascontiguousarray(loadings.T * units)
        self.intercept_ = learned.memory.columns[:, -1] * units
        self.covariate_coefficients_ = np.zeros((0, len(units)))
        self._record(learned.trace)

    def _widen_ranges(self, source: Source, *, is_first: bool) -> None:
        if is_first or self._ranges is not None:  # a stream from a file of version 1 has none
            new = Ranges.of(self._design.columns.table(source))
            self._ranges = new if is_first or self._ranges is None else self._ranges.joined(new)

    def _learn_and_score(self, X: Data) -> Array:
        before = copy(self) if self.__sklearn_is_fitted__() else self
        self.partial_fit(X)
        rows = before._rows(X, None, None)
        with open_sweep(self.n_jobs) as sweep:
            scores, losses = before._scores_and_losses(sweep, rows)
        deviances = rows.table.deviances(losses) * rows.informative
        return np.column_stack([scores, deviances])

    def _stream_report(self) -> str:
        return f"The model holds {self.n_samples_seen_:,} rows. This method has no regret bound."

    def _fitted_state(self) -> dict[str, Any]:
        stream = self._stream_state
        own = {"batch_weight": self._batch_weight} if stream is None else stream.state()
        return super()._fitted_state() | {"n_samples_seen": self.n_samples_seen_} | own

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self.n_samples_seen_ = state.get("n_samples_seen", 0)
        self._stream_state = StreamState.from_state(state) if "waiting" in state else None
        if self._stream_state is None:
            self._batch_weight = state.get("batch_weight", 0.0)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_waiting" in state:  # release 6543b70 kept a stream's parts on the estimator
            parts = [state.pop(name, None) for name in ("_begun_with", "_learned", "_waiting")]
            state["_stream_state"] = parts[-1] and StreamState(*parts)
        if "components_" in state:
            state.setdefault("solver_", "exact")
        super().__setstate__(state)
