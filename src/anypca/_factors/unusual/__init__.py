"""Unusual rows and cells, by comparison with a sample of the fitted rows."""
