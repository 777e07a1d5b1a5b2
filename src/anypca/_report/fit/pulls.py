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
_MOST_ROWS = 20_000


class Pulls(NamedTuple):
    slopes: Array  # terms x components
    means: Array  # of the terms
    sizes: Array | None  # as in `Values.terms`
    explained: float  # the mean share of a component's variance


def pulls_on(scores: Array, values: Values, loadings: Array | None) -> Pulls:
    """Takes the values as they are or as counts, whichever explains more.

    ``loadings`` has a row for each column of the values, unless some are labels.
    """
    choices: list[Array | None] = [None]
    if not (values.levels or (values.matrix.data < 0).any()) and values.totals.any():
        choices.append(np.where(values.totals > 0, values.totals / values.totals.mean(), 1))
    fits = (_regressed(scores, values, loadings, sizes) for sizes in choices)
    return max(fits, key=lambda fit: fit.explained)


def _regressed(scores: Array, values: Values, loadings: Array | None, sizes: Array | None) -> Pulls:
    terms, means, _ = values.terms(sizes)
    (n_rows, n_terms), centred = terms.shape, scores - scores.mean(axis=0)
    variances = np.maximum(terms.power(2).mean(axis=0) - means**2, 0)
    precisions = np.divide(1, variances, np.zeros(n_terms), where=variances > 1e-14 * means**2)
    rows = np.arange(0, n_rows, 1 + n_rows * n_terms // (_MOST_ROWS * _MOST_FREE_SLOPES))
    if loadings is None or n_terms <= min(_MOST_FREE_SLOPES, n_rows / _ROWS_PER_FREE_SLOPE):
        design = (terms.tocsr()[rows].toarray() - means) * np.sqrt(precisions)
        slopes = (
            np.sqrt(precisions)[:, None] * np.linalg.lstsq(design, centred[rows], rcond=1e-8)[0]
        )
    else:
        # So many free slopes would fit anything. They follow the loadings, as a model's own do:
        # as they are for counts and plain PCA, and over the variances for standardised columns.
        basis = np.hstack([loadings, precisions[:, None] * loadings])
        design = terms @ basis - means @ basis
        norms = np.maximum(np.linalg.norm(design, axis=0), 1e-300)
        slopes = basis / norms @ np.linalg.lstsq(design / norms, centred, rcond=1e-6)[0]
    left = ((centred - (terms @ slopes - means @ slopes)) ** 2).sum(axis=0)
    whole = (centred**2).sum(axis=0)
    return Pulls(slopes, means, sizes, float(1 - np.mean(left / np.maximum(whole, 1e-300))))
