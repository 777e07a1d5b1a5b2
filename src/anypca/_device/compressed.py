"""A sparse matrix on the device. Its sums have a fixed order, so every run gives the same bits."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.functional import embedding_bag

from anypca._device.array import download, upload

_ENTRIES_IN_A_RUN = 1 << 25
_ENTRIES_PER_THREAD = 256


class Compressed(NamedTuple):
    """Each line's start, and its entries' places and values. Lines are rows, or else columns."""

    pointers: torch.Tensor
    indices: torch.Tensor
    values: torch.Tensor

    @classmethod
    def of(cls, matrix: Any) -> "Compressed":
        """From SciPy's CSR. Counts fit float32 exactly, which halves their memory."""
        is_native = matrix.dtype in (np.float32, np.float64, np.int32, np.int64)
        values = upload(matrix.data, None if is_native else np.float64)
        narrow = values.float()
        exact = bool(((narrow.to(values.dtype) == values) | narrow.isnan()).all())
        pointers, indices = upload(matrix.indptr, np.int64), upload(matrix.indices).int()
        return cls(pointers, indices, narrow if exact else values.double())

    @property
    def n_lines(self) -> int:
        return len(self.pointers) - 1

    def lines(self) -> torch.Tensor:
        """The line of each entry."""
        numbers = torch.arange(self.n_lines, dtype=torch.int32, device=self.values.device)
        return numbers.repeat_interleave(self.pointers.diff(), output_size=len(self.values))

    def between(self, first: int, last: int) -> "Compressed":
        pointers = self.pointers[first : last + 1]
        held = slice(int(pointers[0]), int(pointers[-1]))
        return Compressed(pointers - held.start, self.indices[held], self.values[held])

    def take(self, lines: torch.Tensor) -> "Compressed":
        lengths = self.pointers.diff()[lines]
        pointers = pointers_of(lengths)
        places = (self.pointers[lines] - pointers[:-1]).repeat_interleave(lengths)
        places += torch.arange(len(places), device=places.device)
        return Compressed(pointers, self.indices[places], self.values[places])

    def runs(self) -> Iterator[tuple[int, "Compressed"]]:
        """Consecutive lines with a bounded number of entries, and the number of the first."""
        marks = np.arange(_ENTRIES_IN_A_RUN, len(self.values), _ENTRIES_IN_A_RUN)
        if not len(marks):
            yield 0, self
            return
        cuts = download(torch.searchsorted(self.pointers, upload(marks)))
        for first, last in pairwise(np.unique([0, *cuts, self.n_lines]).tolist()):
            yield first, self.between(first, last)

    def transposed(self, n_places: int) -> "Compressed":
        if len(self.values) >= 2**31:  # PyTorch sorts no more
            raise ValueError("A GPU takes up to 2 billion cells that are not zero. Fit a sample.")
        places, order = self.indices.sort(stable=True)
        pointers = torch.searchsorted(places, upload(np.arange(n_places + 1, dtype=np.int32)))
        del places
        return Compressed(pointers, self.lines()[order], self.values[order])

    def times(self, thin: torch.Tensor) -> torch.Tensor:
        """One thread adds up a whole bag, so a long line is first summed in pieces."""
        if not (len(self.values) and thin.shape[1]):
            return thin.new_zeros(self.n_lines, thin.shape[1])
        marks = torch.arange(0, len(self.values), _ENTRIES_PER_THREAD, device=thin.device)
        cuts = torch.cat([self.pointers, marks]).unique()
        pieces = _bag_sums(self.indices.long(), thin, cuts, self.values.to(thin.dtype))
        every = torch.arange(len(pieces), device=thin.device)
        return _bag_sums(every, pieces, torch.searchsorted(cuts, self.pointers))


def pointers_of(lengths: torch.Tensor) -> torch.Tensor:
    return torch.cat([lengths.new_zeros(1), lengths.cumsum(0)])


def _bag_sums(
    indices: torch.Tensor,
    terms: torch.Tensor,
    pointers: torch.Tensor,
    weights: torch.Tensor | None = None,
) -> torch.Tensor:
    return embedding_bag(indices, terms, pointers[:-1], mode="sum", per_sample_weights=weights)
