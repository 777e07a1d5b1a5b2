"""Why a row has its scores, by one rule for every method.

The scores are regressed on the values. A value's pull is its slope times its distance from its
column's mean, so a row's pulls add up to its score, less the mean score. That is exact for a linear
method. For the others, the page shows what is left over.
"""

from typing import NamedTuple

import numpy as np

from anypca._report.fit.values import Values
from anypca._types import Array

_MOST_FREE_SLOPES = 400
_ROWS_PER_FREE_SLOPE = 3
_MOST_CELLS = 8_000_000
# Of a direction among the standardised columns. Columns that nearly repeat each other would get
# large slopes of opposite signs from one with less.
_LEAST_VARIANCE = 0.02


class Pulls(NamedTuple):
    slopes: Array  # terms x components
    means: Array  # of the terms
    sizes: Array | None  # as in `Values.terms`
    explained: float  # the mean share of a component's variance


def pulls_on(scores: Array, values: Values, loadings: Array, *, are_words: bool) -> Pulls:
    """Takes whole numbers and words as they are or as counts, whichever explains more.

    ``loadings`` has a row for each column of the values. Those of labels are not read.
    """
    choices: list[Array | None] = [None]
    stored = values.matrix.data
    are_counts = are_words or not (values.levels or (stored % 1 > 0).any())
    if are_counts and not (stored < 0).any() and values.totals.any():
        choices.append(np.where(values.totals > 0, values.totals / values.totals.mean(), 1))
    fits = (_regressed(scores - scores.mean(axis=0), values, loadings, sizes) for sizes in choices)
    return max(fits, key=lambda fit: fit.explained)


def _regressed(scores: Array, values: Values, loadings: Array, sizes: Array | None) -> Pulls:
    terms, means, owners = values.terms(sizes)
    (n_rows, n_terms), squares = terms.shape, (scores**2).sum(axis=0)
    variances = terms.power(2).mean(axis=0) - means**2
    precisions = np.divide(1, variances, np.zeros(n_terms), where=variances > 1e-14 * means**2)

    def left_by(slopes: Array) -> Array:
        return scores - (terms @ slopes - means @ slopes)

    def explained(slopes: Array) -> float:
        return float(1 - np.mean((left_by(slopes) ** 2).sum(axis=0) / np.maximum(squares, 1e-300)))

    def along(basis: Array) -> Array:
        design = terms @ basis - means @ basis
        norms = np.maximum(np.linalg.norm(design, axis=0), 1e-300)
        return basis / norms @ np.linalg.lstsq(design / norms, scores, rcond=1e-6)[0]

    # A model's own slopes follow its loadings: as they are for counts and plain PCA, and over the
    # variances for standardised columns.
    loadings = loadings[owners] * ~np.isin(owners, list(values.levels))[:, None]
    slopes = max(along(loadings), along(precisions[:, None] * loadings), key=explained)
    # Free slopes take up the rest, unless they are so many that they would fit anything.
    if values.levels or n_terms <= min(_MOST_FREE_SLOPES, n_rows / _ROWS_PER_FREE_SLOPE):
        rows, scales = (
            np.arange(0, n_rows, 1 + n_rows * n_terms // _MOST_CELLS),
            np.sqrt(precisions),
        )
        design = (terms.tocsr()[rows].toarray() - means) * scales
        left, singular, right = np.linalg.svd(design, full_matrices=False)
        kept = singular**2 > _LEAST_VARIANCE * len(rows)
        free = (right[kept].T / singular[kept]) @ (left[:, kept].T @ left_by(slopes)[rows])
        slopes = slopes + scales[:, None] * free
    return Pulls(slopes, means, sizes, explained(slopes))
