"""One EM for the Gaussian latent models."""
