"""Data and helpers that several test files use."""

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from anypca import families


class Probit(families.Family):
    """A user's own family, with a link that no built-in one has."""

    support = "0 or 1"

    def mean(self, link):
        return ndtr(link)

    def link(self, mean):
        return ndtri(mean)

    def loss(self, x, link):
        return -log_ndtr((2 * x - 1) * link)

    def derivatives(self, x, link):
        signed = (2 * x - 1) * link
        hazard = np.exp(-(signed**2) / 2 - log_ndtr(signed)) / np.sqrt(2 * np.pi)
        return (1 - 2 * x) * hazard, hazard * (hazard + signed)

    def in_support(self, x):
        return (x == 0) | (x == 1)

    def sample(self, link, random):
        return random.random(link.shape) < ndtr(link)


FAMILIES = [
    families.Gaussian(2.5),
    families.Poisson(),
    families.Bernoulli(),
    families.Binomial(4),
    families.NegativeBinomial(3.0),
    families.Gamma(2.0),
    Probit(),
]


def planted_link(shape=(60, 20), rank=2, spread=0.5, seed=0):
    random = np.random.default_rng(seed)
    return random.normal(size=(shape[0], rank)) @ random.normal(0, spread, (rank, shape[1]))


def draw(family, link, seed=1):
    return family.sample(link, np.random.default_rng(seed)).astype(float)


def planted_counts(shape=(60, 20), seed=0):
    return draw(families.Poisson(), 1 + planted_link(shape, seed=seed))


def with_gaps(X, share=0.1, seed=2):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def never_rises(history):
    return (np.diff(history) <= 0).all()
