"""Where ``device="cuda"`` computes, and what is said when it cannot."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec


def torch_device() -> str:
    """Raises if there is no GPU. The variable lets tests take the same path on the CPU."""
    if find_spec("torch") is None:
        raise ImportError(
            "device='cuda' needs a GPU and anypca's 'gpu' extra: pip install \".[gpu]\"."
        )
    import torch

    chosen = os.environ.get("ANYPCA_TORCH_DEVICE", "cuda")
    if chosen != "cpu" and not torch.cuda.is_available():
        raise ValueError(
            "device='cuda' needs a CUDA GPU, and PyTorch finds none. Use device='cpu'."
        )
    return chosen


class DeviceMemoryError(MemoryError):
    pass


@contextmanager
def explaining_device_memory() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if type(error).__name__ != "OutOfMemoryError":  # PyTorch's, which may not be installed
            raise
        raise DeviceMemoryError(
            "The GPU has too little free memory. A fit needs about 50 bytes for each cell that is "
            "not zero. Fit a sample of the rows and transform the rest in parts, or use "
            "device='cpu'."
        ) from None
