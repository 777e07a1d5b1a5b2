"""``anypca.compare``."""

import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from anypca._base.method import Method
from anypca._base.parameters import check_parameters
from anypca._data.text.documents import is_text, with_rules
from anypca._data.text.rules import Text
from anypca._notice import plain
from anypca._selection.candidates import Candidate, asked_for, suited, with_all
from anypca._selection.embedding import checked_labels
from anypca._selection.folds import N_FOLDS, Folds
from anypca._selection.held_out_gain import Gain
from anypca._selection.inputs import step_for
from anypca._selection.measures import overlap
from anypca._selection.running import has_half_the_folds, is_checkpoint_of, run_all
from anypca._selection.trial import Bench, Trial
from anypca._types import Array, Data

_KINDS = {
    "text": "text",
    "counts": "counts",
    "answers": "yes/no answers or bounded counts",
    "measurements": "measurements",
    "mixed": "a table with a family for each column",
}


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` found.

    Attributes
    ----------
    table : DataFrame
        One row per method, the best first. See :doc:`/compare` for the columns.
    agreement : DataFrame
        Methods x methods: the mean squared canonical correlation of their scores.
    recommendation : str
    best_estimator : estimator or None
        The recommended method, not yet fitted, after any step that prepared its input.
        None if nothing beats the intercepts.
    notes : list of str
        What the data were taken to be, and how they were split.
    rows : ndarray
        The positions of the rows that were used.
    scores : dict of ndarray
    top_features : dict of DataFrame
        These two are by method, from its fit to the first fold's training rows.
    """

    table: pd.DataFrame
    agreement: pd.DataFrame
    recommendation: str
    best_estimator: Any
    notes: list[str]
    rows: Array
    scores: dict[str, Array]
    top_features: dict[str, pd.DataFrame]
    # The recommended method if it is one of ours, and else the best that is.
    _best_own: Candidate | None = field(default=None)

    def __repr__(self) -> str:
        shown = self.table.drop(columns=["why", "warning", "error"]).dropna(axis=1, how="all")
        if "input" in shown and shown["input"].nunique() == 1:
            shown = shown.drop(columns="input")
        whole: Any = {"components": "{:.0f}".format}
        text = shown.to_string(index=False, formatters=whole, float_format="%.3f", na_rep="")
        said = self.table["error"].where(self.table["error"].notna(), self.table["warning"])
        groups = self.table["method"].groupby(said, sort=False)
        reasons = [f"{', '.join(names)}: {why}" for why, names in groups]
        return "\n".join([self.recommendation, "", text, *reasons])


def compare(
    X: Data,
    methods: Any = None,
    *,
    n_components: int | Sequence[int],
    labels: Any = None,
    family: Any = "auto",
    max_time: float | None = 120,
    random_state: int | np.random.RandomState | None = None,
    text: Text | None = None,
    word_counts: bool = False,
    n_jobs: int | None = -1,
    checkpoint: str | os.PathLike[str] | None = None,
    verbose: bool = False,
) -> Comparison:
    """Run several methods on the same data, and rank them by their held-out gain.

    Each method embeds one part of a row, and the same regression predicts the other part from the
    scores. Both are fitted on other rows than those that are judged.

    Parameters
    ----------
    X : array, SciPy sparse matrix, DataFrame or list of documents
    methods : "all", list or dict, optional
        Names from ``anypca methods``, with a family or settings after colons if wanted, as in
        "exponential:poisson:alpha=2"; the baselines "tfidf-svd", "correspondence", "log-pca" and
        "scaled-pca"; or any scikit-learn transformers. A dict's keys name the rows. By default four
        or more that suit the data are chosen, with a baseline.
    n_components : int, or several
        Every method is given this, or is run with each.
    labels : array of shape (rows,), optional
        Classes or numbers, to be predicted from the scores. None or NaN is missing.
    family : str, Family or dict
        The columns' types, as in `ExponentialPCA`, for the held-out gain and for each
        exponential-family method whose own is "auto".
    max_time : float or None
        The seconds that one method may take for all its fits.
    random_state : int, RandomState or None
        Seeds the splits, and each method that has no seed of its own.
    text : Text, optional
        How documents become counts, for all the methods. By default it is the one that they have.
    word_counts : bool
        Whether the matrix X counts words, and so is to be treated as text.
    n_jobs : int
        How many methods run at once, each in a process of its own. A small job uses one.
    checkpoint : path, optional
        Finished methods are kept in this file, and the same comparison goes on from it.
    verbose : bool
        Say on standard error when each method starts and ends.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> import numpy as np
    >>> import anypca
    >>> random = np.random.default_rng(0)
    >>> counts = random.poisson(np.exp(random.normal(size=(200, 2)) @ random.normal(size=(2, 30))))
    >>> result = anypca.compare(counts, ["pca", "exponential"], n_components=2, random_state=0)
    >>> result.table["method"].tolist()
    ['exponential', 'pca']
    """

    def tell(line: str) -> None:
        if verbose:
            print(plain(line), file=sys.stderr)

    if is_text(X):
        X = with_rules(X, _shared_rules(text, methods))
    given: Any = n_components
    ranks = list(given) if np.ndim(given) and len(given) else [given]
    for rank in ranks:
        check_parameters({"n_components": rank})
    check_parameters({"max_time": max_time, "n_jobs": n_jobs, "checkpoint": checkpoint})
    if checkpoint is not None and random_state is None:
        raise ValueError(
            "A checkpoint needs a random_state, so that the splits are the same again."
        )
    asked, ranks = None if methods is None else asked_for(methods), sorted(set(map(int, ranks)))

    def split(family: Any, state: Any, n_folds: int) -> tuple[Folds, Bench]:
        folds = Folds(X, family, random := check_random_state(state), word_counts=word_counts)
        folds.check_rank(ranks[-1])
        known, seed = checked_labels(labels, folds.n_given, folds.rows), random.randint(2**31)
        bench = Bench(folds.take(n_folds), known, seed, max_time, has_words=folds.kind == "text")
        return folds, bench

    first_state, split_family = deepcopy(random_state), family
    folds, bench = split(family, random_state, N_FOLDS)
    if checkpoint and Path(checkpoint).exists():
        # Checkpoints of format 3 took all whole numbers for counts, and gave large tables two
        # folds. They are resumed as such.
        if not is_checkpoint_of(checkpoint, bench):
            with suppress(ValueError):
                family_then = "poisson" if family == "auto" else family
                earlier = split(family_then, deepcopy(first_state), N_FOLDS)
                if is_checkpoint_of(checkpoint, earlier[1]):
                    (folds, bench), split_family = earlier, family_then
        if has_half_the_folds(checkpoint, bench):
            folds, bench = split(split_family, first_state, N_FOLDS // 2)
    for note in (notes := _notes(folds, bench.n_folds)):
        tell(note)
    chosen = with_all(asked, folds) if asked else suited(folds, labels is not None)
    candidates = [
        candidate.for_data(folds, rank, family, names_rank=len(ranks) > 1)
        for rank in ranks
        for candidate in chosen
    ]
    trials = run_all(bench, candidates, n_jobs, checkpoint, tell)

    named = {trial.candidate.name: trial for trial in trials}
    scores = {name: trial.scores for name, trial in named.items() if trial.scores is not None}
    features = {name: trial.features for name, trial in named.items() if trial.features is not None}
    agreement = pd.DataFrame(
        {a: {b: overlap(scores[a], scores[b]) for b in scores} for a in scores}
    )
    table = _table(trials, agreement, bench)
    order = [name for name in table["method"] if name in scores]
    ran = [
        (replace(trial.candidate, estimator=trial.candidate.on_its_own(folds)), trial.gain)
        for trial in trials
        if trial.gain is not None
    ]
    recommendation, best, best_for_command = _advice(ran)
    return Comparison(
        table,
        agreement.loc[order, order],
        recommendation,
        best and best.estimator,
        notes,
        folds.rows,
        scores,
        features,
        best_for_command,
    )


def _shared_rules(text: Text | None, methods: Any) -> Text | None:
    given = methods.values() if isinstance(methods, dict) else methods
    given = given if isinstance(given, Iterable) else [given]
    rules = {text, *(getattr(method, "text", None) for method in given)} - {None}
    if len(rules) > 1:
        raise ValueError("The methods are compared on the same counts, so they need the same text.")
    return next(iter(rules), None)


def _notes(folds: Folds, n_folds: int) -> list[str]:
    (n_rows, n_columns), gaps = folds.shape, ", with gaps" * folds.has_gaps
    notes = [
        f"The data are taken as {_KINDS[folds.kind]}: {folds.n_given:,} x {n_columns:,}{gaps}."
    ]
    if n_rows < folds.n_given:
        notes.append(f"A random {n_rows:,} of the rows are used.")
    if n_outlying := folds.outlying.sum():
        notes.append(f"{n_outlying:,} outlying row(s) are fitted like the rest, but not predicted.")
    return [
        *notes,
        f"In each of {n_folds} folds, a quarter of the rows is held out. The methods see three "
        "quarters of the columns, and their scores must predict the rest.",
    ]


def _table(trials: list[Trial], agreement: pd.DataFrame, bench: Bench) -> pd.DataFrame:
    gains = [trial.gain for trial in trials if trial.gain is not None]
    best, rows = max(gains, key=lambda gain: gain.value, default=None), []
    for trial in trials:
        candidate, row = trial.candidate, dict[str, Any](trial.figures)
        if trial.gain is not None and best is not None:
            row |= {
                "held_out_gain": trial.gain.value,
                "standard_error": trial.gain.error,
                "paired_error": (best - trial.gain).error,
                "components": trial.n_components,
                "agreement": agreement[candidate.name].drop(candidate.name).mean(),
            }
        row |= {"method": candidate.name, "input": candidate.form, "why": candidate.why}
        rows.append(row | {"warning": trial.warning(bench.seconds), "error": trial.error})
    columns = ["method", "held_out_gain", "standard_error", "paired_error", "components"]
    columns += [bench.label_check.name] if bench.label_check else []
    columns += ["coherence"] * bench.has_words
    columns += ["sparsity", "stability", "agreement", "seconds", "input", "why", "warning", "error"]
    table = pd.DataFrame(rows).reindex(columns=columns)
    return table.sort_values("held_out_gain", ascending=False, kind="stable", ignore_index=True)


def _advice(ran: list[tuple[Candidate, Gain]]) -> tuple[str, Candidate | None, Candidate | None]:
    """Returns the recommendation, its method, and the best of ours that takes the data as given.

    Among those within one paired error of the best, the first of ours in the list is recommended.
    """
    if not ran:
        return "No method ran, so there is nothing to recommend.", None, None
    ranked = sorted(ran, key=lambda pair: -pair[1].value)
    if not (lead := ranked[0][1]).beats_intercepts:
        verdict = (
            "Nothing beats the intercepts: at this rank, no method predicts held-out data better "
            "than the columns' means do. Try fewer components; the data may be noise."
        )
        return verdict, None, None
    tied = [pair for pair in ran if pair[1].ties(lead)]
    useful = [pair for pair in ranked if pair[1].beats_intercepts]
    ours = [pair for pair in useful if isinstance(pair[0].estimator, Method)]
    chosen, gain = next((pair for pair in tied if isinstance(pair[0].estimator, Method)), ranked[0])
    share = f"{gain.value:.1%} (± {gain.error:.1%})"
    after = f" on {chosen.form}" * (step_for(chosen.form) is not None)
    text = f"Use {chosen.name}{after}. It explains {share} of the held-out deviance"
    # One of the two is the leader, so the gap's error is a paired_error of the table.
    if rival := next((pair for pair in ranked if pair[0] is not chosen), None):
        gap = gain - rival[1]
        side = "behind" if gap.value < 0 else "ahead of"
        text += f". That is {abs(100 * gap.value):.2f} points {side} {rival[0].name}"
        text += f", with a paired standard error of {100 * gap.error:.2f}"
    if others := [candidate.name for candidate, _ in tied if candidate is not chosen]:
        text += f". These data cannot tell it from {', '.join(others)}"
    if isinstance(chosen.estimator, Method) or not ours:
        return f"{text}.", chosen, chosen if ours else None
    among = "The best that takes the data as they are" if after else "The best of anypca's own"
    best, gain = ours[0]
    return f"{text}. {among} is {best.name}, with {gain.value:.1%}.", chosen, best
