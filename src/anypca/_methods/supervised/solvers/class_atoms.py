"""A few atoms per class in a projection of the rows, fitted by the labels' likelihood."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice
from typing import NamedTuple, cast

import numpy as np
from scipy.special import logsumexp

from anypca._data.centred import Centred
from anypca._numerics.loop import Limits, Trace, best_of
from anypca._numerics.partition import partition
from anypca._numerics.quasi_newton import LongMemory, Minimisable, Point, pack, unpack
from anypca._numerics.svd import leading_axes
from anypca._types import Array

_START_DIMENSIONS = 30
# Of the ridge. It only keeps the weight of an atom that is not needed from falling for ever.
_BIAS_RIDGE = 0.01


class ClassAtoms(NamedTuple):
    """An atom's logit is ``(x - mean) @ loadings @ atom + bias``."""

    loadings: Array
    atoms: Array
    biases: Array
    owners: Array  # each atom's class


@dataclass
class _Conditional(Minimisable[Array]):
    data: Centred  # of the labelled rows
    codes: Array
    owners: Array
    rank: int
    alpha: float

    def split(self, parameters: Array) -> ClassAtoms:
        n_atoms = len(self.owners)
        shapes = (self.data.shape[1], self.rank), (n_atoms, self.rank), (n_atoms,)
        loadings, atoms, biases = unpack(parameters, *shapes)
        return ClassAtoms(loadings, atoms, biases, self.owners)

    def evaluate(self, parameters: Array, *, curvature: bool) -> Point[Array]:
        (loadings, atoms, biases, _), weights = self.split(parameters), self.data.weights[:, None]
        scores = self.data.rows.times(loadings)
        logits = scores @ atoms.T + biases
        own = np.where(self.owners == self.codes[:, None], logits, -np.inf)
        overall, within = (logsumexp(one, axis=1, keepdims=True) for one in (logits, own))
        shares = np.exp(logits - overall)
        slopes = weights * (shares - np.exp(own - within))
        ridge = self.alpha * pack(loadings, atoms, _BIAS_RIDGE * biases)
        by_loading = self.data.rows.transposed_times(slopes @ atoms)
        gradient = ridge + pack(by_loading, slopes.T @ scores, slopes.sum(axis=0))
        value = float((weights * (overall - within)).sum() + ridge @ parameters / 2)
        noise = 1e-15 * float((weights * (1 + np.abs(overall))).sum())
        if not curvature:
            return Point(parameters, value, gradient, noise)
        curvatures = weights * (shares * (1 - shares) + 1e-3)
        by_score = curvatures.sum(axis=0) @ (atoms - atoms.mean(axis=0)) ** 2
        diagonal = pack(
            np.outer(self.data.variances, by_score),
            curvatures.T @ scores**2,
            curvatures.sum(axis=0),
        )
        diagonal += self.alpha + 1e-6
        return Point(parameters, value, gradient, noise, lambda vector: vector / diagonal)


def _generative_starts(
    data: Centred, codes: Array, rank: int, per_class: int, random: np.random.RandomState
) -> Iterator[ClassAtoms]:
    """Clusters within each class, with the plane of their centres.

    They are sought on whitened axes, where a weak direction counts; then on the plain axes; and
    then along random directions.
    """
    axes = leading_axes(data, min(max(_START_DIMENSIONS, rank), *data.shape), random, exact=True)
    deviations = np.sqrt(np.where(axes.variances > 0, axes.variances, np.inf))
    for number in count():
        basis = axes.directions / (min(deviations) if number == 1 else deviations)
        points, centres, sizes, owners = data.rows.times(basis), [], [], []
        seen = points if number < 2 else points @ random.standard_normal((points.shape[1], rank))
        for code in np.unique(codes):
            own, weights = codes == code, data.weights[codes == code]
            groups = partition(seen[own], weights, per_class)[0]
            for members in weights * (groups == np.unique(groups)[:, None]):
                centres.append(members @ points[own] / members.sum())
                sizes.append(members.sum())
                owners.append(code)
        shares = np.array(sizes) / sum(sizes)
        plane = np.linalg.svd(np.sqrt(shares)[:, None] * centres)[2][:rank].T
        plane = np.pad(plane, ((0, 0), (0, rank - plane.shape[1])))
        atoms = centres @ plane
        biases = np.log(shares * len(shares)) - (atoms**2).sum(axis=1) / 2
        yield ClassAtoms(basis @ plane, atoms, biases, np.array(owners))


def fit_class_atoms(
    data: Centred,
    codes: Array,
    rank: int,
    per_class: int,
    alpha: float,
    n_starts: int,
    limits: Limits,
    random: np.random.RandomState,
) -> tuple[ClassAtoms, Trace]:
    steppers = (
        LongMemory(_Conditional(data, codes, start.owners, rank, alpha), pack(*start[:3]))
        for start in islice(_generative_starts(data, codes, rank, per_class, random), n_starts)
    )
    best, trace = best_of(steppers, limits, lambda value: value + 1e-3 * data.weights.sum())
    return cast(_Conditional, best.objective).split(best.point.parameters), trace
