"""EM for x = intercept + loadings @ z + noise, with standard normal z and gaps in x."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from anypca._data.cells import as_cells
from anypca._data.centred import Centred
from anypca._numerics.gaussian.priors import Prior, Relevance
from anypca._types import Array

# A squared loading counts as at least this share of the noise, which keeps the priors finite.
_LEAST_SQUARE = 1e-12
_LONGEST_LEAP = 1e3


@dataclass(frozen=True)
class View:
    """Columns that share one noise variance, with their gaps."""

    data: Centred  # a gap holds its column's centre, so it adds nothing to a product
    gaps: Any  # sparse, with 1 at each; None if there are none

    @classmethod
    def of(cls, matrix: Any, weights: Array, centre: Array | None = None) -> "View":
        """By default the centre is the mean of the observed cells."""
        matrix = matrix.astype(np.float64, copy=False)
        rows, columns = as_cells(matrix).missing()
        if not len(rows):
            data = (
                Centred.of(matrix, weights) if centre is None else Centred(matrix, weights, centre)
            )
            return cls(data, None)
        gaps = sparse.csr_array((np.ones(len(rows)), (rows, columns)), matrix.shape)
        filled = matrix.copy()
        places: Any = np.isnan(filled.data) if sparse.issparse(filled) else (rows, columns)
        values = filled.data if sparse.issparse(filled) else filled
        if centre is None:
            values[places] = 0
            observed = weights.sum() - weights @ gaps
            centre = weights @ filled / np.where(observed > 1e-12 * weights.sum(), observed, np.inf)
        values[places] = centre[columns]
        return cls(Centred(filled, weights, centre), gaps)

    def reweighted(self, weights: Array) -> "View":
        return View(self.data.reweighted(weights), self.gaps)

    def noise_likelihoods(self, shift: Array, noise: float) -> Array:
        """Each row's log-likelihood as noise about the centre plus this shift."""
        rows, n_observed = self.data.rows, self.over_columns(np.ones(len(shift)))
        squares = rows.squared_norms() - 2 * rows.times(shift) + self.over_columns(shift**2)
        return -(squares / noise + n_observed * np.log(2 * np.pi * noise)) / 2

    def over_columns(self, values: Array) -> Array:
        """For each row, the sum of the observed columns' values; one row if all are alike."""
        return _observed_sums(self.gaps, values)

    def over_rows(self, values: Array) -> Array:
        return _observed_sums(None if self.gaps is None else self.gaps.T, values)

    def squares_over_columns(self, thin: Array) -> Array:
        return _observed_squares(self.gaps, thin, np.ones(len(thin)))

    def squares_over_rows(self, thin: Array) -> Array:
        return _observed_squares(
            None if self.gaps is None else self.gaps.T, thin, self.data.weights
        )


def _observed_sums(gaps: Any, values: Array) -> Array:
    total = values.sum(axis=0, keepdims=True)
    if gaps is None:
        return total
    return total - (gaps @ values.reshape(len(values), -1)).reshape(
        gaps.shape[0], *values.shape[1:]
    )


def _observed_squares(gaps: Any, thin: Array, weights: Array) -> Array:
    if gaps is None:
        return (thin.T * weights @ thin)[None]
    return _observed_sums(gaps, (weights[:, None] * thin)[:, :, None] * thin[:, None, :])


@dataclass(frozen=True)
class Block:
    """One view's parameters."""

    loadings: Array
    shift: Array  # the intercept less the view's centre
    noise: float
    covariances: Array | None = None  # of each column's loadings, under variational Bayes


class Posterior(NamedTuple):
    means: Array
    covariances: Array  # one matrix for all rows where there are no gaps
    evidence: Array  # what the scores add to each row's log-likelihood under noise alone


def posterior(views: list[View], blocks: list[Block]) -> Posterior:
    pulls, precisions = np.zeros((1, 1)), np.eye(blocks[0].loadings.shape[1])[None]
    for view, block in zip(views, blocks, strict=True):
        loadings = block.loadings
        own = view.data.rows.times(loadings) - view.over_columns(block.shift[:, None] * loadings)
        squares = view.squares_over_columns(loadings)
        if block.covariances is not None:
            squares = squares + view.over_columns(block.covariances)
        pulls, precisions = pulls + own / block.noise, precisions + squares / block.noise
    covariances = np.linalg.inv(precisions)
    means = _each_times(covariances, pulls)
    evidence = ((means * pulls).sum(axis=1) - np.linalg.slogdet(precisions)[1]) / 2
    return Posterior(means, covariances, evidence)


def _each_times(matrices: Array, vectors: Array) -> Array:
    if len(matrices) == 1:
        return vectors @ matrices[0]
    return np.einsum("nij,nj->ni", matrices, vectors)


class Em:
    """The prior and the support apply to the first view's loadings.

    A step is two EM updates and a leap along them (SQUAREM), which is kept only if it gains.
    """

    def __init__(
        self,
        views: list[View],
        start: list[Block],
        floors: list[float],
        prior: Prior | None = None,
        support: Array | None = None,
        variational: bool = False,
    ) -> None:
        """``floors`` are the least noise variances."""
        self._views, self._floors, self._prior, self._support = views, floors, prior, support
        self._variational, self._weights = variational, views[0].data.weights
        self._least_square = _LEAST_SQUARE * start[0].noise
        total = self._weights.sum()
        self._margins = [
            (
                view.over_rows(self._weights) * np.ones(view.data.shape[1]),
                view.data.rows.transposed_times(self._weights[:, None])[:, 0],
                total * view.data.variances.sum(),
            )
            for view in views
        ]
        self.restart(start)
        if variational:  # the objective needs the loadings' covariances
            self.restart(self._updated(self.blocks, self.posterior))

    def restart(self, blocks: list[Block]) -> None:
        self.blocks, (self.value, self.posterior) = blocks, self._measure(blocks)

    def _squares(self, block: Block) -> Array:
        spread = 0 if block.covariances is None else np.einsum("jkk->jk", block.covariances)
        return block.loadings**2 + spread + self._least_square

    def _measure(self, blocks: list[Block]) -> tuple[float, Posterior]:
        found = posterior(self._views, blocks)
        value = -float(self._weights @ found.evidence)
        for block, (counts, sums, squares) in zip(blocks, self._margins, strict=True):
            squares = squares - 2 * block.shift @ sums + counts @ block.shift**2
            value += (squares / block.noise + counts.sum() * np.log(2 * np.pi * block.noise)) / 2
        if self._prior is not None:
            value += self._prior.cost(self._squares(blocks[0]))
        if (covariances := blocks[0].covariances) is not None:
            value -= np.linalg.slogdet(2 * np.pi * np.e * covariances)[1].sum() / 2
        return float(value), found

    def step(self) -> float:
        start, before = self.blocks, self.value
        first = self._updated(start, self.posterior)
        second = self._updated(first, self._measure(first)[1])
        candidates = [(*self._measure(second), second)]
        if (leap := self._leap(start, first, second)) is not None:
            landed = self._updated(leap, self._measure(leap)[1])
            candidates.append((*self._measure(landed), landed))
        value, found, blocks = min(candidates, key=lambda one: np.nan_to_num(one[0], nan=np.inf))
        if not before - value > 1e-14 * (abs(before) + self._weights @ np.abs(found.evidence)):
            return 0.0
        self.blocks, self.value, self.posterior = blocks, value, found
        return before - value

    def _leap(self, *path: list[Block]) -> list[Block] | None:
        scales = [np.sqrt(block.noise) for block in path[0]]
        start, first, second = (
            np.concatenate(
                [
                    np.r_[one.loadings.ravel() / scale, one.shift / scale, np.log(one.noise)]
                    for one, scale in zip(blocks, scales, strict=True)
                ]
            )
            for blocks in path
        )
        move, acceleration = first - start, second - 2 * first + start
        length = min(np.linalg.norm(move) / (np.linalg.norm(acceleration) + 1e-300), _LONGEST_LEAP)
        if length <= 1:
            return None
        rest, blocks = start + 2 * length * move + length**2 * acceleration, []
        for block, scale, floor in zip(path[2], scales, self._floors, strict=True):
            loadings, shift, log_noise, rest = np.split(
                rest, np.cumsum([block.loadings.size, block.shift.size, 1])
            )
            loadings = scale * loadings.reshape(block.loadings.shape)
            if self._prior is not None:
                # These priors have wells at zero, which a leap must not jump into.
                kept = loadings * block.loadings > block.loadings**2 / 2
                loadings = np.where(kept, loadings, block.loadings / 2)
            noise = block.noise * np.exp(np.clip(log_noise[0] - np.log(block.noise), -2, 2))
            blocks.append(Block(loadings, scale * shift, max(noise, floor), block.covariances))
        return blocks

    def moments(self, place: int, found: Posterior) -> tuple[Array, Array, Array, Array]:
        """For each column: the scores' mean, their scatter, their product with it, and its mean."""
        view, weights = self._views[place], self._weights
        counts, sums, _ = self._margins[place]
        counts = np.maximum(counts[: 1 if view.gaps is None else None], 1e-300)[:, None]
        weighted = weights[:, None] * found.means
        centres = view.over_rows(weighted) / counts
        if len(found.covariances) == 1:
            spread = counts[:, :, None] * found.covariances
        else:
            spread = view.over_rows(weights[:, None, None] * found.covariances)
        scatters = view.squares_over_rows(found.means) + spread
        scatters -= (counts * centres)[:, :, None] * centres[:, None, :]
        products = view.data.rows.transposed_times(weighted) - sums[:, None] * centres
        return centres, scatters, products, sums / counts[:, 0]

    def _updated(self, blocks: list[Block], found: Posterior) -> list[Block]:
        updated = [self._regressed(place, block, found) for place, block in enumerate(blocks)]
        if self._prior is not None and not isinstance(self._prior, Relevance):
            return updated
        # EM crawls along the scores' scale, so that is set to its best too (parameter expansion).
        total = self._weights.sum()
        centre = self._weights @ found.means / total
        moments = (found.means - centre).T * self._weights @ (found.means - centre)
        moments += (
            np.tensordot(self._weights, found.covariances, 1)
            if len(found.covariances) > 1
            else total * found.covariances[0]
        )
        if self._prior is None and self._support is None:
            turn = np.linalg.cholesky(moments / total)
        else:
            n_priced = 0 if self._prior is None else len(blocks[0].shift)
            turn = np.diag(np.sqrt(np.diag(moments) / (total + n_priced)))
        if self._prior is not None:
            # Orthogonal loadings have the same likelihood and the least cost (Hadamard).
            scaled = updated[0].loadings @ turn
            rotation = np.linalg.eigh(scaled.T @ scaled)[1][:, ::-1]
            turn = turn @ (rotation * np.where(np.diag(rotation) < 0, -1, 1))
        return [
            replace(one, loadings=one.loadings @ turn, shift=one.shift + one.loadings @ centre)
            for one in updated
        ]

    def _regressed(self, place: int, block: Block, found: Posterior) -> Block:
        centres, scatters, products, means = self.moments(place, found)
        counts, sums, squares = self._margins[place]
        unit, priced = np.eye(products.shape[1]), place == 0 and self._prior is not None
        systems, targets = scatters + 1e-12 * self._weights.sum() * unit, products
        if priced:
            assert self._prior is not None
            systems = (
                systems
                + block.noise * self._prior.precision(self._squares(block))[..., None] * unit
            )
        if place == 0 and (support := self._support) is not None:
            systems = np.where(support[:, :, None] & support[:, None, :], systems, unit)
            targets = products * support
        loadings, covariances = _each_times(np.linalg.inv(systems), targets), None
        left = (
            squares
            - sums @ means
            + ((_each_times(scatters, loadings) - 2 * products) * loadings).sum()
        )
        if priced and self._variational:
            uncentring = (counts[:, None] * centres)[:, :, None] * centres[:, None, :]
            covariances = block.noise * np.linalg.inv(systems + uncentring)
            left += (covariances * (scatters + uncentring)).sum()
        noise = max(left / max(counts.sum(), 1e-300), self._floors[place])
        return Block(loadings, means - (loadings * centres).sum(axis=1), noise, covariances)
