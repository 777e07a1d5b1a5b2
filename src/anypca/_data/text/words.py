"""Splitting a text into words, in any script."""

import html
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from functools import lru_cache
from itertools import chain

from anypca._data.text.names import NUMBER_NAMES, find_names

# Stands for any punctuation among the tokens, since no phrase may run across it.
PAUSE = "."
SENTENCE_ENDS = frozenset(".!?\u3002\uff01\uff1f\u0964\u061f")
_MOST_CACHED, _LONGEST_CACHED = 1 << 17, 40

# What text from the web brings with it: links, entities and the tags of running text.
_MARKUP = re.compile(
    r"https?://[!-~]+|&(?:[a-z]{2,6}|#\d{2,5}|#x[\da-f]{2,5});"
    r"|</?(?:br|p|div|span|a|b|i|em|strong|li|ul|ol|img|h\d|table|t[rdh])"
    r"(?: \w+=[^<>]{0,300})? ?/?>",
    re.IGNORECASE,
)
_HALF_A_CHARACTER = re.compile(r"[\ud800-\udfff]")  # as in a tweet that was cut short
# Unicode's rules join "end.Next" and "os.path". An abbreviation such as "U.S" stays whole.
_JOINING_STOP = re.compile(r"[.:](?<=\w\w.)(?=\w)")
_POSSESSIVE_OR_ELISION = re.compile(
    r"'s$|^(?:[cdjlmnst]|(?:jus|lors|puis|quoi)?qu|(?:a|da|de|ne|su)ll|un)'"
)
# "mp3" and "3d" are words, but "1990s", "4th" and "5bn" are numbers.
_AMOUNT = re.compile(r"\d[\d.,]*(?:st|nd|rd|th|s|m|bn|tn|p|am|pm)")
_JAPANESE_PARTICLE = re.compile(r"[\u3040-\u309f]{1,2}")
_IDEOGRAPH_OR_HANGUL = re.compile(r"[\u3400-\u9fff\uac00-\ud7a3\U00020000-\U000323af]")
_WITHOUT_SPACES = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff]")
_INVISIBLE = "\u00ad\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2060\u2066\u2067\u2068\u2069\ufeff"
_PLAINER = str.maketrans("\u2019\u0130", "'i", _INVISIBLE)


def segments(text: str) -> Iterable[str]:
    """The words, spaces and punctuation in turn, with the lengths that they have in the text.

    ICU finds the words of Chinese, Japanese and Thai with its dictionaries.
    """
    return _broken(_cleaned(text))


def _cleaned(text: str) -> str:
    if "<" in text or "&" in text or "://" in text:
        text = _MARKUP.sub(_without_markup, text)
    return text if text.isascii() else _HALF_A_CHARACTER.sub("\ufffd", text)


def _broken(text: str) -> Iterable[str]:
    from icu4py.breakers import WordBreaker

    return WordBreaker(_JOINING_STOP.sub(";", text), "")


def _without_markup(found: re.Match[str]) -> str:
    """Of the same length. A letter's entity becomes the letter, and signs that join a word."""
    sign = html.unescape(found[0])
    if len(sign) == 1 and (sign.isalpha() or sign in "'\u2019"):
        return sign.ljust(len(found[0]), "\u2060")
    return ";" * len(found[0])


def normal_form(word: str) -> str:
    """Accents and ligatures have several encodings, which must count as one word."""
    return unicodedata.normalize("NFKC", word).translate(_PLAINER).lower()


@lru_cache(_MOST_CACHED)
def as_token(segment: str) -> str:
    """A word or a number in normal form, a `PAUSE`, or nothing for a space or a hyphen."""
    if not any(map(str.isalnum, segment)):
        return PAUSE if segment.strip().strip("-\u2010") else ""
    return _POSSESSIVE_OR_ELISION.sub("", normal_form(segment).strip("_"))


class _TokensOfChunks(dict[str, tuple[str, ...]]):
    """No word runs across a space, and looking up what lies between two is quicker than ICU."""

    def __missing__(self, chunk: str) -> tuple[str, ...]:
        pieces = [chunk] if chunk.isascii() and chunk.isalpha() else _broken(chunk)
        found = tuple(filter(None, map(as_token, pieces)))
        if len(self) >= _MOST_CACHED:
            self.clear()
        if len(chunk) <= _LONGEST_CACHED:
            self[chunk] = found
        return found

    def of(self, text: str) -> Iterable[str]:
        return chain.from_iterable(map(self.__getitem__, text.split(" ")))


_CHUNKS = _TokensOfChunks()


def tokens(text: str, capitals: Collection[str] | None) -> list[str]:
    """``capitals`` are the names that keep theirs. With None, no names are looked for."""
    text, done = _cleaned(text), 0
    found: list[str] = []
    for name, start, end in () if capitals is None else find_names(text, capitals):
        found += [*_CHUNKS.of(text[done:start]), name]
        done = end
    found += _CHUNKS.of(text[done:])
    return found


def own_tokens(tokenizer: Callable[[str], Iterable[str]], text: str) -> list[str]:
    """The same from the user's function."""
    found = tokenizer(text)
    words = list(found) if isinstance(found, Iterable) and not isinstance(found, str) else [None]
    if not all(isinstance(word, str) for word in words):
        raise ValueError(f"The tokenizer must give a list of strings, and gave {found!r:.60}.")
    return [_as_own_token(word) for word in words if word and not word.isspace()]


@lru_cache(_MOST_CACHED)
def _as_own_token(word: str) -> str:
    is_punctuation = all(unicodedata.category(sign).startswith("P") for sign in word)
    return PAUSE if is_punctuation else normal_form(word.strip())


@lru_cache(_MOST_CACHED)
def is_word(token: str) -> bool:
    """Numbers and single letters make poor themes. A name or one ideograph is a whole word."""
    if _AMOUNT.fullmatch(token) or _JAPANESE_PARTICLE.fullmatch(token):
        return False
    if len(token) == 1:
        return "A" <= token <= "Z" or bool(_IDEOGRAPH_OR_HANGUL.match(token))
    return token in NUMBER_NAMES or any(map(str.isalpha, token))


def rough_word_count(text: str) -> float:
    """For telling documents from labels. Where there are no spaces, a word is a few signs."""
    return len(text.split()) + (0 if text.isascii() else len(_WITHOUT_SPACES.findall(text)) / 2)
