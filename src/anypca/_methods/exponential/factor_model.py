"""What the two dense fits with free scores share: loadings on a standard scale, and imputing."""

from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from anypca._base.gaps import filled, find_gaps
from anypca._base.link_model import LinkModel
from anypca._base.method import ZeroComponentsWarning
from anypca._base.parameters import AUTO_OR_AMOUNT, Rule, among, is_count
from anypca._data.design import Rows
from anypca._data.ranges import Ranges
from anypca._data.source import any_source
from anypca._data.text.documents import as_documents, is_text
from anypca._factors.null_model import Solution
from anypca._factors.plan.columns import noisy_blocks
from anypca._factors.plan.plan import make_plan
from anypca._factors.plan.settings import Settings
from anypca._factors.predictive import NormalRows
from anypca._factors.prepared import Prepared
from anypca._factors.solve import solve
from anypca._factors.standardised_loadings import FactorScales, rotated
from anypca._notice import notify, some
from anypca._numerics.loop import Report
from anypca._sweep.sweep import Sweep, open_sweep
from anypca._types import Array, Data
from anypca.families import Gaussian

_OF_LOADINGS = "oblimin", "varimax_loadings"
_CELLS_AT_ONCE = 1 << 22


class FactorModel(LinkModel):
    """Under a ridge a row's scores are its mode, and under a learnt prior its posterior mean."""

    _own_rules: ClassVar[dict[str, Rule]] = {
        "alpha": AUTO_OR_AMOUNT,
        "rotation": among(None, "varimax", *_OF_LOADINGS),
    }

    alpha: float | str
    rotation: str | None
    # A stream has no scales, and a saved model may lack either.
    _ranges: Ranges | None
    _scales: FactorScales | None

    @property
    def n_components_(self) -> int:
        return self._fitted.n_live

    def _settings(self) -> Settings:
        names = Settings.__dataclass_fields__.keys() & (given := self.get_params(deep=False)).keys()
        return Settings(**{name: given[name] for name in names} | {"family": self._family_choice()})

    def _solution(
        self, prepared: Prepared, target: Array | None, sweep: Sweep, report: Report, started: float
    ) -> Solution:
        plan = make_plan(prepared, self._settings(), started)
        solution = solve(prepared, plan, sweep, check_random_state(self.random_state), report)
        return self._in_final_axes(prepared, solution)

    def _in_final_axes(self, prepared: Prepared, solution: Solution) -> Solution:
        if solution.score_moments is None:
            solution = solution.with_moments(prepared.weights[solution.used])
        if self.rotation not in _OF_LOADINGS:
            return solution
        design = prepared.design.with_families(solution.families)
        scales = FactorScales.of(solution, design, prepared.table, prepared.weights)
        return rotated(solution, scales, design, oblique=self.rotation == "oblimin")

    def _keep(self, prepared: Prepared, solution: Solution) -> None:
        table, weights = prepared.table, prepared.weights
        design = prepared.design.with_families(solution.families)
        self._scales = FactorScales.of(solution, design, table, weights)
        self._ranges = Ranges.of(
            table if weights.all() else table.take_rows(np.flatnonzero(weights))
        )
        super()._keep(prepared, solution)

    def _keep_first(self, rank: int) -> None:
        """Drops the later components, which must be zero."""
        self.n_components, self._scales = rank, self._scales and self._scales.first(rank)
        self.explained_deviance_ratio_ = self.explained_deviance_ratio_[:rank]
        self._fitted = self._fitted.first(rank)

    def _warn_of_zero_components(self, condition: str = "") -> None:
        if not self._fitted.scoring.is_uncertain:
            super()._warn_of_zero_components(condition)
        elif surplus := len(self.components_) - self.n_components_:
            notify(
                f"{surplus} of the {len(self.components_)} components are zero: the data support "
                f"{self.n_components_ or 'none'}. A numeric alpha, such as alpha=2, fits them all.",
                ZeroComponentsWarning,
            )

    def _known_scales(self) -> FactorScales:
        check_is_fitted(self)
        if self._scales is None:
            raise AttributeError("This model lacks the scales of its factors. Call `fit` for them.")
        return self._scales

    @property
    def standardized_loadings_(self) -> Array:
        return self._known_scales().by_column(self.components_.T, self._design).T

    @property
    def communalities_(self) -> Array:
        return self._known_scales().communalities(self.components_.T, self._design)

    @property
    def factor_correlations_(self) -> Array:
        return self._known_scales().correlations

    @property
    def factor_determinacy_(self) -> Array:
        if (determinacy := self._known_scales().determinacy) is None:
            raise AttributeError("A ridge fit takes its scores to be exact. Use alpha='auto'.")
        return determinacy

    def posterior_covariance(self, X: Data, *, offset: Any = None, covariates: Any = None) -> Array:
        """The uncertainty of `transform`'s scores, with the components' axes taken as known.

        Returns
        -------
        ndarray of shape (rows, components, components)
        """
        rows, axes = self._rows(X, offset, covariates), self._fitted.scoring.axes
        with open_sweep(self.n_jobs) as sweep:
            hessians = NormalRows.of(self._scorer, rows, sweep).hessians
        return axes.T @ np.linalg.inv(hessians)[:, : len(axes), : len(axes)] @ axes

    def standard_errors(self, X: Data, *, offset: Any = None, covariates: Any = None) -> Array:
        """Those of `transform`'s scores: the roots of the diagonals of `posterior_covariance`.

        Returns
        -------
        ndarray of shape (rows, components)
        """
        covariances = self.posterior_covariance(X, offset=offset, covariates=covariates)
        return np.sqrt(np.einsum("ikk->ik", covariances))

    def _relevance(self) -> Array:
        if self.rotation not in _OF_LOADINGS or self._scales is None:
            return super()._relevance()
        return np.abs(self._scales.by_level(self.components_.T, self._design).T)

    def impute(
        self,
        X: Data,
        *,
        n_draws: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        offset: Any = None,
        covariates: Any = None,
    ) -> Any:
        """Fill the gaps of X, and change nothing else.

        A filled value is one that its column could hold: a label, a whole number where all the
        training values were whole, and within their range. `reconstruct` gives the plain means.

        Parameters
        ----------
        n_draws : int, optional
            For multiple imputation: give this many tables, whose gaps are drawn from the posterior
            predictive distribution. Without it, each gap gets its best prediction.
        random_state : int, RandomState or None
            Seeds the draws.

        Returns
        -------
        A table of the type of X, or a list of ``n_draws`` of them.
        """
        if n_draws is not None and not is_count(n_draws):
            raise ValueError(
                f"n_draws must be None or a whole number of 1 or more; got {n_draws!r}."
            )
        if is_text(as_documents(X, fitted_on_text=False)):
            raise ValueError("Documents have no gaps to fill: a word that is absent counts as 0.")
        source = self._read_input(any_source(X, refuser="impute"))
        rows, gaps = self._design.prepare(source, offset, covariates), find_gaps(source)
        self._check_gaps(rows, gaps[1], draws=n_draws is not None)
        random = np.random.default_rng(check_random_state(random_state).randint(2**31))
        with open_sweep(self.n_jobs) as sweep:
            fills = self._fills(sweep, rows, gaps, n_draws, random)
        tables = [filled(X, *gaps, values) for values in fills]
        return tables if n_draws else tables[0]

    def _check_gaps(self, rows: Rows, inputs: Array, *, draws: bool) -> None:
        families, unknown = rows.table.families, noisy_blocks(rows.table, self._family_choice())
        needs_noise = draws and not self._fitted.scoring.is_uncertain
        if needs_noise and any(families[place] == Gaussian() for place in unknown):
            raise ValueError(
                "A ridge fit does not learn the Gaussian noise, which draws need. Fit with "
                "alpha='auto', or give the variance: family=Gaussian(variance)."
            )
        if self._ranges is not None:
            unseen = self._design.columns.inputs[self._ranges.lowest > self._ranges.highest]
            if len(unseen := np.intersect1d(unseen, inputs)):
                notify(
                    f"The fit saw no value of {some([self._names()[place] for place in unseen])}, "
                    "so what is filled in there is only typical of the other columns."
                )

    def _fills(
        self,
        sweep: Sweep,
        rows: Rows,
        gaps: tuple[Array, Array],
        n_draws: int | None,
        random: np.random.Generator,
    ) -> Array:
        """Returns tables x gaps of values. Only rows that have gaps are scored."""
        columns, ranges = self._design.columns, self._ranges or Ranges.of(rows.table)
        fills = np.empty((n_draws or 1, len(gaps[0])), object if columns.labels else float)
        gappy, height = np.unique(gaps[0]), max(1, _CELLS_AT_ONCE // rows.table.shape[1])
        seeds = random.integers(2**63, size=n_draws or 0)  # a table's rows share their loadings
        for first in range(0, len(gappy), height):
            chosen = gappy[first : first + height]
            run = slice(*np.searchsorted(gaps[0], [chosen[0], chosen[-1] + 1]))
            places = np.searchsorted(chosen, gaps[0][run]), gaps[1][run]
            if n_draws is None:
                tables: Any = [self._fitted_means(sweep, rows.take(chosen))]
            else:
                normal = NormalRows.of(self._scorer, rows.take(chosen), sweep)
                tables = (normal.draw(seed, random) for seed in seeds)
            for values, cells in zip(fills, tables, strict=True):
                values[run] = columns.values_at(
                    cells, *places, ranges, self._design.size_factor.shares
                )
        return fills

    def _fitted_state(self) -> dict[str, Any]:
        parts = {"ranges": self._ranges, "factor_scales": self._scales}
        return super()._fitted_state() | {key: part and part.state() for key, part in parts.items()}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        (rank, n_columns) = self.components_.shape
        ranges = state["ranges"]
        scales = state["factor_scales"]
        if ranges and any(np.shape(part) != (n_columns,) for part in ranges.values()):
            raise ValueError("The ranges do not match the columns.")
        if scales and (scales["covariance"].shape, scales["noise"].shape) != (
            (rank, rank),
            (n_columns,),
        ):
            raise ValueError("The factors' scales do not match the components.")
        self._ranges, self._scales = ranges and Ranges(**ranges), scales and FactorScales(**scales)
