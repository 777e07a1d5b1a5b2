"""What a factor analyst reads from a dense fit: standardised loadings, and their rotation."""

from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from anypca._base.link_fit import Prepared
from anypca._base.parameters import Rule, among
from anypca._factors.null_model import Solution
from anypca._factors.standardised_loadings import FactorScales, rotated
from anypca._methods.exponential.base import RidgeOrLearnt
from anypca._types import Array, Data

_OF_LOADINGS = "oblimin", "varimax_loadings"


class FactorAnalysis(RidgeOrLearnt):
    _own_rules: ClassVar[dict[str, Rule]] = RidgeOrLearnt._own_rules | {
        "rotation": among(None, "varimax", *_OF_LOADINGS)
    }

    _scales: FactorScales | None = None  # None for a stream, and in a file of version 1 or 2

    def _in_final_axes(self, prepared: Prepared, solution: Solution, used: Array) -> Solution:
        design = prepared.design.with_families(solution.families)
        data = design, prepared.table, prepared.weights
        if solution.score_moments is None:
            solution = solution.with_moments(prepared.weights[used])
        self._scales = FactorScales.of(solution, *data)
        if self.rotation in _OF_LOADINGS:
            solution = rotated(solution, self._scales, design, oblique=self.rotation == "oblimin")
            self._scales = FactorScales.of(solution, *data)
        return solution

    def _keep_first(self, rank: int) -> None:
        super()._keep_first(rank)
        self._scales = self._scales and self._scales.first(rank)

    def _known_scales(self) -> FactorScales:
        check_is_fitted(self)
        if self._scales is None:
            raise AttributeError("Only a model that `fit` made in this release has this attribute.")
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

    def _fitted_state(self) -> dict[str, Any]:
        return super()._fitted_state() | {"factor_scales": self._scales and self._scales.state()}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._scales = (own := state["factor_scales"]) and FactorScales(**own)
        rank, n_columns = self.components_.shape
        if own and (own["covariance"].shape, own["noise"].shape) != ((rank, rank), (n_columns,)):
            raise ValueError("The factors' scales do not match the components.")
