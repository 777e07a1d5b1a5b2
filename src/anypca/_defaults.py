"""The defaults that the command's help shows, which it must be able to print without NumPy."""

MAX_TERMS = 20_000
HASH_SIZE = 1 << 15
