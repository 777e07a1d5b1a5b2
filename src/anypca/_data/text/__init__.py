"""Raw text as word counts."""

from anypca._storage.pickles import moved_names

__getattr__ = moved_names(__name__)
