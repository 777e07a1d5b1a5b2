"""The estimators with a linear link: all but their solvers."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import logsumexp
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from anypca._base.link_notices import notice_tiny_values, notice_wild_means
from anypca._base.method import Form, Method
from anypca._base.parameters import check_parameters, run_limits
from anypca._data.cells import as_cells
from anypca._data.design import Design, Rows
from anypca._data.errors import CellError
from anypca._data.source import Source, any_source, check_weights, flat_name, weight_of_a_row
from anypca._data.table import Link, Table
from anypca._data.text.documents import Documents, as_documents, is_text
from anypca._data.text.passages import in_passages
from anypca._device.choice import explaining_device_memory, torch_device
from anypca._factors.fitted_link import FittedLink
from anypca._factors.null_model import FitProblem, ProblemOutline, Solution
from anypca._factors.plan.settings import Settings
from anypca._factors.prepared import Prepared, prepare
from anypca._notice import recorded
from anypca._numerics.gaussian.noise import noise_variance
from anypca._numerics.loop import Report
from anypca._numerics.theme_words import component_relevance
from anypca._progress import progress_bar
from anypca._sweep.sweep import Sweep, open_sweep
from anypca._types import Array, Data
from anypca.families import Gaussian

# Gives the rows of a fit, and their fitted parameters if those would speed `transform`.
FittedRows = Callable[[], tuple[Rows, Array | None]]


def _part_of_the_link(name: str) -> Any:
    """Returns an attribute that reads from the model's `FittedLink`, and writes to it."""

    def replace_part(model: "LinkModel", value: Any) -> None:
        model._fitted = replace(model._fitted, **{name: value})

    return property(lambda model: getattr(model._fitted, name), replace_part)


class LinkModel(Method):
    """It owns its parameters and one `FittedLink`. A method chooses the solver in `_solve`."""

    _meant_for: ClassVar[Form] = "counts"
    _accepts = "text, counts, yes/no answers, measurements and labels; sparse input, gaps"
    _takes_parts = _takes_gaps = True
    _saved: ClassVar[tuple[str, ...]] = (
        "explained_deviance_ratio_",
        "_one_sided",
        "_word_relevance",
    )
    # For a method with one family: what to add to the rule that a cell breaks.
    _other_data: ClassVar[str] = ""
    # Whether results depend on the Gaussian noise, so that it is estimated unless it is given.
    _fits_noise: ClassVar[bool] = False
    _is_sparse: ClassVar[bool] = False  # if so, a loading of zero means that the column has no part

    size_factor: str | None
    random_state: int | np.random.RandomState | None
    verbose: bool
    n_jobs: int | None
    _fitted: FittedLink
    # Whether each component's positive side is its theme, as after a rotation of counts.
    _one_sided: bool
    _word_relevance: Array | None  # after a fit to documents

    components_ = _part_of_the_link("components")
    intercept_ = _part_of_the_link("intercept")
    covariate_coefficients_ = _part_of_the_link("covariate_coefficients")

    @property
    def _design(self) -> Design:
        return self._fitted.design

    def fit(
        self,
        X: Data,
        y: Any = None,
        *,
        sample_weight: Any = None,
        offset: Any = None,
        covariates: Any = None,
    ) -> Self:
        """Fit the components. ``y`` is read only by the supervised methods and by CCA.

        Parameters
        ----------
        sample_weight : array of shape (rows,), optional
            Frequencies count as repeated rows. Weights with fractions, or a population's, are
            scaled to add up to the effective number of rows. See :doc:`/python`.
        offset : array of shape (rows,), (1, columns) or (rows, columns), optional
            Added to the link, such as log(sequencing depth).
        covariates : array or DataFrame with one row per row of X, optional
            Numbers or labels, such as a batch. Each column of X gets free coefficients on them.
        """
        passages = self._passages(X, sample_weight, offset, covariates)
        with self._unchanged_on_error():
            self._fit(passages or X, y, sample_weight, offset, covariates)
        return self

    @property
    def _fits_themes(self) -> bool:
        return getattr(self, "rotation", None) == "varimax" or getattr(self, "nonnegative", False)

    def _passages(self, X: Data, *by_row: Any) -> Documents | None:
        """Cuts up long documents, whose themes would otherwise be lists of rare words."""
        check_parameters({"text": self.text})
        X = as_documents(X, fitted_on_text=False)
        if not is_text(X) or self._takes_as_y or any(given is not None for given in by_row):
            return None
        documents = self._documents(X)
        if (size := documents.rules.passage_words) == "auto" and not self._fits_themes:
            return None
        return in_passages(documents, size)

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
        passages = self._passages(X, sample_weight, offset, covariates)
        with self._unchanged_on_error():
            rows, start = self._fit(passages or X, y, sample_weight, offset, covariates)()
        if passages and len(passages) > len(X):
            with recorded():  # that the words too rare to keep are new
                rows, start = self._rows(X, None, None), None
        with open_sweep(self.n_jobs) as sweep:
            parameters = self._row_parameters(sweep, rows, start)
        return np.ascontiguousarray(parameters[:, : len(self.components_)])

    def _fit(self, X: Data, y: Any, sample_weight: Any, offset: Any, covariates: Any) -> FittedRows:
        started = time.monotonic()
        prepared = self._prepare(X, sample_weight, offset, covariates)
        return self._fit_prepared(prepared, self._target(y, len(prepared.weights)), started)

    def _fit_prepared(self, prepared: Prepared, target: Array | None, started: float) -> FittedRows:
        with (
            open_sweep(self.n_jobs) as sweep,
            progress_bar("Fitting", bool(self.verbose)) as report,
        ):
            solution = self._solution(prepared, target, sweep, report, started)
        self._keep(prepared, solution)
        self._warn_of_shortfalls(solution.trace)
        return partial(prepared.fitted_rows, solution)

    def _settings(self) -> Settings:
        return Settings(family=self._family_choice(), size_factor=self.size_factor, alpha=None)

    @explaining_device_memory()
    def _prepare(self, X: Data, sample_weight: Any, offset: Any, covariates: Any) -> Prepared:
        check_parameters(self.get_params(deep=False), self._own_rules)
        warm = getattr(self, "warm_start", False) and self.__sklearn_is_fitted__()
        source = self._read_input(X) if warm else self._learn_input(X)
        self.__dict__.pop("_stream", None)  # even a warm start ends a stream
        n_rows, unit = source.cells.shape[0], 1.0
        if sample_weight is None and source.cells.is_in_parts:
            weights = np.broadcast_to(1.0, n_rows)  # which takes no memory
        else:
            weights = check_weights(sample_weight, n_rows)
            weights = weights / (unit := weight_of_a_row(weights, source))
        source = self._learn_gaps(source, weights)
        try:
            prepared = prepare(
                source,
                weights,
                self._settings(),
                offset=offset,
                covariates=covariates,
                earlier=self._fitted.strong() if warm else None,
                notice_fractions=not self._has_damped_words,
                check=lambda table: self._check_size(table, self._rank(table.shape)),
            )
        except CellError as error:
            raise CellError(error.rule + self._other_data, *error.args[1:]) from None
        if self._fits_noise:
            table = prepared.table
            families, rank = table.families, self._rank(table.shape)
            for place in prepared.noisy_blocks:
                cells = table.blocks[place].cells
                families[place] = Gaussian(noise_variance(cells, weights, rank, len(families) == 1))
            prepared = prepared.with_families(families)
        notice_tiny_values(prepared.table)
        return replace(prepared, weight_unit=unit)

    def _learn_gaps(self, source: Source, weights: Array) -> Source:
        """Returns it with gaps in the places of any values that stand for them."""
        return source

    def _check_size(self, table: Table, rank: int) -> None:
        """Refuses what is beyond the method's limit, before any work."""

    def _solution(
        self, prepared: Prepared, target: Array | None, sweep: Sweep, report: Report, started: float
    ) -> Solution:
        used = prepared.used
        problem = prepared.problem(self._outline(prepared, started), used, sweep, report)
        problem = replace(problem, target=None if target is None else target[used])
        return replace(self._solve(problem), used=used)

    def _outline(self, prepared: Prepared, started: float) -> ProblemOutline:
        shape, random = prepared.table.shape, check_random_state(self.random_state)
        limits = run_limits(self, shape, started, self._least_auto_tol)
        return prepared.outline(self._rank(shape), limits, random)

    def _solve(self, problem: FitProblem) -> Solution:
        """Chooses the parts and runs the solver. A method of several tables replaces `_fit`."""
        raise NotImplementedError

    def _keep(self, prepared: Prepared, solution: Solution) -> None:
        self.explained_deviance_ratio_ = solution.explained_deviance
        self._record(solution.trace)
        self._one_sided, self._word_relevance = getattr(self, "rotation", None) == "varimax", None
        self._set_link(prepared.fitted_link(solution))
        block, *others = prepared.table.blocks
        if self._vocabulary is not None and not others and len(solution.used):
            counts = sparse.csr_array(block.cells.matrix)[solution.used]
            self._rank_words(counts, solution.row_parameters)

    def _rank_words(self, counts: Any, scores: Array) -> None:
        """Reads them off these documents, since the largest loadings are those of rare words."""
        components = self.components_
        self._word_relevance = component_relevance(
            counts, scores[:, : len(components)], components, one_sided=self._one_sided
        )

    def _set_link(self, fitted: FittedLink) -> None:
        self.size_factor_ = fitted.design.size_factor.kind
        self.family_ = fitted.design.columns.reported(self._family_choice(), self._names())
        self._fitted = fitted

    @property
    def _scorer(self) -> FittedLink:
        """The link under the present parameters, some of which may be set after the fit."""
        if getattr(self, "solver", None) != "exact":
            return self._fitted
        return replace(self._fitted, scoring=replace(self._fitted.scoring, is_sampled=False))

    def _row_parameters(self, sweep: Sweep, rows: Rows, start: Array | None = None) -> Array:
        """Returns each row's scores, then any free intercept. ``start`` only saves time."""
        return self._scorer.row_parameters(rows, sweep, start)

    def _fitted_means(self, sweep: Sweep, rows: Rows) -> Array:
        return self._checked_means(self._scorer.strong().means(rows, sweep), rows)

    def _row_losses(self, sweep: Sweep, rows: Rows) -> Array:
        strong = self._scorer.strong()
        return strong.losses(rows, strong.score_rows(rows, sweep), sweep)

    def _link_factors(self, link: Link, row_parameters: Array) -> tuple[Array, Array]:
        """Returns the two matrices whose product is the link, for reported scores."""
        return link.left(row_parameters), link.right(
            self._fitted.parameters(self._fitted.components)
        )

    def _checked(self, X: Data, *, reset: bool, least_rows: int = 1) -> Source:
        if getattr(self, "device", "cpu") == "cpu":
            return super()._checked(X, reset=reset, least_rows=least_rows)
        torch_device()
        from anypca._data.device_cells import DeviceCells  # PyTorch is optional, and slow to import

        source = any_source(X, least_rows=least_rows, refuser="device='cuda'")
        source = super()._checked(source, reset=reset, least_rows=least_rows)
        if source.cells.is_on_gpu:
            return source
        return replace(source, cells=DeviceCells.of(source.cells.matrix))

    def _family_choice(self) -> Any:
        choice = self.get_params(deep=False)["family"]
        return "poisson" if choice == "auto" and self._vocabulary is not None else choice

    def _from_word_counts(self, counts: Source) -> Source:
        """A family of yes/no answers asks whether each word occurs."""
        choice = self._family_choice()
        if str(choice).lower() not in ("bernoulli", "probit"):
            return counts
        return replace(counts, cells=as_cells(counts.cells.matrix.sign()))

    @explaining_device_memory()
    def _rows(self, X: Data, offset: Any, covariates: Any) -> Rows:
        source = self._read_input(X)
        return self._design.prepare(source, offset, covariates)

    def transform(self, X: Data, *, offset: Any = None, covariates: Any = None) -> Array:
        """Score rows on the fitted components.

        Each row is scored on its own. One with no information scores 0, the prior mean.

        Returns
        -------
        ndarray of shape (rows, components)
        """
        rows = self._rows(X, offset, covariates)
        with open_sweep(self.n_jobs) as sweep:
            parameters = self._row_parameters(sweep, rows)
        return np.ascontiguousarray(parameters[:, : len(self.components_)])

    def reconstruct(
        self, X: Data, *, offset: Any = None, covariates: Any = None, probabilities: bool = False
    ) -> Array | pd.DataFrame:
        """The fitted mean of every cell of these rows, the missing ones included.

        Returns
        -------
        ndarray of the shape of X
            With categorical columns, a DataFrame in which they hold their likeliest level. With
            ``probabilities=True`` they are replaced by one column of probabilities per level.
        """
        rows = self._rows(X, offset, covariates)
        with open_sweep(self.n_jobs) as sweep:
            means = self._fitted_means(sweep, rows)
        return self._presented(means, probabilities, X)

    def _checked_means(self, means: Array, rows: Rows) -> Array:
        notice_wild_means(means, rows.table, self._design, self._loading_names(self._names()))
        return means

    def inverse_transform(
        self, Z: Data, *, offset: Any = None, covariates: Any = None, probabilities: bool = False
    ) -> Array | pd.DataFrame:
        """The means for these scores, in the form that `reconstruct` gives.

        Scores hold no size. Under a size factor the means are therefore those of a row whose total
        is about 1 (multinomial: exactly 1), unless ``offset`` is the log of another total.
        """
        check_is_fitted(self)
        scores = self._checked_scores(Z)
        link, cell_offset = self._design.link(len(scores), offset, covariates)
        left, right = self._link_factors(link, scores)
        links = left @ right.T
        if cell_offset is not None:
            links += cell_offset
        size = self._design.size_factor
        if size.shares.any() and len(self._design.columns.groups) == 1:
            links[:, size.columns == 0] -= size.typical_log_total  # those set aside have no size
        for family, columns in self._design.columns.placed():
            if family._given_total:
                log_total = link.offset_rows @ link.offset_columns[columns].mean(axis=0)
                if cell_offset is not None:
                    log_total += cell_offset[:, columns].mean(axis=1)
                links[:, columns] += (log_total - logsumexp(links[:, columns], axis=1))[:, None]
        return self._presented(self._design.columns.means(links), probabilities, Z)

    def _presented(self, means: Array, probabilities: bool, given: Data) -> Array | pd.DataFrame:
        columns = self._design.columns
        if not columns.labels:
            return means
        names = self._names()
        frame = (
            pd.DataFrame(means, columns=columns.names(names))
            if probabilities
            else columns.as_input(means, names)
        )
        return frame.set_axis(given.index) if isinstance(given, pd.DataFrame) else frame

    def score(
        self,
        X: Data,
        y: Any = None,
        *,
        sample_weight: Any = None,
        offset: Any = None,
        covariates: Any = None,
    ) -> float:
        """The mean log-likelihood per row, constants included, at the rows' fitted scores.

        The scores are fitted to the very cells that are then judged, so the result rises with
        the rank even on new rows: it **cannot choose a rank**. Use `anypca.select_rank`. A
        method that integrates the scores out says so in its own description, and there it can.
        """
        rows = self._rows(X, offset, covariates)
        weights = check_weights(sample_weight, rows.table.shape[0])
        return float(np.average(self._log_likelihoods(rows), weights=weights))

    def _log_likelihoods(self, rows: Rows) -> Array:
        with open_sweep(self.n_jobs) as sweep:
            return -self._row_losses(sweep, rows) - rows.table.row_constants()

    def _loading_names(self, input_names: list[Any]) -> list[Any]:
        return self._design.columns.names(input_names)

    def _loading_units(self) -> Array:
        """Those of counts under a size factor only set the widths of their priors."""
        return np.where(self._design.size_factor.shares > 0, 1.0, self._design.units)

    def _text_levels(self) -> dict[str, list[str]]:
        names, levels = self._names(), self._design.columns.labels
        return {
            flat_name(names[place]): labels
            for place, labels in levels.items()
            if all(isinstance(label, str) for label in labels)
        }

    def _relevance(self) -> Array:
        if self._word_relevance is not None:
            return self._word_relevance[: len(self.components_)]
        loadings, shares = self.components_ / self._loading_units(), self._design.size_factor.shares
        if not np.array_equal(shares > 0, self._design.free_columns):
            return np.abs(loadings)
        # A shift common to all words is only a change of size, and a rare word's loading is noisy.
        shift = 0 if self._is_sparse else (loadings @ shares)[:, None]
        relevance = (loadings - shift) * shares**0.25
        return relevance if self._one_sided else np.abs(relevance)

    def _fitted_state(self) -> dict[str, Any]:
        return super()._fitted_state() | {"link": self._fitted.state()}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        fitted = FittedLink.from_state(state["link"])
        fitted.check(self.n_features_in_)
        self._set_link(fitted)
