"""What the reports share: one page, which holds its data and the library that draws them."""

import base64
import gzip
import json
import re
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from anypca._types import Array

MOST_ROWS = 200_000  # on a map
# Tableau's two palettes, the darker first.
COLOURS = """
#4e79a7 #f28e2b #e15759 #59a14f #b07aa1 #499894 #b6992d #9d7660 #d37295 #79706e
#86b8dc #f5b06c #ff9d9a #7cc46c #c9a0dc #86bcb6 #e2c24e #d7b5a6 #7b5fc0 #2f4b7c
""".split()  # noqa: SIM905
_RIGHT_TO_LEFT = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
_RIGHT_TO_LEFT_RUN = re.compile(
    rf"[{_RIGHT_TO_LEFT}]([{_RIGHT_TO_LEFT}\d _.-]*[{_RIGHT_TO_LEFT}\d])?"
)


def filled(name: str, payloads: dict[str, Any], **values: Any) -> str:
    """Returns the page. Its script reads the ``payloads``: arrays, or what JSON can hold."""
    packed = {name: _packed(content) for name, content in payloads.items()}
    template = _templates().get_template(name)
    return template.render(values, payloads=packed | {"library": _library()}, colours=COLOURS)


def mapped_rows(n_rows: int, linked: Any = (), most: int | None = None) -> Array:
    """Returns the rows that a map holds: all, or a sample and those to which the page links."""
    sample = np.random.default_rng(0).permutation(n_rows)[: most or MOST_ROWS]
    return np.union1d(sample, np.array(linked, dtype=int))


def row_gaps(matrix: Any) -> Array:
    """Returns the gaps between the rows of each column's entries, which compress well."""
    gaps, firsts = (
        np.diff(matrix.indices, prepend=0),
        matrix.indptr[:-1][np.diff(matrix.indptr) > 0],
    )
    gaps[firsts] = matrix.indices[firsts]
    return gaps.astype(np.uint32)


def _packed(content: Any) -> str:
    """Base64 has no sign that HTML or a script could act on, whatever the data hold."""
    if isinstance(content, np.ndarray):
        # All the first bytes come first, then all the second, which compresses far better.
        flat = np.ascontiguousarray(content, content.dtype.newbyteorder("<")).ravel()
        content = flat.view(np.uint8).reshape(-1, flat.itemsize).T.tobytes()
    elif not isinstance(content, bytes):
        content = json.dumps(content, ensure_ascii=False).encode(errors="replace")
    return base64.b64encode(gzip.compress(content, compresslevel=3, mtime=0)).decode()


@cache
def _library() -> str:
    vendor = files("anypca._report") / "vendor"
    return _packed(
        b"\n".join((vendor / name).read_bytes() for name in ("d3.min.js", "plot.umd.min.js"))
    )


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("anypca._report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=["jinja2.ext.do"],
    )
    templates.filters |= {"isolated": _isolated, "as_json": _as_json}
    return templates


def _isolated(sentence: str) -> Markup:
    """Keeps the right-to-left names in a sentence from turning their neighbours round."""
    return Markup(_RIGHT_TO_LEFT_RUN.sub(r"<bdi>\g<0></bdi>", str(escape(sentence))))


def _as_json(values: Any) -> str:
    """Takes arrays too, and makes NaN null, since JSON has neither."""
    text = json.dumps(values, default=lambda array: array.tolist())
    return json.dumps(json.loads(text, parse_constant=lambda _: None))
