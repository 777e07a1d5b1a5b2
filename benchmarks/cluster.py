"""What the client of a Dask cluster holds and moves, one worker against two, and a worker's death.

The data take 3.2 GB in the folder that is given, or in a temporary one.
"""

import multiprocessing
import os
import resource
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
import psutil
from common import compile_kernels, planted_counts, timed
from distributed import Client, LocalCluster
from scipy import sparse
from tornado.iostream import IOStream

import anypca

N_PARTS, PART_ROWS, N_COLUMNS = 100, 10_000, 20_000


class Run(NamedTuple):
    fit_seconds: float
    scoring_seconds: float
    peak_bytes: int
    moved_bytes: int
    loadings: Any
    scores: Any  # of the last rows


def write(folder: Path) -> None:
    for number in range(N_PARTS):
        if not (path := folder / f"{number}.npz").exists():
            seeds = range(100 * number, 100 * number + PART_ROWS // 1000)
            pieces = [planted_counts(1000, N_COLUMNS, 0.02, seed) for seed in seeds]
            sparse.save_npz(path, sparse.vstack(pieces, format="csr"), compressed=False)


def counting_traffic() -> list[int]:
    """The sizes of all that this process sends and receives from now on."""
    sizes: list[int] = []
    for name in ("read_from_fd", "write_to_fd"):

        def counted(stream: IOStream, buffer: Any, original: Any = getattr(IOStream, name)) -> Any:  # noqa: B008
            sizes.append((size := original(stream, buffer)) or 0)
            return size

        setattr(IOStream, name, counted)
    return sizes


def as_client(address: str, folder: Path, n_parts: int) -> Run:
    with Client(address), tempfile.TemporaryDirectory() as output:
        blocks = (dask.delayed(sparse.load_npz)(folder / f"{k}.npz") for k in range(n_parts))
        X = da.concatenate([da.from_delayed(one, (PART_ROWS, N_COLUMNS), "f4") for one in blocks])
        model, sizes = anypca.ExponentialPCA(10, random_state=0), counting_traffic()
        fit_seconds = timed(model.fit, X)[0]
        scoring_seconds = timed(anypca.transform_dask(X, model).to_zarr, output)[0]
        peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        moved, scores = sum(sizes), da.from_zarr(output)[-PART_ROWS:].compute()
    return Run(fit_seconds, scoring_seconds, peak, moved, model.components_, scores)


def run(folder: Path, n_parts: int, n_workers: int, kill_after: float | None = None) -> Run:
    """The client has a process of its own, apart from the scheduler's."""
    options = {"threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=n_workers, **options) as cluster, Client(cluster) as client:
        client.run(compile_kernels, "poisson")
        if kill_after:
            victim = min(client.run(os.getpid).values())
            threading.Timer(kill_after, os.kill, (victim, signal.SIGKILL)).start()
        busy_before = client.run(time.process_time)
        before = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
        # A process that is started from this one would inherit its peak memory.
        with multiprocessing.get_context("forkserver").Pool(1) as pool:
            result = pool.apply(as_client, (cluster.scheduler_address, folder, n_parts))
        in_all = psutil.net_io_counters(pernic=True)["lo"].bytes_sent - before
        held = client.run(lambda: 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        busy = sum(client.run(time.process_time).values()) - sum(busy_before.values())
    print(
        f"{n_parts * PART_ROWS:,} rows, {n_workers} worker(s){', one killed' * bool(kill_after)}: "
        f"fit {result.fit_seconds:.0f} s, scores {result.scoring_seconds:.0f} s. The client peaks "
        f"at {result.peak_bytes / 1e6:.0f} MB and moves {result.moved_bytes / 1e6:.1f} MB. The "
        f"workers peak at {sum(held.values()) / 1e9:.1f} GB. All move {in_all / 1e9:.1f} GB."
        + f" The workers compute for {busy:.0f} s."
        * (not kill_after),
        flush=True,
    )
    return result


def scoring_seconds(model: Any, path: Path) -> float:
    return timed(model.transform, sparse.load_npz(path))[0]


def machine_ceiling(folder: Path) -> float:
    """What two processes that share nothing gain over one. They take turns, as the cores vary."""
    model = anypca.ExponentialPCA(10, max_iter=14, random_state=0)
    job = model.fit(sparse.load_npz(path := folder / "0.npz")).set_params(n_jobs=1), path
    with multiprocessing.get_context("forkserver").Pool(2) as pool:
        times = [np.mean(pool.starmap(scoring_seconds, [job] * n, 1)) for n in [2, 1] * 11]
    return float(2 * sum(times[3::2]) / sum(times[2::2]))


def main() -> None:
    multiprocessing.get_context("forkserver").Pool(1).close()
    with tempfile.TemporaryDirectory() as scratch:
        write(folder := Path([*sys.argv, scratch][1]))
        small, two, one = (
            run(folder, N_PARTS // 10, 2),
            run(folder, N_PARTS, 2),
            run(folder, N_PARTS, 1),
        )
        hurt = run(folder, N_PARTS, 2, kill_after=two.fit_seconds / 2)
        print(f"Two independent processes are {machine_ceiling(folder):.2f} times as fast as one.")
    print(
        f"Ten times the rows: {two.peak_bytes / small.peak_bytes:.2f} times the client's memory, "
        f"and {two.moved_bytes / small.moved_bytes:.2f} times its traffic.\n"
        f"Two workers: the fit is {one.fit_seconds / two.fit_seconds:.2f} times as fast, and with "
        f"the scores {sum(one[:2]) / sum(two[:2]):.2f} times.\n"
        f"The death moved a loading by {np.abs(two.loadings - hurt.loadings).max()}, "
        f"and a score by {np.abs(two.scores - hurt.scores).max()}."
    )


if __name__ == "__main__":
    main()
