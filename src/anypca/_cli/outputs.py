"""Writing a command's files, all or none, and never over one of its inputs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from anypca._cli.terminal import without_controls
from anypca._storage.atomic import Content, write_files

# No reader takes these from a folder, so results may lie among a folder's documents.
_RESULT_SUFFIXES = (".csv", ".html", ".anypca")


@dataclass(frozen=True)
class Outputs:
    """The folder that a command writes to, and the files and folders that it reads."""

    folder: Path
    inputs: Iterable[Path | None] = ()

    def check(self, names: Iterable[str]) -> None:
        """Raise if these files cannot be written. Called before the work, so that none is lost."""
        places = self.folder, *self.folder.absolute().parents
        if not next(place for place in places if place.exists()).is_dir():
            raise ValueError(f"-o needs a folder, and {self.folder} is a file or lies under one.")
        for name in names:
            if (path := self.folder / name).is_dir():
                raise ValueError(f"Cannot write {path}: it is a folder.")
            if self.is_input(path):
                raise ValueError(f"-o would overwrite the input {path}. Choose another.")

    def is_input(self, path: Path) -> bool:
        return any(given is not None and _is_part_of(path, given) for given in self.inputs)

    def write(self, files: Mapping[str, str | Content], obsolete: Iterable[str] = ()) -> None:
        self.check(files)
        self.folder.mkdir(parents=True, exist_ok=True)
        contents = {self.folder / name: encoded(content) for name, content in files.items()}
        write_files(contents, [self.folder / name for name in obsolete])


def encoded(content: str | Content) -> Content:
    if not isinstance(content, str):
        return content
    return without_controls(content).encode(errors="backslashreplace")


def _is_part_of(path: Path, given: Path) -> bool:
    path = path.resolve()
    if not (path.is_file() and given.exists()):
        return path == given.resolve() and not path.exists()  # a checkpoint that is yet to come
    if given.is_dir():
        return path.suffix.lower() not in _RESULT_SUFFIXES and any(
            map(given.samefile, path.parents)
        )
    return path.samefile(given)
