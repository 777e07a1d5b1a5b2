"""Scatter matrices, and the dense and sparse solvers that take any of them."""
