"""Building blocks for numba kernels: caching, vector registers and elementary functions."""
