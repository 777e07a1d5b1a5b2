"""The base of the values that go into a model file."""

from dataclasses import fields
from typing import Any, ClassVar


class Saved:
    """Its keys are a dataclass's fields. Changing one is a new version of the format.

    `tests/release` notices that in the classes that its examples save. Any other class lists its
    keys in ``_saved``, so that a new or renamed field cannot change the format unnoticed.
    """

    _saved: ClassVar[tuple[str, ...]]

    def state(self: Any) -> dict[str, Any]:
        keys = self._saved if hasattr(self, "_saved") else [field.name for field in fields(self)]
        values = ((key, getattr(self, key)) for key in keys)
        return {key: part.state() if isinstance(part, Saved) else part for key, part in values}
