"""A folder of .txt files, one document each."""

from pathlib import Path

from anypca._io.dataset import Dataset
from anypca._io.limits import check_text_size
from anypca._io.options import ReadOptions
from anypca._io.text_stream import format_suffix, read_lines


def read_folder(folder: Path, options: ReadOptions) -> Dataset:
    inside = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    visible = sorted(
        path for path in inside if not any(part.startswith(".") for part in path.parts)
    )
    paths = [path for path in visible if format_suffix(path) == ".txt"]
    if not paths:
        raise ValueError("the folder holds no .txt files, and no 10x matrix.mtx.")
    check_text_size(sum((folder / path).stat().st_size for path in paths))
    texts = []
    for path in paths:
        try:
            texts.append("".join(read_lines(folder / path, options.encoding)))
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
    dataset = Dataset(texts, [path.as_posix() for path in paths])
    dataset.notes.append(f"Each of the {len(paths):,} .txt files is one document.")
    if len(visible) > len(paths):
        dataset.notes.append(f"Left out {len(visible) - len(paths):,} file(s) that are not .txt.")
    labels = [path.parts[0] if len(path.parts) > 1 else "" for path in paths]
    if len(set(labels)) > 1:
        dataset.labels, dataset._columns = labels, {"folder": labels}
        dataset.notes.append("The subfolders' names are the labels.")
    elif options.label is not None:
        raise ValueError(
            "a folder's labels are the names of its subfolders, and it has none to compare."
        )
    return dataset
