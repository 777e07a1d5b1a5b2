"""Batches and references on the Kang cells. It exits with 1 if a target is missed."""

import sys

import anndata
import numpy as np
import pandas as pd
from common import data_path, load_counts, timed
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

import anypca


def kang() -> anndata.AnnData:
    folder = data_path("kang_pbmc")
    genes = pd.DataFrame(index=(folder / "features.txt").read_text().split())
    cells = pd.read_csv(folder / "cells.csv").rename(index=str)
    return anndata.AnnData(load_counts("kang_pbmc"), cells, genes)


def neighbours(scores: np.ndarray) -> np.ndarray:
    return NearestNeighbors(n_neighbors=15).fit(scores).kneighbors(return_distance=False)


def mixing(cells: anndata.AnnData) -> float:
    """The share of neighbours from another batch, over that share in perfectly mixed cell types."""
    batches = cells.obs["batch"].to_numpy()
    alike = cells.obs.groupby(["label", "batch"])["label"].transform("size")
    ideal = 1 - alike / cells.obs.groupby("label")["label"].transform("size")
    return float(
        np.mean(batches[neighbours(cells.obsm["X_pca"])] != batches[:, None]) / ideal.mean()
    )


def accuracy(cells: anndata.AnnData) -> float:
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    given = cells.obsm["X_pca"], cells.obs["label"]
    return float(cross_val_score(KNeighborsClassifier(15), *given, cv=folds).mean())


def purity(cells: anndata.AnnData, kind: str) -> float:
    is_kind = (cells.obs["label"] == kind).to_numpy()
    return float(is_kind[neighbours(cells.obsm["X_pca"])][is_kind].mean())


def main() -> None:
    cells, met = kang(), []
    for options in ({}, {"covariates": "batch"}, {"batch": "batch"}):
        seconds = timed(anypca.fit_anndata, cells, **options)[0]
        print(
            f"{options}: mixing {mixing(cells):.2f}, accuracy {accuracy(cells):.3f}, "
            f"{seconds:.1f} s"
        )
    met += [mixing(cells) >= 0.9, accuracy(cells) >= 0.92]

    for kind in cells.obs["label"].unique():
        part = cells[(cells.obs["label"] != kind) | (cells.obs["batch"] == "ctrl")].copy()
        ideal = purity(part, kind)  # aligned while both batches still had that type
        anypca.fit_anndata(part, batch="batch")
        print(
            f"{kind} in one batch: {purity(part, kind):.2f} of neighbours alike (ideal {ideal:.2f})"
        )

    sorted_out = cells[cells.obs["batch"] == "ctrl"].copy()
    sorted_out.obs["sorted"] = sorted_out.obs["label"] == "B cells"
    anypca.fit_anndata(sorted_out, batch="sorted")
    print(f"A batch of nothing but the B cells: {purity(sorted_out, 'B cells'):.2f}")

    carried = []
    for batch in ("stim", "ctrl"):
        reference, new = (
            cells[(cells.obs["batch"] == batch) == own].copy() for own in (True, False)
        )
        model = anypca.fit_anndata(reference)
        labeller = KNeighborsClassifier(15).fit(reference.obsm["X_pca"], reference.obs["label"])
        plain, found = (
            labeller.score(scores, new.obs["label"])
            for scores in (model.transform(new), anypca.transform_anndata(new, model))
        )
        anypca.fit_anndata(new)
        print(
            f"Labels from {batch}: {found:.3f}; {plain:.3f} without the batch's effect; "
            f"{accuracy(new):.3f} from the new batch's own labels"
        )
        carried.append(found)
    met.append(np.mean(carried) >= 0.92)
    sys.exit(0 if all(met) else "A target was missed.")


if __name__ == "__main__":
    main()
