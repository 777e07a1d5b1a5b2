"""The sampled pass against the exact one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from anypca import families
from anypca._data.cells import SparseCells
from anypca._data.table import Block, Table
from anypca._data.thinned import Sample, ThinnedCells
from anypca._sweep.request import LinkVariance, Products
from anypca._sweep.sweep import open_sweep

SHAPE = 230, 700
FAMILIES = [families.Poisson(), families.NegativeBinomial(np.linspace(1, 5, SHAPE[1]))]


def problem(rank):
    """With a long row, a burst, a dense column, a gap and an empty row."""
    random = np.random.default_rng(0)
    X = random.poisson(0.03, SHAPE).astype(float)
    X[0], X[:, 1], X[3, 5], X[4, 6], X[7] = 2, 1, 300, np.nan, 0
    left, right = (random.normal(0, 0.3, (side, rank)) for side in SHAPE)
    rates = 2.0 ** random.integers(-1, 2, SHAPE[0]), random.uniform(0.1, 0.7, SHAPE[1])
    return sparse.csr_array(X), left, right, rates


def sums(cells, family, left, right, uncertain=False, n_jobs=1):
    with open_sweep(n_jobs) as sweep:
        swept = sweep(
            Table([Block(family, cells, np.arange(SHAPE[1]))]),
            left,
            right,
            gradient=Products(right, left),
            curvature=Products(right[:, :3] ** 2, left**2),
            dtype=np.float32,
            variance=LinkVariance(left**2, right**2, 5) if uncertain else None,
        )
    return [swept.row_loss, *swept.gradient, *swept.curvature]


@pytest.mark.parametrize("family", FAMILIES, ids=str)
@pytest.mark.parametrize(("rank", "uncertain", "keeps_stored"), [(3, 0, 1), (11, 1, 1), (8, 0, 0)])
def test_every_sum_is_unbiased(family, rank, uncertain, keeps_stored):
    X, left, right, rates = problem(rank)
    exact = sums(SparseCells(X), family, left, right, uncertain)
    drawn = [
        sums(
            ThinnedCells(X, Sample(*rates, phase, bool(keeps_stored))),
            family,
            left,
            right,
            uncertain,
        )
        for phase in (np.arange(150) + 0.5) / 150
    ]
    for wanted, found in zip(exact, zip(*drawn, strict=True), strict=True):
        error_of_one = np.linalg.norm(np.array(found) - wanted) / np.sqrt(len(found))
        assert error_of_one > 0.005 * np.linalg.norm(wanted)
        assert np.linalg.norm(np.mean(found, axis=0) - wanted) < 0.04 * error_of_one


def test_certain_columns_give_the_exact_sums():
    X, left, right, (by_row, by_column) = problem(11)
    cells = ThinnedCells(X, Sample(by_row, np.inf * by_column, 0.3))
    for wanted, found in zip(
        *(sums(own, FAMILIES[0], left, right) for own in (SparseCells(X), cells)), strict=True
    ):
        assert_allclose(found, wanted, rtol=1e-3, atol=1e-3)


def test_stored_cells_are_exact_where_no_zero_is_drawn():
    X, left, right, (by_row, by_column) = problem(11)
    found = sums(ThinnedCells(X, Sample(by_row, 0 * by_column, 0.3)), FAMILIES[0], left, right)
    x, link = X.toarray(), left @ right.T
    slopes = np.where(x > 0, np.exp(link) - x, 0)
    assert_allclose(found[0], np.where(x > 0, np.exp(link) - x * link, 0).sum(axis=1), rtol=1e-4)
    assert_allclose(found[1], slopes @ right, atol=1e-3)
    assert_allclose(found[2], slopes.T @ left, atol=1e-3)


def test_threads_change_no_bit():
    X, left, right, rates = problem(11)
    cells = ThinnedCells(X, Sample(*rates, 0.3))
    one, three = (sums(cells, FAMILIES[0], left, right, True, n_jobs) for n_jobs in (1, 3))
    for a, b in zip(one, three, strict=True):
        assert_array_equal(a, b)
