"""The functions that a family's formula may call. `elementary` gives their compiled forms."""

from typing import Any

import numpy as np
from scipy.special import erfcx, expit


def exp(x: Any) -> Any:
    return np.exp(x)


def logistic_parts(x: Any) -> tuple[Any, Any, Any, Any]:
    """softplus(x), softplus(-x), sigmoid(x) and sigmoid(-x)."""
    return np.logaddexp(0, x), np.logaddexp(0, -x), expit(x), expit(-x)


def normal_parts(x: Any) -> tuple[Any, Any]:
    """-log Phi(x) and phi(x) / Phi(x), in a form that lasts far into both tails."""
    shortfall = np.maximum(-x / np.sqrt(2), -26)  # erfcx overflows beyond
    scaled = erfcx(shortfall)
    return shortfall**2 - np.log(scaled / 2), np.sqrt(2 / np.pi) / scaled
