"""What the two methods that prune their components share."""

from dataclasses import replace

from sklearn.utils import check_random_state

from anypca._base.link_model import LinkModel
from anypca._base.method import FindsRank
from anypca._factors.null_model import Solution
from anypca._factors.plan.settings import Settings
from anypca._factors.prepared import Prepared
from anypca._factors.solve import planned, solve
from anypca._numerics.loop import Report
from anypca._sweep.sweep import Sweep
from anypca._types import Array


class RelevanceModel(FindsRank, LinkModel):
    """Any variation beyond the family's own counts as components, so the family must be right."""

    _spare_rows = 1

    max_iter: int
    max_time: float | None

    def _settings(self) -> Settings:
        return replace(super()._settings(), may_disperse=True)

    def _solution(
        self, prepared: Prepared, target: Array | None, sweep: Sweep, report: Report, started: float
    ) -> Solution:
        """Dispersions and thresholds come from the learnt prior, whose scores fit no noise."""
        if prepared.estimated_blocks:
            rank, random = self._rank(prepared.table.shape), check_random_state(self.random_state)
            settings = Settings(
                n_components=rank, n_init=1, max_iter=self.max_iter, max_time=self.max_time
            )
            cold = replace(prepared, noisy_blocks=[], earlier=None)
            families = solve(*planned(cold, settings, random, started), sweep, random).families
            prepared = replace(prepared.with_families(families), estimated_blocks=[])
        return super()._solution(prepared, target, sweep, report, started)
