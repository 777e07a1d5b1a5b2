"""The themes that a fit found, with their revisions: all that gives a placed passage its shares."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from sklearn.preprocessing import normalize

from anypca._methods.exponential.solvers.placed_passages import Passages, PlacedPassages
from anypca._methods.exponential.solvers.theme_misfit import Reference
from anypca._methods.exponential.solvers.theme_mixture import ThemeMixture
from anypca._methods.exponential.solvers.theme_revision import Revision, revised
from anypca._methods.exponential.solvers.theme_shares import (
    LEAST_SHARE,
    learn_words,
    share_words,
    tempered,
)
from anypca._methods.exponential.solvers.theme_space import ThemeSpace
from anypca._numerics.topic_counts import Counts
from anypca._sweep.sweep import Sweep
from anypca._types import Array


@dataclass(frozen=True)
class FoundThemes:
    mixture: ThemeMixture
    words: Array  # words x themes, before any revision
    reference: Reference | None  # a saved model may lack it
    revisions: tuple[Revision, ...] = ()

    @classmethod
    def learn(
        cls,
        space: ThemeSpace,
        mixture: ThemeMixture,
        passages: Passages,
        scores: Array,
        sweep: Sweep,
    ) -> Self:
        counts = Counts(sweep, passages.counts, np.ones(len(scores)))
        words, shares = learn_words(counts, mixture.memberships(scores))
        return cls(
            mixture,
            words,
            Reference.learn(passages, scores, space.by_meaning(scores), shares, sweep),
        )

    def take(self, themes: Array) -> Self:
        return replace(self, mixture=self.mixture.take(themes), words=self.words[:, themes])

    def place(self, passages: Passages, scores: Array, sweep: Sweep) -> PlacedPassages:
        counts = Counts(sweep, passages.counts, np.ones(len(scores)))
        memberships = self.mixture.memberships(scores)
        if self.reference and passages.vectors is None:
            memberships = tempered(counts, self.words, memberships)
        shares = share_words(counts, self.words, memberships)
        shares *= (passages.lengths > 0)[:, None]
        reference = self.reference or Reference.guess(self.words, self.mixture.slopes)
        judgement = reference.judge(passages, scores, self.words, shares, sweep)
        if self.reference:  # evenly, which keeps a passage's themes in their order
            shares += judgement.doubt[:, None] * (1 / shares.shape[1] - shares)
            shares = normalize(shares * (shares > LEAST_SHARE / shares.shape[1]), "l1")
        given = {one.name: getattr(passages, one.name) for one in fields(Passages)}
        shares, kept = revised(shares, scores, self.revisions)
        return PlacedPassages(**given, scores=scores, shares=shares, kept=kept, judgement=judgement)

    @property
    def n_themes(self) -> int:
        return len((self.revisions[-1] if self.revisions else self.mixture).intercepts)

    def state(self) -> dict[str, Any]:
        return {
            "mixture": self.mixture.state(),
            "found_words": self.words,
            "reference": self.reference and self.reference.state(),
            "revisions": [revision.state() for revision in self.revisions],
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        reference = state["reference"] and Reference(**state["reference"])
        revisions = tuple(Revision(**saved) for saved in state["revisions"])
        return cls(ThemeMixture(**state["mixture"]), state["found_words"], reference, revisions)
