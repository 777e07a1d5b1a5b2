"""``scanpy.tl.ingest`` would project new cells linearly, which is wrong for our components.

It reads ``uns["pca"]["params"]`` first, so that is where it is stopped, with a pointer.
"""

from functools import cache
from typing import Any, NoReturn

_POINTER = "scanpy.tl.ingest does not suit these components: use anypca.transform_anndata"


class _Parameters(dict[str, Any]):
    def __missing__(self, key: str) -> NoReturn:
        """Before scanpy 1.13, ingest asks for a key that only scanpy's own PCA writes."""
        raise KeyError(_POINTER if key == "zero_center" else key)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)  # another process could not save this class

    def __deepcopy__(self, _memo: Any) -> "_Parameters":
        return _Parameters(self)


@cache
def _savable_mapping() -> type[dict[str, Any]]:
    """AnnData saves only the classes in a private registry, and saving matters more."""
    try:
        from anndata._io.specs import _REGISTRY

        for (group, kind, modifiers), write in list(_REGISTRY.write.items()):
            if kind is dict:
                spec = _REGISTRY.write_specs[dict]
                _REGISTRY.register_write(group, _Parameters, spec, modifiers)(write)
    except (ImportError, AttributeError, TypeError, ValueError):
        return dict
    return _Parameters


def refusing_ingest(parameters: dict[str, Any]) -> dict[str, Any]:
    # From 1.13 on, it stops where ``mask_var`` names no column, and quotes it.
    return _savable_mapping()(parameters | {"mask_var": _POINTER})
