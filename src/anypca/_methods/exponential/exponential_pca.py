"""Exponential-family PCA with free scores."""

import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from anypca._base.parameters import check_parameters, with_parameters
from anypca._data.gap_codes import GapCodes
from anypca._data.ranges import Ranges
from anypca._data.source import Source, any_source, check_weights
from anypca._data.text.documents import is_text
from anypca._data.text.rules import Text
from anypca._factors.covariance import Diagonal, PointMass
from anypca._factors.null_model import Solution
from anypca._factors.plan.families import in_column_order, is_auto
from anypca._factors.plan.plan import built_in_prior
from anypca._factors.plan.settings import Settings
from anypca._factors.prepared import Prepared
from anypca._factors.prior_trial import with_best_prior
from anypca._factors.priors import Prior
from anypca._factors.unusual.impossible import WithGaps, without_impossible
from anypca._factors.unusual.reference import Reference, shown
from anypca._methods.exponential.factor_model import FactorModel
from anypca._methods.exponential.solvers.stream_state import BLOCK_ROWS, Learned, StreamState
from anypca._methods.exponential.solvers.usual_rows import UsualRows, scores_and_misfits
from anypca._notice import notify, recorded
from anypca._sweep.sweep import open_sweep
from anypca._types import Array, Data

_FIXED_IN_A_STREAM = ("n_components", "family", "alpha", "size_factor")


@with_parameters
class ExponentialPCA(FactorModel):
    """PCA under the likelihood that suits the data: counts, yes/no answers, labels or a mix.

    By default the data choose the model, and ``choice_`` says how. Measurements get PCA of the
    standardised columns. Counts and answers get a link model: each cell follows its column's
    family, with the link ``offset + intercept_ + scores @ components_``, and the scores and the
    loadings are integrated out under a prior that is learnt. Rare counts, such as words, get a
    ridge and damping instead if that predicts hidden ones better. See :doc:`/default`.

    With a numeric ``alpha``, it minimises the negative log-likelihood of the observed cells plus
    ``alpha / 2 * (|scores|^2 + |components_|^2)``. With the Gaussian family and ``alpha=0`` that
    is ordinary PCA.

    X may be an array, a SciPy sparse matrix, a DataFrame or a list of documents. Zero is an
    observation, and NaN is missing.

    Parameters
    ----------
    n_components : int
        How many you get, up to the data's own rank, and at most the smaller of the numbers of rows
        and columns. Under the learnt prior, those that do not stand out from the noise are weak:
        they come last, have a small scale, and take no part in `reconstruct`, `impute` or `score`.
    family : str, Family or dict
        "gaussian", "poisson", "bernoulli", "binomial", "negative_binomial", "multinomial",
        "gamma", "ordinal" or "categorical"; an object from `anypca.families`; or "auto", which
        looks at the values. A dict gives some columns theirs, by name or position, and leaves the
        rest to "auto". Measurements get factor analysis, and not PCA, with "gaussian" or a dict.
        In a dict, "gaussian" standardises its column.
    alpha : "auto", "learnt" or float
        "learnt" learns the prior, and any Gaussian variance that is not given as a number. So does
        "auto", unless hidden counts prefer a ridge. A number is a fixed ridge. At 0, zeros or
        separable classes often leave no finite minimum.
    size_factor : "auto", "fit", "total" or None
        "fit" gives each row a free intercept, and "total" the fixed offset log(row total). "auto"
        is "fit" where all columns are unbounded counts and no offset is given, and else None.
    gap_codes : "auto" or None
        "auto" takes a code such as 99 or -1 for a gap where it is far off its column's scale, and
        a lone wild value too, with a warning. None keeps them, and so does a named family.
    rotation : None, "varimax", "oblimin" or "varimax_loadings"
        None gives principal axes. "varimax" makes each row's scores uneven, which reads as topics.
        The other two make the standardised loadings simple, as in factor analysis, with factors of
        unit variance that may correlate or may not. The fitted means are always the same.
    solver : "auto", "exact" or "sampled"
        "sampled" visits the stored cells and a sample of the zeros, and comes near the minimum in
        a fraction of the time. "auto" takes it for sparse counts or yes/no data from 4 million
        cells. Either fits a narrow table of 45,000 rows or more on a calibrated sample of them.
        See :doc:`/sampled`.
    n_init : int or "auto"
        The objective has local minima. This many starts are tried, and the best is kept. "auto"
        is 6 up to 20,000 cells, where it takes moments, and 1 beyond. It is also 1 for a long table
        of up to 64 columns under the learnt prior.
    max_iter : int
    tol : float or "auto"
        Stop when an iteration, on average over ten, gains less than this share of the gain over
        the intercepts, or of the gap to a perfect fit if that is smaller. "auto" runs from 1e-11
        on small tables to 2e-4 from 1e8 cells, or from 1e-5 to 2e-3 under the learnt prior. 0 turns
        the test off.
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
        By falling explained deviance, at the scale where Z'Z = W'W. A ridge that "auto" chose
        weights W's columns in that. A categorical column is replaced by one feature per level.
    n_components_ : int
        How many stand out from the noise. Under a ridge, how many are not zero.
    choice_ : str
        What "auto" chose for the family and the prior, and on what evidence, in one line.
    standardized_loadings_ : ndarray of shape (components, input columns)
        On the scale of correlations. See :doc:`/guides/surveys`.
    communalities_ : ndarray of shape (input columns,)
        The share of each column's latent variance that the factors account for.
    factor_correlations_ : ndarray of shape (components, components)
    factor_determinacy_ : ndarray of shape (components,)
        Under the learnt prior: the correlation of the scores with the true ones.
    intercept_ : ndarray of shape (features,)
    covariate_coefficients_ : ndarray of shape (terms, features)
        One term per numeric covariate and one per level of a labelled one.
    explained_deviance_ratio_ : ndarray of shape (components,)
        They add up to 1 - deviance / (deviance of the model without components). By default, those
        of measurements are PCA's, and those of several families are mean shares of the columns.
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

    _weight_unit = 1.0  # the given weight that counted as one row
    _purpose = "The main fit: components under the likelihood that suits each column"
    _stream_rows = BLOCK_ROWS
    _saved = ("solver_", "choice_")
    _usual = UsualRows()  # with no rows, and so never changed

    n_components: int = 2
    _: KW_ONLY
    family: Any = "auto"
    alpha: float | str = "auto"
    size_factor: str | None = "auto"
    gap_codes: str | None = "auto"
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

    def _factor_prior(self) -> Prior | None:
        """A subclass returns what is to replace the ridge. docs/development.md has an example."""
        return None

    def _settings(self) -> Settings:
        may_damp = is_auto(self.family) and (self.text or Text()).damped is not False
        settings = replace(super()._settings(), prior=self._factor_prior(), may_damp=may_damp)
        if settings.prior and settings.learns_prior:
            raise ValueError(f"{type(self).__name__} has its own prior: give a numeric alpha.")
        return settings

    def _learn_input(self, X: Data, least_rows: int = 2) -> Source:
        self._codes: GapCodes | None = None
        self.choice_ = ""
        return super()._learn_input(X, least_rows)

    def _prepare(self, X: Data, sample_weight: Any, offset: Any, covariates: Any) -> Prepared:
        self._codes = None  # a warm start may be on other scales
        prepared = super()._prepare(X, sample_weight, offset, covariates)
        with open_sweep(self.n_jobs) as sweep:
            are_words = self._vocabulary is not None
            return with_best_prior(prepared, self._settings(), sweep, are_words=are_words)

    @property
    def _is_closed_form(self) -> bool:
        return self._fitted.scoring.forms == (Diagonal, PointMass)

    def _learn_gaps(self, source: Source, weights: Array) -> Source:
        self._codes = self._wanted_codes(source, weights)
        return self._with_gaps(source)

    def _wanted_codes(self, source: Source, weights: Array) -> GapCodes | None:
        is_wanted = self.gap_codes is not None and self._takes_codes(source).any()
        return self._codes_in(source, weights) if is_wanted else None

    def _takes_codes(self, source: Source) -> Array:
        """A family that the user names says which values it takes, unless that is any code."""
        choice = self._family_choice()
        asked = in_column_order(choice, source) if isinstance(choice, Mapping) else [choice]
        return np.array([is_auto(family) or family == "ordinal" for family in asked])

    def _codes_in(self, source: Source, weights: Array) -> GapCodes:
        return GapCodes.learn(source.cells.on_host(), weights).only_in(self._takes_codes(source))

    def _read_input(self, X: Data) -> Source:
        return self._with_gaps(super()._read_input(X))

    def _with_gaps(self, source: Source) -> Source:
        if self._codes is None or self.gap_codes is None:
            return source
        cleaned, found = self._codes.applied(source)
        if not found:
            return source
        notify(f"{found}. gap_codes=None keeps them (in a command, --set gap_codes=None).")
        return WithGaps(cleaned.cells, source.names, source.labels, given=source.cells)

    def _keep(self, prepared: Prepared, solution: Solution) -> None:
        self.choice_ = prepared.choice.reason
        self.solver_ = "sampled" if solution.scoring.is_sampled else "exact"
        self.n_samples_seen_ = len(prepared.weights)
        self._stream_state: StreamState | None = None
        self._batch_weight, self._weight_unit = float(prepared.weights.sum()), prepared.weight_unit
        self._usual = UsualRows.of_fit(prepared)
        super()._keep(prepared, solution)

    def diagnose(self, X: Data, *, offset: Any = None, covariates: Any = None) -> pd.DataFrame:
        """Which rows are unusual beside the fitted ones, and which of their cells is to blame.

        Each row is judged on its own. See :doc:`/python`.

        Returns
        -------
        DataFrame
            ``misfit`` is the mean deviance of a row's cells. ``distance`` is that of its scores
            from the fitted rows' centre, in standard deviations. ``unusual`` marks a row in which
            either is far beyond theirs, or in which a cell is far from what the rest of its row
            predicts. ``feature`` is the column most to blame.
        """
        table = shown(
            self._judged(self._read_input(X), None, offset, covariates), self._shown_names()
        )
        return table.set_axis(X.index) if isinstance(X, pd.Series | pd.DataFrame) else table

    def _judged(
        self, source: Source, scores: Array | None, offset: Any = None, covariates: Any = None
    ) -> pd.DataFrame:
        """Returns what `Reference.judge` does."""
        columns = self._design.columns
        source, impossible = without_impossible(source, columns, self._codes)
        rows = self._design.prepare(source, offset, covariates)
        reference = self._reference() or Reference.guess(self._fitted, self._ranges)
        measures = scores_and_misfits(self._scorer, rows, scores, self.n_jobs)
        judged = reference.judge(rows.table, columns.inputs, *measures)
        judged.loc[impossible >= 0, "excess"] = np.inf
        return judged.assign(feature=np.where(impossible >= 0, impossible, judged["feature"]))

    def _reference(self) -> Reference | None:
        return self._usual.learnt_reference(self._scorer, self.n_jobs)

    def partial_fit(self, X: Data, y: Any = None, *, sample_weight: Any = None) -> Self:
        """Learn any number of further rows, in memory that does not grow. ``y`` is ignored.

        Unlike `OnlinePCA`, it carries **no regret bound**. The choice of "auto", the codes for
        gaps and ordinal thresholds come from the first 256 rows. How a stream is cut into calls
        changes nothing, but calls with a few hundred rows are the quickest. After `fit`, it goes
        on from that fit. After an error the model is as it was before the call.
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
            settings, damping, cells = self._settings(), None, source.cells
            if self.__sklearn_is_fitted__():
                if self._usual.recent is None:
                    self._reference()  # while the fit is still the one that it is for
                settings = replace(settings, alpha=self._fitted.chosen_ridge or settings.alpha)
                if damping := self._fitted.damping:
                    self._design.columns.table(source)  # so that an error names the value as given
                    cells = damping.cells(cells)
            given, seed = replace(source, cells=cells), self.random_state
            self._stream_state, latest, codes = state.extended(
                sweep, given, weights, settings, seed, self._wanted_codes
            )
            if state.learned is None:  # the first block was learnt anew, and so is all about it
                source, weights = state.with_waiting(source, weights)
                self._codes, self._usual = codes, UsualRows()
                source = self._with_gaps(source)
            fitted, self.explained_deviance_ratio_ = latest.reported(built_in_prior(settings))
            self._record(latest.trace)
            self.solver_ = "exact"
            self._one_sided = False
            self._word_relevance = None
            self._scales = None
            ranges = Ranges.of(fitted.design.columns.table(source))
            self._ranges = self._ranges and self._ranges.joined(ranges) if state.learned else ranges
            self.n_samples_seen_ += n_new
            self._set_link(fitted.undamped(damping))
            self._usual = self._usual.with_recent(
                source, weights, self._design, self.n_samples_seen_
            )
        return self

    def _chunk(self, X: Data) -> Source:
        if not is_text(X):
            X = any_source(X, refuser="partial_fit")
        fitted = self.__sklearn_is_fitted__()
        if fitted and self._stream_state and not self._stream_state.learned:
            self._codes = None  # they are not settled until the first block is full
        source = self._read_input(X) if fitted else self._begin_stream(X, counts=True)
        if source.labels or self.rotation or self.device == "cuda":
            raise ValueError("partial_fit takes no columns of labels, rotation or GPU. Use fit.")
        return source

    def _continued(self) -> StreamState:
        """Returns what the next rows are learned on top of."""
        settings = {name: getattr(self, name) for name in _FIXED_IN_A_STREAM}
        if not self.__sklearn_is_fitted__():
            self.n_samples_seen_ = 0
            return StreamState(settings)
        if (state := self._stream_state) is None:
            fitted = self._fitted.damped()
            design, weight, rank = fitted.design, self._batch_weight, len(self.components_)
            if design.has_offset or design.covariates.n_columns:
                raise ValueError(
                    "partial_fit cannot go on from a fit with an offset or covariates."
                )
            sums = weight * np.stack([design.column_means, np.ones(len(design.column_means))])
            was_learnt = bool(fitted.scoring.is_uncertain or fitted.chosen_ridge)
            if self._settings().learns_prior != was_learnt:
                raise ValueError("alpha cannot change during a stream. Start with a new model.")
            begun = Learned.from_fit(fitted.strong(), sums, rank)
            begun = replace(begun, earlier_weight=weight, weight_unit=self._weight_unit)
            state = StreamState(settings | {"n_components": rank}, begun)
        if changed := [name for name in settings if settings[name] != state.begun_with[name]]:
            raise ValueError(f"{changed[0]} cannot change during a stream. Start with a new model.")
        return state

    def _learn_and_score(self, X: Data) -> Array:
        before = self._fitted if self.__sklearn_is_fitted__() else None
        self.partial_fit(X)
        fitted = before or self._fitted
        with recorded():  # partial_fit has given the same notices
            rows = fitted.design.prepare(self._read_input(X), None, None)
        with open_sweep(self.n_jobs) as sweep:
            posteriors = fitted.score_rows(rows, sweep)
            deviances = rows.table.deviances(fitted.losses(rows, posteriors, sweep))
        scores = fitted.scoring.reported(posteriors.factors)
        return np.column_stack([scores, deviances * rows.informative])

    def _stream_report(self) -> str:
        return f"The model holds {self.n_samples_seen_:,} rows. This method has no regret bound."

    def _fitted_state(self) -> dict[str, Any]:
        stream = self._stream_state
        parts: dict[str, Any] = (
            stream.state()
            if stream
            else {"batch_weight": self._batch_weight, "weight_unit": self._weight_unit}
        )
        own = {"gap_codes": self._codes, "reference": self._reference()}
        parts |= {key: part and part.state() for key, part in own.items()}
        return super()._fitted_state() | {"n_samples_seen": self.n_samples_seen_} | parts

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self.n_samples_seen_, codes = state["n_samples_seen"], state["gap_codes"]
        if codes and any(np.shape(part) != (self.n_features_in_,) for part in codes.values()):
            raise ValueError("The codes for gaps do not match the columns.")
        self._codes, saved = codes and GapCodes(**codes), state["reference"]
        self._usual = UsualRows(saved and Reference.from_state(saved, self.components_.shape))
        self._stream_state = StreamState.from_state(state) if "waiting" in state else None
        if self._stream_state is None:
            self._batch_weight, self._weight_unit = state["batch_weight"], state["weight_unit"]
