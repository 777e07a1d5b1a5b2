"""Ordinary, kernel, spherical and sparse PCA."""
