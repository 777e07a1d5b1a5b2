"""From the command line's words to an estimator."""

import re
import sys
from typing import Any

from anypca._cli.options import Words
from anypca._data.text.rules import Text
from anypca._interface.data import Input
from anypca._io.text_stream import naming, read_lines

DEFAULT_RANK = 10
_MOST_FOUND_RANK = 30
_CHARACTERS_IN_A_PASSAGE = 1200


def default_rank(smaller_side: int) -> int:
    """Two axes make a map."""
    return min(max(2, smaller_side // 3), DEFAULT_RANK, max(smaller_side, 1))


def given_rank(components: str | None, *datasets: Input) -> int:
    """Returns the rank that -k gives. The default stands in for "auto" until that is settled."""
    if components is not None and components != "auto":
        return int(components)
    sides = (len(data.X) if data.is_text else min(data.X.shape) for data in datasets)
    return default_rank(min(sides))


def rank_bound(dataset: Input) -> int:
    """Returns the bound for a fit that finds its rank. A text's words are not yet counted."""
    room = len(dataset.X) // 3 if dataset.is_text else min(dataset.X.shape) - 1
    return max(1, min(_MOST_FOUND_RANK, room))


def theme_count(components: str | None, dataset: Input, n_seeds: int) -> int | str:
    """The default goes by the number of passages, and leaves at least half to be found."""
    if components is not None:
        return components if components == "auto" else int(components)
    n_passages = len(dataset.row_names)
    if dataset.is_text:
        n_passages = max(n_passages, sum(map(len, dataset.X)) // _CHARACTERS_IN_A_PASSAGE)
    most = max(n_passages // 5, min(2, n_passages), n_seeds)
    return min(max(DEFAULT_RANK, 2 * n_seeds), most)


def command_defaults(dataset: Input, n_components: int, seed: int) -> dict[str, Any]:
    defaults = {"n_components": n_components, "random_state": seed, "verbose": sys.stderr.isatty()}
    return {**defaults, "rotation": "varimax"} if dataset.is_text else defaults


def text_rules(words: Words, encoding: str) -> Text:
    extra: list[str] = []
    if (path := words.stop_word_file) is not None:
        with naming(path):
            lines = read_lines(path, encoding)
        extra = [word for line in lines for word in re.split(r"[\s,;]+", line.partition("#")[0])]
    return Text(
        stop_words=(words.language or "auto") if words.stop_words else None,
        extra_stop_words=filter(None, extra),
        phrases=words.phrases,
        keep_boilerplate=words.keep_boilerplate,
        damped="auto" if words.damp is None else words.damp,
        passage_words="auto" if words.passage_words is None else words.passage_words or None,
        max_terms=words.max_terms,
        min_documents=words.min_documents,
    )
