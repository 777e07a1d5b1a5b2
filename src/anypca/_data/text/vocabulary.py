"""A fitted model's rules for counting words, and the counts that they give."""

import re
import unicodedata
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import count, islice
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from anypca._data.cells import as_cells
from anypca._data.damping import log_counts
from anypca._data.source import Source
from anypca._data.text.boilerplate import (
    Stripper,
    find_boilerplate,
    paused_at_sentences,
    without_copies,
)
from anypca._data.text.documents import Documents
from anypca._data.text.names import capitals_beside
from anypca._data.text.phrases import Joiner, find_phrases
from anypca._data.text.rules import Text
from anypca._data.text.stems import forms_of
from anypca._data.text.stop_words import guess_languages, language_codes, stop_words_of
from anypca._data.text.words import PAUSE, is_word, own_tokens, tokens
from anypca._defaults import HASH_SIZE
from anypca._notice import notify
from anypca._progress import tracked
from anypca._saved import Saved
from anypca._types import Array

# The sizes of the samples from which these are learnt, in characters.
_LANGUAGE_SAMPLE = 100_000
_BOILERPLATE_SAMPLE = 600_000
_PHRASE_SAMPLE = 12_000_000
_LEAST_KEPT = 0.85  # of the counts that are not zero


@dataclass(frozen=True, kw_only=True)
class WordCounts(Source):
    """With the counts of the words that the vocabulary lacks, which tell a foreign text."""

    unknown: Any
    unknown_terms: list[str]


@dataclass(frozen=True, kw_only=True)
class Counting(Saved):
    """The words are held, so that a saved model does not depend on a library's list."""

    stop_words: list[str]
    column: str | None
    pattern: str | None = None  # of a word, if a saved model has one in place of Unicode's rules
    language: str | None = None  # the main one, if these are the stop words of `languages`
    languages: Sequence[str] = ()  # of the documents; a model without any lists all forms of a word
    capitals: Sequence[str] | None = None  # the terms that keep theirs; None if it knows no names
    boilerplate: Sequence[str] = ()
    counts_copies: bool = True  # among a document's passages
    phrases: Sequence[str] = ()
    own_tokenizer: bool = False
    damped: bool = False
    _saved: ClassVar[tuple[str, ...]] = (
        "stop_words",
        "column",
        "pattern",
        "language",
        "languages",
        "capitals",
        "boilerplate",
        "counts_copies",
        "phrases",
        "own_tokenizer",
        "damped",
    )

    def _tokens(self, rules: Text) -> Callable[[str], list[str]]:
        if self.pattern is not None:
            pattern = re.compile(self.pattern)
            return lambda text: pattern.findall(unicodedata.normalize("NFKC", text).lower())
        if self.own_tokenizer and rules.tokenizer is None:
            raise ValueError(
                "The model was fitted with your own tokenizer, which a model file cannot hold. "
                "Give it again in Python: "
                "model.set_params(text=dataclasses.replace(model.text, tokenizer=...))."
            )
        return _splitter(rules) if self.own_tokenizer else partial(tokens, capitals=self.capitals)

    def _is_term(self) -> Callable[[str], bool]:
        left_out, takes_any = {*self.stop_words, PAUSE}, self.own_tokenizer or bool(self.pattern)
        return lru_cache(None)(
            lambda token: token not in left_out and (takes_any or is_word(token))
        )

    def _terms(self, documents: Documents) -> Iterator[Iterator[str]]:
        """One document at a time, so that only the counts take memory."""
        split, is_term = self._tokens(documents.rules), self._is_term()
        join = Joiner([*self.phrases, *(words for words in self.stop_words if " " in words)])
        strip = Stripper(self.boilerplate, is_term)
        texts = iter(tracked(documents.texts, "Counting words", documents.shows_progress))
        for n_passages in map(len, documents.by_owner()):
            passages = strip(list(map(split, islice(texts, n_passages))))
            if n_passages > 1 and not self.counts_copies:
                passages = list(without_copies(passages))
            yield from (filter(is_term, join(passage)) for passage in passages)
        next(texts, None)  # which ends the report of progress

    def _damped(self, counts: Any) -> Any:
        counts = sparse.csr_array(counts)
        return log_counts(counts) if self.damped else counts


def _splitter(rules: Text) -> Callable[[str], list[str]]:
    """Wholly in lower case."""
    own = rules.tokenizer
    return partial(tokens, capitals=()) if own is None else partial(own_tokens, own)


def _settled(documents: Documents, languages: list[str], damps: bool) -> dict[str, Any]:
    """The fields of a `Counting`. The other arguments are what the rules' "auto" stands for."""
    rules, split = documents.rules, _splitter(documents.rules)

    def as_terms(given: Any) -> set[str]:
        return {" ".join(split(words)).strip(f"{PAUSE} ") for words in given} - {""}

    listed, own = set[str](), as_terms(rules.extra_stop_words)
    if isinstance(rules.stop_words, str):
        languages = languages if rules.stop_words == "auto" else language_codes(rules.stop_words)
        listed.update(*map(stop_words_of, languages))
    else:
        own |= as_terms(rules.stop_words or ())
    # The user's own "us" or "r" is meant in capitals too.
    capitals = [name for name in capitals_beside(listed) if name.lower() not in own]
    given = () if isinstance(rules.phrases, bool) else as_terms(rules.phrases)
    return {
        "stop_words": sorted(listed | own),
        "column": documents.column,
        "language": languages[0] if listed else None,
        "languages": languages,
        "capitals": capitals,
        "counts_copies": rules.keep_boilerplate,
        "phrases": sorted(phrase for phrase in given if " " in phrase),
        "own_tokenizer": rules.tokenizer is not None,
        "damped": damps if rules.damped == "auto" else rules.damped,
    }


def _sample(texts: Sequence[str], n_characters: int) -> Iterator[str]:
    """Texts from all over the corpus, in about this many characters. Long ones give their ends."""
    share = min(1, n_characters / max(1, sum(map(len, texts))))
    n_taken = max(min(len(texts), 200), int(share * len(texts)))
    half = n_characters if share == 1 else 2 * n_characters // n_taken
    for place in np.random.default_rng(0).permutation(len(texts))[:n_taken]:
        text = texts[place]
        yield text if len(text) <= 2 * half else f"{text[:half]}\n{text[-half:]}"


@dataclass(frozen=True, kw_only=True)
class Vocabulary(Counting):
    terms: list[str]
    _saved = "terms", *Counting._saved

    @classmethod
    def learn(cls, documents: Documents, *, damps: bool = False) -> tuple["Vocabulary", Source]:
        """``damps`` is what the method would do, if the rules leave it the choice."""
        rules, n_texts = documents.rules, len(documents)
        least = rules.min_documents or int(np.clip(n_texts // 50, 1 + (n_texts >= 10), 5))
        sample = map(_splitter(rules), _sample(documents.texts, _LANGUAGE_SAMPLE))
        languages = guess_languages([list(filter(is_word, text)) for text in sample])
        self = cls(terms=[], **_settled(documents, languages, damps))
        split = self._tokens(rules)
        if not rules.keep_boilerplate:
            wholes = _sample(list(map("".join, documents.by_owner())), _BOILERPLATE_SAMPLE)
            if not self.own_tokenizer:
                wholes = map(paused_at_sentences, wholes)
            texts = list(map(split, dict.fromkeys(wholes)))
            self = replace(self, boilerplate=find_boilerplate(texts))
        if rules.phrases is True:
            strip = Stripper(self.boilerplate, self._is_term())
            texts = [strip([split(text)])[0] for text in _sample(documents.texts, _PHRASE_SAMPLE)]
            self = replace(self, phrases=find_phrases(texts, self._is_term(), max(least, 3)))
        counts, terms = self._count_all(documents)
        holders = np.bincount(counts.indices, minlength=len(terms))
        if rules.min_documents is None:
            # In short texts, and in a language of compounds, much of the meaning is in rare words.
            while least > 2 and holders[holders >= least].sum() < _LEAST_KEPT * holders.sum():
                least -= 1
        commonest = np.lexsort([-counts.sum(axis=0), -holders])[: rules.max_terms]
        if not len(kept := np.sort(commonest[holders[commonest] >= least])):
            raise ValueError(
                f"No word, stop words aside, occurs in at least {least} "
                f"of the {n_texts} document(s)."
            )
        self = replace(self, terms=[terms[place] for place in kept])
        return self, self._source(counts[:, kept], counts, terms, kept)

    def count(self, documents: Documents) -> Source:
        counts, terms = self._count_all(documents)
        places = {term: place for place, term in enumerate(self.terms)}
        columns = np.array([places.get(term, -1) for term in terms], dtype=np.int32)
        if n_new := (columns < 0).sum():
            notify(f"Ignored {n_new:,} new word(s) that are not in the model's vocabulary.")
        known = counts[:, columns >= 0]
        parts = known.data, columns[columns >= 0][known.indices], known.indptr
        known = sparse.csr_array(parts, (len(documents), len(places)))
        return self._source(known, counts, terms, np.flatnonzero(columns >= 0))

    def columns_of(self, words: str, rules: Text) -> list[list[int]]:
        """The columns of a term's forms; for a phrase that is no term, those of each word."""
        if start := words.lower().removesuffix("*") * words.endswith("*"):
            return [[j for j, term in enumerate(self.terms) if term.lower().startswith(start)]]
        parts = [token for token in self._tokens(rules)(words) if token != PAUSE]
        if parts and (whole := forms_of(" ".join(parts), self.terms, self.languages)):
            return [whole]
        return [forms_of(own, self.terms, self.languages) for own in filter(self._is_term(), parts)]

    def _source(self, known: Any, counts: Any, terms: list[str], kept: Array) -> WordCounts:
        others = np.delete(np.arange(len(terms)), kept)
        return WordCounts(
            as_cells(self._damped(known)),
            self.terms,
            unknown=self._damped(counts[:, others]),
            unknown_terms=[terms[place] for place in others],
        )

    def _count_all(self, documents: Documents) -> tuple[Any, list[str]]:
        """The terms are in alphabetical order. `CountVectorizer` would loop in Python."""
        numbers: defaultdict[str, int] = defaultdict(count().__next__)
        columns, values, ends = array("i"), array("i"), [0]
        for held in map(Counter, self._terms(documents)):
            columns.fromlist(list(map(numbers.__getitem__, held)))  # quicker than `extend`
            values.fromlist(list(held.values()))
            ends.append(len(columns))
        terms = sorted(numbers)
        places = np.argsort([numbers[term] for term in terms]).astype(np.int32)
        parts = np.asarray(values), places[np.asarray(columns)], ends
        return sparse.csr_array(parts, (len(ends) - 1, len(terms))).sorted_indices(), terms


@dataclass(frozen=True, kw_only=True)
class Hashing(Counting):
    """Words hashed to columns: as ``counts``, or signed and at unit length. It learns nothing."""

    size: int
    counts: bool = False
    _saved = "size", "counts", *Counting._saved

    @classmethod
    def for_documents(cls, documents: Documents, *, counts: bool) -> "Hashing":
        if documents.rules.phrases is True:
            raise ValueError("A stream cannot find its own phrases. Give a list of them.")
        size = documents.hash_size or HASH_SIZE
        return cls(size=size, counts=counts, **_settled(documents, ["en"], damps=False))

    def count(self, documents: Documents) -> Source:
        from sklearn.feature_extraction import FeatureHasher
        from sklearn.preprocessing import normalize

        hasher = FeatureHasher(self.size, input_type="string", alternate_sign=not self.counts)
        counts = self._damped(hasher.transform(self._terms(documents)))
        return Source(as_cells(counts if self.counts else normalize(counts.astype(np.float64))))
