"""PCA for any data: counts, yes/no answers, text, mixed tables and streams."""

import lazy_loader

import anypca._storage.pickles  # noqa: F401 - it stands in for moved modules

__version__ = "0.1.0"

# The names are in __init__.pyi, where editors and type checkers find them too.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
