"""What all plots share. matplotlib is slow to import, so that waits until one is drawn."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from anypca._notice import shortened
from anypca._types import Array

ACCENT, NEGATIVE = "#2f6fb0", "#b3402e"
_OTHER_COLOUR = "#cccccc"


def axes_or_new(ax: Any) -> Any:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def whole_ticks(axis: Any) -> None:
    from matplotlib.ticker import MaxNLocator

    axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def percent_ticks(axis: Any) -> None:
    from matplotlib.ticker import PercentFormatter

    axis.set_major_formatter(PercentFormatter(1))


def literally(text: Any, name: Any) -> None:
    """Put a user's name in a matplotlib text, where a dollar sign would start a formula."""
    text.set(text=shortened(name), parse_math=False, usetex=False)


def colour_by_label(labels: Iterable[Any]) -> tuple[Array, list[tuple[str, str]]]:
    """The commonest labels get a colour each, and the rest share a grey. Also returns a legend."""
    from matplotlib import colormaps
    from matplotlib.colors import to_hex

    names = ["" if pd.isna(label) else str(label) for label in labels]
    shades: Any = colormaps["tab20"]
    palette = [
        to_hex(shades(place)) for place in [*range(0, 20, 2), *range(1, 20, 2)] if place != 15
    ]
    common = sorted(name for name, _ in Counter(names).most_common(len(palette)))
    colour_of = dict(zip(common, palette, strict=False))
    legend = [(name or "(no label)", colour) for name, colour in colour_of.items()]
    if len(common) < len(set(names)):
        legend.append(("all others", _OTHER_COLOUR))
    return np.array([colour_of.get(name, _OTHER_COLOUR) for name in names]), legend
