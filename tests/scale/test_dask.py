import os
import signal
import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import zarr
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from support import check_same_fit, planted_link

import anypca
from anypca._data.cluster import ClusterWorkers
from anypca._data.draw import Draw
from anypca._data.source import any_source
from anypca._factors.plan import sizes
from anypca._factors.sampled import tall
from anypca._factors.sampled.further_rows import FittedColumns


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


@pytest.fixture
def tall_counts(monkeypatch):
    monkeypatch.setattr(sizes, "rows_needed", lambda *_: 400)
    monkeypatch.setattr(tall, "_LEAST_BATCH", 100)
    return np.random.default_rng(0).poisson(np.exp(planted_link((2000, 80)) - 1)).astype(float)


def sampled(X, alpha="auto", **arguments):
    model = anypca.ExponentialPCA(2, alpha=alpha, solver="sampled", random_state=0)
    return model.fit(X, **arguments)


def test_draws_share_the_rows_out_however_they_are_cut():
    first, rest = Draw(0, 5000, 3, 0, 0.2), Draw(0, 5000, 3, 0.2, 1)
    pieces = [rest.within(run).rows() for run in (slice(0, 777), slice(777, 9000))]
    assert sorted(np.concatenate([first.rows(), *pieces])) == list(range(5000))
    assert abs(len(first.rows()) - 1000) < 4 * np.sqrt(5000 * 0.2 * 0.8)


@pytest.mark.parametrize("alpha", ["auto", 2.0])
def test_a_sampled_fit_does_not_depend_on_the_blocks(alpha, tall_counts):
    X, random, given = tall_counts, np.random.default_rng(1), {}
    if alpha != "auto":
        X[random.random(X.shape) < 0.05], X[500:1400] = np.nan, np.nan
        given = {"sample_weight": random.integers(3, size=2000), "covariates": X[:, 0] > 0}
        given["offset"] = random.normal(0, 0.2, 2000)
    model, expected = (sampled(own, alpha, **given) for own in (da.from_array(X, (777, 50)), X))
    assert model.solver_ == "sampled"
    for name in ("components_", "intercept_", "explained_deviance_ratio_", "communalities_"):
        assert_allclose(getattr(model, name), getattr(expected, name), atol=1e-4)


def test_lazy_scores_are_those_of_transform_and_go_to_zarr(counts, tmp_path):
    frame, groups = pd.DataFrame(counts).add_prefix("gene"), pd.Series(["a", "b", "c"] * 20)
    model = anypca.ExponentialPCA(2, alpha=2.0, n_init=1).fit(frame, covariates=groups)
    blocks = da.from_array(counts, (20, 7))
    anypca.transform_dask(blocks, model, covariates=groups).to_zarr(tmp_path / "scores.zarr")
    expected = model.transform(frame, covariates=groups)
    assert_allclose(da.from_zarr(tmp_path / "scores.zarr"), expected, atol=1e-6)

    in_memory_only, kept = anypca.KernelPCA().fit(counts), counts[:, 0] > 1
    lazy = anypca.transform_dask(blocks[blocks[:, 0] > 1], in_memory_only)
    assert_allclose(lazy.compute(), in_memory_only.transform(counts[kept]), atol=1e-9)

    with pytest.raises(ValueError, match="covariates has 59 rows"):
        anypca.transform_dask(blocks, model, covariates=groups[1:])
    with pytest.raises(ValueError, match="X has 5 columns"):
        anypca.transform_dask(blocks[:, :5], model)
    blocks[45, 3] = -2
    with pytest.raises(ValueError, match="row 45, column 'gene3'"):
        anypca.transform_dask(blocks, model, covariates=groups).compute()


def test_a_file_that_has_changed_is_read_again(counts, tmp_path):
    da.from_array(counts).to_zarr(path := tmp_path / "x.zarr")
    held = any_source(X := da.from_zarr(path))  # as a kept traceback would hold it
    zarr.open(path)[:] = counts[:, ::-1]
    assert_allclose(anypca.PCA().fit(X).intercept_, counts.mean(axis=0)[::-1])
    assert_allclose(held.cells.column_totals(np.ones(60)), counts.sum(axis=0))


def four_million_rows():
    def block(_):  # a local function goes to the workers whole, as they cannot import the tests
        rows = np.arange(0, 1_000_000, 100)
        return sparse.csr_array((np.ones(len(rows)), (rows, rows % 97)), (1_000_000, 97))

    places = da.zeros((4, 1), chunks=1)
    return places.map_blocks(block, chunks=(1_000_000, 97), meta=np.empty((0, 0)))


def test_two_processes_serve_the_command_hold_the_rows_and_survive_a_death(
    tall_counts, command, tmp_path, monkeypatch
):
    options = {"threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **options) as cluster:
        np.save(tmp_path / "x.npy", tall_counts[:90, :20])
        scores = []
        for where in ([], ["--scheduler", cluster.scheduler_address]):
            words = "fit", tmp_path / "x.npy", "-k", 2, "--set", "n_init=1", "-o", tmp_path
            assert command(*words, *where)[0] == 0
            scores.append(pd.read_csv(tmp_path / "scores.csv", index_col=0))
        assert_allclose(*scores, atol=1e-4)

        with Client(cluster) as client:
            blocks = four_million_rows()
            tracemalloc.start()
            with pytest.warns((ConvergenceWarning, UserWarning)):
                anypca.ExponentialPCA(2, family="poisson", solver="sampled", max_time=0).fit(blocks)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            assert peak < blocks.shape[0]  # under a byte for each row

            client.run(exec, "import anypca._sweep.spread as own; own._LEAST_COST = 0")
            keep, killed = ClusterWorkers.keep, []

            def kill_and_keep(workers, call):
                if call.function is FittedColumns.after and not killed:
                    (holder, *_) = client.who_has(columns := call.arguments[0])[columns.key]
                    killed.append(client.run(os.getpid)[holder])
                    os.kill(killed[0], signal.SIGKILL)
                return keep(workers, call)

            monkeypatch.setattr(ClusterWorkers, "keep", kill_and_keep)
            model = sampled(da.from_array(tall_counts, (300, -1)))
            assert killed

            client.wait_for_workers(2)
            split, sweeps = ClusterWorkers.split, []

            def kill_and_sweep(workers, *arguments):
                sweeps.append(None)
                if len(sweeps) == 20:  # among the iterations
                    holder = max((held := client.has_what()), key=lambda own: len(held[own]))
                    os.kill(client.run(os.getpid)[holder], signal.SIGKILL)
                return split(workers, *arguments)

            monkeypatch.setattr(ClusterWorkers, "split", kill_and_sweep)
            exact, X = anypca.ExponentialPCA(2, n_init=1, random_state=0), tall_counts[:90, :20]
            loadings = exact.fit(dask_rows(X)).components_
    assert len(sweeps) > 25
    assert_allclose(loadings, exact.fit(X).components_, atol=1e-4)
    assert_allclose(model.components_, sampled(tall_counts).components_, atol=1e-4)


def test_dask_tells_two_fits_with_the_same_parameters_apart(counts):
    models, X = [anypca.PCA().fit(own) for own in (counts[:30], counts[30:])], da.from_array(counts)
    lazy = [X.map_blocks(model.transform, chunks=(60, 2), dtype=float) for model in models]
    assert_allclose(da.compute(*lazy, scheduler="sync"), [own.transform(counts) for own in models])


@pytest.mark.filterwarnings("ignore:.*(taken as gaps|before it converged)")
@pytest.mark.parametrize("kind", ["measurements", "wide", "ratings", "counts"])
def test_the_default_is_the_same_in_memory_on_disk_and_on_dask(kind, tmp_path):
    random = np.random.default_rng(0)
    n_columns = 300 if kind == "wide" else 10
    link = random.normal(size=(120, 2)) @ random.normal(0, 0.6, (2, n_columns))
    X = random.poisson(np.exp(link)) + 0.0 if kind == "counts" else random.normal(link + 3, 0.7)
    X = np.clip(np.rint(X), 1, 5) if kind == "ratings" else X
    X[::9, 2] = -99
    da.from_array(X).to_zarr(tmp_path / "x.zarr")
    expected = (
        first := anypca.ExponentialPCA(4, n_init=1, max_iter=3, random_state=0)
    ).fit_transform(X)
    for stored in (da.from_array(X, chunks=(50, -1)), zarr.open(tmp_path / "x.zarr")):
        scores = (
            model := anypca.ExponentialPCA(4, n_init=1, max_iter=3, random_state=0)
        ).fit_transform(stored)
        assert (model.choice_, model.n_components_) == (first.choice_, first.n_components_)
        assert_allclose(scores, expected, atol=1e-3)
