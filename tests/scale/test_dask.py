import os
import signal

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from scipy import sparse
from support import check_same_fit

import anypca
from anypca._data.cluster import ClusterStore


def dask_rows(X):
    return da.from_array(X, (40, 12))


@pytest.mark.parametrize("case", ["poisson", "mixed"], indirect=True)
def test_the_embedded_cluster_gives_the_fit_in_memory(case):
    check_same_fit(case, lambda X: da.ma.masked_equal(da.nan_to_num(dask_rows(X + 1)), 0) - 1)


@pytest.mark.parametrize("method", [anypca.PCA, anypca.DebiasedPCA])
def test_sparse_blocks_of_unknown_height(method, counts):
    X = da.from_array(counts, (25, 20))
    kept = X[X[:, 0] > 0].map_blocks(sparse.csr_array, meta=np.empty((0, 0)))
    expected = method(random_state=0).fit_transform(counts[counts[:, 0] > 0])
    assert_allclose(method(random_state=0).fit_transform(kept), expected, atol=1e-5)


def test_a_method_that_would_load_it_refuses_before_any_work():
    never = da.zeros((10, 5)).map_blocks(lambda block: 1 / 0, dtype=float, meta=np.empty((0, 0)))
    with pytest.raises(ValueError, match="KernelPCA needs X in memory"):
        anypca.KernelPCA().fit(never)


@pytest.mark.parametrize("case", ["bernoulli"], indirect=True)
def test_two_processes_serve_the_command_and_survive_a_death(case, command, tmp_path, monkeypatch):
    with LocalCluster(
        n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0"
    ) as cluster:
        np.save(tmp_path / "x.npy", case[0])
        scores = []
        for where in ([], ["--scheduler", cluster.scheduler_address]):
            words = "fit", tmp_path / "x.npy", "-k", 2, "--set", "n_init=1", "-o", tmp_path
            assert command(*words, *where)[0] == 0
            scores.append(pd.read_csv(tmp_path / "scores.csv", index_col=0))
        assert_allclose(*scores, atol=1e-4)

        with Client(cluster) as client:
            calls, run = [], ClusterStore.run

            def run_and_kill(store, work, jobs):
                calls.append(len(jobs))
                if len(calls) == 55:  # among the iterations
                    (holder, *_) = client.who_has(store._parts[0])[store._parts[0].key]
                    os.kill(client.run(os.getpid)[holder], signal.SIGKILL)
                return run(store, work, jobs)

            monkeypatch.setattr(ClusterStore, "run", run_and_kill)
            check_same_fit(case, dask_rows)
            assert len(calls) > 60


def test_dask_tells_two_fits_with_the_same_parameters_apart(counts):
    models, X = [anypca.PCA().fit(own) for own in (counts[:30], counts[30:])], da.from_array(counts)
    lazy = [X.map_blocks(model.transform, chunks=(60, 2), dtype=float) for model in models]
    assert_allclose(da.compute(*lazy, scheduler="sync"), [own.transform(counts) for own in models])
