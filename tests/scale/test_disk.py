import signal
import subprocess
import sys
import time
import tracemalloc

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from support import adapted, check_same_fit, planted_counts, same_up_to_sign

import anypca
from anypca._base.registry import all_methods

pytestmark = pytest.mark.usefixtures("small_parts")


def stored(X, folder, kind="h5ad"):
    if kind == "zarr":
        return zarr.create_array(folder / "x.zarr", data=X, chunks=(10, 7))
    if kind == "npy":
        np.save(folder / "x.npy", X)
        return np.load(folder / "x.npy", mmap_mode="r")
    matrix = sparse.csr_matrix(X) if kind == "h5ad" else X
    anndata.AnnData(matrix).write_h5ad(folder / "x.h5ad")
    return anndata.read_h5ad(folder / "x.h5ad", backed="r").X


def test_the_fit_is_the_one_in_memory(case, tmp_path):
    check_same_fit(case, lambda X: stored(X, tmp_path))


@pytest.mark.parametrize("case", ["poisson"], indirect=True)
@pytest.mark.parametrize("kind", ["dense h5ad", "zarr", "npy"])
def test_each_kind_of_store(case, tmp_path, kind):
    check_same_fit(case, lambda X: stored(X, tmp_path, kind))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("method", all_methods().values(), ids=all_methods().keys())
def test_a_method_gives_its_usual_result_or_refuses(method, counts, tmp_path):
    X = 1.0 * (counts > 2) if "Cutting" in adapted(method).__name__ else counts
    y, known = (
        counts[:, :4] if method is anypca.ExponentialCCA else counts[:, 0] > 2,
        method().get_params(),
    )
    brief = {k: v for k, v in {"random_state": 0, "n_init": 1, "max_iter": 8}.items() if k in known}
    if not method._takes_parts:
        with pytest.raises(ValueError, match=f"{method.__name__} needs X in memory"):
            method().fit(stored(X, tmp_path), y)
        return
    found, expected = (method(**brief).fit_transform(own, y) for own in (stored(X, tmp_path), X))
    assert_allclose(found, expected, atol=1e-5)


def test_pca_is_scikit_learns_where_the_values_lie_close(tmp_path):
    X = np.random.default_rng(0).normal(1000, 1, (400, 300))
    found = anypca.PCA(4, random_state=0).fit_transform(stored(X, tmp_path, "npy"))
    assert same_up_to_sign(found, PCA(4, svd_solver="full").fit_transform(X), 1e-3)


def test_memory_does_not_grow_with_the_stored_cells(tmp_path, monkeypatch):
    monkeypatch.setattr("anypca._data.disk.NUMBERS_IN_A_PART", 50_000)
    peaks, model = [], anypca.ExponentialPCA(1, family="poisson", max_iter=1, n_jobs=1)
    for number, rate in enumerate((0.1, 0.1, 2)):  # the first run compiles
        (folder := tmp_path / str(number)).mkdir()
        X = stored(np.random.default_rng(0).poisson(rate, (2000, 600)), folder)
        tracemalloc.start()
        with pytest.warns(ConvergenceWarning):
            model.fit_transform(X)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]


def test_a_bad_cell_is_located_and_columns_are_refused(counts, tmp_path):
    counts[55, 3] = -1
    with pytest.raises(ValueError, match="row 55, column 3"):
        anypca.ExponentialPCA(family="poisson").fit(stored(counts, tmp_path, "npy"))
    anndata.AnnData(sparse.csc_matrix(counts)).write_h5ad(tmp_path / "c.h5ad")
    with pytest.raises(ValueError, match="stored by columns"):
        anypca.ExponentialPCA().fit(anndata.read_h5ad(tmp_path / "c.h5ad", backed="r"))
    with pytest.raises(ValueError, match="needs X in memory"):
        anypca.compare(stored(counts, tmp_path), n_components=2)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_command_and_anndata_take_backed_files(command, counts, tmp_path):
    adata = anndata.AnnData(sparse.csr_matrix(counts))
    adata.write_zarr(tmp_path / "a.zarr")
    adata.write_h5ad(tmp_path / "a.h5ad")
    expected = anypca.ExponentialPCA(2, random_state=0).fit_transform(counts)
    assert command("fit", tmp_path / "a.zarr", "--backed", "-k", 2, "-o", tmp_path)[0] == 0
    assert_allclose(pd.read_csv(tmp_path / "scores.csv", index_col=0), expected, atol=1e-4)
    assert isinstance(anypca.read(tmp_path / "a.h5ad", backed=True).X.group, h5py.Group)
    backed = anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")
    anypca.fit_anndata(backed, anypca.ExponentialPCA(2, random_state=0), n_features=20)
    assert_allclose(backed.obsm["X_pca"], expected, atol=1e-4)


ENDLESS = """
import anypca, numpy
model = anypca.ExponentialPCA(family="negative_binomial", checkpoint="c", tol=0, max_iter=10**9)
model.set_params(n_init=1).fit(numpy.load("x.npy", mmap_mode="r"))
"""


def test_a_killed_fit_goes_on_from_its_checkpoint(tmp_path):
    X, path = stored(planted_counts(), tmp_path, "npy"), tmp_path / "c"
    with subprocess.Popen([sys.executable, "-c", ENDLESS], cwd=tmp_path) as process:
        while not path.exists() and process.poll() is None:
            time.sleep(0.002)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    resumed = anypca.ExponentialPCA(family="negative_binomial", checkpoint=path).fit(X)
    whole = anypca.ExponentialPCA(family="negative_binomial").fit(X)
    assert resumed.objective_history_[-1] == pytest.approx(whole.objective_history_[-1], rel=1e-6)


@pytest.mark.parametrize(("alpha", "tolerance"), [(2.0, 1e-7), ("auto", 1e-3)])
def test_a_checkpoint_keeps_the_progress_and_serves_no_other_fit(
    counts, tmp_path, alpha, tolerance
):
    model = anypca.ExponentialPCA(alpha=alpha, checkpoint=tmp_path / "c", max_iter=5)
    with pytest.warns(ConvergenceWarning):
        first = model.fit(counts).objective_history_
    # A fresh start from this seed and from six starts would take other steps.
    assert_allclose(
        model.set_params(max_iter=500, random_state=5).fit(counts).objective_history_[:5],
        first,
        tolerance,
    )
    before = (tmp_path / "c").read_bytes()
    for X, change in ((counts[::-1], {}), (counts, {"family": "negative_binomial"})):
        with pytest.raises(ValueError, match="not a checkpoint of these data"):
            model.set_params(**change).fit(X)
    with pytest.raises(ValueError, match="is not a model"):
        anypca.load(tmp_path / "c")
    assert (tmp_path / "c").read_bytes() == before


def test_a_checkpoint_does_not_override_a_given_dispersion(counts, tmp_path):
    first, second = (
        anypca.ExponentialPCA(family=anypca.families.NegativeBinomial(r), checkpoint=tmp_path / "c")
        for r in (1, 100)
    )
    first.fit(counts)
    with pytest.raises(ValueError, match="not a checkpoint of these data"):
        second.fit(counts)
