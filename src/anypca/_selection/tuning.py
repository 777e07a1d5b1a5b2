"""``anypca.select_rank`` and ``anypca.tune``: one method along one parameter."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from anypca._base.method import explained_ratios
from anypca._base.parameters import check_parameters
from anypca._data.text.documents import is_text
from anypca._notice import notify, recorded
from anypca._selection.embedding import (
    checked_labels,
    embed,
    fresh_copy,
    names_for,
    own_family,
    set_all,
)
from anypca._selection.folds import N_FOLDS, Folds
from anypca._selection.held_out_gain import Decoder, Gain
from anypca._types import Data

_USUAL_RANKS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30)
_RANKS_OF_LARGE_TABLES = (2, 4, 6, 10, 15, 20, 30)
_MOST_RANK_OF_A_RULE = 100
_PATIENCE = 2
_ENOUGH_HELD_OUT_ROWS = 400


@dataclass(frozen=True, repr=False)
class Tuning:
    """What `tune` found.

    Attributes
    ----------
    best_value : object
    table : DataFrame
        One row per value: the parameter, ``held_out_gain``, ``standard_error``, and
        ``paired_error``, that of its gap to the best.
    """

    best_value: Any
    table: pd.DataFrame

    def __repr__(self) -> str:
        return (
            f"{self.table.to_string(index=False)}\nBest {self.table.columns[0]}: {self.best_value}"
        )


@dataclass(frozen=True, repr=False)
class RankSelection:
    """What `select_rank` found.

    Attributes
    ----------
    best_rank : int
    table : DataFrame
        One row per ``rank``, with the columns of `Tuning`, or ``explained``, or ``bic``.
    """

    best_rank: int
    table: pd.DataFrame

    def __repr__(self) -> str:
        return repr(Tuning(self.best_rank, self.table))


def _names(estimator: Any, parameter: str) -> list[str]:
    if not hasattr(estimator, "get_params") or not (names := names_for(estimator, parameter)):
        raise ValueError(
            f"{type(estimator).__name__} is no estimator with a parameter {parameter!r}."
        )
    return names


def _warm(model: Any) -> Any:
    return set_all(model, names_for(model, "warm_start"), True)


def _measurer(
    estimator: Any,
    names: list[str],
    folds: Folds,
    labels: Any,
    random: np.random.RandomState,
    warm: bool,
) -> Callable[[Any], Gain]:
    """Returns the function from a value of the parameter to its gain."""
    enough = folds.is_large and folds.shape[0] >= N_FOLDS * _ENOUGH_HELD_OUT_ROWS
    used, seed = folds.take(1 if enough else N_FOLDS), random.randint(2**31)
    labels = checked_labels(labels, folds.n_given, folds.rows)
    decoders = [Decoder(fold) for fold in used]
    models = [fresh_copy(estimator, fold.seen, seed) for fold in used]
    warned = False

    def measure(value: Any) -> Gain:
        nonlocal warned
        with recorded(ConvergenceWarning) as shortfalls:  # zero components are to be expected
            scores = [
                embed(
                    set_all(_warm(model) if warm else model, names, value), fold.seen, fold, labels
                )
                for model, fold in zip(models, used, strict=True)
            ]
        if shortfalls and not warned:
            warned = True
            notify(f"At {names[0]}={value!r}: {shortfalls[0]}", ConvergenceWarning)
        return Gain.of(decoders, scores)

    return measure


def _first_good(gains: Sequence[Gain]) -> int:
    """Returns the place of the first gain that is within one paired error of the best."""
    best = max(gains, key=lambda gain: gain.value)
    return next(place for place, gain in enumerate(gains) if gain.ties(best))


def _table(name: str, values: Sequence[Any], gains: Sequence[Gain]) -> pd.DataFrame:
    best = max(gains, key=lambda gain: gain.value)
    if not best.beats_intercepts:
        notify(f"Nothing beats the intercepts, at any {name}: the data may be noise.")
    rows = [
        (value, gain.value, gain.error, (best - gain).error)
        for value, gain in zip(values, gains, strict=True)
    ]
    return pd.DataFrame(rows, columns=[name, "held_out_gain", "standard_error", "paired_error"])


def tune(
    estimator: Any,
    X: Data,
    parameter: str,
    values: Iterable[Any],
    *,
    labels: Any = None,
    random_state: int | np.random.RandomState | None = None,
) -> Tuning:
    """Choose ``alpha``, ``n_nonzero`` or any other parameter by `compare`'s held-out gain.

    Parameters
    ----------
    estimator : transformer
        It is copied, and not changed.
    X : array, SciPy sparse matrix, DataFrame or list of documents
    parameter : str
    values : sequence
        In order of preference, such as the sparsest first. The first that is within one paired
        error of the best is chosen.
    labels : array of shape (rows,), optional
        For a supervised method.
    random_state : int, RandomState or None

    Returns
    -------
    Tuning
    """
    names, random = _names(estimator, parameter), check_random_state(random_state)
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    if not values:
        raise ValueError("values is empty.")
    folds = Folds(X, own_family(estimator), random, getattr(estimator, "text", None))
    # A warm start would carry one penalty's zeros over to the next.
    measure = _measurer(estimator, names, folds, labels, random, warm=parameter == "alpha")
    gains = [measure(value) for value in values]
    return Tuning(values[_first_good(gains)], _table(parameter, values, gains))


def select_rank(
    estimator: Any,
    X: Data,
    ranks: Iterable[int] | None = None,
    *,
    rule: str | float = "held_out",
    labels: Any = None,
    random_state: int | np.random.RandomState | None = None,
) -> RankSelection:
    """Choose ``n_components``. A method that has ``warm_start`` starts each rank from the last.

    Parameters
    ----------
    estimator : transformer
        It is copied, and not changed.
    X : array, SciPy sparse matrix, DataFrame or list of documents
    ranks : sequence of int, optional
        By default they rise, in growing steps, to 30 or until two in a row gain nothing, and the
        gap below the best is then searched. Under the other rules they rise by one, to 100.
    rule : "held_out", "bic" or float
        "held_out" takes the least rank within one paired error of the best by `compare`'s
        held-out gain. "bic" is for the methods that have one. A share such as 0.9 takes the least
        rank that explains so much of the variance, or of the deviance.
    labels : array of shape (rows,), optional
        For a supervised method.
    random_state : int, RandomState or None

    Returns
    -------
    RankSelection

    Examples
    --------
    >>> import numpy as np
    >>> import anypca
    >>> random = np.random.default_rng(0)
    >>> X = random.normal(random.normal(size=(200, 3)) @ random.normal(size=(3, 30)))
    >>> anypca.select_rank(anypca.PCA(), X, range(1, 7), random_state=0).best_rank
    3
    """
    check_parameters({"rule": rule})
    names, random = _names(estimator, "n_components"), check_random_state(random_state)
    tried = None if ranks is None else _checked_ranks(ranks)
    if rule != "held_out":
        return _by_whole_fits(estimator, names, X, labels, tried, rule)
    folds = Folds(X, own_family(estimator), random, getattr(estimator, "text", None))
    usual = _RANKS_OF_LARGE_TABLES if folds.is_large else _USUAL_RANKS
    tried = tried or [rank for rank in usual if rank <= folds.most_components] or [1]
    folds.check_rank(tried[-1])
    measure, gains = _measurer(estimator, names, folds, labels, random, warm=True), {}
    for place, rank in enumerate(tried):
        gains[rank] = measure(rank)
        if ranks is None and place >= tried.index(_least_good(gains)) + _PATIENCE:
            break
    # The usual ranks have gaps, so the one below the choice is halved until it closes.
    while ranks is None and (chosen := _least_good(gains)) - 1 not in [0, *gains]:
        middle = (chosen + max((rank for rank in gains if rank < chosen), default=0)) // 2
        gains[middle] = measure(middle)
    if (chosen := _least_good(gains)) == tried[-1] < folds.most_components and len(tried) > 1:
        notify(f"The largest rank that was tried, {chosen}, is the best. More may do better.")
    return RankSelection(chosen, _table("rank", *zip(*sorted(gains.items()), strict=True)))


def _checked_ranks(ranks: Any) -> list[int]:
    if not isinstance(ranks, Iterable) or not (tried := sorted(set(ranks))):
        raise ValueError(f"ranks must be a sequence such as range(1, 11); got {ranks!r}.")
    for rank in tried:
        check_parameters({"n_components": rank})
    return [int(rank) for rank in tried]


def _least_good(gains: dict[int, Gain]) -> int:
    ranks = sorted(gains)
    return ranks[_first_good([gains[rank] for rank in ranks])]


def _by_whole_fits(
    estimator: Any, names: list[str], X: Data, labels: Any, given: list[int] | None, rule: Any
) -> RankSelection:
    model, column, figures = _warm(clone(estimator)), "bic" if rule == "bic" else "explained", []
    if rule == "bic" and not hasattr(model, "bic"):
        raise ValueError(
            f"{type(model).__name__} has no BIC. ProbabilisticPCA and PoissonLognormalPCA do."
        )
    set_all(model, names_for(model, "checkpoint"), None)
    sides = (len(X),) if is_text(X) else np.shape(X)  # NumPy would pad a copy of every document
    ranks = given or list(range(1, min([_MOST_RANK_OF_A_RULE, *sides]) + 1))
    for rank in ranks:
        with recorded():
            set_all(model, names, rank).fit(X, labels)
        figures.append(model.bic(X) if rule == "bic" else float(explained_ratios(model)[1].sum()))
        found = rank > np.argmin(figures) + _PATIENCE if rule == "bic" else figures[-1] >= rule
        if given is None and found:
            break
    ranks = ranks[: len(figures)]
    table = pd.DataFrame({"rank": ranks, column: figures})
    if rule == "bic":
        return RankSelection(ranks[int(np.argmin(figures))], table)
    if not (enough := [rank for rank, share in zip(ranks, figures, strict=True) if share >= rule]):
        notify(f"No rank explains {rule:.0%}: {ranks[-1]} explains {figures[-1]:.0%}.")
    return RankSelection(enough[0] if enough else ranks[-1], table)
