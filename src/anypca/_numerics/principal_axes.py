"""Choosing one factorisation among the rotations that give the same fit."""

from typing import Any

import numpy as np

from anypca._types import Array

_MOST_VARIMAX_STEPS = 1000


def principal_axes(
    scores: Array, loadings: Array, weights: Array, alpha: float
) -> tuple[Array, Array]:
    """Orthogonal factors with Z'Z = W'W, each with its largest loading positive."""
    rank = scores.shape[1]
    scores_root: Any = np.linalg.qr(np.sqrt(weights)[:, None] * scores, mode="r")
    loadings_root: Any = np.linalg.qr(loadings, mode="r")
    left, singular, right = np.linalg.svd(scores_root @ loadings_root.T, full_matrices=False)
    # The ridge brings a surplus component down geometrically, so never quite to zero.
    kept = singular > max(1e-4 * alpha, 1e-10 * singular[0])
    root = np.sqrt(singular[kept])
    scores = scores @ (loadings_root.T @ right[kept].T / root)
    loadings = loadings @ (scores_root.T @ left[:, kept] / root)
    signs = leading_signs(loadings)
    padding = (0, 0), (0, rank - len(root))
    return np.pad(scores * signs, padding), np.pad(loadings * signs, padding)


def is_uniform(*asked: Array | None) -> bool:
    """Whether all components were asked for alike. Otherwise they must keep their order."""
    return all(values is None or len(set(values)) == 1 for values in asked)


def leading_signs(loadings: Array) -> Array:
    """The signs that make each component's largest loading positive."""
    # The tolerance lets the first column win a tie, whatever the rounding.
    largest = (np.abs(loadings) >= (1 - 1e-4) * np.abs(loadings).max(axis=0)).argmax(axis=0)
    return np.where(loadings[largest, np.arange(loadings.shape[1])] < 0, -1.0, 1.0)


def majority_signs(loadings: Array) -> Array:
    """The signs that make each component's loadings add up to more than zero."""
    sums = loadings.sum(axis=0)
    is_tie = np.abs(sums) <= 1e-4 * np.abs(loadings).sum(axis=0)
    return np.where(is_tie, leading_signs(loadings), np.sign(sums))


def varimax(scores: Array, weights: Array, tol: float = 1e-12) -> Array:
    """The rotation that maximises the variance of the squared scores, signed for positive skew.

    Each row then tends to load on few components, and each component to be one group's theme.
    """
    rotation, live = np.eye(scores.shape[1]), scores.any(axis=0)
    scores, shares = scores[:, live], weights / weights.sum()
    if not live.any():
        return rotation
    weighted, turn, criterion = scores.T * shares, np.eye(scores.shape[1]), 0.0
    previous = turn
    for _ in range(_MOST_VARIMAX_STEPS):
        turned = scores @ turn
        squares = turned * turned
        left, singular, right = np.linalg.svd(weighted @ (turned * (squares - shares @ squares)))
        if singular.sum() <= criterion * (1 + tol):
            break
        previous, turn, criterion = turn, left @ right, singular.sum()
    # With two clean factors of like size the steps swing about the maximum, and never settle.
    left, _, right = np.linalg.svd(previous + turn)
    turn = max(turn, left @ right, key=lambda matrix: _unevenness(scores @ matrix, shares))
    rotation[np.ix_(live, live)] = turn * np.where(shares @ (scores @ turn) ** 3 < 0, -1, 1)
    return rotation


def _unevenness(scores: Array, shares: Array) -> float:
    """The varimax criterion: the summed variances of the squared scores."""
    squares = scores * scores
    return float((shares @ squares**2 - (shares @ squares) ** 2).sum())
