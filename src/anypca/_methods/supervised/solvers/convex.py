"""Guo's convex dual of supervised exponential-family PCA, smoothed and minimised by L-BFGS.

P (rows x rows) and Q (rows x classes) are row-stochastic. With K = G G', they give the residuals
E = [(I - P) G, Y - Q], and the scores are the leading eigenvectors of D = E E'.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from anypca._numerics.fantope import capped_weights
from anypca._numerics.loop import Limits, Trace, iterate
from anypca._numerics.quasi_newton import LongMemory, Minimisable, Point, pack, unpack
from anypca._types import Array

_SMOOTHINGS = (1.0, 0.1, 0.01)
_RIDGES = np.logspace(-6, 1, 29)  # in units of the kernel's mean eigenvalue times the rows


class Relaxed(NamedTuple):
    vectors: Array  # of D, by falling eigenvalue; zero where that is
    weights: Array  # the eigenvalues of M, which has the same eigenvectors
    residuals: Array


@dataclass(frozen=True)
class Dual(Minimisable[Array]):
    """Its parameters are the logits of P and Q."""

    features: Array
    target: Array  # one-hot, and NaN where a row has no label
    rank: int
    alpha: float
    smoothing: float

    def logs(self, parameters: Array) -> list[Array]:
        shapes = (len(self.target),) * 2, self.target.shape
        return [log_softmax(part, axis=1) for part in unpack(parameters, *shapes)]

    def relaxed(self, neighbours: Array, classes: Array) -> Relaxed:
        errors = np.nan_to_num(self.target - classes)
        residuals = np.hstack([self.features - neighbours @ self.features, errors])
        narrow = residuals.shape[1] < len(residuals)
        gram = residuals.T @ residuals if narrow else residuals @ residuals.T
        values, vectors = (part[..., ::-1] for part in np.linalg.eigh(gram))
        values = np.where(values > 1e-12 * values[0], values, 0)
        weights = capped_weights(
            np.pad(values, (0, len(residuals) - len(values))) / self.smoothing, self.rank
        )
        kept = max(self.rank, int(np.count_nonzero(weights[: len(values)] * values)))
        values, vectors = values[:kept], vectors[:, :kept] * (values[:kept] > 0)
        if narrow:
            vectors = residuals @ vectors / np.sqrt(np.where(values > 0, values, 1))
        return Relaxed(np.pad(vectors, ((0, 0), (0, kept - len(values)))), weights, residuals)

    def evaluate(self, parameters: Array, *, curvature: bool) -> Point[Array]:
        logs, width = self.logs(parameters), self.features.shape[1]
        shares, labelled = [np.exp(part) for part in logs], ~np.isnan(self.target[:, :1])
        vectors, weights, residuals = self.relaxed(*shares)
        own = weights[: vectors.shape[1]]
        pulls = vectors * own @ (vectors.T @ residuals)
        pulls[:, width:] += residuals[:, width:].sum(axis=0)  # the classes' bias
        value = (np.vdot(pulls, residuals) - self.smoothing * weights @ weights / 2) / (
            2 * self.alpha
        )
        pulls /= self.alpha
        logs[1] = logs[1] * labelled
        value += sum(map(np.vdot, shares, logs))
        slopes = (
            logs[0] - pulls[:, :width] @ self.features.T,
            (logs[1] - pulls[:, width:]) * labelled,
        )
        gradient = pack(
            *(
                p * (slope - (p * slope).sum(axis=1, keepdims=True))
                for p, slope in zip(shares, slopes, strict=True)
            )
        )
        noise = 1e-15 * (abs(value) + len(vectors))
        if not curvature:
            return Point(parameters, float(value), gradient, noise)
        diagonal = pack(*shares) + 1e-12  # the entropy's curvature
        return Point(parameters, float(value), gradient, noise, lambda vector: vector / diagonal)

    def limit_step(self, parameters: Array, step: Array) -> Array:
        return step / max(1, np.abs(step).max() / 10)


def solve_dual(
    features: Array, target: Array, rank: int, alpha: float, limits: Limits
) -> tuple[Dual, Array, Trace]:
    """The trace is that of the least smoothing, which the others only lead up to."""
    dual, n_rows = Dual(features, target, rank, alpha, 1.0), len(target)
    parameters = np.zeros(n_rows**2 + target.size)
    for smoothing in _SMOOTHINGS:
        dual = replace(dual, smoothing=smoothing)
        stepper = LongMemory(dual, parameters)
        own = limits if smoothing == _SMOOTHINGS[-1] else limits.brief()
        trace, parameters = iterate(stepper, own, lambda _: n_rows), stepper.point.parameters
        if trace.reason == "max_time":
            break
    return dual, parameters, trace


def ridge_extension(values: Array, vectors: Array, scores: Array) -> tuple[Array, Array]:
    """Kernel ridge regression of the scores, from the centred kernel's eigenpairs.

    Each score takes the ridge of least leave-one-out error. Returns the weights on the kernel, and
    each row's scores as the other rows predict them.
    """
    scores = scores - scores.mean(axis=0)
    along, ridges = vectors.T @ scores, values.sum() * _RIDGES
    kept = values / (values + ridges[:, None])
    leverages = np.minimum(kept @ vectors.T**2 + 1 / len(scores), 1 - 1e-9)
    errors = (scores - vectors * kept[:, None] @ along) / (1 - leverages[..., None])
    best, places = (errors**2).sum(axis=1).argmin(axis=0), np.arange(scores.shape[1])
    dual = vectors @ (along / (values[:, None] + ridges[best]))
    return dual, scores - errors[best, :, places].T
