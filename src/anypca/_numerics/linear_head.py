"""The regression of the labels on scores that were computed without them."""

import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression

from anypca._types import Array
from anypca.families._base import LINK_BOUND


def labelled_rows(target: Array, weights: Array) -> Array:
    """Each row's weight, or 0 if it has no label."""
    labelled = weights * ~np.isnan(target).all(axis=1)
    if not labelled.any():
        raise ValueError("y has no label in any row that X has values for.")
    return labelled


def fit_head(scores: Array, target: Array, weights: Array, classes: bool) -> tuple[Array, Array]:
    """The slopes (scores x targets) and intercepts of the numbers, or of the classes' logits."""
    slopes, intercepts = np.zeros((scores.shape[1], target.shape[1])), np.zeros(target.shape[1])
    spreads = np.sqrt(np.average(scores**2, axis=0, weights=weights))
    spreads[spreads == 0] = 1
    scores, known = scores / spreads, ~np.isnan(target)
    if classes:
        rows, codes = known[:, 0], target[known[:, 0]].argmax(axis=1)
        present = np.unique(codes)
        intercepts[np.setdiff1d(np.arange(len(intercepts)), present)] = -LINK_BOUND
        if len(present) > 1:
            fit = LogisticRegression(solver="newton-cg", tol=1e-8, max_iter=1000)
            fit.fit(scores[rows], codes, weights[rows])
            own = present[-len(fit.coef_) :]  # of two classes, the first has logit 0
            slopes[:, own], intercepts[own] = fit.coef_.T, fit.intercept_
    else:
        for column in np.flatnonzero(known.any(axis=0)):
            rows = known[:, column]
            fit = LinearRegression().fit(scores[rows], target[rows, column], weights[rows])
            slopes[:, column], intercepts[column] = fit.coef_, fit.intercept_
    return slopes / spreads[:, None], intercepts
