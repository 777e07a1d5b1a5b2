"""BIOM files, in which microbiome tools keep a row for each taxon and a column for each sample."""

from pathlib import Path

from anypca._data.source import unique_names
from anypca._io.cell_values import as_cell
from anypca._io.column_names import required_column
from anypca._io.dataset import Dataset
from anypca._io.formats.matrix import blaming_the_file, checked_matrix
from anypca._io.limits import check_shape, check_text_size
from anypca._io.options import ReadOptions


def read_biom(path: Path, options: ReadOptions) -> Dataset:
    import biom
    import h5py

    with blaming_the_file("a BIOM table"):
        if h5py.is_hdf5(path):
            with h5py.File(path) as file:
                check_shape(file.attrs["shape"], file["sample/matrix/data"].size)
        else:
            check_text_size(path.stat().st_size)
        table = biom.load_table(path)
    X = checked_matrix(table.matrix_data, transpose=True)
    dataset = Dataset(X, list(map(str, table.ids())), unique_names(table.ids("observation")))
    dataset.notes.append(f"The table is read as {X.shape[0]:,} samples x {X.shape[1]:,} features.")
    about = [sample or {} for sample in table.metadata() or ()]
    keys = dict.fromkeys(key for sample in about for key in sample)
    dataset._columns = {key: [as_cell(sample.get(key)) for sample in about] for key in keys}
    if (label := required_column(list(dataset._columns), options.label)) is not None:
        dataset.labels = dataset._columns[label]
    return dataset
