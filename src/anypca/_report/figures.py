"""The report's plots, each as a data URL. They hold no text of the user's: legends are HTML."""

import base64
import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from anypca._types import Array

ACCENT = "#2f6fb0"
# More points than this add to the file's size and not to the picture.
MOST_POINTS = 20_000


def score_plot(scores: Array, pair: tuple[int, int], colours: Array) -> str:
    """A lone component is drawn against the row number."""
    axes = _axes(4.4, 4.0)
    # Shuffled, so that the last group in the file does not cover the others.
    shown = np.random.default_rng(0).permutation(len(scores))[:MOST_POINTS]
    across, up = pair
    x = shown + 1 if across == up else scores[shown, across]
    size = float(np.clip(12_000 / len(shown), 3, 26))
    axes.scatter(x, scores[shown, up], s=size, c=colours[shown], alpha=0.75, linewidths=0)
    axes.set(
        xlabel="Row" if across == up else f"Component {across + 1}", ylabel=f"Component {up + 1}"
    )
    return _data_url(axes)


def deviance_plot(ratios: Array, measure: str) -> str:
    axes = _axes(4.8, 3.0)
    axes.bar(np.arange(1, len(ratios) + 1), ratios, color=ACCENT)
    axes.set(
        xlabel="Component",
        ylabel=f"{measure.capitalize()} explained",
        xlim=(0.4, len(ratios) + 0.6),
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _data_url(axes)


def convergence_plot(history: Array) -> str:
    axes = _axes(4.8, 3.0)
    excess = history - history[-1]
    falling = np.flatnonzero(excess > 0)
    axes.plot(falling + 1, excess[falling], color=ACCENT, marker="." if len(falling) < 40 else "")
    axes.set(
        xlabel="Iteration",
        ylabel="Objective above its final value",
        yscale="log" if len(falling) else "linear",
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _data_url(axes)


def _axes(width: float, height: float) -> Axes:
    axes = Figure((width, height), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _data_url(axes: Axes) -> str:
    figure, picture = axes.get_figure(root=True), io.BytesIO()
    assert figure is not None
    figure.savefig(picture, format="png", dpi=160, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()
