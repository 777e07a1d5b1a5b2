"""Merging, splitting and dropping themes, as a step from the old shares to the new.

The earlier themes stay in the model, so no theme that the step leaves alone can move.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.preprocessing import normalize

from anypca._methods.exponential.solvers.theme_mixture import ThemeMixture, fit_mixture
from anypca._saved import Saved
from anypca._types import Array

# Of a dropped share, spread evenly. Else a trace of another theme would become a whole text.
_LEFT_OVER = 0.02


class ThemeError(ValueError):
    """A fault with one theme, whose number the command shows from 1."""

    def __init__(self, rule: str, theme: Any) -> None:
        super().__init__(rule, theme)
        self.rule, self.theme = rule, theme

    def __str__(self) -> str:
        return f"Theme {self.theme!r} {self.rule}."


@dataclass(frozen=True)
class Revision(Saved):
    sources: Array  # old themes x new ones: whether the new one comes from the old
    slopes: Array  # dimensions x new themes, by which the parts of a split theme share it
    intercepts: Array
    _saved = "sources", "slopes", "intercepts"

    @classmethod
    def learn(
        cls, sources: Array, shares: Array, scores: Array, random: np.random.RandomState
    ) -> Self:
        """A split groups the passages whose main theme it is. The largest part comes first."""
        slopes, intercepts = (
            np.zeros((scores.shape[1], sources.shape[1])),
            np.zeros(sources.shape[1]),
        )
        for theme in np.flatnonzero(sources.sum(axis=1) > 1):
            parts = np.flatnonzero(sources[theme])
            own = scores[(shares.argmax(axis=1) == theme) & shares.any(axis=1)]
            mixture = fit_mixture(own, len(parts), random)
            if len(mixture.intercepts) < len(parts):
                rule = f"has too few distinct passages for {len(parts)} parts"
                raise ThemeError(rule, int(theme))
            mixture = mixture.take(np.argsort(-mixture.memberships(own).sum(axis=0), kind="stable"))
            slopes[:, parts], intercepts[parts] = mixture.slopes, mixture.intercepts
        return cls(sources, slopes, intercepts)

    def apply(self, shares: Array, scores: Array) -> Array:
        """A row's new shares sum to less by nearly all that was dropped."""
        revised, mixture = shares @ self.sources, ThemeMixture(self.slopes, self.intercepts)
        for parts in self.sources[self.sources.sum(axis=1) > 1]:
            revised[:, parts] *= mixture.take(parts).memberships(scores)
        dropped = shares[:, ~self.sources.any(axis=1)].sum(axis=1, keepdims=True)
        return revised + _LEFT_OVER * dropped / revised.shape[1]

    def carried(self, sizes: Array, words: Array, relevance: Array) -> Iterator[Any]:
        """The place, the words and their relevance of each new theme that is no part of a split.

        A merged theme lists the best words of all its members, the larger one's more often.
        """
        for place, members in enumerate(map(np.flatnonzero, self.sources.T)):
            if self.sources[members[0]].sum() == 1:
                weights, own = sizes[members] + 1e-300, relevance[members]
                peaks = np.maximum(own.max(axis=1), 1e-300)
                scales = (np.sqrt(weights / weights.max()) * (peaks.max() / peaks))[:, None]
                best = np.where(own > 0, scales * own, own).max(axis=0)
                yield place, weights / weights.sum() @ words[members], best


def revised(shares: Array, scores: Array, revisions: Iterable[Revision]) -> tuple[Array, Array]:
    """The shares after all revisions, and the part of each row that was not dropped."""
    for revision in revisions:
        shares = revision.apply(shares, scores)
    return normalize(shares, "l1"), shares.sum(axis=1)


def sources_of(
    n_themes: int,
    named: Any,
    merge: Any,
    split: Any,
    drop: Any,
) -> Array:
    """A merged theme takes the place of its first member, and parts that of their whole."""
    merge, drop = ([] if given is None else given for given in (merge, drop))
    if not (
        isinstance(named, Mapping)
        and isinstance(split, Mapping)
        and np.ndim(drop) == 1
        and isinstance(merge, Iterable)
        and all(np.ndim(group) == 1 for group in merge)
    ):
        raise ValueError(
            "Give the changes as names={0: 'Economy'}, merge=[[1, 4]], split={2: 3} and drop=[7]."
        )
    changed = [*(theme for group in merge for theme in group), *split, *drop]
    for theme in [*changed, *named]:
        if not isinstance(theme, Integral) or theme not in range(n_themes):
            raise ThemeError(f"is not among the model's {n_themes} themes", theme)
        if changed.count(theme) > 1:
            raise ThemeError("is to be merged, split or dropped twice. Take two steps", theme)
    groups = {theme: [[theme]] for theme in range(n_themes) if theme not in changed}
    for group in filter(len, merge):
        if len(group) < 2:
            raise ThemeError("needs another to merge with", group[0])
        groups[min(group)] = [list(group)]
    for theme, n_parts in split.items():
        if not isinstance(n_parts, Integral) or n_parts < 2:
            raise ThemeError(f"needs 2 or more parts to be split into, not {n_parts!r}", theme)
        groups[theme] = [[theme]] * n_parts
    if not groups:
        raise ValueError("Every theme would be dropped.")
    columns = [group for theme in sorted(groups) for group in groups[theme]]
    return np.transpose([np.isin(np.arange(n_themes), group) for group in columns])


def revised_names(sources: Array, earlier: Sequence[str], given: Mapping[int, str]) -> list[str]:
    """The names that people gave, carried to the new themes. One without any has ""."""
    for theme, name in given.items():
        if not isinstance(name, str) or not name.strip():
            raise ThemeError(f"needs text as its name, not {name!r}", theme)
    names = []
    for place, members in enumerate(map(np.flatnonzero, sources.T)):
        own = [given[theme].strip() for theme in members.tolist() if theme in given]
        name = " + ".join(dict.fromkeys(own or filter(None, (earlier[int(j)] for j in members))))
        parts = np.flatnonzero(sources[members[0]]).tolist()
        names.append(f"{name} {parts.index(place) + 1}" if name and len(parts) > 1 else name)
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise ValueError(f"Two themes would be called {repeated[0]!r}. Merge them, or rename one.")
    return names
