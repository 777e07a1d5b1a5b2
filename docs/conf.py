"""Sphinx's settings. The table of methods and the API reference are made from the package."""

import inspect
from pathlib import Path
from typing import Any

import anypca
from anypca._base.registry import all_methods

project, release = "anypca", anypca.__version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
html_theme, html_title = "furo", "anypca"
html_copy_source = html_show_copyright = False
default_role = "py:obj"
myst_heading_anchors = 3
numpydoc_show_class_members = False
autodoc_typehints = "none"
exclude_patterns = ["generated/*.txt"]

GENERATED = Path(__file__).with_name("generated")


def _table_of_methods() -> str:
    lines = ["| Method | For | Accepts | Also runs on |", "|---|---|---|---|"]
    for name, method in all_methods().items():
        title = f"{{class}}`~anypca.{method.__name__}`<br>`{name}`"
        places = ", ".join(method._places()) or "-"
        lines.append(f"| {title} | {method._purpose} | {method._accepts} | {places} |")
    return "\n".join(lines) + "\n"


def _reference_page(name: str) -> str:
    item = getattr(anypca, name)
    kind = "module" if inspect.ismodule(item) else "class" if inspect.isclass(item) else "function"
    options = {
        "module": "   :members:\n   :imported-members:\n",
        "class": "   :members:\n   :inherited-members:\n",
        "function": "",
    }
    return f"{name}\n{'=' * len(name)}\n\n.. auto{kind}:: anypca.{name}\n{options[kind]}"


def _is_scikit_learns(_app: Any, _what: str, name: str, member: Any, *_: Any) -> bool | None:
    origin = getattr(member, "__module__", None) or ""
    return True if name.endswith("_request") or origin.startswith("sklearn") else None


def setup(app: Any) -> None:
    GENERATED.mkdir(exist_ok=True)
    (GENERATED / "methods.txt").write_text(_table_of_methods())
    for name in anypca.__all__:
        (GENERATED / f"{name}.rst").write_text(_reference_page(name))
    app.connect("autodoc-skip-member", _is_scikit_learns)
