"""A fitted model's rules for counting words, and the counts that they give."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import chain
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from anypca._data.cells import as_cells
from anypca._data.source import Source
from anypca._data.text.documents import Documents
from anypca._data.text.phrases import Joiner, find_phrases
from anypca._data.text.rules import Text
from anypca._data.text.stop_words import guess_language, language_code, stop_words_of
from anypca._data.text.words import PAUSE, is_word, own_tokens, tokens
from anypca._defaults import HASH_SIZE
from anypca._notice import notify
from anypca._progress import tracked
from anypca._saved import Saved

# The sizes of the samples from which the language and the phrases are learnt, in characters.
_LANGUAGE_SAMPLE = 100_000
_PHRASE_SAMPLE = 12_000_000
_LEAST_KEPT = 0.6  # of the counts that are not zero


def damp(counts: Any) -> Any:
    """log2(1 + count) of a CSR matrix. Hashed counts keep their signs."""
    values = np.sign(counts.data) * np.log2(1.0 + np.abs(counts.data))
    return sparse.csr_array((values, counts.indices, counts.indptr), counts.shape)


@dataclass(frozen=True, kw_only=True)
class Counting(Saved):
    """The words are held, so that a saved model does not depend on a library's list."""

    stop_words: list[str]
    column: str | None
    pattern: str | None = None  # of a word, if a saved model has one in place of Unicode's rules
    language: str | None = None  # whose stop words these are
    phrases: Sequence[str] = ()
    own_tokenizer: bool = False
    damped: bool = False
    _saved: ClassVar[tuple[str, ...]] = (
        "stop_words",
        "column",
        "pattern",
        "language",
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
        return _splitter(rules) if self.own_tokenizer else tokens

    def _is_term(self) -> Callable[[str], bool]:
        left_out, takes_any = {*self.stop_words, PAUSE}, self.own_tokenizer or bool(self.pattern)
        return lru_cache(None)(
            lambda token: token not in left_out and (takes_any or is_word(token))
        )

    def _terms(self, documents: Documents) -> Iterator[Iterator[str]]:
        """One document at a time, so that only the counts take memory."""
        split, is_term = self._tokens(documents.rules), self._is_term()
        join = Joiner([*self.phrases, *(words for words in self.stop_words if " " in words)])
        for text in tracked(documents.texts, "Counting words", documents.shows_progress):
            yield filter(is_term, join(split(text)))

    def _source(self, counts: Any, names: list[str] | None = None) -> Source:
        counts = sparse.csr_array(counts)
        return Source(as_cells(damp(counts) if self.damped else counts), names)


def _splitter(rules: Text) -> Callable[[str], list[str]]:
    return tokens if rules.tokenizer is None else partial(own_tokens, rules.tokenizer)


def _settled(documents: Documents, language: str | None, damps: bool) -> dict[str, Any]:
    """The fields of a `Counting`. The other arguments are what the rules' "auto" stands for."""
    rules, split = documents.rules, _splitter(documents.rules)

    def as_terms(given: Any) -> set[str]:
        return {" ".join(split(words)).strip(f"{PAUSE} ") for words in given} - {""}

    if rules.stop_words != "auto":
        language = language_code(rules.stop_words) if isinstance(rules.stop_words, str) else None
    listed = stop_words_of(language) if language else as_terms(rules.stop_words or ())
    given = () if isinstance(rules.phrases, bool) else as_terms(rules.phrases)
    return {
        "stop_words": sorted(listed | as_terms(rules.extra_stop_words)),
        "column": documents.column,
        "language": language,
        "phrases": sorted(phrase for phrase in given if " " in phrase),
        "own_tokenizer": rules.tokenizer is not None,
        "damped": damps if rules.damped == "auto" else rules.damped,
    }


def _sample(documents: Documents, n_characters: int) -> Iterator[list[str]]:
    """The tokens of texts from all over the corpus, in about this many characters."""
    texts, split = documents.texts, _splitter(documents.rules)
    share = min(1, n_characters / max(1, sum(map(len, texts))))
    n_taken = max(min(len(texts), 200), int(share * len(texts)))
    longest = None if share == 1 else 10 * n_characters // n_taken
    for place in np.random.default_rng(0).permutation(len(texts))[:n_taken]:
        yield split(texts[place][:longest])


@dataclass(frozen=True, kw_only=True)
class Vocabulary(Counting):
    terms: list[str]
    _saved = "terms", *Counting._saved

    @classmethod
    def learn(cls, documents: Documents, *, damps: bool = False) -> tuple["Vocabulary", Source]:
        """``damps`` is what the method would do, if the rules leave it the choice."""
        rules, n_texts = documents.rules, len(documents)
        least = rules.min_documents or int(np.clip(n_texts // 50, 1 + (n_texts >= 10), 5))
        sample = (word for text in _sample(documents, _LANGUAGE_SAMPLE) for word in text)
        language = guess_language(Counter(filter(is_word, sample)))
        self = cls(terms=[], **_settled(documents, language, damps))
        if rules.phrases is True:
            texts = list(_sample(documents, _PHRASE_SAMPLE))
            self = replace(self, phrases=find_phrases(texts, self._is_term(), max(least, 3)))
        counts, terms = self._count_all(documents)
        holders = np.bincount(counts.indices, minlength=len(terms))
        if rules.min_documents is None:
            # In a few short texts, such as answers to a question, nearly all words are rare.
            while least > 2 and holders[holders >= least].sum() < _LEAST_KEPT * holders.sum():
                least -= 1
        commonest = np.lexsort([-counts.sum(axis=0), -holders])[: rules.max_terms]
        if not len(kept := np.sort(commonest[holders[commonest] >= least])):
            raise ValueError(
                f"No word, stop words aside, occurs in at least {least} "
                f"of the {n_texts} document(s)."
            )
        self = replace(self, terms=[terms[place] for place in kept])
        return self, self._source(counts[:, kept], self.terms)

    def count(self, documents: Documents) -> Source:
        counts, terms = self._count_all(documents)
        places = {term: place for place, term in enumerate(self.terms)}
        columns = np.array([places.get(term, -1) for term in terms], dtype=np.int32)
        if n_new := (columns < 0).sum():
            notify(f"Ignored {n_new:,} new word(s) that are not in the model's vocabulary.")
        known = counts[:, columns >= 0]
        parts = known.data, columns[columns >= 0][known.indices], known.indptr
        return self._source(sparse.csr_array(parts, (len(documents), len(places))), self.terms)

    def _count_all(self, documents: Documents) -> tuple[Any, list[str]]:
        from sklearn.feature_extraction.text import CountVectorizer  # slow to import

        # It would refuse texts without any term, so a last one holds the empty term.
        counter = CountVectorizer(analyzer=iter, dtype=np.int32)
        counts = counter.fit_transform(chain(self._terms(documents), [[""]]))
        return sparse.csr_array(counts)[:-1, 1:], counter.get_feature_names_out()[1:].tolist()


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
        return cls(size=size, counts=counts, **_settled(documents, "en", damps=False))

    def count(self, documents: Documents) -> Source:
        from sklearn.feature_extraction import FeatureHasher
        from sklearn.preprocessing import normalize

        hasher = FeatureHasher(self.size, input_type="string", alternate_sign=not self.counts)
        source = self._source(hasher.transform(self._terms(documents)))
        return source if self.counts else Source(as_cells(normalize(source.cells.matrix)))
