"""The model file: an npz archive of arrays and one JSON document (docs/model-file.md)."""

import json
import os
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from anypca._storage.atomic import Content, write_files
from anypca._storage.migrations import FORMAT_VERSION, ModelFileError, upgraded
from anypca._types import Array
from anypca.families import Family
from anypca.families._lookup import built_in_families, family_class

# In the place of a method's name.
UNFINISHED_FIT, UNFINISHED_COMPARISON = "checkpoint of a fit", "checkpoint of a comparison"
_DOCUMENT = "anypca"


def write_model(path: str | os.PathLike[str], method: str, state: dict[str, Any]) -> None:
    write_files({Path(path): model_content(method, state)})


def model_content(method: str, state: dict[str, Any]) -> Content:
    arrays: dict[str, Any] = {}
    document = {"format_version": FORMAT_VERSION, "method": method, "state": _encode(state, arrays)}
    arrays[_DOCUMENT] = np.frombuffer(json.dumps(document).encode(), np.uint8)
    return lambda stream: np.savez(stream, allow_pickle=False, **arrays)


def read_model(path: str | os.PathLike[str]) -> tuple[str, dict[str, Any]]:
    with (
        open(path, "rb") as stream,
        blaming_damage(path),
        np.load(stream, allow_pickle=False) as arrays,
    ):
        document = json.loads(arrays[_DOCUMENT].tobytes())
        method, state = document["method"], _decode(document["state"], arrays)
        return method, upgraded(state, method, document["format_version"], path)


@contextmanager
def blaming_damage(path: str | os.PathLike[str]) -> Iterator[None]:
    """Whatever a broken archive or a broken state raises becomes one clear error."""
    try:
        yield
    except ModelFileError:
        raise
    except (
        ArithmeticError,
        AttributeError,
        EOFError,
        LookupError,
        MemoryError,
        OSError,
        RuntimeError,
        SyntaxError,
        TypeError,
        ValueError,
        tokenize.TokenError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise ModelFileError(f"{path} is damaged, or is not an anypca model file.") from error


def _encode(value: Any, arrays: dict[str, Array]) -> Any:
    """JSON's own values stand for themselves; every object is a tagged value of another type."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | range):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), arrays)}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        arrays[key := f"array_{len(arrays)}"] = value
        return {"array": key}
    if sparse.issparse(value):
        return {"csr": _encode([value.data, value.indices, value.indptr, value.shape[1]], arrays)}
    if isinstance(value, Mapping):
        if all(isinstance(key, str) for key in value):
            return {"fields": {key: _encode(item, arrays) for key, item in value.items()}}
        return {"pairs": _encode([list(pair) for pair in value.items()], arrays)}
    if isinstance(value, type) and issubclass(value, Family):
        value = value()
    if isinstance(value, Family):
        return {
            "family": value.name,
            "built_in": type(value) in built_in_families().values(),
            "parameters": _encode(value._parameters(), arrays),
        }
    raise ValueError(f"A model file holds numbers and text, and cannot hold {value!r}.")


def _decode(value: Any, arrays: Mapping[str, Array]) -> Any:
    match value:
        case list():
            return [_decode(item, arrays) for item in value]
        case {"tuple": items}:
            return tuple(_decode(items, arrays))
        case {"array": key}:
            return arrays[key]
        case {"csr": parts}:
            *stored, n_columns = _decode(parts, arrays)
            matrix = sparse.csr_array(tuple(stored), (len(stored[2]) - 1, n_columns))
            matrix.check_format(full_check=True)
            return matrix
        case {"fields": fields}:
            return {key: _decode(item, arrays) for key, item in fields.items()}
        case {"pairs": pairs}:
            return dict(_decode(pairs, arrays))
        case {"family": name, "built_in": built_in, "parameters": parameters}:
            kind = family_class(name, built_in=built_in)
            if kind is None:
                raise ModelFileError(
                    f"The model uses a family called {name!r}. Define or import that subclass of "
                    "anypca.families.Family before loading it."
                )
            return kind(**_decode(parameters, arrays))
        case dict():
            raise ValueError("unknown tag")
    return value
