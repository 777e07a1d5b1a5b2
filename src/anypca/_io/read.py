"""Picking the reader for a path."""

from collections.abc import Callable
from pathlib import Path

from anypca._io.dataset import Dataset, ReadOptions
from anypca._io.delimited import read_delimited
from anypca._io.folder import read_folder
from anypca._io.json_lines import read_json_lines
from anypca._io.matrix import read_matrix_market, read_npz
from anypca._io.text_stream import format_suffix

_TABLES: dict[str, Callable[[Path, ReadOptions], Dataset]] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
}
_MATRICES = {".npz": read_npz, ".mtx": read_matrix_market}


def read(path: Path, options: ReadOptions) -> Dataset:
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist.")
    if path.is_dir():
        return read_folder(path, options)
    suffix = format_suffix(path)
    if suffix in _TABLES:
        return _TABLES[suffix](path, options)
    if suffix not in _MATRICES:
        raise ValueError(
            f"Cannot tell how to read {path}. Give a folder of .txt files, or a file that ends in "
            f"{', '.join([*_TABLES, *_MATRICES])} (text formats may add .gz)."
        )
    if options.label or options.text or options.id or options.ignore:
        raise ValueError(
            f"{path} is a bare matrix: "
            "it has no named columns for --label, --text, --id or --ignore."
        )
    return _MATRICES[suffix](path, options)
