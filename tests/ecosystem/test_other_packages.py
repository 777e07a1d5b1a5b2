import os
import subprocess
import sys

import anndata
import numpy as np
import pandas as pd
import polars
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import anypca

SCANPY = """
import scanpy
adata = scanpy.read_h5ad("a.h5ad")
scanpy.pp.neighbors(adata, n_pcs=3, use_rep="X_pca")
scanpy.tl.umap(adata, maxiter=5)
adata.write_h5ad("a.h5ad")
"""


def test_scanpy_goes_on_from_our_slots_and_the_object_saves(counts, tmp_path):
    adata = anndata.AnnData(sparse.csr_matrix(counts))
    adata.obs["batch"] = pd.Categorical(["a", "b"] * 30)
    model = anypca.fit_anndata(adata, anypca.ExponentialPCA(3), n_features=12, covariates="batch")
    adata.write_h5ad(tmp_path / "a.h5ad")
    uncompiled = os.environ | {"NUMBA_DISABLE_JIT": "1"}  # UMAP would compile for over a minute
    subprocess.run([sys.executable, "-c", SCANPY], cwd=tmp_path, env=uncompiled, check=True)
    again = anndata.read_h5ad(tmp_path / "a.h5ad")
    kept = again.varm["PCs"].any(axis=1)
    assert_allclose(again.varm["PCs"][kept].T, model.components_)
    assert again.var_names[kept].tolist() == model.feature_names_in_.tolist()
    assert (again.obsm["X_umap"].shape, again.uns["pca"]["params"]["family"]) == (
        (60, 2),
        "poisson",
    )


@pytest.mark.parametrize("is_saved", [False, True])
@pytest.mark.parametrize("arguments", [{"embedding_method": "pca"}, {"obs": "kind"}], ids=str)
def test_ingest_stops_and_does_not_project(counts, tmp_path, is_saved, arguments):
    scanpy, adata = pytest.importorskip("scanpy"), anndata.AnnData(counts)
    adata.obs["kind"], new = ["a", "b"] * 30, adata.copy()
    anypca.fit_anndata(adata, anypca.PCA())
    assert type(adata.uns["pca"]["params"]) is dict  # which AnnData saves as it is
    if is_saved:
        adata.write_h5ad(tmp_path / "a.h5ad")
        adata = anndata.read_h5ad(tmp_path / "a.h5ad")
    with pytest.raises((KeyError, ValueError), match=r"zero_center|transform_anndata"):
        scanpy.tl.ingest(new, adata, **arguments)
    assert not new.obsm


def test_polars_names_and_labels_survive(counts):
    columns = {"a": counts[:, 0], "b": np.sin(counts[:, 1]), "c": ["x", "y", None] * 20}
    one, other = (
        anypca.ExponentialPCA(1, random_state=0).fit(kind(columns))
        for kind in (pd.DataFrame, polars.DataFrame)
    )
    pd.testing.assert_frame_equal(one.top_features(), other.top_features())
    scores = other.set_output(transform="polars").transform(polars.DataFrame(columns))
    assert scores.columns == ["exponentialpca0"]
