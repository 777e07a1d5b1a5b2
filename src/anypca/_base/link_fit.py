"""How the methods with a linear link and one table are fitted: all but the solver."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils import check_random_state

from anypca._base.link_model import LinkModel
from anypca._base.parameters import check_parameters, run_limits
from anypca._data.columns import Columns
from anypca._data.design import Design, Rows
from anypca._data.errors import CellError, NoInformation
from anypca._data.source import check_weights
from anypca._data.table import Block, Link, Table
from anypca._data.text.documents import Documents, as_documents, is_text
from anypca._data.text.passages import in_passages
from anypca._device.choice import explaining_device_memory
from anypca._factors.null_model import FitProblem, NullModel, ProblemOutline, Solution
from anypca._notice import notify, recorded
from anypca._numerics.gaussian.noise import noise_variance
from anypca._numerics.loop import Limits, Report
from anypca._numerics.theme_words import word_relevance
from anypca._progress import progress_bar
from anypca._sweep.sweep import Sweep, open_sweep
from anypca._types import Array, Data
from anypca.families import Family, Gaussian


@dataclass(frozen=True)
class Prepared:
    design: Design
    estimated: list[int]  # the blocks whose dispersion is left to the fit
    table: Table
    link: Link  # without a size factor
    weights: Array
    rank: int
    warm: bool  # whether the previous fit can be the start

    @cached_property
    def rows(self) -> Rows:
        """Only on demand, since a cluster's client need not hold anything for each row."""
        return self.design.sized(self.table, self.link)

    @property
    def used(self) -> Array:
        return np.flatnonzero(self.rows.informative & (self.weights > 0))

    def fitted_rows(self, solution: Solution, used: Array) -> tuple[Rows, Array | None]:
        rows, fitted = self.rows, None
        if len(used) == len(self.used):
            fitted = rows.start(solution.loadings.shape[1])
            fitted[used] = solution.row_parameters
        return replace(rows, table=rows.table.with_families(solution.families)), fitted


# Gives the rows of a fit, and their fitted parameters if those would speed `transform`.
FittedRows = Callable[[], tuple[Rows, Array | None]]


class LinkFit(LinkModel):
    # For a method with one family: what to add to the rule that a cell breaks.
    _other_data: ClassVar[str] = ""
    # Whether results depend on the Gaussian noise, so that it is estimated unless it is given.
    _fits_noise: ClassVar[bool] = False

    size_factor: str | None
    random_state: int | np.random.RandomState | None
    verbose: bool

    @property
    def _learns_prior(self) -> bool:
        return False

    def _solve(self, problem: FitProblem) -> Solution:
        """Choose the parts and run the solver. A method of several tables replaces `_fit`."""
        raise NotImplementedError

    def _fit(self, X: Data, y: Any, sample_weight: Any, offset: Any, covariates: Any) -> FittedRows:
        started = time.monotonic()
        prepared = self._prepare(X, sample_weight, offset, covariates)
        target = self._target(y, len(prepared.weights))
        with (
            open_sweep(self.n_jobs) as sweep,
            progress_bar("Fitting", bool(self.verbose)) as report,
        ):
            solution, used = self._solution(prepared, target, sweep, report, started)
        solution = self._in_final_axes(prepared, solution, used)
        self._keep(prepared, solution)
        self._read_themes(prepared.table, used, solution.row_parameters)
        self._warn_of_shortfalls(solution.trace)
        return partial(prepared.fitted_rows, solution, used)

    def _in_final_axes(self, prepared: Prepared, solution: Solution, used: Array) -> Solution:
        return solution

    def _solution(
        self, prepared: Prepared, target: Array | None, sweep: Sweep, report: Report, started: float
    ) -> tuple[Solution, Array]:
        """With the rows whose parameters it holds."""
        used = prepared.used
        problem = self._problem(prepared, used, sweep, report, started)
        return self._solve(replace(problem, target=None if target is None else target[used])), used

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
            A weight of 2 is the same as having the row twice.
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
        """What to fit in place of long documents, whose themes would be lists of rare words."""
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

    @explaining_device_memory()
    def _prepare(self, X: Data, sample_weight: Any, offset: Any, covariates: Any) -> Prepared:
        check_parameters(self.get_params(deep=False), self._own_rules)
        warm = getattr(self, "warm_start", False) and self.__sklearn_is_fitted__()
        source = self._read_input(X) if warm else self._learn_input(X)
        self.__dict__.pop("_stream", None)  # even a warm start ends a stream
        n_rows = source.cells.shape[0]
        if sample_weight is None and source.cells.location == "parts":
            weights = np.broadcast_to(1.0, n_rows)  # which takes no memory
        else:
            weights = check_weights(sample_weight, n_rows)
        columns, estimated = Columns.learn(
            self._family_choice(),
            source,
            weights,
            self._design.columns if warm else None,
            by_shape=self._learns_prior,
        )
        rank = self._rank((len(weights), len(columns.inputs)))
        try:
            table = columns.table(source, notice_fractions=not self._has_damped_words)
        except CellError as error:
            raise CellError(error.rule + self._other_data, *error.args[1:]) from None
        self._check_size(table, rank)
        table = table.with_families(self._with_noise(table, weights, rank))
        columns = columns.with_families(table.families)
        _notice_tiny_values(table)
        design = Design.learn(
            columns, table, weights, self._size_factor_choice(table), offset, covariates
        )
        link, cell_offset = design.link(n_rows, offset, covariates)
        if not design.free_columns.any():
            raise NoInformation(
                "X holds no information: every cell is missing, or every count is 0."
            )
        table = replace(table, cell_offset=cell_offset)
        warm = warm and design.continues(self._design)
        return Prepared(design, estimated, table, link, weights, rank, warm)

    def _with_noise(self, table: Table, weights: Array, rank: int) -> list[Family]:
        """The blocks' families, with an estimate for each Gaussian variance that was not given."""
        families = table.families
        for place in self._noisy_blocks(table) if self._fits_noise else []:
            cells = table.blocks[place].cells
            families[place] = Gaussian(noise_variance(cells, weights, rank, len(families) == 1))
        return families

    def _noisy_blocks(self, table: Table) -> list[int]:
        """The Gaussian blocks whose variances the user has not given."""
        choice = self._family_choice()
        given = choice.values() if isinstance(choice, Mapping) else [choice]
        return [
            place
            for place, family in enumerate(table.families)
            if type(family) is Gaussian
            and not any(isinstance(one, Family) and one == family for one in given)
        ]

    def _limits(self, shape: tuple[int, int], started: float) -> Limits:
        return run_limits(self, shape, started, self._least_auto_tol)

    def _null_model(self) -> Callable[..., NullModel]:
        return NullModel

    def _outline(self, prepared: Prepared, started: float) -> ProblemOutline:
        return ProblemOutline(
            null_model=self._null_model(),
            design=prepared.design,
            estimated=prepared.estimated,
            limits=self._limits(prepared.table.shape, started),
            rank=prepared.rank,
            random=check_random_state(self.random_state),
            earlier=(self.components_.T, self._coefficients()) if prepared.warm else None,
        )

    def _problem(
        self, prepared: Prepared, used: Array, sweep: Sweep, report: Report, started: float
    ) -> FitProblem:
        rows, weights = prepared.rows.take(used), prepared.weights[used]
        return self._outline(prepared, started).problem(sweep, rows, weights, report)

    def _keep(self, prepared: Prepared, solution: Solution) -> None:
        self._set_design(design := prepared.design.with_families(solution.families))
        self._one_sided, self._word_relevance = getattr(self, "rotation", None) == "varimax", None
        self.components_ = np.ascontiguousarray(solution.loadings.T)
        self.intercept_ = solution.coefficients[:, 0].copy()
        self.covariate_coefficients_ = np.ascontiguousarray(
            solution.coefficients[:, 1 : design.covariates.n_fitted_terms].T
        )
        self.explained_deviance_ratio_ = solution.explained_deviance
        self._record(solution.trace)

    def _read_themes(self, table: Table, used: Array, parameters: Array) -> None:
        """A document belongs to the themes along which its scores point."""
        blocks = table.blocks
        if self._one_sided and self._vocabulary is not None and len(blocks) == 1:
            directions = normalize(parameters[:, : len(self.components_)])
            counts = sparse.csr_array(blocks[0].cells.matrix)[used]
            relevance = word_relevance(counts, np.maximum(directions, 0) ** 3)
            self._word_relevance = np.where(self.components_ > 0, relevance, -2.0)

    def _check_size(self, table: Table, rank: int) -> None:
        """Refuse what is beyond the method's limit, before any work."""

    def _size_factor_choice(self, table: Table) -> str | None:
        return self.size_factor


def _notice_tiny_values(table: Table) -> None:
    def is_tiny(block: Block) -> bool:
        cells, limit = block.cells, 1e-5 * np.min(block.family._link_unit())
        return not cells.first_where(lambda x, _: np.abs(x) > limit) and cells.largest() > 0

    if any(block.family._quadratic and is_tiny(block) for block in table.blocks):
        notify(
            "The gaussian columns are under 1e-5 of the noise's standard deviation, too "
            "small to fit accurately. Rescale them, or use Gaussian('per_column')."
        )
