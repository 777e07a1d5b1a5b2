"""PCA of another scatter matrix than the covariance."""
