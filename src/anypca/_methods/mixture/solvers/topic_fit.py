"""A whole fit of topics: the starts, the descent and what each topic explains."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from scipy.special import xlogy
from sklearn.preprocessing import normalize

from anypca._methods.mixture.solvers.topics import Counts, TopicEm, Topics
from anypca._numerics.loop import Limits, Report, Trace, best_of
from anypca._numerics.partition import partition
from anypca._numerics.subspace import leading_singular
from anypca._types import Array

# With a sparse prior a row locks on to its first topics, so they settle under a flat one first.
_FLAT_STEPS = 15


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
