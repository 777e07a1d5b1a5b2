"""Plots of fitted models. Each draws on ``ax``, or on new axes, and returns the axes.

Components are counted from 0, as in ``components_``, and captions count them from 1.
"""

from anypca.plot._fits import convergence, regret, scree, selection
from anypca.plot._maps import biplot, loadings, scores

__all__ = ["biplot", "convergence", "loadings", "regret", "scores", "scree", "selection"]
