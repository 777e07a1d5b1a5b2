"""Picking the reader for a path."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from anypca._io.dataset import Dataset
from anypca._io.formats.annotated import annotated_matrix, read_annotated
from anypca._io.formats.biom_table import read_biom
from anypca._io.formats.delimited import read_delimited
from anypca._io.formats.folder import read_folder
from anypca._io.formats.json_lines import read_json, read_json_lines
from anypca._io.formats.labelled_survey import read_spss_or_stata
from anypca._io.formats.matrix import mapped_npy, read_matrix_market, read_npy, read_npz
from anypca._io.formats.parquet import holds_parts, read_parquet
from anypca._io.formats.ten_x import is_ten_x, read_ten_x_folder, read_ten_x_h5
from anypca._io.formats.workbook import read_workbook
from anypca._io.labels import typed_labels, with_listed_names
from anypca._io.options import ReadOptions
from anypca._io.text_stream import format_suffix, naming


@dataclass(frozen=True)
class _Format:
    name: str
    read: Callable[[Path, ReadOptions], Dataset]
    takes: tuple[str, ...] = ()  # among the options that only some formats can honour
    needs: str | None = None


_TABLE = ("label", "text", "id", "ignore", "use", "missing", "transpose", "order", "long", "absent")
_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), _Format("a table", read_delimited, _TABLE)),
    **dict.fromkeys((".jsonl", ".ndjson"), _Format("JSON Lines", read_json_lines, _TABLE)),
    ".json": _Format("JSON", read_json, _TABLE),
    **dict.fromkeys(
        (".xlsx", ".xlsm", ".xls", ".ods"),
        _Format("a workbook", read_workbook, (*_TABLE, "sheet"), "python_calamine"),
    ),
    **dict.fromkeys((".arrow", ".feather"), _Format("Arrow", read_parquet, _TABLE)),
    ".parquet": _Format("Parquet", read_parquet, _TABLE),
    **dict.fromkeys(
        (".sav", ".zsav", ".dta"),
        _Format("SPSS or Stata", read_spss_or_stata, _TABLE, "pyreadstat"),
    ),
    ".biom": _Format("BIOM", read_biom, ("label", "transpose"), "biom"),
    ".npy": _Format("a bare matrix", read_npy, ("transpose", "backed")),
    ".npz": _Format("a bare matrix", read_npz, ("transpose",)),
    ".mtx": _Format("a bare matrix", read_matrix_market, ("transpose",)),
    ".h5": _Format("10x data, whose cells become rows", read_ten_x_h5, ("layer",), "h5py"),
    **dict.fromkeys(
        (".h5ad", ".zarr"),
        _Format("AnnData", read_annotated, ("label", "layer", "transpose", "backed"), "anndata"),
    ),
}
_TEN_X_FOLDER = _Format("10x data, whose cells become rows", read_ten_x_folder)
_DOCUMENTS = _Format("a folder of documents", read_folder, ("label",))


def has_reader(path: Path) -> bool:
    return path.is_dir() or format_suffix(path) in _FORMATS


def _format_of(path: Path) -> _Format:
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist.")
    if path.is_dir() and format_suffix(path) != ".zarr":
        if is_ten_x(path):
            return _TEN_X_FOLDER
        return _FORMATS[".parquet"] if holds_parts(path) else _DOCUMENTS
    if (suffix := format_suffix(path)) not in _FORMATS:
        raise ValueError(
            f"Cannot tell how to read {path}. Give a folder of .txt, .md, .docx or .pdf files, "
            f"a 10x folder, or a file that ends in {', '.join(_FORMATS)} "
            "(text formats may add .gz)."
        )
    return _FORMATS[suffix]


def backed_if_possible(path: Path, options: ReadOptions) -> ReadOptions:
    possible = "backed" in _format_of(path).takes and not options.transpose
    return replace(options, backed=options.backed or possible)


def backed_matrix(path: Path, layer: str | None) -> Any:
    """The X of ``backed=True``, without the names."""
    return mapped_npy(path) if format_suffix(path) == ".npy" else annotated_matrix(path, layer)


def read_dataset(path: Path, options: ReadOptions) -> Dataset:
    """Return what the path holds, with its labels left as they were typed."""
    form = _format_of(path)
    for option in (*_TABLE, "sheet", "layer", "backed"):
        if getattr(options, option) and option not in form.takes:
            hint = " Use --label-file." * (option == "label")
            raise ValueError(f"{path} is {form.name}: --{option} does not apply.{hint}")
    if options.backed and options.transpose:
        raise ValueError("A matrix that stays on disk cannot be transposed.")
    if form.needs is not None and find_spec(form.needs) is None:
        raise ImportError(f"Reading {path} needs anypca's 'io' extra: pip install \".[io]\".")
    with naming(path):
        dataset = form.read(path, options)
    dataset._reading |= {"layer": options.layer} if options.layer else {}
    return with_listed_names(dataset, options)


def _several(given: Any) -> tuple[Any, ...]:
    return tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)


def read(
    path: str | os.PathLike[str],
    *,
    label: str | None = None,
    transpose: bool = False,
    text: str | None = None,
    id: str | None = None,
    ignore: str | Iterable[str] = (),
    encoding: str = "utf-8",
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    layer: str | None = None,
    label_file: str | os.PathLike[str] | None = None,
    feature_file: str | os.PathLike[str] | None = None,
    backed: bool = False,
    order: Iterable[Iterable[str]] = (),
    missing: Iterable[float | str] | Mapping[str, Iterable[float | str]] | float = (),
    use: str | Iterable[str] = (),
    long: Iterable[str] | None = None,
    absent: str | None = None,
) -> Dataset:
    """Read a file as the commands do. :doc:`/files` has the formats, the guesses and the limits.

    Parameters
    ----------
    path : path
        CSV, TSV, JSON, a workbook, Parquet, Arrow, SPSS, Stata, BIOM, .npy, .npz, Matrix Market,
        10x (a folder or .h5), .h5ad, .zarr, or a folder of .txt, .md, .docx and .pdf files.
    label : str, optional
        The column that holds the labels, which is then no part of X.
    transpose : bool
        The file has a row for each feature. A table of genes or taxa is turned without being
        asked, unless ``id`` names the column of the rows' names.
    text, id : str, optional
        The columns of documents and of row names, if the guesses are wrong.
    ignore : str or list of str
        Columns to leave out.
    encoding : str
    separator, decimal : str, optional
    header : bool, optional
        Whether the first row holds names.
    sheet : str, optional
        Of a workbook.
    layer : str, optional
        Of an .h5ad file, or "raw"; or the genome of an old 10x .h5 file.
    label_file, feature_file : path, optional
        Text files with one label per row, and one name per column, each on its own line.
    backed : bool
        Leave the matrix of an .h5ad, .zarr or .npy file on disk. See :doc:`/scale`.
    order : list of lists of str
        Scales of answers, each from the lowest. A column whose labels lie on one, or are usual
        answer words, becomes an ordered categorical.
    missing : list, or dict from a column to a list
        Codes that stand for a gap, such as ``[99, -9]``.
    use : str or list of str
        Columns to fit as they are, whatever would have been guessed of them.
    long : (str, str, str), optional
        For a table with one line for each cell: the columns that hold the row's name, the
        column's name and the value. Several may name the row together.
    absent : "zero" or "gap", optional
        What a pair is for which a long table has no line. By default, zero among counts.

    Returns
    -------
    Dataset

    Raises
    ------
    ValueError
        If the file is damaged or ambiguous. The message gives the line and column where it can.
    """
    by_column = missing if isinstance(missing, Mapping) else {None: missing}
    codes = [(name, ",".join(map(str, _several(given)))) for name, given in by_column.items()]
    options = ReadOptions(
        label=label,
        text=text,
        id=id,
        ignore=_several(ignore),
        use=_several(use),
        long=_several(long or ()),
        absent=absent,
        missing=tuple(
            listed if name is None else f"{name}={listed}" for name, listed in codes if listed
        ),
        encoding=encoding,
        separator=separator,
        decimal=decimal,
        header=header,
        transpose=transpose or None,
        sheet=sheet,
        layer=layer,
        backed=backed,
        label_file=Path(label_file) if label_file else None,
        feature_file=Path(feature_file) if feature_file else None,
        order=tuple(scale if isinstance(scale, str) else " < ".join(scale) for scale in order),
    )
    dataset = read_dataset(Path(path), options)
    if dataset.labels is None:
        return dataset
    labels = typed_labels(dataset.labels).astype(object)
    return replace(dataset, labels=labels.where(labels.notna(), None).tolist())
