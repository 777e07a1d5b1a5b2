"""From the command line's words to an estimator."""

import re
import sys
from typing import Any

from anypca._base.method import Method
from anypca._cli.options import Words
from anypca._data.text.documents import Documents
from anypca._data.text.rules import Text
from anypca._io.dataset import Dataset
from anypca._io.text_stream import read_lines

DEFAULT_RANK = 10
_MOST_FOUND_RANK = 30


def as_settings(estimator: Method) -> list[str]:
    """The flags for the parameters that are not the defaults. The words have flags of their own."""
    words, usual = [], type(estimator)().get_params()
    for name, value in estimator.get_params().items():
        if name in ("n_components", "text") or value == usual[name]:
            continue
        if name == "family":
            parameters = [] if isinstance(value, str) else value._parameters().values()
            words += ["--family", ":".join(map(str, [value, *parameters]))]
        else:
            words += ["--set", f"{name}={value}"]
    return words


def default_rank(smaller_side: int) -> int:
    return max(1, min(DEFAULT_RANK, smaller_side // 3))


def given_rank(components: str | None, *datasets: Dataset) -> int:
    """The default stands in for "auto" until that is settled."""
    if components is not None and components != "auto":
        return int(components)
    return default_rank(min(len(one.X) if one._is_text else min(one.X.shape) for one in datasets))


def rank_bound(dataset: Dataset) -> int:
    """For a fit that finds its own rank. A text's number of words is not yet known."""
    room = len(dataset.X) // 3 if dataset._is_text else min(dataset.X.shape) - 1
    return max(1, min(_MOST_FOUND_RANK, room))


def command_defaults(dataset: Dataset, n_components: int, seed: int) -> dict[str, Any]:
    defaults = {"n_components": n_components, "random_state": seed, "verbose": sys.stderr.isatty()}
    return {**defaults, "rotation": "varimax"} if dataset._is_text else defaults


def text_rules(words: Words, encoding: str) -> Text:
    own: list[str] = []
    if (path := words.stop_word_file) is not None:
        try:
            lines = read_lines(path, encoding)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
        own = [word for line in lines for word in re.split(r"[\s,;]+", line.partition("#")[0])]
    return Text(
        stop_words=(words.language or "auto") if words.stop_words else None,
        extra_stop_words=filter(None, own),
        phrases=words.phrases,
        damped="auto" if words.damp is None else words.damp,
        passage_words="auto" if words.passage_words is None else words.passage_words or None,
        max_terms=words.max_terms,
        min_documents=words.min_documents,
    )


def model_input(dataset: Dataset, rules: Text) -> Any:
    if dataset._is_text:
        return Documents(dataset.X, rules, dataset._text_column, shows_progress=True)
    return dataset._with_names()
