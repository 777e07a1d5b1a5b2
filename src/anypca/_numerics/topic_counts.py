"""Sharing out each row's counts among topics, which are distributions over the columns."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import digamma, gammaln, xlogy

from anypca._compiled.jit import kernel
from anypca._sweep.sweep import Sweep
from anypca._types import Array

_MOST_ROW_STEPS = 2000
_LAST_ROW_STEP = 1e-8  # of the row's total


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

    def frequencies(self, smoothing: float) -> Array:
        sums = self.weights @ self.matrix + smoothing
        return sums / sums.sum()

    def log_likelihoods(self, words: Array, mixes: Array) -> Array:
        """Each row's, without its constant. The mixes sum to 1, or are all 0 for an empty row."""
        out, rows = np.zeros((len(mixes), mixes.shape[1] + 1)), np.arange(len(mixes))
        mixes, words = np.ascontiguousarray(mixes), np.ascontiguousarray(words)
        _share_counts(self._parts, rows, mixes, words, np.zeros(len(rows)), out, 0 * words)
        return out[:, -1]

    def constants(self, topics: Topics) -> Array:
        factorials = self.matrix.copy()
        factorials.data = gammaln(factorials.data + 1)
        return (topics.rates is None) * gammaln(self.totals + 1) - factorials.sum(axis=1)

    def share(self, topics: Topics, posteriors: Array, rows: Array | None = None) -> Shared:
        """For some ``rows``, only ``by_row`` is computed."""
        whole, words = rows is None, np.ascontiguousarray(topics.words)
        chosen = np.arange(len(posteriors)) if rows is None else rows
        logs, mixes = np.empty((2, *posteriors.shape))
        peaks, out = np.empty(len(logs)), np.zeros((len(logs), logs.shape[1] + 1))

        def work(part: slice) -> Array:
            logs[part] = topics.log_mixes(posteriors[part])
            peaks[part] = logs[part].max(axis=1)
            mixes[part] = np.exp(logs[part] - peaks[part, None])
            sums = np.zeros_like(words[: None if whole else 0])
            weights = np.array(self.weights, np.float64)
            _share_counts(self._parts, chosen[part], mixes[part], words, weights, out[part], sums)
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


def explained_deviance(counts: Counts, words: Array, mixes: Array, by_word: Array) -> Array:
    """Shares out 1 - deviance / that of one topic, by each one's counts times its divergence."""
    weights, common, cells = counts.weights, counts.frequencies(1e-300), counts.matrix.tocoo()
    shares = cells.data / np.maximum(counts.totals[cells.row], 1e-300)
    best = weights[cells.row] @ xlogy(cells.data, shares)
    null = (weights @ counts.matrix) @ np.log(np.maximum(common, 1e-300))
    mixes = mixes / np.maximum(mixes.sum(axis=1, keepdims=True), 1e-300)
    fitted = weights @ counts.log_likelihoods(words, mixes)
    parts = xlogy(by_word, words / np.maximum(common, 1e-300)[:, None]).sum(axis=0).clip(0)
    if fitted <= null or not parts.any():
        return np.zeros(len(parts))
    return parts / parts.sum() * (fitted - null) / max(best - null, fitted - null)
