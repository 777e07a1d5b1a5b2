"""Priors on loadings that are normal given a variance. Each takes the loadings' mean squares."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import kve

from anypca._types import Array


class Prior(Protocol):
    def cost(self, squares: Array) -> float:
        """Minus the log density, with the variances integrated out or at their best."""

    def precision(self, squares: Array) -> Array:
        """The expected inverse variances."""


class Relevance:
    """One variance per component, at its best value."""

    def cost(self, squares: Array) -> float:
        return len(squares) / 2 * float(np.log(squares.sum(axis=0)).sum())

    def precision(self, squares: Array) -> Array:
        return 1 / squares.mean(axis=0, keepdims=True)


@dataclass(frozen=True)
class Laplace:
    rate: Array | float

    def cost(self, squares: Array) -> float:
        return float((self.rate * np.sqrt(squares) - np.log(self.rate / 2)).sum())

    def precision(self, squares: Array) -> Array:
        return self.rate / np.sqrt(squares)


@dataclass(frozen=True)
class InverseGaussian:
    """Of each loading's variance."""

    mean: Array | float
    shape: Array | float

    def cost(self, squares: Array) -> float:
        argument = np.sqrt(self.shape * (self.shape + squares)) / self.mean
        front = self.shape / (np.pi * self.mean * np.sqrt(self.shape + squares))
        return float((argument - self.shape / self.mean - np.log(front * kve(1, argument))).sum())

    def precision(self, squares: Array) -> Array:
        argument = np.sqrt(self.shape * (self.shape + squares)) / self.mean
        return argument / (self.shape + squares) * kve(2, argument) / kve(1, argument)


@dataclass(frozen=True)
class Jeffreys:
    """A density of 1 / variance, raised to a power. It is improper, so it has no constant."""

    power: Array | float = 1.0

    def cost(self, squares: Array) -> float:
        return float((self.power * np.log(squares)).sum()) / 2

    def precision(self, squares: Array) -> Array:
        return self.power / squares
