"""What the two dense fits with free scores share: loadings on a standard scale, and imputing."""

import logging
import sys
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from anypca._base.gaps import filled, gaps_to_fill
from anypca._base.link_model import LinkModel
from anypca._base.parameters import AUTO_OR_AMOUNT, Rule, among, is_count
from anypca._data.design import Rows
from anypca._data.ranges import Ranges
from anypca._data.source import any_source
from anypca._data.text.documents import as_documents, is_text
from anypca._factors.filling.filler import Filler
from anypca._factors.learnt.weak import with_weak_components
from anypca._factors.null_model import Solution
from anypca._factors.plan.columns import noisy_blocks
from anypca._factors.plan.settings import Settings
from anypca._factors.predictive import NormalRows
from anypca._factors.prepared import Prepared
from anypca._factors.principal import principal_fit
from anypca._factors.solve import planned, solve
from anypca._factors.standardised_loadings import (
    FactorScales,
    by_shares_of_columns,
    rotated,
    with_majority_signs,
)
from anypca._notice import notify, some
from anypca._numerics.loop import Report
from anypca._sweep.sweep import Sweep, open_sweep
from anypca._types import Array, Data
from anypca.families import Gaussian

_OF_LOADINGS = "oblimin", "varimax_loadings"


class FactorModel(LinkModel):
    """Under a ridge a row's scores are its mode, and under a learnt prior its posterior mean."""

    _own_rules: ClassVar[dict[str, Rule]] = {
        "alpha": (
            "'auto', 'learnt' or a number of 0 or more",
            lambda x: among("learnt")[1](x) or AUTO_OR_AMOUNT[1](x),
        ),
        "rotation": among(None, "varimax", *_OF_LOADINGS),
    }

    alpha: float | str
    rotation: str | None
    # A stream has no scales, and a saved model may lack either.
    _ranges: Ranges | None
    _scales: FactorScales | None

    @property
    def n_components_(self) -> int:
        return self._fitted.n_strong

    def _settings(self) -> Settings:
        names = Settings.__dataclass_fields__.keys() & (given := self.get_params(deep=False)).keys()
        return Settings(**{name: given[name] for name in names} | {"family": self._family_choice()})

    def _solution(
        self, prepared: Prepared, target: Array | None, sweep: Sweep, report: Report, started: float
    ) -> Solution:
        settings, random = self._settings(), check_random_state(self.random_state)
        if prepared.choice.is_pca:
            solution, self._scales = principal_fit(
                prepared, self._rank(prepared.table.shape), random
            )
            return solution
        fitted, plan = planned(prepared.damped, settings, random, started)
        solution = self._in_final_axes(fitted, solve(fitted, plan, sweep, random, report), sweep)
        return solution if fitted is prepared.damped else solution.of_a_sample()

    def _in_final_axes(self, prepared: Prepared, solution: Solution, sweep: Sweep) -> Solution:
        if solution.score_moments is None:
            solution = solution.with_moments(prepared.weights[solution.used])
        design = prepared.design.with_families(solution.families)
        is_learnt = self._settings().learns_prior

        def scales(solution: Solution) -> FactorScales:
            return FactorScales.of(solution, design, prepared.table, prepared.weights)

        varying = (
            block for block in prepared.table.blocks if design.free_columns[block.columns].any()
        )
        if is_learnt and len(list(varying)) > 1:
            solution = by_shares_of_columns(solution, scales(solution), design)
        if self.rotation in _OF_LOADINGS:
            solution = rotated(
                solution, scales(solution), design, oblique=self.rotation == "oblimin"
            )
        elif (
            is_learnt and prepared.choice.reason and not (self.rotation or design.size_factor.kind)
        ):
            solution = with_majority_signs(solution, scales(solution), design)
        if is_learnt:
            random = check_random_state(self.random_state)
            solution = with_weak_components(solution, prepared, sweep, random)
        self._scales = scales(solution)
        return solution

    def _keep(self, prepared: Prepared, solution: Solution) -> None:
        table, weights = prepared.table, prepared.weights
        self._ranges = Ranges.of(
            table if weights.all() else table.take_rows(np.flatnonzero(weights))
        )
        super()._keep(prepared, solution)

    def _keep_first(self, rank: int) -> None:
        """Drops the later components, which must be weak or zero."""
        self._scales = self._scales and self._scales.first(rank, self.components_.T, self._design)
        self.n_components = rank
        self.explained_deviance_ratio_ = self.explained_deviance_ratio_[:rank]
        self._fitted = self._fitted.first(rank)

    def _warn_of_zero_components(self, condition: str = "") -> None:
        super()._warn_of_zero_components("" if self._settings().learns_prior else condition)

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
            raise AttributeError("A ridge fit takes its scores to be exact. Use alpha='learnt'.")
        return determinacy

    def posterior_covariance(self, X: Data, *, offset: Any = None, covariates: Any = None) -> Array:
        """The uncertainty of `transform`'s scores, with the components' axes taken as known.

        Returns
        -------
        ndarray of shape (rows, components, components)
        """
        rows, axes = self._rows(X, offset, covariates), self._fitted.scoring.axes
        with open_sweep(self.n_jobs, is_brief=bool(self._fitted.scoring.projection)) as sweep:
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
        is_standard = self.rotation in _OF_LOADINGS or self._fitted.scoring.projection
        if not is_standard or self._scales is None:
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

        It hides some cells of X, and blends the components' predictions with those of regressions,
        of the nearest rows and of the columns' means, as does best there. ``verbose`` prints the
        error, and the logger "anypca" gets it. A filled value is one that its column could hold: a
        label, a whole number where all the training values were whole, and within their range.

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
        tables, check = self._imputed(X, n_draws, random_state, offset, covariates)
        logging.getLogger("anypca").info(check)
        if self.verbose:
            print(check, file=sys.stderr)
        return tables if n_draws else tables[0]

    def _imputed(
        self, X: Data, n_draws: int | None, seed: Any, offset: Any, covariates: Any
    ) -> tuple[list[Any], str]:
        """Returns the filled tables, and in words how the predictions did on hidden cells."""
        if n_draws is not None and not is_count(n_draws):
            raise ValueError(
                f"n_draws must be None or a whole number of 1 or more; got {n_draws!r}."
            )
        if is_text(as_documents(X, fitted_on_text=False)):
            raise ValueError("Documents have no gaps to fill: a word that is absent counts as 0.")
        given = any_source(X, refuser="impute")
        source = self._read_input(given)
        rows, gaps = self._design.prepare(source, offset, covariates), gaps_to_fill(given, source)
        if not len(gaps[0]):
            return [filled(X, *gaps, np.zeros(0)) for _ in range(n_draws or 1)], "X has no gaps."
        self._check_gaps(rows, gaps[1], draws=n_draws is not None)
        random = np.random.default_rng(check_random_state(seed).randint(2**31))
        link = self._design.link(source.shape[0], offset, covariates)[0]
        ranges = self._ranges or Ranges.of(rows.table)
        n_fitted = getattr(self, "n_samples_seen_", 0)
        with open_sweep(self.n_jobs) as sweep:
            fitted, settings = self._scorer.strong(), self._settings()
            filler = Filler(fitted, settings, n_fitted, ranges, rows.table, link, sweep)
            fills = filler.fills(gaps, n_draws, random)
        return [filled(X, *gaps, values) for values in fills], filler.blend.described()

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

    def _fitted_state(self) -> dict[str, Any]:
        parts = {"ranges": self._ranges, "factor_scales": self._scales}
        return super()._fitted_state() | {key: part and part.state() for key, part in parts.items()}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        rank, n_columns = self.components_.shape
        ranges, scales = state["ranges"], state["factor_scales"]
        if ranges and any(np.shape(part) != (n_columns,) for part in ranges.values()):
            raise ValueError("The ranges do not match the columns.")
        shapes = scales and (scales["covariance"].shape, scales["noise"].shape)
        if scales and shapes != ((rank, rank), (n_columns,)):
            raise ValueError("The factors' scales do not match the components.")
        self._ranges, self._scales = ranges and Ranges(**ranges), scales and FactorScales(**scales)
