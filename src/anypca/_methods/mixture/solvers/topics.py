"""Variational EM for counts whose means are a non-negative mix of topics."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from sklearn.preprocessing import normalize

from anypca._numerics.loop import Limits, Report, Trace, best_of
from anypca._numerics.partition import partition
from anypca._numerics.svd import leading_singular
from anypca._numerics.topic_counts import Counts, Shared, Topics
from anypca._types import Array

_GROWTH = 1.3
_LONGEST_STRIDE = 20.0
# With a sparse prior a row locks on to its first topics, so they settle under a flat one first.
_FLAT_STEPS = 15


class TopicEm:
    """Minimises minus the ELBO - smoothing x sum log(topics).

    Each update is stretched, on a logarithmic scale, by a stride that grows while that gains.
    """

    def __init__(self, counts: Counts, topics: Topics, posteriors: Array, smoothing: float) -> None:
        self._counts, self._smoothing, self._stride = counts, smoothing, 1.0
        self._constant = float(counts.weights @ counts.constants(topics))
        self.topics, self.posteriors = topics, posteriors
        self.value, self.shared = self._measure(topics, posteriors)

    def _measure(self, topics: Topics, posteriors: Array) -> tuple[float, Shared]:
        shared = self._counts.share(topics, posteriors)
        prior = self._smoothing * np.log(topics.words).sum()
        return -float(self._counts.weights @ shared.bounds + self._constant + prior), shared

    def _updated(self, stride: float) -> tuple[Topics, Array]:
        topics, weights = self.topics, self._counts.weights
        words, posteriors = self.shared.by_word + self._smoothing, topics.shape + self.shared.by_row
        if stride > 1:
            words *= np.clip(words / words.sum(axis=0) / topics.words, 0.5, 2) ** (stride - 1)
            posteriors *= np.clip(posteriors / self.posteriors, 0.5, 2) ** (stride - 1)
            posteriors *= (
                (self.shared.by_row + topics.shape).sum(axis=1) / posteriors.sum(axis=1)
            )[:, None]
        rates = topics.rates
        if rates is not None:
            used = np.average(posteriors, axis=0, weights=weights) - topics.shape
            rates = topics.shape / np.maximum(used, 1e-12)
        return replace(topics, words=words / words.sum(axis=0), rates=rates), posteriors

    def step(self) -> float:
        for stride in dict.fromkeys([self._stride, 1.0]):
            topics, posteriors = self._updated(stride)
            value, shared = self._measure(topics, posteriors)
            if (gain := self.value - value) > 1e-15 * abs(value):
                self._stride = min(stride * _GROWTH, _LONGEST_STRIDE)
                self.topics = topics
                self.posteriors = posteriors
                self.value = value
                self.shared = shared
                return gain
        return 0.0


def _first_topics(
    counts: Counts, rank: int, smoothing: float, random: np.random.RandomState
) -> Iterator[Array]:
    """The words of clusters of the rows, and after that those of random mixes of them."""
    weights, common = counts.weights, counts.frequencies(smoothing)
    roots, rarity = np.sqrt(weights)[:, None], (common + common.mean())[:, None] ** -0.5
    rows = normalize(counts.matrix.sqrt().multiply(rarity.T**0.5).tocsr())
    axes = leading_singular(
        lambda thin: roots * (rows @ thin),
        lambda thin: rows.T @ (roots * thin),
        rows.shape,
        rank,
        random,
    )[2]
    groups = partition(normalize(rows @ axes[:, : rank + 1]), weights, rank)[0]
    members = np.eye(rank)[groups]
    while True:
        sums = counts.matrix.T @ (weights[:, None] * members)
        words = sums / np.maximum(sums.sum(axis=0), 1e-300) + common[:, None] / 2
        yield words / words.sum(axis=0)
        members = random.dirichlet(np.full(rank, 0.1), len(weights))


def fit_topics(
    counts: Counts,
    form: Topics,
    smoothing: float,
    n_starts: int,
    limits: Limits,
    random: np.random.RandomState,
    report: Report,
) -> tuple[TopicEm, Trace]:
    """``form`` gives the rank, the scores' shape and whether they have rates."""
    rank, shape, gamma = form.words.shape[1], form.shape, form.rates is not None
    size = np.average(counts.totals, weights=counts.weights) / rank

    def stepper(words: Array) -> TopicEm:
        flat = Topics(words, max(shape, 1.0), None)
        em = TopicEm(counts, flat, counts.posteriors(flat, 3), smoothing)
        for _ in range(_FLAT_STEPS):
            em.step()
        topics = replace(
            em.topics, shape=shape, rates=np.full(rank, shape / size) if gamma else None
        )
        return TopicEm(counts, topics, shape + em.shared.by_row, smoothing)

    starts = islice(_first_topics(counts, rank, smoothing, random), n_starts)
    n_tokens = float(counts.weights @ counts.totals)
    return best_of(map(stepper, starts), limits, lambda _: n_tokens, report)
