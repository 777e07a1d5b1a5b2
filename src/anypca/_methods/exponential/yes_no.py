"""The methods that take yes/no answers only."""

from typing import Any

from anypca._data.errors import CellError
from anypca._methods.exponential.free_scores import FreeScores
from anypca._methods.link_steps import Prepared
from anypca._types import Data


class YesNo(FreeScores):
    _accepts = "yes/no answers, or which words a text has; sparse input, gaps"

    def _prepare(self, X: Data, sample_weight: Any, offset: Any, covariates: Any) -> Prepared:
        try:
            return super()._prepare(X, sample_weight, offset, covariates)
        except CellError as error:
            rule = f"{error.rule} (ExponentialPCA and SparseExponentialPCA take other data)"
            raise CellError(rule, *error.args[1:]) from None
