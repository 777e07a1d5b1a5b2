"""Type aliases shared by every layer."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# What users pass as data: an array, a SciPy sparse matrix, a DataFrame or nested lists.
Data: TypeAlias = Any
