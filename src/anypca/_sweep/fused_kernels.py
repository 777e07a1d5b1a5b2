"""Triton kernels for `fused`. Each sums a loss, and its derivatives' thin products, along lines.

``own`` and ``other`` are the two factors, each RANK wide. The thin matrices are SLOPES and
CURVATURES wide, and 0 means that one is not wanted. BY_ROW says that the lines are rows; only they
get a loss.
"""

import triton
import triton.language as tl

POISSON, BINOMIAL, NEGATIVE_BINOMIAL, DISPERSION = (tl.constexpr(kind) for kind in range(4))


@triton.jit
def _cell(
    x: tl.tensor, link: tl.tensor, first: tl.tensor, second: tl.tensor, KIND: tl.constexpr
) -> tl.tuple:
    """The loss and its two derivatives, as in the families' own formulas."""
    if KIND == POISSON:
        curvature = tl.exp(link)
        loss, slope = curvature - x * link, curvature - x
    else:
        odds = link - second
        small = tl.exp(-tl.abs(odds))
        large = 1 / (1 + small)
        # log(1 + small) would lose a rare column's whole loss to rounding.
        series = small * (1 - small * (0.5 - small * (1 / 3 - small * 0.25)))
        tail = tl.where(small < 0.03, series, tl.log(1 + small))
        share = tl.where(odds > 0, large, small * large)
        rest = tl.where(odds > 0, small * large, large)
        above, below = tl.maximum(odds, 0) + tail, tl.maximum(-odds, 0) + tail
        failures = first - x if KIND == BINOMIAL else first
        loss = failures * above + x * below
        if KIND == DISPERSION:
            slope = first * (above - share) + x * rest
            curvature = first * (above - share - share * share) + x * share * rest
        else:
            slope, curvature = failures * share - x * rest, (failures + x) * share * rest
    return loss, slope, curvature


@triton.jit
def _lines(matrix: tl.tensor, places: tl.tensor, live: tl.tensor, WIDTH: tl.constexpr) -> tl.tensor:
    cells = places.to(tl.int64)[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]
    return tl.load(matrix + cells, mask=live[:, None], other=0.0)


@triton.jit
def _put(
    out: tl.tensor, places: tl.tensor, live: tl.tensor, values: tl.tensor, WIDTH: tl.constexpr
) -> None:
    cells = places[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]
    tl.store(out + cells, values, mask=live[:, None])


@triton.jit
def over_zeros(
    own: tl.tensor,
    other: tl.tensor,
    for_slopes: tl.tensor,
    for_curvatures: tl.tensor,
    parameters: tl.tensor,
    n_own: tl.tensor,
    n_other: tl.tensor,
    losses: tl.tensor,
    slopes: tl.tensor,
    curvatures: tl.tensor,
    span: tl.tensor,
    KIND: tl.constexpr,
    BY_ROW: tl.constexpr,
    RANK: tl.constexpr,
    SLOPES: tl.constexpr,
    CURVATURES: tl.constexpr,
    LINES: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    """One program takes LINES lines across one span, as if every cell were 0."""
    lines = tl.program_id(0) * LINES + tl.arange(0, LINES)
    live = lines < n_own
    factor = _lines(own, lines, live, RANK)
    if not BY_ROW:
        first = tl.load(parameters + lines, mask=live, other=0.0)[:, None]
        second = tl.load(parameters + n_own + lines, mask=live, other=0.0)[:, None]
    loss_sum = tl.zeros((LINES,), tl.float64)
    slope_sum = tl.zeros((LINES, SLOPES if SLOPES else 16), tl.float32)
    curvature_sum = tl.zeros((LINES, CURVATURES if CURVATURES else 16), tl.float32)
    begin = tl.program_id(1) * span
    for start in range(begin, tl.minimum(begin + span, n_other), STEP):
        places = start + tl.arange(0, STEP)
        held = places < n_other
        # Plain TF32 has three digits, too few for a line search.
        link = tl.dot(factor, tl.trans(_lines(other, places, held, RANK)), input_precision="tf32x3")
        if BY_ROW:
            first = tl.load(parameters + places, mask=held, other=0.0)[None, :]
            second = tl.load(parameters + n_other + places, mask=held, other=0.0)[None, :]
        loss, slope, curvature = _cell(0.0, link, first, second, KIND)
        if BY_ROW:
            loss_sum += tl.sum(tl.where(held[None, :], loss, 0.0), 1).to(tl.float64)
        # Beyond the edge the thin matrices are 0, and the tiles are finite.
        if SLOPES:
            thin = _lines(for_slopes, places, held, SLOPES)
            slope_sum += tl.dot(slope, thin, input_precision="tf32x3")
        if CURVATURES:
            curvature_sum += tl.dot(
                curvature,
                _lines(for_curvatures, places, held, CURVATURES),
                input_precision="tf32x3",
            )
    targets = tl.program_id(1).to(tl.int64) * n_own + lines
    tl.store(losses + targets, loss_sum, mask=live)
    if SLOPES:
        _put(slopes, targets, live, slope_sum, SLOPES)
    if CURVATURES:
        _put(curvatures, targets, live, curvature_sum, CURVATURES)


@triton.jit
def over_stored(
    own: tl.tensor,
    other: tl.tensor,
    for_slopes: tl.tensor,
    for_curvatures: tl.tensor,
    parameters: tl.tensor,
    n_own: tl.tensor,
    n_other: tl.tensor,
    losses: tl.tensor,
    slopes: tl.tensor,
    curvatures: tl.tensor,
    pointers: tl.tensor,
    indices: tl.tensor,
    values: tl.tensor,
    KIND: tl.constexpr,
    BY_ROW: tl.constexpr,
    RANK: tl.constexpr,
    SLOPES: tl.constexpr,
    CURVATURES: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    """One program takes one line's stored cells, and gives what they change."""
    line = tl.program_id(0).to(tl.int64)
    factor = tl.load(own + line * RANK + tl.arange(0, RANK))
    if not BY_ROW:
        first, second = tl.load(parameters + line), tl.load(parameters + n_own + line)
    loss_sum = tl.zeros((STEP,), tl.float64)
    slope_sum = tl.zeros((STEP, SLOPES if SLOPES else 1), tl.float32)
    curvature_sum = tl.zeros((STEP, CURVATURES if CURVATURES else 1), tl.float32)
    end = tl.load(pointers + line + 1)
    for start in range(tl.load(pointers + line), end, STEP):
        entries = start + tl.arange(0, STEP)
        held = entries < end
        places = tl.load(indices + entries, mask=held, other=0)
        x = tl.load(values + entries, mask=held, other=0.0).to(tl.float32)
        link = tl.sum(_lines(other, places, held, RANK) * factor[None, :], 1)
        if BY_ROW:
            first, second = tl.load(parameters + places), tl.load(parameters + n_other + places)
        if KIND == POISSON:
            loss, slope = -x * link, -x
        else:
            loss, slope, curvature = _cell(x, link, first, second, KIND)
            at_zero = _cell(0.0, link, first, second, KIND)
            loss, slope, curvature = loss - at_zero[0], slope - at_zero[1], curvature - at_zero[2]
        if BY_ROW:
            loss_sum += loss.to(tl.float64)
        if SLOPES:
            slope_sum += slope[:, None] * _lines(for_slopes, places, held, SLOPES)
        if CURVATURES and KIND >= NEGATIVE_BINOMIAL:  # the others' curvature does not depend on x
            curvature_sum += curvature[:, None] * _lines(for_curvatures, places, held, CURVATURES)
    tl.store(losses + line, tl.sum(loss_sum, 0))
    if SLOPES:
        tl.store(slopes + line * SLOPES + tl.arange(0, SLOPES), tl.sum(slope_sum, 0))
    if CURVATURES:
        tl.store(
            curvatures + line * CURVATURES + tl.arange(0, CURVATURES), tl.sum(curvature_sum, 0)
        )
