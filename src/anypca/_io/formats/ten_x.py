"""Single-cell counts as 10x Genomics' Cell Ranger writes them: genes in rows, cells in columns."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from anypca._data.source import unique_names
from anypca._io.dataset import Dataset
from anypca._io.formats.matrix import blaming_the_file, checked_matrix, matrix_market
from anypca._io.limits import check_shape
from anypca._io.options import ReadOptions
from anypca._io.text_stream import read_lines
from anypca._notice import some

_GENES = "Gene Expression"


def _ending_in(folder: Path, *endings: str) -> list[Path]:
    """Archives put a sample's name in front. A file may be there both packed and unpacked."""
    found = {
        path.name.removesuffix(".gz"): path
        for path in sorted(folder.iterdir(), reverse=True)
        if path.name.removesuffix(".gz").endswith(endings) and not path.name.startswith(".")
    }
    return list(found.values())


def is_ten_x(folder: Path) -> bool:
    return bool(_ending_in(folder, "matrix.mtx"))


def _only(folder: Path, *endings: str) -> Path:
    if len(found := _ending_in(folder, *endings)) != 1:
        raise ValueError(
            f"a 10x folder needs exactly one {' or '.join(endings)}, and this has {len(found)}."
        )
    return found[0]


def read_ten_x_folder(folder: Path, options: ReadOptions) -> Dataset:
    matrix = matrix_market(_only(folder, "matrix.mtx"))
    cells, genes = (
        [
            line.rstrip("\n").split("\t")
            for line in read_lines(path, options.encoding)
            if line.strip()
        ]
        for path in (_only(folder, "barcodes.tsv"), _only(folder, "features.tsv", "genes.tsv"))
    )
    return _dataset(
        matrix,
        [fields[0] for fields in cells],
        [fields[:2][-1] for fields in genes],  # the symbol follows the id
        [fields[2] if len(fields) > 2 else _GENES for fields in genes],
    )


def read_ten_x_h5(path: Path, options: ReadOptions) -> Dataset:
    import h5py

    with blaming_the_file("10x counts"), h5py.File(path) as file:
        # Before version 3 there is a group for each genome.
        names = [name for name, entry in file.items() if isinstance(entry, h5py.Group)]
        names = [name for name in names if "barcodes" in file[name]]
        if len(chosen := [name for name in names if options.layer in (None, name)]) != 1:
            raise ValueError(
                f"choose one of {some(names)} with --layer." if names else "it has no barcodes."
            )
        group = file[chosen[0]]
        texts = ["barcodes", "gene_names"]
        if "features" in group:
            texts[1:] = ["features/name", "features/feature_type"]
        parts = ["data", "indices", "indptr"]
        check_shape(group["shape"][:3], max(group[name].size for name in parts + texts))
        matrix = sparse.csc_array(tuple(group[name][:] for name in parts), tuple(group["shape"]))
        cells, genes, *kinds = (group[name].asstr("utf-8")[:].tolist() for name in texts)
    return _dataset(matrix, cells, genes, kinds[0] if kinds else [_GENES] * len(genes))


def _genomes(genes: list[str]) -> list[str]:
    """Where there are several, Cell Ranger puts its genome before each gene's name."""
    if not all("_" in gene for gene in genes):
        return []
    genomes = sorted({gene.partition("_")[0] for gene in genes})
    return genomes if len(genomes) <= min(4, len(genes) / 2) else []


def _dataset(matrix: Any, cells: list[str], genes: list[str], kinds: list[str]) -> Dataset:
    if matrix.shape != (len(genes), len(cells)) or len(kinds) != len(genes):
        raise ValueError(
            f"the matrix has the shape {matrix.shape}, "
            f"for {len(genes):,} features and {len(cells):,} barcodes."
        )
    X, notes = checked_matrix(matrix, transpose=True), []
    if _GENES in kinds and (others := sorted(set(kinds) - {_GENES})):
        kept = np.flatnonzero(np.array(kinds) == _GENES)
        notes.append(f"Left out the {len(kinds) - len(kept):,} features of type {some(others)}.")
        X, genes = X[:, kept], [genes[place] for place in kept]
    elif len(others := sorted(set(kinds) - {_GENES})) > 1:
        notes.append(
            f"Warning: there are no genes, and features of the types {some(others)} are mixed."
        )
    elif others:
        notes.append(f"There are no genes, so the features are those of type {others[0]!r}.")
    if len(genomes := _genomes(genes)) > 1:
        notes.append(
            f"Warning: the genes come from the genomes {some(genomes)}. All are fitted, so the "
            "first component will likely part the species."
        )
    notes.append(f"The 10x matrix is read as {len(cells):,} cells x {len(genes):,} features.")
    return Dataset(X, cells, unique_names(genes), notes=notes)
