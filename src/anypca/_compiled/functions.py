"""The functions that a family's formula may call. `elementary` gives their compiled forms."""

from typing import Any

import numpy as np
from scipy.special import expit


def exp(x: Any) -> Any:
    return np.exp(x)


def logistic_parts(x: Any) -> tuple[Any, Any, Any, Any]:
    """softplus(x), softplus(-x), sigmoid(x) and sigmoid(-x)."""
    return np.logaddexp(0, x), np.logaddexp(0, -x), expit(x), expit(-x)
