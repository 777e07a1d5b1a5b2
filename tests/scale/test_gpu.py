"""PyTorch runs on the CPU and Triton in its interpreter, unless ANYPCA_TORCH_DEVICE=cuda."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from support import FAMILIES, check_same_fit, draw, planted_counts, with_gaps

import anypca
from anypca import families
from anypca._base.registry import all_methods
from anypca._data.cells import as_cells
from anypca._data.table import Block, Table
from anypca._sweep.request import LinkVariance, Products
from anypca._sweep.sweep import ONE_THREAD
from anypca.families._negative_binomial import DispersionDerivatives


def test_asking_for_a_gpu_that_is_not_there(counts):
    torch = pytest.importorskip("torch")
    if torch.cuda.is_available():
        pytest.skip("there is one")
    with pytest.raises(ValueError, match="PyTorch finds none"):
        anypca.ExponentialPCA(device="cuda").fit(counts)


def test_the_fit_is_the_one_on_the_cpu(torch_device, case):
    check_same_fit(case, sparse.csr_array, device="cuda")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "name", [k for k, one in all_methods().items() if "device" in one().get_params()]
)
def test_each_method_gives_its_usual_result(torch_device, name, counts):
    method, known = all_methods()[name], all_methods()[name]().get_params()
    X = counts > 2 if name in ("binary", "sparse-logistic") else counts
    y = counts[:, :4] if name == "exponential-cca" else counts[:, 0] > 2
    brief = {k: v for k, v in {"random_state": 0, "n_init": 1, "max_iter": 6}.items() if k in known}
    scores = [method(**brief, device=own).fit_transform(X, y) for own in ("cpu", "cuda")]
    assert_allclose(*scores, atol=1e-5)


def test_columns_of_labels(torch_device, counts):
    frame = pd.DataFrame(counts).assign(kind=list("abc") * 20).rename(columns=str)
    models = [anypca.ExponentialPCA(n_init=1, random_state=0, device=d) for d in ("cpu", "cuda")]
    assert_allclose(*(model.fit_transform(frame) for model in models), atol=1e-4)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
@pytest.mark.parametrize("most_exact_work", [0, 1e12])
def test_an_iteration_moves_nothing_as_long_as_the_rows(
    torch_device, monkeypatch, family, most_exact_work
):
    import torch

    from anypca._factors.likelihood import Likelihood

    X, moves, to = planted_counts((1701, 12)), [], torch.Tensor.to

    def counting(tensor, *arguments, **options):
        if arguments[0] == "cpu" and tensor.numel() >= len(X):
            moves[-1] += 1
        return to(tensor, *arguments, **options)

    monkeypatch.setattr(torch.Tensor, "to", counting)
    monkeypatch.setattr(Likelihood.blocks, "__defaults__", (most_exact_work,))
    for n_iterations in (6, 11):
        moves.append(0)
        model = anypca.ExponentialPCA(family=family, device="cuda", max_iter=n_iterations, tol=0)
        monkeypatch.setattr("anypca._factors.null_model._NULL_ITERATIONS", 2)
        with pytest.warns(ConvergenceWarning):
            model.set_params(random_state=0).fit(X)
    assert moves[0] == moves[1] > 0


def swept(family, place, dtype, shape=(18, 135), **more):
    random = np.random.default_rng(0)
    left, right = (random.normal(0, 0.5, (length, 5)) for length in shape)
    left[:, 0], right[:, 0] = 1, np.linspace(-9, 2, shape[1])  # rare columns too
    table = Table([Block(family, place(draw(family, left @ right.T)), np.arange(shape[1]))])
    thin = [Products(*(random.random((n, width)) for n in shape[::-1])) for width in (3, 17)]
    result = ONE_THREAD(
        table, left, right, gradient=thin[0], curvature=thin[1], dtype=dtype, **more
    )
    return [result.row_loss, *result.gradient, *result.curvature]


def on_device(X):
    from anypca._data.device_cells import DeviceCells

    return DeviceCells.of(sparse.csr_array(X))


@pytest.mark.parametrize("family", [*FAMILIES, DispersionDerivatives(2.0)], ids=repr)
def test_tiles_agree_with_the_cpu(torch_device, monkeypatch, family):
    monkeypatch.setattr("anypca._sweep.gpu._TILE_CELLS", 2000)
    pairs = zip(swept(family, on_device, float), swept(family, as_cells, float), strict=True)
    for found, expected in pairs:
        assert_allclose(found, expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize(
    "family",
    [
        families.Poisson(),
        families.Bernoulli(),
        families.Binomial(np.arange(1, 271, 2)),
        families.NegativeBinomial(np.linspace(0.5, 50, 135)),
        DispersionDerivatives(2.0),
    ],
    ids=lambda family: family.name,
)
def test_the_fused_kernels_agree_with_float64(torch_device, monkeypatch, family):
    pytest.importorskip("triton")
    monkeypatch.delattr("anypca._sweep.gpu.tiled_pass")
    for name in ("_TILE_LINES", "_TILE_STEP", "_ENTRIES_AT_ONCE"):  # so that there are several
        monkeypatch.setattr(f"anypca._sweep.fused.{name}", 16)
    pairs = zip(swept(family, on_device, np.float32), swept(family, as_cells, float), strict=True)
    for found, expected in pairs:
        assert_allclose(found, expected, rtol=1e-4, atol=1e-4 * np.abs(expected).max())


COMPILE = """
import triton
from triton.backends.compiler import GPUTarget
from anypca._sweep import fused_kernels as kernels

types = {"losses": "*fp64", "pointers": "*i64", "indices": "*i32"}
types |= dict.fromkeys(["n_own", "n_other", "span"], "i32")
for kernel in (kernels.over_zeros, kernels.over_stored):
    for kind, by_row, width in ((0, True, 0), (2, False, 32)):
        known = dict(KIND=kind, BY_ROW=by_row, RANK=16, SLOPES=16, CURVATURES=width)
        known |= dict(LINES=64, STEP=32)
        known = {name: value for name, value in known.items() if name in kernel.arg_names}
        signature = {name: types.get(name, "*fp32") for name in kernel.arg_names}
        signature |= dict.fromkeys(known, "constexpr")
        source = triton.compiler.ASTSource(kernel, signature, known)
        print(len(triton.compile(source, GPUTarget("cuda", 90, 32)).asm["cubin"]))
"""


def test_the_kernels_compile_for_an_h100(tmp_path):
    """The interpreter accepts Python that the compiler does not."""
    pytest.importorskip("triton")
    own = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    sizes = subprocess.check_output([sys.executable, "-c", COMPILE], env=own).split()
    assert len(sizes) == 4


def test_the_cells_on_the_device_answer_as_those_in_memory(torch_device, monkeypatch, counts):
    monkeypatch.setattr("anypca._device.compressed._ENTRIES_IN_A_RUN", 100)
    monkeypatch.setattr("anypca._device.compressed._ENTRIES_PER_THREAD", 7)
    X, rows = with_gaps(counts.astype(float)), np.array([0, 3, 4, 20, 21, 59])
    X[3], X[:, 5], X[:, 6] = 0, 0, np.nan
    weights = np.linspace(1, 2, len(X))

    def answers(cells):
        tally = np.array(cells.tally(weights))
        return [
            *cells.margins(lambda x, j: np.log1p(x) + j, weights),
            *cells.extremes(),
            *cells.missing(),
            tally[:, np.lexsort(tally[1::-1])],
            cells.take_rows(rows).evaluated(lambda x, _: x + 1).times(np.eye(X.shape[1])),
        ]

    for found, expected in zip(answers(on_device(X)), answers(as_cells(X)), strict=True):
        assert_allclose(found, expected, rtol=1e-12)


def test_a_programs_choice_of_tf32_does_not_reach_the_products(torch_device):
    import torch

    from anypca._device.array import on_device

    X = np.random.default_rng(0).normal(size=(64, 4096)).astype(np.float32)
    exact = X.astype(float) @ X.T
    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        found = np.asarray(on_device(X) @ X.T)
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False
    assert_allclose(found, exact, rtol=1e-7)


def test_a_full_gpu_gives_advice_and_no_traceback(torch_device, monkeypatch, command, tmp_path):
    import torch

    def full(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    np.save(tmp_path / "x.npy", planted_counts())
    for place in ("anypca._device.compressed.Compressed.of", "anypca._sweep.gpu.tiled_pass"):
        with monkeypatch.context() as patch:
            patch.setattr(place, full)
            status, _, errors = command(
                "fit", tmp_path / "x.npy", "--set", "device=cuda", "-o", tmp_path
            )
        assert (status, "The GPU has too little free memory" in errors) == (1, True)


def test_a_triton_that_cannot_be_imported_gives_way_to_tiles(torch_device, monkeypatch):
    from anypca._sweep import gpu

    monkeypatch.setattr(gpu, "_has_triton", gpu._has_triton.__wrapped__)
    monkeypatch.setattr(gpu, "find_spec", lambda name: True)
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.warns(UserWarning, match="Triton cannot run here"):
        found = swept(families.Poisson(), on_device, np.float32)
    assert_allclose(found[0], swept(families.Poisson(), as_cells, float)[0], rtol=1e-4)


def test_the_fused_kernels_give_poissons_expected_loss(torch_device, monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.delattr("anypca._sweep.gpu.tiled_pass")
    random = np.random.default_rng(1)
    variance = LinkVariance(*(random.random((n, 14)) / 4 for n in (18, 135)))
    found, expected = (
        swept(families.Poisson(), place, dtype, variance=variance)
        for place, dtype in ((on_device, np.float32), (as_cells, float))
    )
    for own, exact in zip(found, expected, strict=True):
        assert_allclose(own, exact, rtol=1e-4, atol=1e-4 * np.abs(exact).max())
