"""Finding the columns that are sums or means of others."""

import numpy as np
from scipy.linalg import qr

from anypca._types import Array

_EXACT, _ROUNDED = 1e-9, 1e-2  # shares of its variance that a total's parts leave
_SLACK = 30  # for a formula beside free slopes, since a covariance through gaps is inexact


def find_totals(covariance: Array, units: Array, may_be_part: Array) -> dict[int, Array]:
    """Returns the clearest totals, each with its slopes on the standardised columns.

    Measurements with little noise determine each other too, but not as a plain sum or mean in
    their own units.
    """
    places = np.flatnonzero(may_be_part & (covariance.diagonal() > _EXACT))
    variances, axes = np.linalg.eigh(covariance[np.ix_(places, places)])
    steps = np.diff(np.log(variances.clip(_EXACT)))[variances[:-1] < _ROUNDED]
    if not len(steps):
        return {}
    # Of the columns in a relation, leaving out the total leaves the others least dependent.
    n_relations = steps.argmax() + 1
    order = places[qr(axes[:, :n_relations].T, mode="r", pivoting=True)[1]]
    parts, totals = order[n_relations:], {}
    inverse = np.linalg.pinv(covariance[np.ix_(parts, parts)], hermitian=True)
    for column in order[:n_relations]:
        own, slopes = covariance[column], np.zeros(len(units))
        slopes[parts] = inverse @ own[parts]
        raw = slopes / units
        signs = np.round(raw / (abs(raw[np.abs(slopes).argmax()]) or 1)).clip(-1, 1)
        if (n_parts := np.count_nonzero(signs)) > 1:
            formulas = (signs * units / units[column] / count for count in (1, n_parts))
            left = min(own[column] - 2 * own @ by + by @ covariance @ by for by in formulas)
            if left < min(_SLACK * (own[column] - own @ slopes) + _EXACT, _ROUNDED):
                totals[int(column)] = slopes
    return totals
