"""Fitting the space in which a corpus's passages are grouped, at the rank that its themes need."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from anypca._data.cells import as_cells
from anypca._data.source import Source
from anypca._factors.plan.plan import make_plan
from anypca._factors.plan.settings import Settings
from anypca._factors.prepared import prepare
from anypca._factors.prior_trial import with_best_prior
from anypca._factors.solve import solve
from anypca._methods.exponential.solvers.placed_passages import Passages
from anypca._methods.exponential.solvers.theme_mixture import count_themes
from anypca._methods.exponential.solvers.theme_space import Meaning, ThemeSpace
from anypca._notice import notify
from anypca._numerics.correspondence import Correspondence
from anypca._numerics.loop import Trace
from anypca._progress import progress_bar
from anypca._sweep.sweep import Sweep
from anypca._types import Array

_SPARE_COMPONENTS = 15  # with only as many components as themes, small themes merge
_MOST_COMPONENTS, _COMPONENTS_TO_COUNT_BY = 100, 50
_FEWEST_OF_A_THEME = 10  # passages, on average
_MOST_FITTED = 30_000  # passages; the others are placed on their fit, and count for the words


class FittedSpace(NamedTuple):
    space: ThemeSpace
    scores: Array  # the passages'
    trace: Trace


class SpaceFit:
    """The prior is chosen once, whatever the ranks that are then fitted."""

    def __init__(
        self,
        passages: Passages,
        sweep: Sweep,
        random: np.random.RandomState,
        *,
        may_damp: bool,
        verbose: bool,
    ) -> None:
        self._passages, self._sweep, self._random, self._verbose = passages, sweep, random, verbose
        self._sample, self._settings = (
            passages.counts,
            Settings(family="poisson", may_damp=may_damp),
        )
        if (n_passages := len(passages.documents)) > _MOST_FITTED:
            self._sample = self._sample[np.sort(random.permutation(n_passages)[:_MOST_FITTED])]
        source, ones = Source(as_cells(self._sample), None), np.ones(self._sample.shape[0])
        prepared = prepare(source, ones, self._settings)
        self._prepared = with_best_prior(prepared, self._settings, sweep, are_words=True)
        self._meaning = None if passages.vectors is None else Meaning.learn(passages.vectors)

    def count_themes(self) -> int:
        return count_themes(self._at_rank(_COMPONENTS_TO_COUNT_BY, 0).scores, self._random)

    def for_themes(self, n_themes: int) -> FittedSpace:
        rank = min(n_themes + _SPARE_COMPONENTS, _MOST_COMPONENTS)
        fitted = self._at_rank(rank, min(n_themes - 1, rank))
        n_passages, found = len(fitted.scores), fitted.space.main.n_live
        # A ridge keeps components however little supports them, and a meaning brings its own.
        if self._prepared.ridge or self._meaning:
            is_doubtful = n_themes > max(1, n_passages // _FEWEST_OF_A_THEME)
            reason = f"There are only {n_passages:,} passage(s)"
        else:
            is_doubtful = n_themes > max(2 * found, found + 1)
            reason = f"The documents show clear evidence of about {found + 1} theme(s)"
        if is_doubtful:
            notify(
                f"{reason}, so some of the {n_themes} themes may be chance. "
                "More or longer documents would help."
            )
        return fitted

    def _at_rank(self, rank: int, least_axes: int) -> FittedSpace:
        sample, prepared, rank = self._sample, self._prepared, min(rank, *self._sample.shape)
        # A ridge keeps its rank, so the analysis can fill the time in which a thread is idle.
        seeds = [self._random.randint(2**31)] if prepared.ridge else []
        pending = self._sweep.each(partial(Correspondence.learn, sample, rank), seeds)
        with progress_bar("Fitting", self._verbose) as report:
            plan = make_plan(prepared.damped, replace(self._settings, n_components=rank))
            solution = solve(prepared.damped, plan, self._sweep, self._random, report)
        main = prepared.fitted_link(solution)
        n_axes = max(main.n_live, least_axes)
        analysis = next(pending, None) or Correspondence.learn(sample, n_axes, self._random)
        space = ThemeSpace(main.first(max(main.n_live, 1)), analysis, self._meaning)
        start = prepared.fitted_rows(solution)[1] if sample is self._passages.counts else None
        if start is not None:
            start = np.delete(start, slice(max(main.n_live, 1), rank), axis=1)
        return FittedSpace(space, space.scores(self._passages, self._sweep, start), solution.trace)
