"""Writing a command's files: all or none, over nothing but anypca's own, and never mixing runs."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from anypca._cli.terminal import note, without_controls
from anypca._cli.written import (
    ANNDATA_FILE,
    MODEL_FILE,
    RUN_FILES,
    earlier_run,
    holds_revision,
    written_files,
)
from anypca._storage.atomic import Content, write_files

# No reader takes these from a folder, so results may lie among a folder's documents.
_RESULT_SUFFIXES = (".csv", ".html", ".anypca", ".npz")
# These may have taken hours, or hold the data. They are replaced by their like, and never removed.
_COSTLY_FILES = {MODEL_FILE, ANNDATA_FILE, "comparison.csv"}


@dataclass(frozen=True)
class Outputs:
    """The folder that a command writes to, and the files and folders that it reads."""

    folder: Path
    inputs: Iterable[Path | None] = ()
    # For files that the user names: whether one is an earlier result of the same command.
    # Without it, the files are a run, which takes the place of the folder's earlier run.
    is_earlier_result: Callable[[Path], bool] | None = None
    keeps_earlier: bool = False  # whether the earlier run is moved aside, even for one of its like

    def check(self, names: Iterable[str]) -> None:
        """Raise if these files cannot be written. Called before the work, so that none is lost."""
        places = self.folder, *self.folder.absolute().parents
        if not next(place for place in places if place.exists()).is_dir():
            raise ValueError(f"-o needs a folder, and {self.folder} is a file or lies under one.")
        ours = (earlier_run if self.is_earlier_result else written_files)(self.folder)
        foreign = []
        for name in names:
            if (path := self.folder / name).is_dir():
                raise ValueError(f"Cannot write {path}: it is a folder.")
            if self._is_input(path):
                raise ValueError(f"-o would overwrite the input {path}. Choose another.")
            if not (path.is_file() and path.stat().st_size):
                continue  # a pipe or an empty file has nothing to lose
            if self.is_earlier_result and name in ours:
                raise ValueError(f"{path} belongs to the run in its folder. Name another file.")
            if not (self.is_earlier_result(path) if self.is_earlier_result else name in ours):
                foreign.append(name)
        if foreign:
            raise ValueError(
                f"In {self.folder}, {', '.join(foreign)} would be replaced, and may not be from an "
                "earlier run of this command. Move or remove that, or choose another -o."
            )

    def make_room_for(self, checkpoint: Path | None) -> None:
        """Create the folder now if the checkpoint is to lie in it."""
        if checkpoint is not None and checkpoint.resolve().parent == self.folder.resolve():
            self.folder.mkdir(parents=True, exist_ok=True)

    def _is_input(self, path: Path) -> bool:
        return any(given is not None and _is_part_of(path, given) for given in self.inputs)

    def write(self, files: Mapping[str, str | Content]) -> None:
        self.check(files)
        self.folder.mkdir(parents=True, exist_ok=True)
        contents = {self.folder / name: _encoded(content) for name, content in files.items()}
        if self.is_earlier_result:
            write_files(contents)
            return
        paths = [self.folder / name for name in sorted(RUN_FILES)]
        paths, run = [path for path in paths if not self._is_input(path)], earlier_run(self.folder)
        leaving = dict.fromkeys(path for path in paths if path.name in run and path not in contents)
        shelf = None
        is_costly = any(path.name in _COSTLY_FILES for path in leaving)
        if is_costly or self.keeps_earlier or holds_revision(self.folder):
            folders = (self.folder / f"earlier-{number}" for number in count(1))
            shelf = next(folder for folder in folders if not folder.exists())
            # A link stays, so that the new file goes where the user wants it.
            replaced = [path for path in contents if path.name in run and not path.is_symlink()]
            leaving = {path: shelf / path.name for path in (*leaving, *replaced)}
        write_files(contents, leaving)
        if shelf is not None:
            note(f"Moved the earlier run's files to {shelf}.")
        if others := [path.name for path in paths if path not in contents and path.exists()]:
            note(f"Warning: {', '.join(others)} in {self.folder} did not come from this run.")


def _encoded(content: str | Content) -> Content:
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
