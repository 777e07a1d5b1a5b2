"""The study's tables and figures, from its results."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
RESULTS = DOCS / "study.csv"
PEERS = ["NMF", "LDA", "tfidf-svd", "correspondence"]
# Each one's heading, its factor and its decimals.
MEASURES = {
    "held_out_gain": ("Held-out gain, %", 100, 1),
    "accuracy": ("Accuracy, %", 100, 1),
    "coherence": ("Coherence", 1, 2),
    "stability": ("Stability", 1, 2),
    "seconds": ("Seconds", 1, 2),
}


def by_split(results: pd.DataFrame, measure: str) -> pd.DataFrame:
    """Methods x splits, of the methods that ran in every split, with the best gain first."""
    table = results.pivot(index="method", columns="split")
    order = table["held_out_gain"].dropna().mean(axis=1).sort_values(ascending=False).index
    return table[measure].loc[order].astype(float) * MEASURES[measure][1]


def ties_the_best(values: pd.DataFrame) -> "pd.Series[bool]":
    """A split is hard or easy for all methods, so the gaps are taken within each.

    Their error is the median over the methods. Each one's own would let the erratic ones tie.
    """
    gaps = values.loc[values.mean(axis=1).idxmax()] - values
    return gaps.mean(axis=1) <= 2 * gaps.sem(axis=1).median()


def marks(own: pd.DataFrame, method: str) -> str:
    was_cut = own["warning"].fillna("").str.contains("max_time|max_iter|not mixed").any()
    return " †" * bool(was_cut) + " ‡" * ("supervised" in method)


def markdown(results: pd.DataFrame) -> str:
    columns, rows = {}, dict(iter(results.groupby("method")))
    for measure, (heading, _, decimals) in MEASURES.items():
        values = by_split(results, measure)
        spelt = f"{{:.{decimals}f}}".format
        cells = values.mean(axis=1).map(spelt) + " ± " + values.sem(axis=1).map(spelt)
        if measure in ("held_out_gain", "accuracy", "coherence"):
            cells = cells.mask(ties_the_best(values), "**" + cells + "**")
        columns[heading] = cells.mask(values.isna().any(axis=1), "")
    lines = [["Method", "Input", *columns], ["---"] * (2 + len(columns))]
    for method, cells in pd.DataFrame(columns).iterrows():
        name = f"*{method}*" if method in PEERS else method + marks(rows.pop(method), method)
        form = results["input"][results["method"] == method].iloc[0]
        lines.append([name, "tf-idf" if method in ("NMF", "tfidf-svd") else form, *cells])
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    failed = results.dropna(subset="error").drop_duplicates("method")
    reasons = failed["error"].str.split(r"(?<=\.) ").str[0]
    left_out = [f"- {name}: {why}" for name, why in zip(failed["method"], reasons, strict=True)]
    return "\n\n".join([table, *["These did not run:", "\n".join(left_out)] * bool(left_out)])


def figure(results: pd.DataFrame) -> Figure:
    methods = by_split(results, "held_out_gain").index
    places = -np.arange(len(methods))
    colours = np.where(methods.isin(PEERS), "tab:orange", "tab:blue")
    drawn = Figure(figsize=(11, 1 + 0.2 * len(methods)), layout="constrained")
    panels = drawn.subplots(1, len(MEASURES), sharey=True)
    for axes, (measure, (heading, _, _)) in zip(panels, MEASURES.items(), strict=True):
        values = by_split(results, measure)
        axes.hlines(places, values.min(axis=1), values.max(axis=1), colours)
        axes.scatter(values.mean(axis=1), places, 18, colours, zorder=3)
        axes.set(title=heading, xscale="log" if measure == "seconds" else "linear")
        axes.grid(color="0.92")
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    panels[0].set_yticks(places, methods, fontsize=9)
    panels[0].set_ylim(-len(methods), 1)
    return drawn


def write_page() -> None:
    page = (DOCS / "study.md").read_text(encoding="utf-8")
    for corpus, results in pd.read_csv(RESULTS).groupby("corpus"):
        figure(results).savefig(DOCS / f"study_{corpus}.png", dpi=90)
        start, end = f"<!-- {corpus} -->", f"<!-- end of {corpus} -->"
        before, after = re.split(f"{start}.*{end}", page, flags=re.DOTALL)
        page = f"{before}{start}\n\n{markdown(results)}\n\n{end}{after}"
    (DOCS / "study.md").write_text(page, encoding="utf-8")
