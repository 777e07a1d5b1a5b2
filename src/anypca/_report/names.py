"""Names that can still be told apart where only their beginnings fit."""

import re
from collections import defaultdict
from os.path import commonprefix

_SHOWN = 20  # characters, which any figure has room for
_LONG = 32
_LAST_WORD = re.compile(r"\w{0,12}$")


def without_stems(names: list[str]) -> tuple[list[str], dict[str, str]]:
    """Returns the names with a mark for any long beginning that they share, and each mark's stem.

    A questionnaire's items often begin with the same instruction.
    """
    stems = _stems({name for name in names if len(name) > _LONG}, "")
    distinct = list(dict.fromkeys(stems[name] for name in names if stems.get(name)))
    marks = {
        stem: f"[{number}] " if len(distinct) > 1 else "…"
        for number, stem in enumerate(distinct, 1)
    }
    shown = [marks.get(stem := stems.get(name, ""), "") + name[len(stem) :] for name in names]
    return shown, {mark.strip(): stem.strip() for stem, mark in marks.items()}


def _stems(names: set[str], shared: str) -> dict[str, str]:
    """Returns each name's stem, given that all begin with ``shared``."""
    alike: defaultdict[str, set[str]] = defaultdict(set)
    for name in names:
        alike[name[: len(shared) + _SHOWN]].add(name)
    stems = dict.fromkeys(names, shared)
    for group in alike.values():
        if len(group) > 1:
            common = commonprefix(list(group))  # noqa: RUF071 (these are no paths)
            stems |= _stems(group, _LAST_WORD.sub("", common, count=1))
    return stems
