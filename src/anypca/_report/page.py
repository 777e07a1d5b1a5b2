"""What the reports share: filling a template, and pictures that lie within the page."""

import base64
import io
from collections.abc import Callable
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from anypca._types import Array
from anypca.plot._maps import draw_points
from anypca.plot._style import axes_or_new

_TEMPLATES = Environment(
    loader=PackageLoader("anypca._report", "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def filled(name: str, **values: Any) -> str:
    return _TEMPLATES.get_template(name).render(values)


def picture(draw: Callable[..., Any], shown: Any, size: tuple[float, float] = (4.8, 3.0)) -> str:
    """Returns as a data URL what ``draw``, such as one of `anypca.plot`, makes of ``shown``."""
    from matplotlib.figure import Figure  # slow to import

    figure, content = Figure(size, layout="constrained"), io.BytesIO()
    draw(shown, ax=figure.subplots())
    figure.savefig(content, format="png", dpi=160, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(content.getvalue()).decode()


def pairs_of(rank: int) -> list[tuple[int, int]]:
    """Returns the components two by two. An odd one out goes with the first."""
    return [(first, first + 1) if first + 1 < rank else (0, first) for first in range(0, rank, 2)]


def score_plot(scores: Array, pair: tuple[int, int], colours: Array) -> str:
    def draw(points: Array, ax: Any) -> None:
        draw_points(axes_or_new(ax), points, pair, colours)

    return picture(draw, scores, (4.4, 4.0))
