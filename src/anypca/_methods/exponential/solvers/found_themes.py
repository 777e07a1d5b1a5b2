"""The themes that a fit found, with their revisions: all that gives a placed passage its shares."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import expit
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
from anypca._numerics.topic_counts import Counts
from anypca._sweep.sweep import Sweep
from anypca._types import Array

_FOREIGN_PRIOR = np.log(1 / 19)  # the odds that a passage is about none of the themes


@dataclass(frozen=True)
class FoundThemes:
    mixture: ThemeMixture
    words: Array  # words x themes, before any revision
    reference: Reference | None  # a saved model may lack it
    revisions: tuple[Revision, ...] = ()

    @classmethod
    def learn(cls, mixture: ThemeMixture, passages: Passages, scores: Array, sweep: Sweep) -> Self:
        counts = Counts(sweep, passages.counts, np.ones(len(scores)))
        words, shares = learn_words(counts, mixture.memberships(scores))
        return cls(mixture, words, Reference.learn(passages, scores, shares, sweep))

    def take(self, themes: Array) -> Self:
        return replace(self, mixture=self.mixture.take(themes), words=self.words[:, themes])

    def place(self, passages: Passages, scores: Array, sweep: Sweep) -> PlacedPassages:
        counts = Counts(sweep, passages.counts, np.ones(len(scores)))
        memberships = self.mixture.memberships(scores)
        if self.reference and passages.vectors is None:
            memberships = tempered(counts, self.words, memberships)
        shares = share_words(counts, self.words, memberships).shares
        shares *= (passages.lengths > 0)[:, None]
        reference = self.reference or Reference.learn(passages, scores, shares, sweep)
        surprise, distance, odds = reference.judge(passages, scores, self.words, shares, sweep)
        if self.reference:
            # Evenly, which keeps a passage's themes in their order.
            doubt = expit(odds + _FOREIGN_PRIOR)[:, None] * shares.any(axis=1, keepdims=True)
            shares = (1 - doubt) * shares + doubt / shares.shape[1]
            shares = normalize(shares * (shares > LEAST_SHARE / shares.shape[1]), "l1")
        shares, kept = revised(shares, scores, self.revisions)
        return PlacedPassages(
            **{name: getattr(passages, name) for name in Passages.__match_args__},
            scores=scores,
            shares=shares,
            kept=kept,
            surprise=surprise,
            floor=reference.floor,
            distance=distance,
            foreign_odds=odds,
        )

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
