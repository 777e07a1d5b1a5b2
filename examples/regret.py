"""Draws the claims of "Online PCA with optimal regrets": python examples/regret.py [regret.png]

All the sequences lie on the axes, so the learners run in their quick form for experts.
"""

import sys
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from anypca import GainMEG, LossMEG, OnlineGD, sequences

COLOURS = {"Loss MEG": "C0", "Gain MEG": "C2", "GD": "C1", "lazy GD": "C3"}
LEARNERS = {"Loss MEG": LossMEG, "Gain MEG": GainMEG, "GD": OnlineGD}
HORIZONS = [64, 256, 1024, 4096]


def regret(learner: Any, losses: np.ndarray) -> float:
    return learner.fit(losses).regret(losses)


def against_horizon(axes: Axes, title: str, n: int, k: int, dense: bool) -> None:
    def draw(horizon: int, seed: int) -> np.ndarray:
        if dense:
            return sequences.random_diagonals(horizon, n, random_state=seed)
        return sequences.random_axes(horizon, n, k, random_state=seed).toarray()

    for name, method in LEARNERS.items():
        learners = [
            method(k, horizon=T, instances="experts", max_trace=n if dense else 1) for T in HORIZONS
        ]
        regrets = [
            np.mean([regret(one, draw(one.horizon, seed)) for seed in range(6)]) for one in learners
        ]
        axes.plot(HORIZONS, regrets, "o-", color=COLOURS[name], label=name)
        axes.plot(HORIZONS, [one.theoretical_bound_ for one in learners], "--", color=COLOURS[name])
    # No learner can expect to lose less per row than this, so none can expect less regret.
    least_per_row = (n - k) / 2 if dense else 1 / 2
    floor = [
        T * least_per_row
        - np.mean([np.sort(draw(T, seed).sum(axis=0))[: n - k].sum() for seed in range(300)])
        for T in HORIZONS
    ]
    axes.plot([], [], "--", color="grey", label="their upper bounds")
    axes.plot(HORIZONS, floor, "k:", linewidth=2.5, label="lower bound, in expectation")
    axes.set(title=f"{title} (n = {n}, k = {k})", xlabel="Instances T")


def adversary_regret(learner: Any, budget: int) -> float:
    """The rounds soon repeat, so a long game is extrapolated from rounds 8 to 16."""
    rows = sequences.descent_adversary(learner, 2 * learner.n_components, 16).toarray()
    ninth_round = np.flatnonzero(rows[:, learner.n_components])[8]
    early = regret(learner, rows[:ninth_round])
    late = learner.partial_fit(rows[ninth_round:]).regret(rows)
    return late + (late - early) / 8 * (budget - 16)


def against_adversary(axes: Axes, ranks: Any, budgets: Any) -> None:
    """One of the two is an array, which goes on the horizontal axis."""
    symbol, label, steps = (
        ("k", "Components k", ranks) if np.ndim(ranks) else ("B", "Budget B", budgets)
    )
    held = f"B = {budgets}" if np.ndim(ranks) else f"k = {ranks}"
    regrets: dict[str, list[float]] = {"GD": [], "Loss MEG": []}
    for k, budget in np.broadcast(ranks, budgets):
        rates = np.array([0.7, 1, 1.4]) / np.sqrt(budget)
        descents = [OnlineGD(k, learning_rate=rate, instances="experts") for rate in rates]
        regrets["GD"].append(min(adversary_regret(one, budget) for one in descents))
        regrets["Loss MEG"].append(
            adversary_regret(LossMEG(k, budget=budget, instances="experts"), budget)
        )
    for name, values in regrets.items():
        exponent = np.polyfit(np.log(steps), np.log(values), 1)[0]
        growth = f"{name}: grows as {symbol}^{exponent:.2f}"
        axes.plot(steps, values, "o-", color=COLOURS[name], label=growth)
    axes.plot(steps, ranks * np.sqrt(budgets), ":", color=COLOURS["GD"], label="k sqrt(B)")
    axes.plot(steps, np.sqrt(ranks * budgets), ":", color=COLOURS["Loss MEG"], label="sqrt(k B)")
    axes.set(title=f"Theorem 2.2's adversary ({held}, n = 2k)", xlabel=label)


def lazy_descent(axes: Axes, budget: int = 512) -> None:
    ranks, ratios, proved = np.array([2, 8, 32, 128]), [], []
    for k in ranks:
        harmonic = (1 / np.arange(2, k + 2)).sum()
        rate = np.sqrt(k / (4 * budget * harmonic))  # the best against this sequence
        losses = sequences.lazy_descent_adversary(rate, 2 * k, k, budget).power(2)
        value = regret(OnlineGD(k, learning_rate=rate, lazy=True, instances="experts"), losses)
        ratios.append(value / np.sqrt(k * budget))
        proved.append(np.sqrt(harmonic))
    axes.plot(ranks, ratios, "o-", color=COLOURS["lazy GD"], label="lazy GD at its best rate")
    axes.plot(ranks, proved, ":", color=COLOURS["lazy GD"], label="its lower bound at any rate")
    upper = np.sqrt(2 * np.log(2)) + np.log(2) * np.sqrt(ranks / budget)
    axes.plot(ranks, upper, "--", color=COLOURS["Loss MEG"], label="Loss MEG's upper bound")
    axes.set(title=f"The conjecture on lazy GD (B = {budget}, n = 2k)", xlabel="Components k")
    axes.set(ylabel="Regret / sqrt(k B)", yscale="linear")


def main(path: str = "regret.png") -> None:
    figure = Figure((11, 12), layout="constrained")
    scales = {"xscale": "log", "yscale": "log", "ylabel": "Regret"}
    panels = list(figure.subplot_mosaic("AB;CD;EE", subplot_kw=scales).values())
    against_horizon(panels[0], "Sparse instances", 32, 4, dense=False)
    against_horizon(panels[1], "Dense instances", 32, 2, dense=True)
    against_adversary(panels[2], np.array([2, 4, 8, 16, 32]), 1024)
    against_adversary(panels[3], 8, np.array([256, 1024, 4096, 16384]))
    lazy_descent(panels[4])
    for axes in panels:
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("")
        axes.legend(frameon=False, loc="upper left")
    for axes in panels[:2]:
        axes.set_ylim(top=3 * axes.get_ylim()[1])  # room for the legend
    figure.savefig(path, dpi=90)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main(*sys.argv[1:])
