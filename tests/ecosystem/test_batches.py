"""Batches whose effect differs between cell types, and new cells on a reference."""

import anndata
import dask.array
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

import anypca


def cells(kinds_by_batch, seed=0):
    """Each batch moves each type's genes in its own way, by less than the types differ."""
    fixed, random = np.random.default_rng(0), np.random.default_rng([seed, 1])
    of_kinds, of_batches = fixed.normal(0, 0.9, (4, 120)), fixed.normal(0, 0.3, (3, 4, 120))
    of_batches += fixed.normal(0, 0.4, (3, 1, 120))
    pairs = [(batch, kind) for batch, kinds in kinds_by_batch.items() for kind in kinds]
    batch, kind = np.repeat(pairs, 60, axis=0).T
    link = of_kinds[kind] + of_batches[batch, kind] + random.normal(0, 0.3, (len(kind), 1))
    link += random.normal(0, 1, (len(kind), 3)) @ fixed.normal(0, 0.15, (3, 120))
    counts = sparse.csr_matrix(random.poisson(np.exp(link)))
    about = pd.DataFrame({"batch": batch, "kind": kind}).rename(index="cell{}".format)
    return anndata.AnnData(counts, about, pd.DataFrame(index=[f"gene{j}" for j in range(120)]))


def model():
    return anypca.ExponentialPCA(10, random_state=0, n_init=1)


def share_alike(adata, column):
    """For each cell, among its neighbours."""
    nearest = NearestNeighbors(n_neighbors=10).fit(adata.obsm["X_pca"]).kneighbors()[1]
    values = adata.obs[column].to_numpy()
    return (values[nearest] == values[:, None]).mean(axis=1)


@pytest.fixture(scope="module")
def reference():
    adata = cells({0: [0, 1, 2, 3], 1: [0, 1, 2]})
    return adata, anypca.fit_anndata(adata, model(), batch="batch", n_features=100)


def test_shared_types_mix_where_covariates_do_not_and_a_lone_type_stays_apart(reference):
    adata, is_shared = reference[0], (reference[0].obs["kind"] < 3).to_numpy()
    assert share_alike(adata, "batch")[is_shared].mean() < 0.65  # a half is perfect
    assert share_alike(adata, "kind")[~is_shared].mean() > 0.98
    assert share_alike(adata, "kind").mean() > 0.98
    anypca.fit_anndata(plain := adata.copy(), model(), covariates="batch")
    assert share_alike(plain, "batch")[is_shared].mean() > 0.8


def test_a_sorted_batch_of_one_type_stays_apart():
    adata = cells({0: [0, 1, 2], 1: [3]})
    anypca.fit_anndata(adata, model(), batch="batch")
    assert share_alike(adata, "kind").mean() > 0.98


def test_more_cells_of_the_references_own_batch_are_not_moved():
    fitted, more = anypca.fit_anndata(cells({0: [0, 1, 2]}), model()), cells({0: [1]}, seed=1)
    assert_allclose(anypca.transform_anndata(more, fitted), fitted.transform(more))


def test_a_lacking_batch_column_is_pointed_out(reference):
    new = reference[0][:5].copy()
    del new.obs["batch"]
    with pytest.warns(UserWarning, match="no column 'batch'"):
        anypca.transform_anndata(new, reference[1])


def test_a_saved_model_gives_known_cells_their_scores_in_any_order(reference, tmp_path):
    adata, fitted = reference
    fitted.save(tmp_path / "model")
    some = adata[::-7, ::-1].copy()
    found = anypca.transform_anndata(some, anypca.load(tmp_path / "model"))
    assert_allclose(found, adata.obsm["X_pca"][::-7], atol=1e-3)
    assert found is some.obsm["X_pca"]


@pytest.mark.parametrize("kinds", [[0, 1, 2, 3], [1]])
def test_a_new_batch_lands_on_its_types_even_without_some_genes(reference, kinds):
    (adata, fitted), new = reference, cells({2: kinds}, seed=1)[:, 20:].copy()
    with pytest.warns(UserWarning, match="taken as missing"):
        found = anypca.transform_anndata(new, fitted)
    labeller = KNeighborsClassifier(10).fit(adata.obsm["X_pca"], adata.obs["kind"])
    assert labeller.score(found, new.obs["kind"]) > 0.98


def test_a_new_batchs_effect_is_estimated():
    adata, new = cells({0: [0, 1, 2]}), cells({2: [0, 1, 2]}, seed=1)
    fitted = anypca.fit_anndata(adata, model())

    def distance(scores):
        return np.linalg.norm((scores - adata.obsm["X_pca"]).reshape(3, 60, -1).mean(axis=1))

    assert distance(anypca.transform_anndata(new, fitted)) < 0.6 * distance(fitted.transform(new))


def test_absent_genes_are_gaps_and_not_zeros():
    adata = cells({0: [0, 1]})
    fitted = anypca.fit_anndata(adata, model(), n_features=50)
    assert_allclose(fitted.transform(adata), adata.obsm["X_pca"], atol=1e-3)
    gappy = adata.to_df()[fitted.feature_names_in_].astype(float)
    gappy.iloc[:, :5] = np.nan
    with pytest.warns(UserWarning, match="lack 5 of the model's 50 genes"):
        found = fitted.transform(adata[:, ~adata.var_names.isin(gappy.columns[:5])])
    assert_allclose(found, fitted.transform(gappy), atol=1e-6)
    adata.var_names = adata.var_names.str.upper()
    with pytest.raises(ValueError, match="var_names of the same kind"):
        anypca.transform_anndata(adata, fitted)


def test_scanpys_habits_get_what_they_ask_for_or_a_pointer():
    adata, quick = cells({0: [0], 1: [0], 2: [0]}), anypca.PCA(2)
    adata.var["highly_variable"] = np.arange(120) % 3 == 0
    anypca.fit_anndata(adata, quick, mask_var="highly_variable")
    assert (adata.varm["PCs"].any(axis=1) == adata.var["highly_variable"]).all()
    with pytest.warns(UserWarning, match="mask_var='highly_variable'"):
        anypca.fit_anndata(adata, quick)
    with pytest.warns(UserWarning, match="'batch' count up like groups"):
        anypca.fit_anndata(adata, anypca.ExponentialPCA(1), covariates="batch", n_features=20)
    adata.layers["counts"], adata.X = adata.X, adata.X.log1p()
    with pytest.warns(UserWarning, match="layer='counts'"):
        anypca.fit_anndata(adata, quick, mask_var="highly_variable")


def test_a_view_of_a_dask_anndata_and_the_selector_on_dask():
    adata = cells({0: [0, 1]})
    counts = adata.X.toarray()
    lazy = anndata.AnnData(dask.array.from_array(counts, (50, 120)), adata.obs, adata.var)
    found, expected = (anypca.PCA(2).fit(own[:100]).components_ for own in (lazy, adata))
    assert_allclose(found, expected, atol=1e-5)
    chosen = anypca.DevianceSelector(9).fit_transform(lazy.X)
    assert_allclose(chosen.compute(), anypca.DevianceSelector(9).fit_transform(counts))


def test_the_command_aligns_batches_and_writes_an_anndata(command, reference, tmp_path):
    adata, out = reference[0], tmp_path / "out"
    anndata.AnnData(adata.X, adata.obs, adata.var).write_h5ad(path := tmp_path / "cells.h5ad")
    flags = "--batch", "batch", "--features", 100, "--set", "n_init=1", "--h5ad"
    status, _, errors = command("fit", path, *flags, "-o", out)
    assert status == 0, errors
    written = anndata.read_h5ad(out / "results.h5ad")
    assert_allclose(written.obsm["X_pca"], adata.obsm["X_pca"], atol=1e-6)
    assert_allclose(written.varm["PCs"], adata.varm["PCs"], atol=1e-6)
    assert (written.X != adata.X).nnz == 0
    cells({1: [2], 2: [0, 1]}, seed=1).write_h5ad(path)
    assert command("transform", out, path, "-o", out / "new.csv")[0] == 0
    expected = anypca.transform_anndata(anndata.read_h5ad(path), reference[1])
    assert_allclose(pd.read_csv(out / "new.csv", index_col=0), expected, atol=1e-5)


def test_chosen_features_of_a_bare_matrix_are_found_again(command, tmp_path):
    sparse.save_npz(path := tmp_path / "x.npz", cells({0: [0, 1]}).X)
    assert command("fit", path, "--features", 30, "-k", 2, "-o", tmp_path)[0] == 0
    command("transform", tmp_path, path, "-o", tmp_path / "again.csv")
    assert_allclose(*(pd.read_csv(tmp_path / n) for n in ("scores.csv", "again.csv")), atol=1e-3)
