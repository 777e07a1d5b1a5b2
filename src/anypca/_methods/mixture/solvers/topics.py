"""Variational EM for counts whose means are a non-negative mix of topics."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy.special import digamma, gammaln, xlogy
from sklearn.preprocessing import normalize

from anypca._compiled.jit import kernel
from anypca._numerics.loop import Limits, Report, Trace, best_of
from anypca._numerics.partition import partition
from anypca._numerics.svd import leading_singular
from anypca._sweep.sweep import Sweep
from anypca._types import Array

_MOST_ROW_STEPS = 2000
_LAST_ROW_STEP = 1e-8  # of the row's total
_GROWTH = 1.3
_LONGEST_STRIDE = 20.0
# With a sparse prior a row locks on to its first topics, so they settle under a flat one first.
_FLAT_STEPS = 15


@kernel
def _share_counts(
    counts: Any, rows: Any, mixes: Any, topics: Any, weights: Any, out: Any, by_word: Any
) -> None:
    """With m = mixes @ topics', add (x / m) @ topics and sum x log m to ``out``'s last column.

    Only if ``by_word`` has rows is the logarithm taken, and (x / m)' @ weighted mixes added to it.
    """
    pointers, words, values = counts
    rank = topics.shape[1]
    for place in range(len(rows)):
        mix, sums, row = mixes[place], out[place], rows[place]
        for cell in range(pointers[row], pointers[row + 1]):
            topic, mean = topics[words[cell]], 1e-300
            for k in range(rank):
                mean += mix[k] * topic[k]
            ratio = values[cell] / mean
            for k in range(rank):
                sums[k] += ratio * topic[k]
            if len(by_word):
                sums[rank] += values[cell] * np.log(mean)
                total, ratio = by_word[words[cell]], ratio * weights[row]
                for k in range(rank):
                    total[k] += ratio * mix[k]


@dataclass(frozen=True)
class Topics:
    words: Array  # columns x rank; each topic sums to 1
    shape: float  # of the scores' prior
    rates: Array | None  # of the gamma prior; None for the Dirichlet

    def log_mixes(self, posteriors: Array) -> Array:
        if self.rates is None:
            return digamma(posteriors) - digamma(posteriors.sum(axis=1, keepdims=True))
        return digamma(posteriors) - np.log1p(self.rates)

    def scores(self, posteriors: Array) -> Array:
        if self.rates is None:
            return posteriors / posteriors.sum(axis=1, keepdims=True)
        return posteriors / (1 + self.rates)

    def prior_terms(self, posteriors: Array, log_mixes: Array) -> Array:
        """The rest of each row's ELBO, less the data's constants."""
        terms = (self.shape - posteriors) * log_mixes + gammaln(posteriors) - gammaln(self.shape)
        if self.rates is None:
            whole = self.shape * posteriors.shape[1]
            return terms.sum(axis=1) + gammaln(whole) - gammaln(posteriors.sum(axis=1))
        return (terms + self.shape * np.log(self.rates) - posteriors * np.log1p(self.rates)).sum(
            axis=1
        )


class Shared(NamedTuple):
    by_row: Array  # the counts that go to each topic
    by_word: Array
    bounds: Array


class Counts:
    """Takes a CSR matrix. Every pass costs its non-zeros times the rank."""

    def __init__(self, sweep: Sweep, matrix: Any, weights: Array) -> None:
        self._sweep, self.matrix, self.weights = sweep, matrix.astype(np.float64), weights
        self._parts = (
            matrix.indptr.astype(np.int64),
            matrix.indices.astype(np.int32),
            self.matrix.data.copy(),
        )
        self.totals = self.matrix.sum(axis=1)

    def constants(self, topics: Topics) -> Array:
        factorials = self.matrix.copy()
        factorials.data = gammaln(factorials.data + 1)
        return (topics.rates is None) * gammaln(self.totals + 1) - factorials.sum(axis=1)

    def share(self, topics: Topics, posteriors: Array, rows: Array | None = None) -> Shared:
        """For some ``rows``, only ``by_row`` is computed."""
        whole, logs = rows is None, topics.log_mixes(posteriors)
        chosen = np.arange(len(posteriors)) if rows is None else rows
        peaks = logs.max(axis=1)
        mixes, out = np.exp(logs - peaks[:, None]), np.zeros((len(logs), logs.shape[1] + 1))
        words = np.ascontiguousarray(topics.words)

        def work(part: slice) -> Array:
            sums = np.zeros_like(words[: None if whole else 0])
            weights = np.array(self.weights, np.float64)
            _share_counts(
                self._parts,
                chosen[part],
                np.ascontiguousarray(mixes[part]),
                words,
                weights,
                out[part],
                sums,
            )
            return sums

        cost = words.shape[1] * self.matrix.nnz * len(chosen) // len(self.totals)
        by_word, by_row = sum(self._sweep.share_out(work, len(chosen), cost)), mixes * out[:, :-1]
        if not whole:
            return Shared(by_row, words[:0], peaks[:0])
        bounds = out[:, -1] + self.totals * peaks + topics.prior_terms(posteriors, logs)
        return Shared(by_row, by_word * words, bounds)

    def posteriors(self, topics: Topics, most_steps: int = _MOST_ROW_STEPS) -> Array:
        """Each row's, from an even mix. A row stops by its own test."""
        rank = topics.words.shape[1]
        posteriors = topics.shape + np.outer(self.totals, np.full(rank, 1 / rank))
        active = np.arange(len(posteriors))
        for _ in range(most_steps):
            updated = topics.shape + self.share(topics, posteriors[active], active).by_row
            change, posteriors[active] = np.abs(updated - posteriors[active]).max(axis=1), updated
            if not len(active := active[change > _LAST_ROW_STEP * self.totals[active]]):
                break
        return posteriors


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


def _frequencies(counts: Counts, smoothing: float) -> Array:
    sums = counts.weights @ counts.matrix + smoothing
    return sums / sums.sum()


def _first_topics(
    counts: Counts, rank: int, smoothing: float, random: np.random.RandomState
) -> Iterator[Array]:
    """The words of clusters of the rows, and after that those of random mixes of them."""
    weights, common = counts.weights, _frequencies(counts, smoothing)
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


def explained_deviance(counts: Counts, em: TopicEm) -> Array:
    """Shares out 1 - deviance / that of one topic, by each one's counts times its divergence."""
    words, weights, common = em.topics.words, counts.weights, _frequencies(counts, 1e-300)
    cells = counts.matrix.tocoo()
    shares = cells.data / np.maximum(counts.totals[cells.row], 1e-300)
    best = weights[cells.row] @ xlogy(cells.data, shares)
    null = (weights @ counts.matrix) @ np.log(np.maximum(common, 1e-300))
    mixes = em.topics.scores(em.posteriors)
    mixes /= mixes.sum(axis=1, keepdims=True)
    means = sum(mix[cells.row] * own[cells.col] for mix, own in zip(mixes.T, words.T, strict=True))
    fitted = weights[cells.row] @ xlogy(cells.data, means)
    used = em.shared.by_word
    parts = xlogy(used, words / np.maximum(common, 1e-300)[:, None]).sum(axis=0).clip(0)
    if fitted <= null or not parts.any():
        return np.zeros(len(parts))
    return parts / parts.sum() * (fitted - null) / max(best - null, fitted - null)
