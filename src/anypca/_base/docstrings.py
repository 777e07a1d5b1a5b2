"""An estimator's whole docstring, from its own and from what its bases say for all their kind."""

import re
from collections.abc import Iterable
from inspect import cleandoc

_HEADING = re.compile(r"\n\n(\w+)\n-{4,}\n")
_ENTRY = re.compile(r"^((\w+).*(?:\n .*)*)", re.MULTILINE)


def whole_docstring(kind: type, parameters: Iterable[str]) -> str:
    """Each parameter and attribute gets the entry of the nearest class that has one."""
    described, attributes = (
        {
            name: entry
            for base in reversed(kind.__mro__)
            if base.__module__.startswith("anypca.") or base is kind
            for entry, name in _ENTRY.findall(_sections(base)[1].get(heading, ""))
        }
        for heading in ("Parameters", "Attributes")
    )
    opening, sections = _sections(kind)
    merged = {
        "Parameters": "\n".join(described[name] for name in parameters if name in described),
        "Attributes": "\n".join(attributes.values()),
    }
    parts = merged | {key: text for key, text in sections.items() if key not in merged}
    return "\n\n".join([opening, *(f"{key}\n{'-' * len(key)}\n{parts[key]}" for key in parts)])


def _sections(kind: type) -> tuple[str, dict[str, str]]:
    opening, *rest = _HEADING.split(cleandoc(kind.__doc__ or ""))
    return opening, dict(zip(rest[::2], rest[1::2], strict=True))
