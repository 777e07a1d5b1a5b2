"""Checks and times the GPU back end. It exits with 1 if a target is missed.

``--small`` is a dry run, which also works without a GPU:
``ANYPCA_TORCH_DEVICE=cpu TRITON_INTERPRET=1 python benchmarks/gpu.py --small``.
"""

import sys
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from common import timed
from scipy import sparse

import anypca
from anypca import families
from anypca._data.device_cells import DeviceCells
from anypca._data.table import Block
from anypca._device.array import on_device
from anypca._device.choice import torch_device
from anypca._sweep.fused import fused_pass
from anypca._sweep.gpu import tiled_pass
from anypca._sweep.request import BlockRequest, RowResults

SMALL = "--small" in sys.argv
SHAPE, DENSITY = ((100, 60), 0.3) if SMALL else ((1_000_000, 20_000), 0.02)
PEER_ROWS = 50_000  # the peer holds dense matrices


def planted() -> tuple[Any, np.ndarray, np.ndarray]:
    """Poisson counts of rank 10, drawn on the device, with their link's two factors."""
    random, parts = np.random.default_rng(0), []
    left = np.column_stack([random.normal(size=(SHAPE[0], 10)), np.ones(SHAPE[0])])
    intercepts = random.normal(np.log(DENSITY) - 0.66, 1, SHAPE[1])
    right = np.column_stack([random.normal(0, 0.2, (SHAPE[1], 10)), intercepts])
    torch.manual_seed(0)
    for start in range(0, SHAPE[0], 10_000):
        link = on_device(left[start : start + 10_000]) @ right.T
        own = torch.poisson(link.tensor.exp()).float().to_sparse_csr().cpu()
        stored = (
            own.values().numpy(),
            own.col_indices().int().numpy(),
            own.crow_indices().int().numpy(),
        )
        parts.append(sparse.csr_array(stored, own.shape))
    return sparse.vstack(parts, format="csr"), left, right


def swept(run: Callable[..., Any], block: Block, left: Any, right: Any, dtype: Any) -> tuple:
    """The least time of a gradient sweep, and its results."""
    request = BlockRequest(left, right, (right, right[:, :0]), (left, left[:, :0]), None, dtype)

    def once() -> list[np.ndarray]:
        results = RowResults.zeros(left, request.for_rows, dtype)
        parts = run(block, request, results)[0], results.sums[0], results.loss
        parts[0].sum()  # waits for the device
        return parts

    runs = [timed(once) for _ in range(1 if SMALL else 4)]
    return min(seconds for seconds, _ in runs), [np.asarray(one) for one in runs[-1][1]]


def log_likelihood(X: Any, left: np.ndarray, right: np.ndarray) -> float:
    block = Block(families.Poisson(), DeviceCells.of(X), np.arange(X.shape[1]))
    return -swept(tiled_pass, block, on_device(left), on_device(right), np.float64)[1][2].sum()


def beside_fastglmpca(X: Any) -> None:
    import fastglmpca

    X = X[:PEER_ROWS]
    X = X[X.sum(axis=1) > 0][:, X.sum(axis=0) > 0]
    peer = fastglmpca.PoissonGLMPCA(n_pcs=10, device=torch_device(), progress_bar=False)
    seconds = timed(peer.fit, sparse.csr_matrix(X))[0]
    ones = np.ones(X.shape[0]), np.ones(X.shape[1])
    theirs = (
        np.column_stack([peer.U * peer.d, peer.row_offset, ones[0]]),
        np.column_stack([peer.V, ones[1], peer.col_offset]),
    )
    print(f"fastglmpca on {X.shape}: {log_likelihood(X, *theirs):,.0f} in {seconds:.1f} s")
    model = anypca.ExponentialPCA(
        10, family="poisson", size_factor="total", alpha=0.03, device="cuda"
    )
    seconds, scores = timed(model.fit_transform, X)
    ours = (
        np.column_stack([scores, np.log(X.sum(axis=1)), ones[0]]),
        np.column_stack([model.components_.T, ones[1], model.intercept_]),
    )
    print(f"anypca: {log_likelihood(X, *ours):,.0f} in {seconds:.1f} s")


def main() -> None:
    print("On", torch.cuda.get_device_name() if torch_device() != "cpu" else "the CPU")
    (X, left, right), met = planted(), []
    print(f"{X.shape}, {X.nnz / np.prod(X.shape):.1%} non-zero")
    for family in (families.Poisson(), families.Bernoulli(), families.NegativeBinomial(5)):
        cells = DeviceCells.of(X.sign() if family == "bernoulli" else X)
        given = Block(family, cells, np.arange(SHAPE[1])), on_device(left), on_device(right)
        fused, tiled = (swept(run, *given, np.float32) for run in (fused_pass, tiled_pass))
        pairs = zip(fused[1], swept(tiled_pass, *given, np.float64)[1], strict=True)
        error = max(np.abs(found - exact).max() / np.abs(exact).max() for found, exact in pairs)
        print(f"{family}: fused {fused[0]:.3f} s, {tiled[0] / fused[0]:.1f} times as fast as tiled")
        print(f"  Its error from float64 is {error:.1e}")
        met += [error < 1e-3, SMALL or tiled[0] >= 3 * fused[0]]
    del cells, given

    model = anypca.ExponentialPCA(10, family="poisson", device="cuda", random_state=0)
    seconds = timed(model.fit, X)[0]
    print(f"The fit took {seconds:.1f} s and {model.n_iter_} steps; converged: {model.converged_}")
    print(f"Scoring the rows took {timed(model.transform, X)[0]:.1f} s")
    first = model.components_
    seconds = timed(model.fit, X)[0]
    print(f"With its kernels compiled, the fit took {seconds:.1f} s")
    met.append(np.array_equal(first, model.components_))  # every sum has a fixed order
    met += [model.converged_, SMALL or seconds < 30]
    values = [
        model.set_params(device=device).fit(X[:20_000]).objective_history_[-1]
        for device in ("cuda", "cpu")
    ]
    print(f"On the first rows, its objective over the CPU's is {values[0] / values[1]:.6f}")
    met.append(abs(values[0] / values[1] - 1) < 1e-3)
    if find_spec("fastglmpca"):
        beside_fastglmpca(X)
    else:
        print("Install fastglmpca to run it beside ours.")
    sys.exit(0 if all(met) else "A target was missed.")


if __name__ == "__main__":
    main()
