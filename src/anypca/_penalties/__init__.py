"""Penalties that make loadings sparse. Any sparse method takes any of them."""
