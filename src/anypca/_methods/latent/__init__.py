"""Gaussian latent-variable models."""
