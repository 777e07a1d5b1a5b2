"""A file of themes' names, each with a few of its words."""

import json
import re
from pathlib import Path

from anypca._io.text_stream import format_suffix, naming, read_lines

# A name is quoted, or ends at a colon or an equals sign, or else at a table's first separator.
_LINE = re.compile(r'(?:"([^":]+)"\s*[:,;\t|]|"?([^:"]+?)[:=]|([^,;\t|"]+)[,;\t|])(.*)')
_BETWEEN_WORDS = re.compile(r'[,;\t|"\[\]]')
_OF_NAMES = re.compile(r"(?i)(name|theme|topic|category|code|label)s?")
_OF_WORDS = re.compile(r"(?i)(seed[ _]?|key)?(word|term|seed)s?[ _]?\d*")
_LAYOUT = "Give each theme a line with its name and then its words, as in 'Economy: tax, jobs'."


def read_codebook(path: Path, encoding: str) -> dict[str, list[str]]:
    """Each line is "Economy: tax, jobs" or a row of a CSV file. JSON holds one object."""
    with naming(path):
        lines = read_lines(path, encoding)
        seeds = json.loads("".join(lines)) if format_suffix(path) == ".json" else _parsed(lines)
        if not (seeds and isinstance(seeds, dict)):
            raise ValueError(f"it holds no seeds. {_LAYOUT}")
    return seeds


def _parsed(lines: list[str]) -> dict[str, list[str]]:
    rows = []
    for number, line in enumerate(map(str.strip, lines), start=1):
        if line.startswith("#") or not _cells(line):
            continue
        found = _LINE.fullmatch(line.lstrip(",;"))
        if not (found and (words := _cells(found[4]))):
            raise ValueError(f"line {number} lacks a name or words. {_LAYOUT}")
        rows.append([(found[1] or found[2] or found[3]).strip(), *words])
    seeds: dict[str, list[str]] = {}
    for name, *words in _below_the_headings(rows) if rows else ():
        # Two words may well be a phrase. More without any separator are a list.
        is_list = len(words) == 1 and len(words[0].split()) > 2
        seeds.setdefault(name, []).extend(words[0].split() if is_list else words)
    return seeds


def _below_the_headings(rows: list[list[str]]) -> list[list[str]]:
    first, *others = rows[0]
    if _OF_NAMES.fullmatch(first) and all(map(_OF_WORDS.fullmatch, others)):
        return rows[1:]
    has_headings = any(map(_OF_NAMES.fullmatch, rows[0])) and any(map(_OF_WORDS.fullmatch, rows[0]))
    are_names = [cell[0].isupper() for cell in rows[0]] + [row[0].islower() for row in rows[1:]]
    if has_headings or (len(rows) > 1 and all(are_names)):
        raise ValueError(f"its first line heads columns of other things. {_LAYOUT}")
    return rows


def _cells(text: str) -> list[str]:
    return list(filter(None, map(str.strip, _BETWEEN_WORDS.split(text))))
