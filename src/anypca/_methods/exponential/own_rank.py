"""The methods for which ``n_components`` is an upper bound."""

from anypca._methods.exponential.free_scores import FreeScores
from anypca._methods.parameters import OPTIONAL_RANK

_DEFAULT_BOUND = 10


class OwnRank(FreeScores):
    _own_rules = OPTIONAL_RANK

    @property
    def n_components_(self) -> int:
        return int(self.components_.any(axis=1).sum())

    def _rank(self, shape: tuple[int, int]) -> int:
        if self.n_components is None:
            return max(1, min(_DEFAULT_BOUND, min(shape) - 1))
        return super()._rank(shape)
