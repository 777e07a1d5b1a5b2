"""The base of the values that go into a model file."""

from typing import Any, ClassVar


class Saved:
    """Its keys are listed, so that a new or renamed field cannot change the format unnoticed."""

    # Also the names of the constructor's arguments. A change is a new version of the format.
    _saved: ClassVar[tuple[str, ...]]

    def state(self) -> dict[str, Any]:
        values = ((key, getattr(self, key)) for key in self._saved)
        return {key: part.state() if isinstance(part, Saved) else part for key, part in values}
