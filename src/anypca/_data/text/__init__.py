"""Raw text as word counts."""

# The pickles of release 6543b70 look for these two here.
from anypca._data.text.vocabulary import Hashing, Vocabulary

__all__ = ["Hashing", "Vocabulary"]
