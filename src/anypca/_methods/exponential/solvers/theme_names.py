"""A theme's name, where nobody has given it one."""

from itertools import product, starmap

_WORDS_IN_A_NAME = 3
_SHARED_STEM = 4  # letters; words that begin alike for so long add nothing to a name


def name_from(words: list[str]) -> str:
    """Returns the first few words, but not both "film" and "films"."""
    chosen: list[str] = []
    for word in words:
        pairs = product(word.split(), " ".join(chosen).split())
        if len(chosen) < _WORDS_IN_A_NAME and not any(starmap(_are_alike, pairs)):
            chosen.append(word)
    return ", ".join(chosen)


def _are_alike(word: str, other: str) -> bool:
    shorter, longer = sorted([word, other], key=len)
    has_stem = len(shorter) > 2 and shorter.isalpha()
    return longer.startswith(shorter[:_SHARED_STEM]) if has_stem else word == other
