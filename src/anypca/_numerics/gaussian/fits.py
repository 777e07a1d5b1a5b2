"""Whole fits of the Gaussian latent models."""

from dataclasses import replace

import numpy as np

from anypca._numerics.gaussian.em import Block, Em, View
from anypca._numerics.gaussian.priors import Prior, Relevance
from anypca._numerics.loop import Limits, Trace, best_of, iterate
from anypca._numerics.narrowing import narrow_support, places
from anypca._numerics.principal_axes import varimax
from anypca._numerics.svd import leading_axes
from anypca._types import Array

_LEAST_NOISE = 1e-9  # of the mean variance
# One-hot classes have fewer dimensions than columns, so their noise could vanish.
_LEAST_TARGET_NOISE = 1e-2
_PRUNED = 1e-8  # a component's squared length, over the noise
_STEPS_PER_SUPPORT = 3


def noise_floor(view: View, share: float = _LEAST_NOISE) -> float:
    return share * (float((view.data.variances * view.data.varying).mean()) or 1.0)


def closed_form(view: View, rank: int, random: np.random.RandomState) -> Block:
    """Tipping and Bishop's maximum, for data without gaps. With gaps it is a start."""
    axes, n_columns = leading_axes(view.data, rank, random, exact=True), view.data.shape[1]
    dropped = (axes.total - axes.variances.sum()) / max(n_columns - rank, 1)
    # At full rank any noise up to the least variance is as likely.
    noise = max(dropped if rank < n_columns else axes.variances[-1] / 2, noise_floor(view))
    loadings = axes.directions * np.sqrt(np.maximum(axes.variances - noise, 0))
    return Block(loadings, np.zeros(n_columns), noise)


def safe_rank(view: View, rank: int) -> int:
    """With nearly as many components as distinct rows, the noise would vanish."""
    data = view.data
    marks = data.rows.times(np.cos(np.arange(data.shape[1]))[:, None])
    counted = marks[data.weights > 1e-3 * data.weights.max()].astype(np.float32)
    return min(rank, max(2, len(np.unique(counted)) // 2))


def n_cells(view: View) -> float:
    """The likelihood has no natural zero, so the gain scale is a nat for each cell."""
    return float(view.data.weights.sum()) * view.data.shape[1]


def _run(
    view: View,
    start: Block,
    limits: Limits,
    prior: Prior | None = None,
    support: Array | None = None,
    variational: bool = False,
) -> tuple[Em, Trace]:
    em = Em([view], [start], [noise_floor(view)], prior, support, variational)
    after_step = _prune if isinstance(prior, Relevance) else None
    return em, iterate(em, limits, lambda _: n_cells(view), after_step=after_step)


def probabilistic(view: View, start: Block, limits: Limits) -> tuple[Block, Trace]:
    if view.gaps is None:
        return start, Trace([0.0], Em([view], [start], [noise_floor(view)]).value, "converged")
    em, trace = _run(view, start, limits)
    return em.blocks[0], trace


def _prune(em: Em, _gains: list[float]) -> None:
    """The jump in value when a component is dropped is no gain."""
    if (kept := without_vanished(em.blocks[0])).loadings.shape != em.blocks[0].loadings.shape:
        em.restart([kept])


def without_vanished(block: Block) -> Block:
    kept = (block.loadings**2).sum(axis=0) > _PRUNED * block.noise
    return replace(block, loadings=block.loadings[:, kept])


def bayesian(view: View, start: Block, limits: Limits) -> tuple[Block, Trace]:
    em, trace = _run(view, without_vanished(start), limits, Relevance())
    return em.blocks[0], trace


def supervised(
    view: View, target: View, rank: int, limits: Limits, random: np.random.RandomState
) -> tuple[list[Block], Trace]:
    """The better of two starts: X's own axes, and those with the last given to the labels."""
    start, variance = closed_form(view, rank, random), noise_floor(target, 1.0)
    floors, n_targets = [noise_floor(view), _LEAST_TARGET_NOISE * variance], target.data.shape[1]
    blank = Block(np.zeros((n_targets, rank)), np.zeros(n_targets), variance)
    starts = [[start, blank]]
    labels = leading_axes(target.data, min(rank, *target.data.shape), random)
    if n_given := np.count_nonzero(labels.variances):
        spreads, directions = np.sqrt(labels.variances[:n_given]), labels.directions[:, :n_given]
        loadings, for_target = start.loadings.copy(), blank.loadings.copy()
        loadings[:, -n_given:] = view.data.transposed_times(target.data.times(directions / spreads))
        for_target[:, -n_given:] = directions * spreads
        given = replace(blank, loadings=for_target, noise=variance / 10)
        starts.append([replace(start, loadings=loadings), given])
    ems = (Em([view, target], blocks, floors) for blocks in starts)
    best, trace = best_of(ems, limits, lambda _: n_cells(view), finishes_all=True)
    return best.blocks, trace


def _towards_sparse(block: Block) -> Block:
    turned = block.loadings @ varimax(block.loadings, np.ones(len(block.loadings)))
    return replace(block, loadings=turned[:, np.argsort(-(turned**2).sum(axis=0), kind="stable")])


def sparse(
    view: View, start: Block, prior: Prior, variational: bool, limits: Limits
) -> tuple[Block, Trace]:
    em, trace = _run(view, _towards_sparse(start), limits, prior, variational=variational)
    return em.blocks[0], trace


def sparse_counts(
    view: View, start: Block, prior: Prior, counts: Array, limits: Limits
) -> tuple[Block, Trace]:
    """The prior's mode narrows the supports by halves, and the fit is redone on them without it."""
    block, usable = _towards_sparse(start), view.data.varying[:, None]
    brief, support = Limits(_STEPS_PER_SUPPORT, limits.tol, limits.deadline), None
    em = _run(view, block, brief, prior)[0]

    def refit() -> None:
        nonlocal em
        em = _run(view, block, brief, prior, support)[0]

    def choose(sizes: Array, _exchanging: bool) -> Array:
        nonlocal block, support
        block, (_, scatters, products, _) = em.blocks[0], em.moments(0, em.posterior)
        # Where each loading would go alone, and how much that would gain.
        curvature = np.einsum("jkk->jk", scatters) + 1e-300
        pull = products - (scatters @ block.loadings[..., None])[..., 0]
        target = block.loadings + pull / curvature
        support = places(np.where(usable, curvature * target**2, -1)) < sizes
        block = replace(block, loadings=target * support)
        return support

    sizes = np.full(len(counts), usable.sum())
    narrow_support(choose, refit, sizes=sizes, counts=counts, deadline=limits.deadline)
    em, trace = _run(view, block, limits, support=support)
    return em.blocks[0], trace
