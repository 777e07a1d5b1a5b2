"""The user's choices of how documents become counts."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any

from anypca._data.text.stop_words import language_codes
from anypca._defaults import MAX_TERMS
from anypca._storage.pickles import blank

Tokenizer = Callable[[str], Iterable[str]]


@dataclass(frozen=True, kw_only=True, repr=False)
class Text:
    """How documents become word counts. Every estimator takes one as ``text=``, and saves it.

    By default the words are found by Unicode's rules, in any script, and put in lower case.
    Numbers are left out, and so are notices that recur. See :doc:`/words`.

    Parameters
    ----------
    stop_words : "auto", a language, a list of words or None
        The words to leave out. "auto" takes the lists of the languages that the documents are in,
        or the English one for a stream. A language is a name or a code, such as "german" or "de",
        and commas separate several.
    extra_stop_words : list of str
        More words or phrases to leave out.
    phrases : bool or list of str
        Runs of words that count as one term, such as "interest rates". True finds them.
    keep_boilerplate : bool
        Count the notices, signatures and footers that recur word for word, and the passages that
        repeat a document's earlier ones.
    passage_words : "auto", int or None
        Fit passages of about this many words in place of long documents. "auto" does so for themes,
        with passages of 200 words from 600 on. None keeps the documents whole.
    damped : "auto" or bool
        Replace each count by log2(1 + count), so that repeating a word adds little. "auto"
        does so in `ThemeModel`, and lets hidden words decide in `ExponentialPCA`.
    tokenizer : callable, optional
        Your own function from a text to its words, which are then put in lower case. A model file
        holds no code, so a loaded model needs it again.
    max_terms : int
        Keep this many terms: those that are in most documents.
    min_documents : int, optional
        Keep the terms that are in this many documents or passages: 5, or fewer in a small corpus.

    Examples
    --------
    >>> from anypca import PCA, Text
    >>> documents = ["Interest rates rose, he said.", "The mp3 bill", "Her interest in rates"]
    >>> text = Text(extra_stop_words=["said"], phrases=["interest rates"])
    >>> PCA(1, text=text).fit(documents).feature_names_in_.tolist()
    ['bill', 'interest', 'interest rates', 'mp3', 'rates', 'rose']
    """

    stop_words: str | Iterable[str] | None = "auto"
    extra_stop_words: Iterable[str] = ()
    phrases: bool | Iterable[str] = False
    keep_boilerplate: bool = False
    passage_words: int | str | None = "auto"
    damped: bool | str = "auto"
    tokenizer: Tokenizer | None = None
    max_terms: int = MAX_TERMS
    min_documents: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.stop_words, str | None):
            self._freeze("stop_words", "'auto', a language, None or a list of words")
        elif self.stop_words not in ("auto", None):
            language_codes(str(self.stop_words))
        self._freeze("extra_stop_words", "a list of words")
        if not isinstance(self.phrases, bool):
            self._freeze("phrases", "True, False or a list of phrases")
        self._check("passage_words", "'auto', None or a number of 10 or more", 10, "auto", None)
        self._check("max_terms", "a whole number of 1 or more", 1)
        self._check("min_documents", "None or a whole number of 1 or more", 1, None)
        if not isinstance(self.damped, bool) and self.damped != "auto":
            raise ValueError(f"damped must be 'auto', True or False; got {self.damped!r}.")
        if not isinstance(keeps := self.keep_boilerplate, bool):
            raise ValueError(f"keep_boilerplate must be True or False; got {keeps!r}.")
        if self.tokenizer is not None and not callable(self.tokenizer):
            raise ValueError(f"tokenizer must be None or a function; got {self.tokenizer!r}.")

    def _freeze(self, name: str, wanted: str) -> None:
        """As a sorted tuple, so that equal choices are equal and a model file can hold them."""
        given = getattr(self, name)
        words = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [0]
        if not all(isinstance(word, str) for word in words):
            raise ValueError(f"{name} must be {wanted}; got {given!r}.")
        object.__setattr__(self, name, tuple(sorted(set(map(str, words)))))

    def _check(self, name: str, wanted: str, least: int, *others: Any) -> None:
        given = getattr(self, name)
        is_whole = isinstance(given, Integral) and not isinstance(given, bool)
        if not (given >= least if is_whole else given in others):
            raise ValueError(f"{name} must be {wanted}; got {given!r}.")

    def _state(self) -> dict[str, Any]:
        """For a model file, which holds no code."""
        return {name: value for name, value in vars(self).items() if name != "tokenizer"}

    def __repr__(self) -> str:
        values = ((rule.name, getattr(self, rule.name), rule.default) for rule in fields(self))
        changed = (f"{name}={value!r}" for name, value, usual in values if value != usual)
        return f"Text({', '.join(changed)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return blank, ("Text",), dict(vars(self))
