"""PCA for any data: counts, yes/no answers, text and mixed tables."""

from anypca import families
from anypca._methods.exponential.exponential_pca import ExponentialPCA
from anypca._methods.registry import load

__version__ = "0.1.0"
__all__ = ["ExponentialPCA", "families", "load"]
