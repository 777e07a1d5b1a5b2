import multiprocessing
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, special
from support import FAMILIES, draw, planted_counts, with_gaps

from anypca import ExponentialPCA, families
from anypca._data.cells import as_cells
from anypca._data.table import Block, Table
from anypca._sweep.request import LinkVariance, Products
from anypca._sweep.sweep import open_sweep


def whole(family, X):
    return Table([Block(family, as_cells(X), np.arange(X.shape[1]))])


def factors(shape, rank, spread=0.5):
    random = np.random.default_rng(0)
    return [random.normal(0, spread, (length, rank)) for length in shape]


def assert_plain(table, left, right, dtype):
    """Compare with the whole matrices, in float64."""
    link = left @ right.T + (0 if table.cell_offset is None else table.cell_offset)
    plain = np.zeros((3, *table.shape))
    for block in table.blocks:
        x, own = sparse.csr_array(block.cells.matrix).toarray(), link[:, block.columns]
        parts = [block.family.loss(x, own), *block.family.derivatives(x, own)]
        plain[:, :, block.columns] = np.where(np.isnan(x), 0, parts)
    with open_sweep(2) as sweep:
        thin = Products(right, left), Products(right[:, :1], left**2)
        swept = sweep(table, left, right, gradient=thin[0], curvature=thin[1], dtype=dtype)
    expected = [plain[0].sum(axis=1)]
    for matrix, (across, down) in zip(plain[1:], thin, strict=True):
        expected += [matrix @ across, matrix.T @ down]
    tolerance = 3e-5 if dtype == np.float32 else 1e-12
    for got, wanted in zip(
        [swept.row_loss, *swept.gradient, *swept.curvature], expected, strict=True
    ):
        assert_allclose(got, wanted, atol=tolerance * (1 + np.abs(wanted).max()), rtol=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("family", FAMILIES, ids=str)
def test_sweep_equals_a_plain_computation(family, storage, dtype):
    left, right = factors((301, 1043), 5)
    X = with_gaps(draw(family, left @ right.T))
    assert_plain(whole(family, storage(X)), left, right, dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("family", FAMILIES, ids=str)
def test_an_uncertain_link_gives_the_integrals(family, dtype):
    """The expected curvature is twice the slope in the variance, by Price's theorem."""
    (left, right), spreads = factors((41, 530), 3), [own**2 for own in factors((41, 530), 2, 0.4)]
    mean, deviation = left @ right.T, np.sqrt(spreads[0] @ spreads[1].T)
    X, grid = with_gaps(draw(family, mean)), np.linspace(-7, 7, 57)
    plain = np.zeros((3, *X.shape))
    for z, share in zip(grid, special.softmax(-(grid**2) / 2), strict=True):
        link = mean + z * deviation
        plain += share * np.where(
            np.isnan(X), 0, [family.loss(X, link), *family.derivatives(X, link)]
        )
    with open_sweep(2) as sweep:
        thin, table = Products(right, left), whole(family, sparse.csr_array(X))
        swept = sweep(
            table,
            left,
            right,
            gradient=thin,
            curvature=thin,
            dtype=dtype,
            variance=LinkVariance(*spreads),
        )
    expected = [plain[0].sum(axis=1), *(own for M in plain[1:] for own in (M @ right, M.T @ left))]
    for got, wanted in zip(
        [swept.row_loss, *swept.gradient, *swept.curvature], expected, strict=True
    ):
        assert_allclose(
            got, wanted, atol=(1e-3 if dtype == np.float32 else 1e-5) * np.abs(wanted).max()
        )


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.integers(1, 200), st.integers(1, 1100), st.integers(1, 13), st.booleans())
def test_any_shape_is_padded_correctly(n_rows, n_columns, rank, offset):
    left, right = factors((n_rows, n_columns), rank)
    table = whole(families.Poisson(), sparse.csr_array(draw(families.Poisson(), left @ right.T)))
    if offset:
        table = replace(table, cell_offset=np.random.default_rng(3).normal(size=table.shape))
    assert_plain(table, left, right, np.float32)


def test_interleaved_blocks_with_parameters_per_column():
    left, right = factors((150, 1800), 3)
    kinds = [
        families.NegativeBinomial(np.linspace(0.5, 9, 600)),
        families.Categorical()._grouped(np.arange(200).repeat(3)),
        families.Gaussian(np.linspace(0.5, 2, 600)),
    ]
    blocks = []
    for first, family in enumerate(kinds):
        columns = np.arange(first, 1800, 3)
        blocks.append(Block(family, as_cells(draw(family, left @ right[columns].T)), columns))
    offset = np.random.default_rng(3).normal(size=(150, 1800))
    assert_plain(Table(blocks, offset), left, right, np.float64)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 1e-14)])
@pytest.mark.parametrize("family", [families.Poisson(), families.Bernoulli()], ids=str)
def test_exp_and_softplus_keep_their_relative_accuracy(family, dtype, tolerance):
    link = np.linspace(-39, 70, 5001).astype(dtype).astype(float)[:, None]
    x, one = np.zeros_like(link), np.ones((1, 1))
    with open_sweep(1) as sweep:
        swept = sweep(whole(family, x), link, one, gradient=Products(one), dtype=dtype)
    assert_allclose(swept.row_loss, family.loss(x, link)[:, 0], rtol=tolerance)
    assert_allclose(swept.gradient.for_rows, family.mean(link), rtol=tolerance)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("family", FAMILIES, ids=str)
def test_a_tiny_table_gives_the_same_without_compiling(family, storage, monkeypatch):
    monkeypatch.delattr("anypca._sweep.compiled_pass.CompiledPass")
    left, right = factors((24, 9), 2)
    assert_plain(
        whole(family, storage(with_gaps(draw(family, left @ right.T)))), left, right, float
    )


def test_a_subclass_with_another_loss_does_not_use_its_parents_kernel():
    class Doubled(families.Poisson):
        def loss(self, x, link):
            return 2 * super().loss(x, link)

        def derivatives(self, x, link):
            return tuple(2 * part for part in super().derivatives(x, link))

    assert_plain(whole(Doubled(), planted_counts()), *factors((60, 20), 2), np.float64)


def fitted_objective():
    return ExponentialPCA(2, random_state=0).fit(planted_counts((600, 500))).objective_history_[-1]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_child_can_fit_after_its_parent():
    parents = fitted_objective()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fitted_objective).get(120) == pytest.approx(parents)
