"""A file of themes' names, each with a few of its words."""

import json
import re
from pathlib import Path

from anypca._io.text_stream import format_suffix, read_lines

# A name is quoted, or ends at a colon, or else at the first of a table's separators.
_LINE = re.compile(r'(?:"([^"]+)"\s*[:,;\t|]|"?([^:"]+):|([^,;\t|"]+)[,;\t|])(.*)')
_BETWEEN_WORDS = re.compile(r'[,;\t|"\[\]]')
_HEADING = re.compile(r"(?i)(seed[ _]?|key)?(word|term|seed)s?[ _]?\d*")


def read_codebook(path: Path, encoding: str) -> dict[str, list[str]]:
    """Each line is "Economy: tax, jobs" or a row of a CSV file. JSON holds one object."""
    try:
        lines = read_lines(path, encoding)
        seeds = json.loads("".join(lines)) if format_suffix(path) == ".json" else _parsed(lines)
        if not seeds:
            raise ValueError("it holds no seeds.")
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return seeds


def _parsed(lines: list[str]) -> dict[str, list[str]]:
    seeds: dict[str, list[str]] = {}
    for number, line in enumerate(map(str.strip, lines), start=1):
        if line.startswith("#") or not _cells(line):
            continue
        found = _LINE.fullmatch(line)
        if not (found and (words := _cells(found[4]))):
            raise ValueError(
                f"line {number} should give a name and its words, as in 'Economy: tax, jobs'."
            )
        if seeds or not all(map(_HEADING.fullmatch, words)):
            name = (found[1] or found[2] or found[3]).strip()
            seeds.setdefault(name, []).extend(words)
    # Only a list with separators can tell a phrase from two words.
    if all(len(words) == 1 for words in seeds.values()):
        return {name: words[0].split() for name, words in seeds.items()}
    return seeds


def _cells(text: str) -> list[str]:
    return list(filter(None, map(str.strip, _BETWEEN_WORDS.split(text))))
