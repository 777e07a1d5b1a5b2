"""One worker process against two on loopback, the bytes that move, and a worker's death."""

import os
import signal
import tempfile
import time
from typing import Any

import dask
import dask.array as da
import numpy as np
import psutil
from common import compile_kernels, planted_counts, timed
from distributed import Client, LocalCluster
from scipy import sparse

import anypca
from anypca._numerics.quasi_newton import QuasiNewton

N_PARTS, PART_ROWS, N_COLUMNS, N_ITERATIONS = 8, 10_000, 20_000, 15


def part(number: int) -> Any:
    pieces = [
        planted_counts(1000, N_COLUMNS, 0.02, 100 * number + k) for k in range(PART_ROWS // 1000)
    ]
    return sparse.vstack(pieces, format="csr")


def loopback_bytes() -> int:
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def run(paths: list[str], n_workers: int, kill: bool = False) -> tuple[float, float, Any]:
    """The seconds of the whole fit and of an iteration, and the model."""
    options = {"threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=n_workers, **options) as cluster, Client(cluster) as client:
        blocks = [dask.delayed(sparse.load_npz)(path) for path in paths]
        X = da.concatenate([da.from_delayed(one, (PART_ROWS, N_COLUMNS), "f4") for one in blocks])
        model = anypca.ExponentialPCA(10, family="poisson", alpha=2.0, max_iter=1, random_state=0)
        model.fit(X[:, :100])  # the workers import and load their kernels
        marks, step = [], QuasiNewton.step

        def marked(self: QuasiNewton) -> float:
            if self.point.parameters.rank:
                marks.append((time.perf_counter(), loopback_bytes()))
                if kill and len(marks) == 8:
                    os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)
            return step(self)

        QuasiNewton.step = marked
        seconds = timed(model.set_params(max_iter=N_ITERATIONS + 1).fit, X)[0]
        QuasiNewton.step = step
    each, moved = (np.subtract(marks[-1], marks[0]) / (len(marks) - 1)).tolist()
    print(
        f"{n_workers} worker(s){', one killed' * kill}: {seconds:.1f} s; an iteration takes "
        f"{each:.2f} s and moves {moved / 1e6:.0f} MB; "
        f"objective {model.objective_history_[-1]:,.2f}",
        flush=True,
    )
    return seconds, each, model


def main() -> None:
    compile_kernels("poisson")
    with tempfile.TemporaryDirectory() as folder:
        paths = [f"{folder}/{number}.npz" for number in range(N_PARTS)]
        for number, path in enumerate(paths):
            sparse.save_npz(path, part(number), compressed=False)
        print(f"The data take {sum(map(os.path.getsize, paths)) / 1e6:.0f} MB.")
        one, two, hurt = run(paths, 1), run(paths, 2), run(paths, 2, kill=True)
    print(f"Two workers: {one[0] / two[0]:.2f} times as fast, {one[1] / two[1]:.2f} an iteration.")
    print(f"The death moved a loading by {np.abs(two[2].components_ - hurt[2].components_).max()}.")


if __name__ == "__main__":
    main()
