"""``anypca demo``."""

import ast
import sysconfig
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from anypca._cli import options
from anypca._cli.outputs import Outputs
from anypca._cli.written import THEME_FILES

_PACKAGES = ("asyncio", "email", "http", "importlib", "logging", "unittest", "urllib", "xml")
_FEWEST_WORDS = 12


def demo(output: options.Folder = Path("anypca-demo")) -> None:
    """Find the themes in the docstrings of Python's standard library. Nothing is downloaded."""
    from anypca._cli.theme_columns import ThemeColumns
    from anypca._cli.theme_results import report_themes
    from anypca._data.text.rules import Text
    from anypca._interface.data import Input
    from anypca._interface.model import Model
    from anypca._interface.themes import Themes
    from anypca._methods.exponential.theme_model import ThemeModel

    outputs = Outputs(output)
    outputs.check(THEME_FILES)
    library = Path(sysconfig.get_path("stdlib"))
    documents: dict[str, tuple[str, str]] = {}  # by text, since subclasses repeat docstrings
    for package in _PACKAGES:
        for name, text in _docstrings(library, package):
            documents.setdefault(text, (name, package))
    if not documents:
        raise ValueError(f"The demo reads the standard library's source, and {library} has none.")
    names, labels = (list(part) for part in zip(*documents.values(), strict=True))
    assumption = (
        f"The documents are the docstrings of {_FEWEST_WORDS} or more words "
        f"in {len(_PACKAGES)} packages, labelled by package."
    )
    dataset = Input(list(documents), names, labels=labels, notes=[assumption])
    model = Model(ThemeModel(len(_PACKAGES), random_state=0))
    fit = partial(Themes.fit, model, dataset.for_model(Text()))
    report_themes(fit, dataset, ThemeColumns(label="package"), "Python's standard library", outputs)


def _docstrings(library: Path, package: str) -> Iterator[tuple[str, str]]:
    """Yields each one's name and text. Modules are only parsed, so that none of their code runs."""
    for path in sorted((library / package).rglob("*.py")):
        parts = path.relative_to(library).with_suffix("").parts
        if "test" in parts:
            continue
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(path.read_bytes())
        for node in ast.walk(tree):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
                text = ast.get_docstring(node) or ""
                if len(text.split()) >= _FEWEST_WORDS:
                    yield (
                        ".".join([*parts, *([] if isinstance(node, ast.Module) else [node.name])]),
                        text,
                    )
