"""The decoder's features: the scores themselves, and bumps about fixed landmarks among them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtri
from scipy.stats import qmc

from anypca._saved import Saved
from anypca._types import Array

_LANDMARK_SPREAD = 1.4  # in standard deviations of the starting scores
_LEAST_EIGENVALUE = 1e-6


@dataclass(frozen=True)
class Features(Saved):
    landmarks: Array
    gamma: float
    whitening: Array  # K^-1/2 of the landmarks, so that a ridge is the kernel's own norm
    _saved = "landmarks", "gamma", "whitening"

    @classmethod
    def covering(cls, rank: int, n_landmarks: int, gamma: float) -> "Features":
        if not rank or not n_landmarks:
            return cls(np.empty((0, rank)), gamma, np.empty((0, 0)))
        power = int(np.ceil(np.log2(n_landmarks)))
        uniform = qmc.Sobol(rank, scramble=False).random_base2(power)[:n_landmarks] + 0.5**power / 2
        bare = cls(_LANDMARK_SPREAD * ndtri(uniform), gamma, np.empty(0))
        values, vectors = np.linalg.eigh(bare._bumps(bare.landmarks))
        kept = values > _LEAST_EIGENVALUE * values[-1]
        return replace(bare, whitening=vectors[:, kept] / np.sqrt(values[kept]))

    @property
    def rank(self) -> int:
        return int(self.landmarks.shape[1])

    @property
    def size(self) -> int:
        return int(self.rank + self.whitening.shape[1])

    def _bumps(self, scores: Array) -> Array:
        return np.exp(-self.gamma * cdist(scores, self.landmarks, "sqeuclidean"))

    def __call__(self, rows: Array) -> Array:
        """The rows' parameters with features in place of the scores. Intercepts stay last."""
        scores, intercepts = np.hsplit(rows, [self.rank])
        return np.hstack([scores, self._bumps(scores) @ self.whitening, intercepts])

    def pull_back(self, rows: Array, gradients: Array) -> Array:
        scores, (own, of_bumps, of_intercepts) = (
            rows[:, : self.rank],
            np.hsplit(gradients, [self.rank, self.size]),
        )
        pulls = 2 * self.gamma * self._bumps(scores) * (of_bumps @ self.whitening.T)
        moved = pulls @ self.landmarks - pulls.sum(axis=1, keepdims=True) * scores
        return np.hstack([own + moved, of_intercepts])
