"""Where ``device="cuda"`` computes."""

import os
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
